"""What the dialog step asks of a model."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from turnwatch_core.events import Turn
from turnwatch_core.tallies import Tallies
from turnwatch_core.vectors import DialogFeatures, SentenceVector

CONTEXT = 64
OVERLAP = 16
REQUEST_RISK = 0.99
URGENT_REASON = "the subject is urgent: fraud, danger, a bereavement or a legal threat"

# Dialog id, episode and ordering. Under one key turns are only ever appended, so it names a cache.
CacheKey = tuple[str, int, int]


def context_start(position: int) -> int:
    """The first turn that the model reads when it scores the turn at `position`.

    Recurrent state restarts at fixed positions, warmed on `OVERLAP` turns. A turn therefore
    costs the same however long the dialog is, and a lost cache can be rebuilt from the window.
    """
    stride = CONTEXT - OVERLAP
    return max(0, position - OVERLAP) // stride * stride


class Prediction(Struct, gc=False):
    """A model's view of a dialog after one turn. A head it was not trained for gives None."""

    risk: float
    handoff_probability: float | None = None
    transferable: bool | None = None
    satisfaction: dict[str, float] | None = None
    completion: dict[str, float] | None = None
    nps: float | None = None
    category: str | None = None
    categories: dict[str, float] | None = None
    sentiment: float | None = None  # of a customer's turn, from -1 to 1
    asks_for_human: bool | None = None
    unknown_words: float | None = (
        None  # the share of this turn's words outside the model's vocabulary
    )
    reasons: list[str] = []
    urgent: bool | None = None  # this turn raises an urgent subject
    # From an urgent subject until a person answers: the risk, were that subject routine.
    routine_risk: float | None = None
    vector: SentenceVector | None = None  # of this turn's text, if the model has such an encoder
    features: DialogFeatures | None = None  # of the dialog so far, for the bot's learner
    is_watched: bool | None = None  # the step found that it matches a watch list that hands off


# These fields reach the step and go no further: they are neither published nor stored.
INTERNAL_FIELDS = ("vector", "features", "is_watched")
_NO_INTERNAL_FIELDS = dict.fromkeys(INTERNAL_FIELDS)


def remove_internal_fields(prediction: Prediction) -> Prediction:
    return replace(prediction, **_NO_INTERNAL_FIELDS)


def raise_for_urgent_subject(prediction: Prediction) -> Prediction:
    """An urgent subject counts as a request for a person."""
    risk, reasons = max(prediction.risk, REQUEST_RISK), [URGENT_REASON, *prediction.reasons]
    return replace(prediction, risk=risk, reasons=reasons, routine_risk=prediction.risk)


def ignore_urgent_subject(prediction: Prediction) -> Prediction:
    """The inverse of `raise_for_urgent_subject`."""
    if prediction.routine_risk is None:
        return prediction
    risk, reasons = prediction.routine_risk, prediction.reasons[1:]
    return replace(prediction, risk=risk, reasons=reasons, urgent=False, routine_risk=None)


class ScoreRequest(Struct):
    """Asks for one prediction for each turn from position `first_new` on."""

    key: CacheKey
    start: int  # the position of `turns[0]`; at most `context_start(first_new)`
    before: Tallies  # over the turns before `start`; not to be changed
    turns: list[Turn]
    first_new: int


class Scorer(Protocol):
    @property
    def version(self) -> str: ...

    @property
    def threshold(self) -> float:
        """The risk at which to hand off, where the policy names none."""

    def score(self, requests: Sequence[ScoreRequest]) -> list[list[Prediction]]:
        """Each request's predictions. Keys are distinct within a call.

        A prediction depends only on its turn and earlier ones: never on batching, on what is
        cached, or on `arrival`.
        """

    def forget(self, keys: Iterable[CacheKey]) -> None:
        """Free whatever is cached under these keys."""


ScoreFunction = Callable[[Scorer, Sequence[ScoreRequest]], list[list[Prediction]]]
