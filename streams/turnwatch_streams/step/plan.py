"""What `prepare` hands to `decide`: everything that happened in a batch, in log order.

Each item carries what it needs from the window as it was at that moment. That is why the
output does not depend on where one batch ends and the next begins.
"""

import math
from dataclasses import dataclass, field
from typing import Literal

from turnwatch_core.events import Assignment, Event, Feedback, Turn
from turnwatch_core.messages import DataProblem, Erase, HandOff, NeedUpdate
from turnwatch_core.records import Erased
from turnwatch_core.scoring import CacheKey, ScoreRequest
from turnwatch_core.tallies import Tallies
from turnwatch_streams.step.state import Episode


@dataclass(slots=True)
class TurnInserted:
    """A turn entered the window. The turns from `first_changed` up to `length` get new scores."""

    episode: Episode
    turn: Turn
    request: ScoreRequest
    position: int
    first_changed: int
    length: int
    is_revision: bool

    def get_turn(self, position: int) -> Turn:
        if position == self.position:
            return self.turn  # the window may have shortened its copy
        return self.request.turns[position - self.request.start]

    @property
    def transcript(self) -> list[Turn]:
        return self.request.turns[: self.length - self.request.start]


@dataclass(slots=True)
class TurnUnscored:
    """A turn to store without a score: it is too far back, or a probable retry."""

    episode: Episode
    turn: Turn
    number: int  # of the episode in which it is stored
    revision: int = 0
    position: int | None = None
    is_probable_retry: bool = False
    transcript: list[Turn] = field(default_factory=list)


@dataclass(slots=True)
class TurnRepeated:
    episode: Episode | None
    turn: Turn
    number: int  # of the episode that has the original


@dataclass(slots=True)
class TurnProbed:
    """A customer's turn that the end overtook, scored alone to see if it asks for a person."""

    episode: Episode
    turn: Turn
    request: ScoreRequest
    is_request: bool = False  # set by `decide`


@dataclass(slots=True)
class EventRejected:
    """To be kept as a dead letter."""

    event: Event
    reason: str


@dataclass(slots=True)
class EpisodeClosed:
    episode: Episode
    at: float
    by: Literal["end", "idle"]
    tallies: Tallies


@dataclass(slots=True)
class EpisodeKeptOpen:
    """It would have closed as idle, but its customer waits for a person."""

    episode: Episode
    at: float


@dataclass(slots=True)
class AgentAssigned:
    episode: Episode
    assignment: Assignment


@dataclass(slots=True)
class NeedUpdated:
    episode: Episode
    update: NeedUpdate


@dataclass(slots=True)
class FeedbackReceived:
    episode: Episode
    feedback: Feedback
    tallies: Tallies


@dataclass(slots=True)
class LateFeedbackReceived:
    """Labels for an episode that is no longer in memory."""

    episode: int | None
    feedback: Feedback


@dataclass(slots=True)
class HandoffCommanded:
    episode: Episode | None
    command: HandOff
    transcript: list[Turn]


@dataclass(slots=True)
class DialogErased:
    erased: Erased
    command: Erase


PlanItem = (
    TurnInserted
    | TurnUnscored
    | TurnRepeated
    | TurnProbed
    | EventRejected
    | DataProblem
    | EpisodeClosed
    | EpisodeKeptOpen
    | AgentAssigned
    | NeedUpdated
    | FeedbackReceived
    | LateFeedbackReceived
    | HandoffCommanded
    | DialogErased
)


@dataclass(slots=True)
class Plan:
    items: list[PlanItem] = field(default_factory=list)
    requests: dict[CacheKey, ScoreRequest] = field(default_factory=dict)
    stale_cache_keys: set[CacheKey] = field(default_factory=set)  # caches to free after scoring
    # The earliest idle deadline among its episodes. It must be decided before then, because a
    # request among its turns keeps that episode open.
    decide_by: float = math.inf
    rebuilt_turn_count: int = 0  # that the model must read again, because their order changed
