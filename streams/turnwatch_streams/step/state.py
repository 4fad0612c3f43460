"""All that is kept about one dialog between batches."""

from base64 import b64encode
from collections.abc import Sequence
from copy import copy
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from turnwatch_core.events import Labels, Turn
from turnwatch_core.formats import Format
from turnwatch_core.learning.trace import Trace
from turnwatch_core.messages import Stage
from turnwatch_core.records import DialogStatus
from turnwatch_core.scoring import CacheKey, context_start
from turnwatch_core.shortening import shorten_text
from turnwatch_core.tallies import Tallies
from turnwatch_streams.step import seen
from turnwatch_streams.step.clocks import Clocks

MAX_TURNS_LATE = 32
_MAX_WINDOW_CHARACTERS = 128_000  # beyond it, the window takes only the ends of a long text
# Rescoring stores the later turns again. A turn of any size pays for this many of its own size.
_RESCORE_FACTOR = 16
_MAX_RESCORE_CHARACTERS = 64_000
_ROW_OVERHEAD_CHARACTERS = 100


class LastRequest(Struct, array_like=True):
    """The dialog's latest request, if its turns had no ids."""

    digest: int
    source: str
    arrival: float


class Window(Struct):
    """One episode's recent turns, from which any model cache can be rebuilt."""

    dialog_id: str
    episode: int
    last_arrival: float
    previous_episode: int | None = None
    turns: list[Turn] = []
    start: int = 0  # the position of `turns[0]`
    before: Tallies = field(default_factory=Tallies)  # over the turns before `start`
    ordering: int = 0  # how often a scored turn was moved or revised, earlier episodes included
    seen: bytearray = field(default_factory=bytearray)  # earlier episodes included
    latest_time: float = 0.0
    closed_at: float | None = None
    held_until: float = 0.0  # it does not close as idle before this
    bot_id: str | None = None
    return_address: str | None = None
    previous_latest_time: float = 0.0
    reuses_ids: bool = False  # the sender began its turn ids again with this episode
    last_request: LastRequest | None = None
    has_clock_offset: bool = False  # between roles, so their turns stay in the order of arrival
    rescore_debt: int = 0  # characters
    fixed_length: int = 0  # no turn before this position can move: the last one is shortened
    is_last_arrival_recorded: bool = False  # the turn that came last, wherever it was placed

    @property
    def key(self) -> CacheKey:
        return self.dialog_id, self.episode, self.ordering

    @property
    def length(self) -> int:
        return self.start + len(self.turns)

    @property
    def is_placeholder(self) -> bool:
        """It only reserves the number of an erasure, whose dialog was no longer in memory."""
        return not self.seen and self.closed_at is not None

    def can_rescore(self, turns: Sequence[Turn]) -> bool:
        """Whether the last turns of the window, which are `turns`, may be stored again."""
        movable_count = min(MAX_TURNS_LATE, self.length - self.fixed_length)
        cost = self.rescore_debt + _count_characters(turns)
        return not turns or (len(turns) <= movable_count and cost <= _MAX_RESCORE_CHARACTERS)

    def replace_tail(self, first_changed: int, tail: list[Turn], new_position: int) -> None:
        self.ordering += first_changed < self.length
        self.turns[first_changed - self.start :] = tail
        turn = self.turns[new_position - self.start]
        self.latest_time = max(self.latest_time, turn.time)
        if self.rescore_debt or len(tail) > 1:
            credit = (_RESCORE_FACTOR + 1) * _count_characters([turn])
            self.rescore_debt = max(0, self.rescore_debt + _count_characters(tail) - credit)
        ends = turn.text and shorten_text(turn.text)
        if ends != turn.text and _count_characters(self.turns) > _MAX_WINDOW_CHARACTERS:
            self.turns[new_position - self.start] = replace(turn, text=ends)
            self.fixed_length = new_position + 1

    def trim(self) -> None:
        """Keep just the context that the latest permitted late turn would need."""
        if (position := self.length - MAX_TURNS_LATE - 1) > 0:
            self.drop_before(context_start(position))

    def drop_before(self, position: int) -> None:
        if position > self.start:
            self.before = self.compute_tallies(position)
            del self.turns[: position - self.start]
            self.start = position

    def compute_tallies(self, position: int) -> Tallies:
        """Counts over all turns before `position`."""
        tallies = copy(self.before)
        for turn in self.turns[: position - self.start]:
            tallies.add(turn)
        return tallies


def _count_characters(turns: Sequence[Turn]) -> int:
    return sum(len(turn.text or "") + _ROW_OVERHEAD_CHARACTERS for turn in turns)


class DecisionState(Struct):
    """What the scores so far have led to."""

    status: DialogStatus
    labels: Labels = field(default_factory=Labels)
    categories: dict[str, float] = {}
    stage: Stage | None = None  # of the latest handoff
    trigger_turn_ids: list[str] = field(default_factory=list, name="fired_on")
    responder_changed_at: float | None = field(default=None, name="changed_hands_at")
    recovered: bool = True  # risk has been low since the responder last changed
    reported_at: float = 0.0
    reported_risk: float = 0.0
    customer_changes: int = 0
    trace: Trace = field(default_factory=Trace)
    has_bot_turn: bool = field(default=False, name="bot_spoke")
    responder_seen_at: float | None = None  # an agent's latest activity, or the hand-back
    is_at_risk: bool = True  # over the threshold, with no customer turn below it since
    is_need_live: bool = False  # the latest handoff was requested in live mode
    wait_until: float | None = None  # this and `renew_at` are as in `NeedUpdate`
    renew_at: float | None = None
    clocks: Clocks = {}
    occurred_at: float = 0.0  # when its latest turn took place
    taken_over_at: float = 0.0  # when an agent last took it from the bot
    assigned_at: float = 0.0  # when its latest assignment took place
    assignment_count: int = 0
    is_asking: bool = False  # the customer's latest turn was a request for a person
    has_backdated_request: bool = False  # one was taken for history, by its age alone
    is_offered_to_agent: bool = False  # as in `NeedUpdate`, until the responder changes
    is_agent_recorded: bool = False  # only history shows that an agent has the dialog


class Episode(Struct):
    """Only the `Planner` and its store write the window, and only the `Decider` the decision."""

    window: Window
    decision: DecisionState = field(name="standing")

    @classmethod
    def create(
        cls, dialog_id: str, number: int, arrival: float, previous: "Episode | None"
    ) -> "Episode":
        window = Window(dialog_id, number, arrival)
        if previous:
            window.previous_episode = previous.window.episode
            window.previous_latest_time = previous.window.latest_time
            window.seen, window.ordering = previous.window.seen, previous.window.ordering
        status = DialogStatus(dialog_id, number, started_at=arrival, updated_at=arrival)
        return cls(window, DecisionState(status))


class DialogState(Struct):
    """The latest episode of each bot that uses one `dialog_id`. They are saved as one value."""

    episodes: list[Episode] = []
    offset: int = -1  # of the last log entry applied

    def get_next_number(self, arrival: float) -> int:
        """From the clock, so that numbers stay unique after earlier episodes are forgotten."""
        return max([int(arrival), *(episode.window.episode + 1 for episode in self.episodes)])


def _migrate_single_episode(episode: dict[str, Any]) -> dict[str, Any]:
    """Version 1 held one episode, and of each turn only its id."""
    window, status = episode["window"], episode["standing"]["status"]
    entries = bytearray()
    entry = seen.SeenTurn(seen.UNKNOWN_DIGEST, 0, window["episode"], seen.NO_POSITION)
    for turn_id in window["seen"]:
        seen.add_entry(entries, turn_id, entry)
    window |= {"seen": b64encode(entries).decode(), "bot_id": status["bot_id"]}
    status["occurred_at"] = status["started_at"]
    return {"offset": episode.pop("offset"), "episodes": [episode]}


DIALOG_STATE: Format[DialogState] = Format(
    "a dialog's state", DialogState, version=2, migrations=[_migrate_single_episode]
)
