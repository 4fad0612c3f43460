"""A deployment's own reading of a model's outputs."""

import math
from operator import mul

import numpy as np
from msgspec import Struct

from turnwatch_core.scoring import Prediction
from turnwatch_core.vectors import FeatureSpace, unpack_floats

# The model's own risk comes first. A head that the model lacks gives zero.
FEATURES = ("risk", "handoff", "unsatisfied", "not_solved", "sentiment", "turn", "call")
Features = list[float]
_MAX_PROBABILITY = 0.999


def extract_features(prediction: Prediction, position: int, is_call: bool) -> Features:
    return [
        _to_logit(prediction.risk),
        _to_logit(prediction.handoff_probability),
        _to_logit((prediction.satisfaction or {}).get("unsatisfied")),
        _to_logit((prediction.completion or {}).get("not_solved")),
        round(prediction.sentiment or 0.0, 2),
        round(math.log1p(position), 2),
        float(is_call),
    ]


class Calibration(Struct, frozen=True):
    calibration_id: str
    weights: list[float]
    intercept: float
    # For the model's thresholds from 0 to 1 in even steps: those that flag as many dialogs.
    thresholds: list[float]

    def compute_logit(self, prediction: Prediction, position: int, is_call: bool) -> float:
        features = extract_features(prediction, position, is_call)
        return sum(map(mul, self.weights, features), self.intercept)

    def map_threshold(self, model_threshold: float) -> float:
        """Recalibrating may change which dialogs are handed off, but hardly how many."""
        steps = len(self.thresholds) - 1
        index = min(int(model_threshold * steps), steps - 1)
        low, high = self.thresholds[index : index + 2]
        return low + (high - low) * (model_threshold * steps - index)


class BotWeights(Calibration, frozen=True):
    """A calibration for one bot, which also reads the dialog's features."""

    space: FeatureSpace | None
    feature_weights: bytes  # float32
    model_version: str | None = None  # the risk weight and the thresholds are on its scale

    def is_applicable(self, prediction: Prediction, model_version: str) -> bool:
        space = prediction.features.space if prediction.features else None
        return self.space == space and self.model_version in (None, model_version)

    def compute_logit(self, prediction: Prediction, position: int, is_call: bool) -> float:
        features = unpack_floats(prediction.features.packed if prediction.features else b"")
        learnt = float(features @ np.frombuffer(self.feature_weights, "<f4"))
        return super().compute_logit(prediction, position, is_call) + learnt


def sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


def _to_logit(probability: float | None) -> float:
    if probability is None:
        return 0.0
    probability = min(max(probability, 1 - _MAX_PROBABILITY), _MAX_PROBABILITY)
    return round(math.log(probability / (1 - probability)), 2)
