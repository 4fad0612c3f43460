"""Serves a router by reading the dialog afresh for every turn."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from turnwatch_core.scoring import (
    REQUEST_RISK,
    CacheKey,
    Prediction,
    Scorer,
    ScoreRequest,
    raise_for_urgent_subject,
)
from turnwatch_core.tool_risk import add_tool_risk
from turnwatch_inference.model.signals import SIGNALS
from turnwatch_inference.router.model import RouterModel

REASON = "the dialog reads like ones that failed"


class RouterScorer:
    """A router has no head for requests for a person, so `request_scorer` finds those."""

    def __init__(self, model: RouterModel, version: str, request_scorer: Scorer) -> None:
        self._model, self._request_scorer = model, request_scorer
        self.version = version
        self.threshold = model.config.threshold

    def score(self, requests: Sequence[ScoreRequest]) -> list[list[Prediction]]:
        reader = self._model.reader
        passages = [
            reader.passages(request.turns, request.start, request.first_new) for request in requests
        ]
        if not any(passages):
            return [[] for _ in requests]
        outputs = self._model.network.predict([passage for row in passages for passage in row])
        predictions = map(
            self._create_prediction,
            outputs.failure.sigmoid().tolist(),
            outputs.nps.clamp(0, 10).tolist(),
            outputs.category.softmax(1).tolist(),
        )
        results = (
            [_add_request(next(predictions), heard) for heard in row]
            for row in self._request_scorer.score(requests)
        )
        return list(map(add_tool_risk, requests, results))

    def forget(self, keys: Iterable[CacheKey]) -> None:
        self._request_scorer.forget(keys)

    def _create_prediction(self, risk: float, nps: float, probabilities: list[float]) -> Prediction:
        config = self._model.config
        prediction = Prediction(risk, reasons=[REASON] if risk >= self.threshold else [])
        if "nps" in config.heads:
            prediction.nps = nps
        if "category" in config.heads:
            prediction.categories = dict(zip(config.categories, probabilities, strict=True))
            prediction.category = config.categories[probabilities.index(max(probabilities))]
        return prediction


def _add_request(prediction: Prediction, heard: Prediction) -> Prediction:
    prediction = replace(
        prediction,
        asks_for_human=heard.asks_for_human,
        urgent=heard.urgent,
        vector=heard.vector,
        features=heard.features,
    )
    if heard.asks_for_human:
        prediction.risk = max(prediction.risk, REQUEST_RISK)
        prediction.reasons = [SIGNALS["asks_for_human"]]
    return prediction if heard.routine_risk is None else raise_for_urgent_subject(prediction)
