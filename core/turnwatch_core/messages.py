"""What travels on the two logs: input for the dialog step, and input for the coordinator."""

from typing import Generic, Literal, TypeVar

from msgspec import Struct, field, to_builtins
from msgspec.structs import replace

from turnwatch_core.events import Event, Labels, Verdict
from turnwatch_core.learning.trace import Trace
from turnwatch_core.records import (
    Action,
    AgentProfile,
    BotCalibration,
    DialogStatus,
    Erased,
    Handoff,
    SectionRevision,
    Serving,
    StoredModel,
    WatchLists,
)
from turnwatch_core.tallies import Tallies
from turnwatch_core.watch_lists.definitions import WatchList


class Tick(Struct, tag="tick"):
    """Everything that arrived before `now` is earlier in this log."""

    now: float


class Command(Struct, kw_only=True):
    """Something a person asked for. It is answered by the `Action` with the same id."""

    action_id: str
    actor: str

    def build_action(self, at: float, refusal: str | None = None) -> Action:
        fields = to_builtins(self)
        kind = fields.pop("type")
        dialog_id = fields.pop("dialog_id", None)
        episode = fields.pop("episode", None)
        for name in ("action_id", "actor", "arrival", "turn_hashes", "spared"):
            fields.pop(name, None)
        return Action(self.action_id, at, self.actor, kind, dialog_id, fields, refusal, episode)


class HandOff(Command, tag="hand_off"):
    dialog_id: str
    arrival: float
    agent_id: str | None = None
    team: str | None = None
    episode: int | None = None  # None: the one that is open


class Erase(Command, tag="erase"):
    dialog_id: str
    arrival: float
    turn_hashes: list[int] = []  # of the ids of its stored turns
    spared: dict[str, list[int]] = {}  # other bots that use this id, with their stored episodes


class ModelLoaded(Struct, tag="model_loaded"):
    """The partition's owner has loaded a promoted model, which scores the entries after this."""

    model: StoredModel


class NeedUpdate(Struct, tag="need_update"):
    """What the step must know of a handoff's need for a person. Sent when any of it changes."""

    dialog_id: str
    episode: int
    ordinal: int
    wait_until: float | None = None  # an open request keeps its dialog open until then
    renew_at: float | None = None  # it has ended, and a request from then on is a new need
    transferred_at: float | None = None  # of a request: the dialog's idle time restarts there
    is_offered_to_agent: bool = False  # or it was, and that agent has not answered


DialogInput = Event | HandOff | Erase
StepInput = (
    DialogInput
    | Tick
    | Serving
    | BotCalibration
    | WatchLists
    | SectionRevision
    | ModelLoaded
    | NeedUpdate
)


class HandoffRequest(Struct, tag="request"):
    """A dialog needs a person. Sent again, with the same id, each time that someone asks."""

    handoff: Handoff
    command: HandOff | None = None
    occurred_at: float | None = None  # when the dialog's latest turn took place
    is_history: bool = False
    return_address: str | None = None


Stage = Literal["requested", "taken_over", "handed_back"]


class Progress(Struct, tag="progress"):
    """An update on a dialog that needs an agent or has one. It renews the agent's lease."""

    dialog_id: str
    episode: int
    ordinal: int
    stage: Stage
    arrival: float
    risk: float
    needs_human: bool
    agent_id: str | None
    holder_id: str | None = None  # the agent who has the dialog now, except in history
    occurred_at: float | None = None  # when its latest turn took place; 0 in history
    turn_id: str | None = None  # to be answered with a `RouteDecision`


class DecisionRequest(Struct, tag="decision_request"):
    """For a turn that changed nothing, such as a retry. It is answered with a `RouteDecision`."""

    dialog_id: str
    episode: int
    turn_id: str


class Summary(Struct, tag="summary"):
    """A closed episode. Sent again when labels follow."""

    status: DialogStatus
    tallies: Tallies
    labels: Labels
    trace: Trace = field(default_factory=Trace)


class LateSummary(Struct, tag="recalled"):
    """A summary rebuilt from storage, for labels that came after the step had forgotten it."""

    summary: Summary
    earlier: Labels  # the labels before the late ones


class SharedId(Struct, tag="shared_id"):
    """One dialog id seems to be used for many customers."""

    dialog_id: str
    bot_id: str | None


ProblemKind = Literal[
    "ambiguous_id",
    "reused_turn_id",
    "clock_offset",
    "slow_clock",
    "otlp_no_conversation_id",
    "otlp_no_content",
    "otlp_truncated",
    "otlp_invalid",
    "otlp_forbidden_bot",
]


class DataProblem(Struct, tag="data_problem"):
    """A sender's ids, timestamps or traces are at fault."""

    kind: ProblemKind
    dialog_id: str  # empty if the data joined no dialog
    bot_id: str | None


class WatchMatch(Struct, tag="watch_match"):
    """A dialog has matched a watch list that alerts."""

    name: str
    dialog_id: str
    episode: int


class DialogCommand(Command):
    dialog_id: str
    episode: int


class Claim(DialogCommand, tag="claim"):
    pass


class Release(DialogCommand, tag="release"):
    override: bool = False  # also someone else's claim


class Dismiss(DialogCommand, tag="dismiss"):
    risk: float


class RetryHandoff(DialogCommand, tag="retry_handoff"):
    pass


class CancelHandoff(DialogCommand, tag="cancel_handoff"):
    pass


class SetVerdict(DialogCommand, tag="judge"):
    verdict: Verdict


class SetAgent(Command, tag="set_agent"):
    profile: AgentProfile
    unchanged: list[str] = []  # fields of `profile` that an agent on the roster keeps


class RemoveAgent(Command, tag="remove_agent"):
    agent_id: str


class SetKillSwitch(Command, tag="kill_switch"):
    on: bool


class Promote(Command, tag="promote"):
    model: StoredModel
    trained_until: dict[str, float] = {}  # as in the model's configuration


class RollBack(Command, tag="roll_back"):
    version: str  # the one to withdraw, so that a repeated command does not go back twice


class SetWatchList(Command, tag="set_watch_list"):
    watch_list: WatchList


class RemoveWatchList(Command, tag="remove_watch_list"):
    name: str


class SetSection(Command, tag="set_section"):
    section: str
    value: str  # as `SectionType.encode` writes it
    base_version: int  # it is refused unless this version is in force
    restored_version: int | None = None

    def build_action(self, at: float, refusal: str | None = None) -> Action:
        """Without `value`, which may hold encrypted secrets."""
        action = super().build_action(at, refusal)
        del action.detail["value"]
        return action


class SyncSection(Struct, tag="sync_section"):
    """A process has started. `file_value` is None unless its settings file owns the section."""

    section: str
    file_value: str | None = None
    merges_entries: bool = False


class SignIn(Command, tag="sign_in"):
    """Only for the audit trail."""

    subject: str
    groups: list[str]
    role: str | None = None
    bots: tuple[str, ...] | None = None


class SendTestNotification(Command, tag="test_notification"):
    name: str  # of the target


class RecordRefusal(Command, tag="record_refusal"):
    """A gateway refused a command. This only enters it in the audit trail."""

    action: Action

    def build_action(self, at: float, refusal: str | None = None) -> Action:
        return replace(self.action, at=at)


class Delivered(Struct, tag="delivered"):
    """A delivery has ended. `none`: no destination accepts such a record."""

    delivery_id: str
    outcome: Literal["none", "delivered", "failed"]
    error: str | None = None
    is_permanent: bool = False  # a failure that no retry can cure


class Started(Struct, tag="started"):
    """The coordinator's state has been loaded from disk, or from a backup."""

    is_from_backup: bool = False


Signal = (
    HandoffRequest
    | Progress
    | DecisionRequest
    | Summary
    | Erased
    | SharedId
    | DataProblem
    | WatchMatch
)
CoordinatorCommand = (
    Claim
    | Release
    | Dismiss
    | RetryHandoff
    | CancelHandoff
    | SetVerdict
    | SetAgent
    | RemoveAgent
    | SetKillSwitch
    | Promote
    | RollBack
    | SetWatchList
    | RemoveWatchList
    | SetSection
    | SignIn
    | SendTestNotification
    | RecordRefusal
)
CoordinatorInput = (
    Signal
    | CoordinatorCommand
    | LateSummary
    | Delivered
    | Started
    | SyncSection
    | SectionRevision
    | Tick
)

InputT = TypeVar("InputT")


class Entry(Struct, Generic[InputT]):
    """One record of a log: inputs that were appended together, at the time `at`."""

    offset: int
    at: float
    inputs: list[InputT]
