"""What is kept of a dialog's scores, at a fixed size, for drift and learning."""

import zlib
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from turnwatch_core.events import Turn
from turnwatch_core.learning.calibration import Features, extract_features
from turnwatch_core.scoring import Prediction
from turnwatch_core.vectors import FeatureSpace, SentenceVector

SNAPSHOT_COUNT = 3
_MAX_SAMPLES = 8
_MAX_ERROR_PROMPTS = 4
_SUBJECT_CHARACTERS = 200  # later turns are mostly answers to the bot's questions
_T = TypeVar("_T")


class Snapshot(Struct, frozen=True, array_like=True, gc=False):
    """The dialog after one of its turns."""

    position: int
    model_logit: float
    packed: bytes  # its `DialogFeatures`


class Trace(Struct, omit_defaults=True):
    """Scores are the model's own, except `learner_risk`."""

    model_version: str | None = None  # None if more than one model scored the dialog
    turns: int = 0
    risk_sum: float = 0.0
    unknown_words_sum: float = 0.0
    unknown_words_count: int = 0
    forecasts: int = 0  # turns whose risk was a forecast of how the bot would do
    samples: list[Features] = []  # an even sample of those
    peak: Features = []  # the riskiest
    last: Features = []
    prompt: str | None = None
    troubles: list[str] = []  # the prompts at which the first errors happened
    subject: SentenceVector | None = None  # the mean of the customer's first turns, by length
    subject_characters: int = 0
    snapshots: list[Snapshot] = []  # of the last forecast, and of a sample of the earlier ones
    space: FeatureSpace | None = None
    learner_risk: float | None = None  # at the last forecast, if a learner made it

    def add(
        self,
        turn: Turn,
        prediction: Prediction,
        version: str,
        *,
        is_call: bool,
        with_human: bool,
        learner_risk: float | None = None,
    ) -> None:
        if version != self.model_version:
            self.model_version = None if self.turns else version
        self.risk_sum += prediction.risk
        if turn.role != "user":
            self.prompt = turn.activity
        elif prediction.unknown_words is not None:
            self.unknown_words_sum += prediction.unknown_words
            self.unknown_words_count += 1
        if turn.role == "user" and turn.text and prediction.vector:
            self._extend_subject(prediction.vector, len(turn.text))
        if (
            turn.status not in (None, "ok")
            and self.prompt
            and len(self.troubles) < _MAX_ERROR_PROMPTS
        ):
            self.troubles.append(self.prompt)
        if not (with_human or prediction.asks_for_human or prediction.routine_risk is not None):
            self._sample_turn(turn, prediction, is_call)
            self.learner_risk = learner_risk
        self.turns += 1

    def snapshot(self) -> "Trace":
        return replace(self, samples=list(self.samples), troubles=list(self.troubles))

    def _extend_subject(self, vector: SentenceVector, character_count: int) -> None:
        weight = min(character_count, _SUBJECT_CHARACTERS - self.subject_characters)
        if self.subject is None:
            self.subject, self.subject_characters = vector, weight
        elif weight and self.subject.encoder_id == vector.encoder_id:
            total = self.subject_characters * self.subject.to_array() + weight * vector.to_array()
            self.subject = SentenceVector.from_array(vector.encoder_id, total)
            self.subject_characters += weight

    def _sample_turn(self, turn: Turn, prediction: Prediction, is_call: bool) -> None:
        self.forecasts += 1
        self.last = extract_features(prediction, self.turns, is_call)
        self.peak = max(self.peak, self.last)
        draw = zlib.crc32(f"{self.turns} {turn.dialog_id}".encode())  # the same on a replay
        _add_to_reservoir(self.samples, self.last, _MAX_SAMPLES, draw % self.forecasts)
        features = prediction.features
        if (space := features.space if features else None) != self.space:
            self.space, self.snapshots = space, []  # as when the model failed on a turn
        earlier = self.snapshots[1:]
        if self.snapshots:
            slot = draw % (self.forecasts - 1)
            _add_to_reservoir(earlier, self.snapshots[0], SNAPSHOT_COUNT - 1, slot)
        latest = Snapshot(self.turns, self.last[0], features.packed if features else b"")
        self.snapshots = [latest, *earlier]


def _add_to_reservoir(reservoir: list[_T], item: _T, size: int, random_slot: int) -> None:
    if len(reservoir) < size:
        reservoir.append(item)
    elif random_slot < size:
        reservoir[random_slot] = item
