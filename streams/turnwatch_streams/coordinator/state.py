"""The coordinator's checkpointed state."""

from typing import Any, Protocol

from msgspec import Struct, field

from turnwatch_core.formats import Format
from turnwatch_core.messages import NeedUpdate
from turnwatch_core.notifications.messages import Notification
from turnwatch_core.records import (
    Agent,
    Alert,
    Attention,
    Controls,
    Handoff,
    SectionRevision,
    Serving,
    WatchLists,
)
from turnwatch_streams.coordinator.notifications.state import TargetState

Deliverable = Handoff | Alert | Notification


class EpisodeRecord(Protocol):
    @property
    def dialog_id(self) -> str: ...

    @property
    def episode(self) -> int: ...


def format_key(record: EpisodeRecord) -> str:
    """The key of what is kept about an open dialog. Two bots may use one `dialog_id`."""
    return f"{record.episode} {record.dialog_id}"


class HandoffState(Struct):
    """An open dialog's latest handoff, and the facts from which its status is derived."""

    handoff: Handoff
    active_at: float  # the dialog's latest known activity
    requested_agent_id: str | None = field(default=None, name="wanted_agent")
    action_id: str | None = None  # of the supervisor's command, to recognise it in a replay
    transfers: int = 0
    earlier_action_ids: list[str] = []
    requested_team: str | None = None

    signalled_at: float | None = None  # the arrival of the latest request; None before `upgrade`
    occurred_at: float = 0.0  # `active_at` by the sender's clock
    is_history: bool = False
    is_at_risk: bool = True
    ended_at: float | None = None  # of the need; its agent may stay occupied for longer
    last_update: NeedUpdate | None = None

    unconfirmed_target: tuple[str | None, str | None] | None = None  # agent and team
    previous_agent_id: str | None = None  # who received the previous offer and did not take it
    rounds: int = 0  # of delivery attempts, over all its offers
    retry_at: float = 0.0
    delivered_at: float | None = None
    is_rejected: bool = False  # a destination refused it for good
    cancelled_transfers: int = 0  # `transfers` at the latest cancellation that was sent
    return_address: str | None = None
    delivery_error: str | None = None  # of the latest failed round
    offered_target: tuple[str | None, str | None] | None = None  # until that offer is cancelled

    @property
    def key(self) -> str:
        return format_key(self.handoff)

    @property
    def is_open_request(self) -> bool:
        is_live = self.handoff.status != "shadow"
        return is_live and self.ended_at is None and self.handoff.asked_at is not None

    def record_activity(self, arrival: float, occurred_at: float | None) -> None:
        self.active_at = max(self.active_at, arrival)
        self.occurred_at = max(self.occurred_at, arrival if occurred_at is None else occurred_at)


class Holder(Struct):
    """The agent who is serving a dialog, with or without a handoff."""

    episode: int
    agent_id: str
    active_at: float


class ExpertiseCredit(Struct, array_like=True):
    """What a closed dialog added to the expertise matrix, so that later labels can undo it."""

    agent_id: str
    category: str
    counted: bool


class Delivery(Struct):
    record: Deliverable
    expires_at: float
    message_id: str | None = None  # the id that receivers see, if it is not the delivery's key

    @property
    def ordering_key(self) -> str:
        """Deliveries with the same key must reach each destination in order."""
        if isinstance(self.record, Alert):
            return self.record.alert_id.partition("-")[0]  # the hash of its subject
        if isinstance(self.record, Notification):
            return self.record.ordering_key
        return self.record.handoff_id


class RequestRate(Struct):
    """One bot's handoff requests per minute."""

    minute: int
    baseline: float = field(default=0.0, name="usual")
    previous: int = 0
    current: int = 0
    healthy: int = 0  # dialogs that closed in the current minute without a request
    warmup_minutes: int = field(default=0, name="minutes_learnt")


class CoordinatorState(Struct):
    offset: int = -1
    now: float = 0.0
    swept_at: float = 0.0
    restored_at: float = 0.0  # from a backup: no earlier request is delivered
    revision: int = 0
    controls: Controls = field(default_factory=Controls)
    serving: Serving = field(default_factory=Serving)
    promoted_at: float = 0.0
    # When a dialog last showed that some worker lacks the promotion.
    model_mismatch_at: float = field(default=0.0, name="other_model_at")
    # By episode key, oldest first: whether it failed, and whether the label is unbiased.
    learned_labels: dict[int, tuple[bool, bool]] = field(default_factory=dict, name="taught")
    agents: dict[str, Agent] = {}
    solved: dict[str, dict[str, int]] = {}  # agent, category: dialogs
    handoffs: dict[str, HandoffState] = field(default_factory=dict, name="cases")  # by `format_key`
    holders: dict[str, Holder] = {}  # by `format_key`
    attention: dict[str, Attention] = {}  # by `format_key`
    closed: dict[int, ExpertiseCredit | None] = {}  # by episode key, oldest first
    deliveries: dict[str, Delivery] = {}
    alerts: dict[str, Alert] = {}  # those firing, by subject
    request_rates: dict[str, RequestRate] = field(default_factory=dict, name="paces")  # by bot
    one_sided: dict[str, list[str]] = {}  # by bot: its current run of one-sided dialogs
    problem_seen_at: dict[str, float] = {}  # by the subject of its data-quality alert
    watch_lists: WatchLists = field(default_factory=WatchLists)
    watch_matched_at: dict[str, float] = {}  # by the name of each list whose alert is firing
    sections: dict[str, SectionRevision] = {}  # the version in force, by name
    notification_targets: dict[str, TargetState] = {}


def _migrate_keys(state: dict[str, Any]) -> dict[str, Any]:
    """Version 1 kept each open dialog under its `dialog_id` alone."""
    for name in ("cases", "holders", "attention"):
        state[name] = {
            f"{value.get('handoff', value)['episode']} {dialog_id}": value
            for dialog_id, value in state.get(name, {}).items()
        }
    shared_id_at = state.pop("shared_id_at", {})
    state["problem_seen_at"] = {f"shared id {bot}": at for bot, at in shared_id_at.items()}
    return state


STATE: Format[CoordinatorState] = Format(
    "the coordinator's state", CoordinatorState, version=2, migrations=[_migrate_keys]
)
