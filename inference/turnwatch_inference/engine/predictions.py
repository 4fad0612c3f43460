"""From the model's arrays to predictions that people can read."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from turnwatch_core.scoring import Prediction, raise_for_urgent_subject
from turnwatch_core.vectors import DialogFeatures
from turnwatch_inference.engine.states import Array
from turnwatch_inference.engine.step_output import StepOutput
from turnwatch_inference.features.utterances import Utterance
from turnwatch_inference.model.config import ModelConfig
from turnwatch_inference.model.heads import (
    NPS_CENTRE,
    NPS_SCALE,
    OUTCOMES,
    SATISFACTIONS,
    get_head_columns,
)
from turnwatch_inference.model.signals import EVENTS, FORECAST, SIGNALS, UNFAMILIAR

UNFAMILIAR_REASON = "the language is unknown to the model, so only repeats and errors count"
_REASONS = list(SIGNALS.values())
_IS_EVENT = np.array([name in EVENTS for name in SIGNALS])
_REQUEST, _HANDOFF = (list(SIGNALS).index(name) for name in ("asks_for_human", "handoff"))
_MAX_REASONS = 3
_EXPLAINED_FROM = 0.75  # of the threshold
_NOTICEABLE_COUNT = 0.6  # an event of the last three turns, or several earlier ones


def create_predictions(
    config: ModelConfig,
    output: StepOutput[Array],
    utterances: Sequence[Utterance],
    features: list[DialogFeatures],
) -> list[Prediction]:
    columns = get_head_columns(len(config.categories))
    logits = {head: output.logits[:, columns[head]] for head in config.heads}
    fields: dict[str, list[Any]] = {
        "risk": output.risk.tolist(),
        "reasons": _find_reasons(output, config.threshold),
        "unknown_words": [
            one.unknown_words / one.words if one.words else None for one in utterances
        ],
        "vector": [utterance.vector for utterance in utterances],
        "features": features,
    }
    if "handoff" in logits:
        fields["handoff_probability"] = output.handoff.tolist()
        fields["transferable"] = (output.handoff >= config.handoff_cutoff).tolist()
    if "satisfaction" in logits:
        fields["satisfaction"] = _name_probabilities(logits["satisfaction"], SATISFACTIONS)
    if "outcome" in logits:
        fields["completion"] = _name_probabilities(logits["outcome"], OUTCOMES)
    if "nps" in logits:
        fields["nps"] = (logits["nps"][:, 0] * NPS_SCALE + NPS_CENTRE).clip(0, 10).tolist()
    if "category" in logits:
        fields["categories"] = _name_probabilities(logits["category"], config.categories)
        indices = logits["category"].argmax(1).tolist()
        fields["category"] = [config.categories[index] for index in indices]

    is_user = [utterance.is_user for utterance in utterances]
    if "sentiment" in logits or "satisfaction" in logits:
        mood = _softmax(logits["sentiment"]) if "sentiment" in logits else output.local_satisfaction
        fields["sentiment"] = _mask_values((mood[:, -1] - mood[:, 0]).tolist(), is_user)
    # The platform may report a request even where the model cannot hear one.
    asks = (output.request >= 0.5).tolist()
    fields["asks_for_human"] = _mask_values(asks, is_user if "asks_for_human" in logits else asks)

    values = (fields.get(name, repeat(None)) for name in Prediction.__struct_fields__)
    predictions = list(map(Prediction, *values))
    for row in np.flatnonzero(output.situation == UNFAMILIAR):
        predictions[row] = _remove_forecasts(predictions[row])
    for row in np.flatnonzero(output.urgent[:, 1]):
        predictions[row] = raise_for_urgent_subject(predictions[row])
        predictions[row].urgent = bool(output.urgent[row, 0])
    return predictions


def _remove_forecasts(prediction: Prediction) -> Prediction:
    """What can be said of a dialog in a language that the model does not read."""
    asked = prediction.asks_for_human or None
    return Prediction(
        prediction.risk,
        transferable=asked,
        asks_for_human=asked,
        unknown_words=prediction.unknown_words,
        reasons=[
            *(reason for reason in prediction.reasons if reason not in FORECAST.values()),
            UNFAMILIAR_REASON,
        ],
        vector=prediction.vector,
        features=prediction.features,
    )


def _softmax(logits: Array) -> Array:
    powers: Array = np.exp(logits - logits.max(1, keepdims=True))
    powers /= powers.sum(1, keepdims=True)
    return powers


def _name_probabilities(logits: Array, labels: Sequence[str]) -> list[dict[str, float]]:
    return list(map(dict, map(zip, repeat(labels), _softmax(logits).tolist())))


def _mask_values(values: list[Any], mask: list[bool]) -> list[Any]:
    return [value if is_kept else None for value, is_kept in zip(values, mask, strict=True)]


def _find_reasons(output: StepOutput[Array], threshold: float) -> list[list[str]]:
    """The events that added most to a high risk or, failing those, the forecast that did."""
    reasons: list[list[str]] = [[] for _ in range(len(output.risk))]
    rows = np.flatnonzero(output.risk >= _EXPLAINED_FROM * threshold)
    if not len(rows):
        return reasons
    terms, is_event = output.terms[rows], _IS_EVENT[: output.terms.shape[1]]
    events = terms * (is_event & (output.signals[rows] >= _NOTICEABLE_COUNT))
    events[output.request[rows] >= 0.5, _REQUEST] = np.inf  # it sets the risk by itself
    forecasts = np.where(is_event, -np.inf, terms)
    forecasts[output.handoff[rows] >= output.risk[rows], _HANDOFF] = np.inf
    ranked = np.argsort(-events, 1, kind="stable")[:, :_MAX_REASONS]
    ranked[np.take_along_axis(events, ranked, 1) <= 0] = -1
    for row, indices, forecast in zip(rows, ranked.tolist(), forecasts.argmax(1), strict=True):
        reasons[row] = [_REASONS[index] for index in indices if index >= 0] or [_REASONS[forecast]]
    return reasons
