"""The operations on the coordinator's state that all its parts share."""

import hashlib
from copy import copy
from itertools import islice
from typing import Any, TypeVar

from turnwatch_core.records import (
    Agent,
    Alert,
    Attention,
    BotCalibration,
    Controls,
    Handoff,
    LearnerReport,
    NotificationResult,
    SectionRevision,
    Serving,
    WatchLists,
)
from turnwatch_streams.coordinator.state import CoordinatorState, Delivery, ExpertiseCredit
from turnwatch_streams.machine import Output

# A worker replays seconds of signals after a crash; this covers far more closed dialogs.
_MAX_CLOSED_EPISODES = 50_000
_ALERT_DELIVERY_TIMEOUT_SECONDS = 3600
_T = TypeVar("_T")


class CoordinatorContext:
    """The state, and the output of the current batch."""

    def __init__(self) -> None:
        self.state = CoordinatorState()
        self.output = Output()

    def publish(
        self,
        record: Handoff
        | Agent
        | Attention
        | Controls
        | Alert
        | Serving
        | LearnerReport
        | NotificationResult
        | BotCalibration
        | SectionRevision
        | WatchLists,
    ) -> None:
        record.revision = self.state.revision = self._get_next_revision()
        self.output.records.append(copy(record))

    def fire(self, subject: str, alert: Alert) -> None:
        """One alert per subject: while it fires, a new one only updates it."""
        firing = self.state.alerts.get(subject)
        new_id = f"{_hash_text(subject):016x}-{self._get_next_revision()}"
        alert.alert_id = firing.alert_id if firing else new_id
        self.state.alerts[subject] = alert
        self.publish(alert)
        if not firing:
            self._add_alert_delivery(alert.alert_id, alert)

    def resolve(self, subject: str) -> None:
        if alert := self.state.alerts.pop(subject, None):
            alert.state, alert.resolved_at = "resolved", self.state.now
            self.publish(alert)
            self._add_alert_delivery(f"{alert.alert_id}-resolved", alert)

    def remove_example(self, dialog_id: str) -> None:
        """From the alerts that are firing, and from those that are still to be delivered."""
        records = (delivery.record for delivery in self.state.deliveries.values())
        for alert in [*self.state.alerts.values(), *records]:
            if isinstance(alert, Alert) and dialog_id in alert.examples:
                alert.examples = [example for example in alert.examples if example != dialog_id]
                if any(alert is firing for firing in self.state.alerts.values()):
                    self.publish(alert)

    def is_closed(self, dialog_id: str, episode: int) -> bool:
        return get_episode_key(dialog_id, episode) in self.state.closed

    def get_credit(self, dialog_id: str, episode: int) -> ExpertiseCredit | None:
        return self.state.closed.get(get_episode_key(dialog_id, episode))

    def mark_closed(self, dialog_id: str, episode: int, credit: ExpertiseCredit | None) -> None:
        self.state.closed[get_episode_key(dialog_id, episode)] = credit
        evict_oldest(self.state.closed, _MAX_CLOSED_EPISODES)

    def _add_alert_delivery(self, delivery_id: str, alert: Alert) -> None:
        expires_at = self.state.now + _ALERT_DELIVERY_TIMEOUT_SECONDS
        self.state.deliveries[delivery_id] = Delivery(copy(alert), expires_at)

    def _get_next_revision(self) -> int:
        """From the log's clock, so that revisions also rise across a move to another runtime."""
        return max(self.state.revision + 1, int(self.state.now * 1e6))


def evict_oldest(entries: dict[Any, Any], max_size: int) -> None:
    """Bounds a dictionary whose keys senders choose. It may exceed `max_size` by a tenth."""
    if len(entries) > max_size * 1.1:
        for key in list(islice(entries, len(entries) - max_size)):
            del entries[key]


def get_or_create_recent(entries: dict[str, _T], key: str, default: _T, max_size: int) -> _T:
    """As `setdefault`, on a dictionary that evicts its least recently used keys."""
    entries[key] = value = entries.pop(key, default)
    evict_oldest(entries, max_size)
    return value


def get_episode_key(dialog_id: str, episode: int) -> int:
    return _hash_text(f"{episode} {dialog_id}")


def _hash_text(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1
