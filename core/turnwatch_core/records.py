"""What the pipeline publishes: to subscribers, to Kafka topics and to ClickHouse.

Delivery is at least once. Of two records with the same key, the higher `revision` wins.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Protocol

from msgspec import Meta, Struct
from msgspec.structs import asdict

from turnwatch_core.events import Channel, Id, Labels, Name, Probability, Turn
from turnwatch_core.learning.calibration import BotWeights, Calibration
from turnwatch_core.learning.trace import Trace
from turnwatch_core.scoring import INTERNAL_FIELDS, Prediction
from turnwatch_core.watch_lists.definitions import WatchList

_NO_PREDICTION = asdict(Prediction(0.0)) | {"risk": None}


class ScoredTurn(Struct, tag="turn", gc=False):
    """Key: dialog, episode and `turn_id`. A turn too late to insert has no prediction."""

    event: Turn
    episode: int
    revision: int = 0
    position: int | None = None
    prediction: Prediction | None = None
    handoff: bool = False  # the policy fired on this turn
    handoff_id: str | None = None  # the request that stands after this turn
    model_version: str | None = None
    calibration_id: str | None = None
    model_risk: float | None = None  # before that calibration
    awaits_decision: bool = False  # the coordinator answers this turn with a `RouteDecision`
    probable_retry: bool = False  # it had no id, and its request repeated the previous one

    def format_score(self) -> dict[str, Any]:
        """The score as users see it."""
        score = {
            "dialog_id": self.event.dialog_id,
            "episode": self.episode,
            "turn": self.position,
            "turn_id": self.event.turn_id,
            **(asdict(self.prediction) if self.prediction else _NO_PREDICTION),
            "handoff": self.handoff,
            "handoff_id": self.handoff_id,
            "model_version": self.model_version,
            "calibration_id": self.calibration_id,
            "model_risk": self.model_risk,
            "probable_retry": self.probable_retry,
        }
        for name in INTERNAL_FIELDS:
            del score[name]
        return score


class Duplicate(Struct, tag="duplicate"):
    """A turn was delivered again, and ignored. Published, not stored."""

    dialog_id: str
    turn_id: str
    episode: int = 0  # that holds the original
    arrival: float = 0.0  # of this delivery
    awaits_decision: bool = False


class DialogStatus(Struct, tag="dialog"):
    """An episode at a glance. Key: `dialog_id` and `episode`, even if two bots use that id.

    Its number is the epoch second in which it began, or the next that its `dialog_id` has free.
    """

    dialog_id: str
    episode: int
    started_at: float
    updated_at: float
    revision: int = 0
    state: Literal["open", "closed"] = "open"
    closed_by: Literal["end", "idle"] | None = None
    channel: Channel = "chat"
    bot_id: str | None = None
    bot_version: str | None = None
    queue: str | None = None
    language: str | None = None
    customer_id: str | None = None
    agent_id: str | None = None
    with_human: bool = False
    turn_count: int = 0
    risk: float = 0.0
    peak_risk: float = 0.0
    threshold: float = 1.0
    trend: list[float] = []
    reasons: list[str] = []
    category: str | None = None
    nps: float | None = None
    last_message: str | None = None  # the start of the customer's latest text
    handoffs: int = 0
    model_version: str | None = None
    mode: Literal["shadow", "holdout", "live"] = "shadow"
    flagged: bool = False  # its scores called for a handoff, in whatever mode
    intervened: bool = False  # a human was called, or took over from the bot
    occurred_at: float | None = None  # when its first turn took place; `started_at` is the arrival
    tags: list[str] = []  # the watch lists that it has matched


class DialogTrace(Struct, tag="trace"):
    """What the model made of a closed episode, for work on stored dialogs."""

    dialog_id: str
    episode: int
    bot_id: str | None
    trace: Trace


class Labelled(Struct, tag="labels"):
    """Without an episode, labels belong to the latest one that began before they arrived."""

    dialog_id: str
    episode: int | None
    arrival: float
    labels: Labels
    ordinal: int = 0  # orders labels that arrived together
    late: bool = False  # the step no longer had the episode's scores
    bot_id: str | None = None  # narrows the search for that latest episode


class Assigned(Struct, tag="assigned"):
    """An `assignment` event, as it was applied to an episode."""

    dialog_id: str
    episode: int
    ordinal: int  # counts the episode's assignments from 1
    turn_count: int  # of the episode at that moment
    arrival: float
    timestamp: float | None
    agent_id: str | None
    escalated: bool


class Erased(Struct, tag="erased"):
    """Nothing may be kept of this dialog's episodes up to `episode`."""

    dialog_id: str
    episode: int
    spared_episodes: list[int] = []  # of other bots' dialogs with this id

    def covers(self, episode: int) -> bool:
        return episode <= self.episode and episode not in self.spared_episodes


Trigger = Literal["risk", "nps", "request", "supervisor"]
HandoffStatus = Literal["shadow", "held", "waiting", "transferred", "cancelled", "abandoned"]
WaitCause = Literal[
    "all_busy", "nobody_on_duty", "named_agent", "kill_switch", "storm", "stale", "undelivered"
]


class RouteDecision(Struct, tag="decision"):
    """What the bot should do after this turn. Published, not stored."""

    dialog_id: str
    turn_id: str
    decision: Literal["continue", "handoff", "wait"] = "continue"
    agent_id: str | None = None
    team: str | None = None
    cause: WaitCause | None = None
    episode: int = 0


class Handoff(Struct, tag="handoff", kw_only=True):
    """A request for a human, and what became of it. Act only on the status `transferred`."""

    handoff_id: str
    dialog_id: str
    episode: int
    ordinal: int
    turn: int
    trigger: Trigger
    requested_at: float
    status: HandoffStatus
    note: str | None = None
    cause: WaitCause | None = None  # while it is waiting or held
    asked_at: float | None = None  # the latest request for a person; None for a prediction
    late: bool = False  # that request was older than `stale_seconds` on arrival
    risk: float
    reasons: list[str] = []
    category: str | None = None
    categories: dict[str, float] = {}
    channel: Channel = "chat"
    bot_id: str | None = None
    queue: str | None = None
    language: str | None = None
    recent_turns: list[Turn] = []
    from_agent_id: str | None = None
    agent_id: str | None = None  # None without a roster: the platform's own queue picks
    team: str | None = None  # the platform picks one of its agents
    transferred_at: float | None = None
    picked_up_at: float | None = None
    released_at: float | None = None
    delivery: Literal["none", "pending", "delivered", "failed"] = "none"
    revision: int = 0
    # Only in a delivery: `dialog_id` as its sender spelt it. It is encrypted until it is sent.
    source_dialog_id: str | None = None

    @property
    def occupies_agent(self) -> bool:
        return self.status == "transferred" and self.released_at is None

    def build_decision(self, turn_id: str) -> RouteDecision:
        route = RouteDecision(self.dialog_id, turn_id, episode=self.episode)
        if self.occupies_agent:
            route.decision, route.agent_id, route.team = "handoff", self.agent_id, self.team
        # A held prediction is no reason to tell the customer to wait: they have not asked.
        elif self.status == "waiting" or (self.status == "held" and self.asked_at is not None):
            route.decision, route.cause = "wait", self.cause
        return route


class AgentProfile(Struct, kw_only=True):
    """A human agent, as the roster API describes one."""

    agent_id: Id
    present: bool = True
    capacity: Annotated[int, Meta(ge=0, le=1000)] = 1
    languages: list[Name] = []  # none listed: any
    skills: list[Name] = []


class Agent(AgentProfile, tag="agent", kw_only=True):
    load: int = 0
    expertise: dict[str, float] = {}
    removed: bool = False
    revision: int = 0


class Attention(Struct, tag="attention"):
    """Which supervisor has a dialog, and whether it was dismissed."""

    dialog_id: str
    episode: int
    claimed_by: str | None = None
    dismissed_at_risk: float | None = None
    revision: int = 0


class Controls(Struct, tag="controls"):
    """Switches for the whole deployment."""

    kill_switch: bool = False
    revision: int = 0


class ThresholdMapping(Struct, frozen=True):
    """On a promoted model, the threshold that flags as many dialogs as `configured` did before."""

    configured: Probability
    effective: Probability


def map_threshold(mappings: Sequence[ThresholdMapping], configured: float) -> float:
    return next((one.effective for one in mappings if one.configured == configured), configured)


class StoredModel(Struct, frozen=True):
    version: str
    digest: str  # SHA-256 of its archive
    thresholds: tuple[ThresholdMapping, ...] = ()


class Serving(Struct, tag="serving"):
    """What scores the dialogs. It is also announced on every dialog log."""

    promoted: list[StoredModel] = []  # the last one serves; with none, the configured model
    calibrations: dict[str, Calibration] = {}  # by model version; only earlier releases add any
    revision: int = 0


class BotCalibration(Struct, tag="bot_calibration"):
    """What a bot's learner scores with, or None once it steps down. Also on every dialog log."""

    bot_id: str  # empty for dialogs that name no bot
    weights: BotWeights | None
    revision: int = 0


class WatchLists(Struct, tag="watch_lists"):
    """All of them, as of one revision. It is also announced on every dialog log."""

    lists: list[WatchList] = []
    revision: int = 0


class SectionRevision(Struct, tag="section_revision"):
    """One version of a section of the settings. The policy's is also on every dialog log.

    Key: `section` and `version`. A section's highest `revision` is in force.
    """

    section: str
    version: int = 0  # counts from 1
    value: str = "{}"  # as `SectionType.encode` writes it
    file_value: str = "{}"  # what the settings file held at the latest start
    at: float = 0.0
    actor: str = ""
    restored_version: int | None = None  # the earlier one whose value this repeats
    revision: int = 0


class LearnerReport(Struct, tag="learner"):
    """Log loss on recent labelled dialogs, each predicted before it was learnt."""

    model_version: str
    dialogs: int
    frozen_loss: float
    learner_loss: float
    calibration_id: str | None  # set while the learner is in charge
    revision: int = 0
    bot_id: str | None = None  # None: an earlier release's learner, for all bots
    obstacle: str | None = None  # why it is not in charge


class Alert(Struct, tag="alert", kw_only=True):
    alert_id: str = ""  # given by the coordinator
    kind: Literal["drift", "storm", "data_quality", "delivery", "model", "subject", "watch"]
    state: Literal["firing", "resolved"] = "firing"
    title: str
    detail: str
    since: float
    resolved_at: float | None = None
    bot_id: str | None = None
    channel: Channel | None = None
    examples: list[str] = []  # dialog ids
    evidence: dict[str, Any] = {}
    revision: int = 0


class NotificationResult(Struct, tag="notification_result"):
    """How a round of attempts to notify a recipient ended. Key: `target_name` and `recipient`."""

    target_name: str
    recipient: str  # empty unless the target is e-mail
    kind: str
    key: str  # of the incident or the digest; for a test, its `action_id`
    at: float
    error: str | None = None
    revision: int = 0


class Action(Struct, tag="action"):
    """The audit trail: what someone asked for, and the answer."""

    action_id: str
    at: float
    actor: str
    kind: str
    dialog_id: str | None = None
    detail: dict[str, Any] = {}
    refusal: str | None = None
    episode: int | None = None


class DeadLetter(Struct, tag="dead_letter"):
    """An input that could not be read, applied or stored. `value` is redacted."""

    letter_id: str
    at: float
    source: str
    reason: str
    value: str


Record = (
    ScoredTurn
    | Duplicate
    | DialogStatus
    | DialogTrace
    | Labelled
    | Assigned
    | Erased
    | Handoff
    | RouteDecision
    | Agent
    | Attention
    | Controls
    | Serving
    | WatchLists
    | SectionRevision
    | BotCalibration
    | LearnerReport
    | Alert
    | NotificationResult
    | Action
    | DeadLetter
)


class Sink(Protocol):
    def write(self, records: Sequence[Record]) -> None:
        """Return once all are durable, or raise UnavailableError. Repeating a write is safe."""
