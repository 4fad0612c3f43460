"""Turns incidents and schedules into pending deliveries, and records how each ends."""

import json
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from turnwatch_core.messages import Delivered, SendTestNotification
from turnwatch_core.notifications.messages import Content, Notification, NotificationKind
from turnwatch_core.notifications.schedule import DigestPeriod, get_due_period
from turnwatch_core.notifications.targets import SECTION_NAME, EventType, Subscription
from turnwatch_core.records import NotificationResult
from turnwatch_streams.coordinator.context import CoordinatorContext
from turnwatch_streams.coordinator.notifications.incidents import (
    Incident,
    build_overflow_contents,
    list_incidents,
)
from turnwatch_streams.coordinator.notifications.state import TargetState
from turnwatch_streams.coordinator.state import Deliverable, Delivery

# For each target and event type, so that a storm of one type holds back no other.
MAX_INCIDENTS_PER_WINDOW = 5
WINDOW_SECONDS = 600
# Short rounds show a failure soon, and pick up a corrected target. Downtime costs one round.
ROUND_SECONDS = 60
MAX_ROUNDS = 90

_TEST_CONTENT = Content(
    "A test from Turnwatch",
    "This target works. The link should open the console.",
    "/settings?tab=notifications",
)


class _Target(NamedTuple):
    subscription: Subscription
    encoded: str
    is_pagerduty: bool


class Notifier:
    def __init__(self, context: CoordinatorContext) -> None:
        self._context = context

    @property
    def has_timers(self) -> bool:
        return bool(self._context.state.notification_targets or self._get_targets())

    def sweep(self) -> None:
        """Tell each target the difference between what is true now and what it was last told."""
        state, targets = self._context.state, self._get_targets()
        for name, known in list(state.notification_targets.items()):
            if name not in targets or _has_integration_changed(name, known, targets[name]):
                self._remove_target(name)
        incidents = list_incidents(state) if targets else []
        for name, (subscription, encoded, is_pagerduty) in targets.items():
            known = state.notification_targets.setdefault(name, TargetState())
            known.encoded_pagerduty_target = encoded if is_pagerduty else ""
            subscribed = [one for one in incidents if one.is_subscribed(subscription, state.now)]
            self._update_incidents(name, subscribed)
            self._update_digest(name, subscription)

    def send_test(self, command: SendTestNotification) -> str | None:
        """Returns the refusal, if any."""
        if command.name not in self._get_targets():
            return f"no notification target is named {command.name}"
        self._add_deliveries(command.name, "test", command.action_id, _TEST_CONTENT)
        return None

    def apply_report(self, report: Delivered) -> None:
        """It ignores a delivery of anything but a notification."""
        state = self._context.state
        delivery = state.deliveries.get(report.delivery_id)
        if delivery is None or not isinstance(notification := delivery.record, Notification):
            return
        del state.deliveries[report.delivery_id]
        name, recipient, key = notification.target_name, notification.recipient, notification.key
        error = report.error and report.error.partition(": ")[2]  # after the destination's name
        self._context.publish(
            NotificationResult(name, recipient, notification.kind, key, state.now, error)
        )
        if report.outcome == "failed" and self._needs_retry(notification):
            self._start_round(notification, self._get_targets()[name].encoded)

    def _update_incidents(self, name: str, incidents: list[Incident]) -> None:
        now = self._context.state.now
        target = self._context.state.notification_targets[name]
        held_counts: Counter[EventType] = Counter()
        for incident in incidents:
            if incident.key in target.resolutions:
                continue
            if _acquire_send_slot(target, incident.event_type, now):
                self._open_incident(name, incident.key, *incident.build_contents(now))
            else:
                held_counts[incident.event_type] += 1
        open_keys = {incident.key for incident in incidents}
        for event_type, sent_at in target.sent_at.items():
            key = f"overflow-{event_type}"
            # It lasts while the limit is reached, or a flow of short incidents would reopen it.
            if sum(now - at < WINDOW_SECONDS for at in sent_at) >= MAX_INCIDENTS_PER_WINDOW:
                open_keys.add(key)
        for event_type, count in held_counts.items():
            if (key := f"overflow-{event_type}") not in target.resolutions:
                self._open_incident(name, key, *build_overflow_contents(event_type, count))
        for key in [key for key in target.resolutions if key not in open_keys]:
            self._add_deliveries(name, "resolved", key, target.resolutions.pop(key))

    def _open_incident(self, name: str, key: str, firing: Content, resolution: Content) -> None:
        self._context.state.notification_targets[name].resolutions[key] = resolution
        self._add_deliveries(name, "firing", key, firing)

    def _update_digest(self, name: str, subscription: Subscription) -> None:
        state = self._context.state
        target = state.notification_targets[name]
        if subscription.digest is None:
            target.digest_until = None
        elif period := get_due_period(subscription.digest, state.now, target.digest_until):
            if target.digest_until is not None:  # a new schedule waits for its first due time
                self._add_deliveries(name, "digest", f"digest-{period.until:.0f}", period)
            target.digest_until = period.until

    def _add_deliveries(
        self, name: str, kind: NotificationKind, key: str, content: Content | DigestPeriod
    ) -> None:
        """One for each recipient, so that retrying one address repeats nothing to the others."""
        notification = Notification(name, kind, key, self._context.state.now, content)
        target = self._get_targets()[name]
        for recipient in target.subscription.recipients or [""]:
            self._start_round(replace(notification, recipient=recipient), target.encoded)

    def _start_round(self, previous: Notification, encoded: str) -> None:
        state = self._context.state
        one = replace(previous, encoded_target=encoded, round_count=previous.round_count + 1)
        # The same on a replay, so that the log's report of this delivery still ends it.
        delivery_id = f"{one.ordering_key}/{one.kind}/{one.since:.3f}/{one.round_count}"
        state.deliveries[delivery_id] = Delivery(one, state.now + ROUND_SECONDS)

    def _needs_retry(self, notification: Notification) -> bool:
        state, name = self._context.state, notification.target_name
        target = self._get_targets().get(name)
        if target is None or notification.kind == "test" or notification.round_count >= MAX_ROUNDS:
            return False
        if notification.recipient not in (target.subscription.recipients or [""]):
            return False
        # A retry must not overtake a later message about the same incident.
        known = state.notification_targets.get(name, TargetState())
        is_open = notification.key in known.resolutions
        return is_open == (notification.kind == "firing")

    def _remove_target(self, name: str) -> None:
        """It gets nothing more, except the resolutions of its PagerDuty incidents."""
        state = self._context.state
        known = state.notification_targets.pop(name)
        encoded = known.encoded_pagerduty_target
        for delivery_id, delivery in list(state.deliveries.items()):
            record = delivery.record
            is_own = isinstance(record, Notification) and record.target_name == name
            if is_own and not (encoded and _is_resolution(record)):
                del state.deliveries[delivery_id]
        if encoded:
            for key, content in known.resolutions.items():
                self._start_round(Notification(name, "resolved", key, state.now, content), encoded)

    def _get_targets(self) -> dict[str, _Target]:
        section = self._context.state.sections.get(SECTION_NAME)
        return _parse_targets(section.value) if section else {}


def _is_resolution(record: Deliverable) -> bool:
    return isinstance(record, Notification) and record.kind == "resolved"


def _has_integration_changed(name: str, known: TargetState, target: _Target) -> bool:
    """Whether its PagerDuty incidents were opened with another key or region than `target`'s."""
    if known.encoded_pagerduty_target in ("", target.encoded):
        return False
    before, after = (
        json.loads(one)[name] for one in (known.encoded_pagerduty_target, target.encoded)
    )
    return any(before.get(field) != after.get(field) for field in ("secret", "region"))


def _acquire_send_slot(target: TargetState, event_type: EventType, now: float) -> bool:
    sent_at = [at for at in target.sent_at.get(event_type, []) if now - at < WINDOW_SECONDS]
    if len(sent_at) >= MAX_INCIDENTS_PER_WINDOW:
        return False
    target.sent_at[event_type] = [*sent_at, now]
    return True


@lru_cache(maxsize=1)
def _parse_targets(encoded_section: str) -> dict[str, _Target]:
    targets = {}
    for name, fields in json.loads(encoded_section).items():
        subscribed = {key: fields[key] for key in fields.keys() & Subscription.model_fields.keys()}
        is_pagerduty = fields["kind"] == "pagerduty"
        targets[name] = _Target(
            Subscription(**subscribed), json.dumps({name: fields}), is_pagerduty
        )
    return targets
