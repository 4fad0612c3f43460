"""The conditions that people are told of, derived from the coordinator's state.

No incident quotes a turn, so no copy of a customer's text outlives its erasure.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from turnwatch_core.notifications.messages import Content, Severity
from turnwatch_core.notifications.targets import EventType, Subscription
from turnwatch_core.records import Alert, Handoff
from turnwatch_streams.coordinator.state import CoordinatorState, HandoffState

_EVENT_TYPES: dict[str, EventType] = {
    "drift": "drift",
    "subject": "drift",
    "storm": "storm",
    "watch": "watch_list",
}  # by the alert's kind; any other is `pipeline`
_SEVERITIES: dict[EventType, Severity] = {"undelivered": "error", "storm": "error"}
_PLURAL_LABELS: dict[EventType, str] = {
    "long_wait": "long waits",
    "undelivered": "undelivered handoffs",
    "kill_switch": "uses of the kill switch",
    "storm": "storms",
    "pipeline": "pipeline alerts",
    "drift": "drift alerts",
    "watch_list": "watch list alerts",
}


@dataclass(frozen=True)
class Incident:
    key: str
    event_type: EventType
    source: Alert | Handoff | None  # None: the kill switch
    since: float

    def is_subscribed(self, subscription: Subscription, now: float) -> bool:
        source = self.source
        if self.event_type == "long_wait" and now - self.since < subscription.wait_seconds:
            return False
        is_global = source is None or (isinstance(source, Alert) and source.bot_id is None)
        is_bot_chosen = source is not None and source.bot_id in subscription.bots
        return self.event_type in subscription.events and (
            is_global or is_bot_chosen or not subscription.bots
        )

    def build_contents(self, now: float) -> tuple[Content, Content]:
        """The messages for its start and for its end."""
        source = self.source
        if isinstance(source, Alert):
            fragment = _build_fragment("alert", alert=source.alert_id)
            title, body = source.title, source.detail
            resolution = f"Resolved: {title}", "The alert has ended."
        elif isinstance(source, Handoff):
            fragment = _build_fragment("dialog", dialog=source.dialog_id, episode=source.episode)
            dialog = f"dialog {source.dialog_id}" + (
                f" of {source.bot_id}" if source.bot_id else ""
            )
            if self.event_type == "long_wait":
                title = f"A customer is waiting for a person: {dialog}"
                duration = _format_duration(now - self.since)
                body = f"They have waited {duration}: {_describe_wait(source)}."
                resolution = f"No longer waiting: {dialog}", "The dialog shows how the wait ended."
            else:
                title = f"A handoff cannot be delivered: {dialog}"
                body = f"The customer still needs a person: {_describe_wait(source)}."
                resolution = f"No longer undelivered: {dialog}", "The dialog shows the outcome."
        else:
            fragment, title = "/audit", "The kill switch is on"
            body = "Automatic handoffs are held. Scoring goes on; supervisors can still hand off."
            resolution = "The kill switch is off", "Automatic handoffs are no longer held."
        severity = _SEVERITIES.get(self.event_type, "warning")
        return Content(title, body, fragment, severity), Content(*resolution, fragment)


def list_incidents(state: CoordinatorState) -> list[Incident]:
    """The oldest first."""
    incidents = [
        Incident(f"alert-{one.alert_id}", _EVENT_TYPES.get(one.kind, "pipeline"), one, one.since)
        for one in state.alerts.values()
    ]
    if state.controls.kill_switch:
        incidents.append(Incident("kill-switch", "kill_switch", None, state.now))
    for case in state.handoffs.values():
        incidents += _list_handoff_incidents(case)
    return sorted(incidents, key=lambda incident: incident.since)


def build_overflow_contents(event_type: EventType, count: int) -> tuple[Content, Content]:
    """The messages that stand for `count` incidents which the rate limit holds back."""
    label = _PLURAL_LABELS[event_type]
    body = f"Not yet sent: {count}. The console lists them all; those that last follow here."
    return (
        Content(f"Too many {label} to send each", body, "", _SEVERITIES.get(event_type, "warning")),
        Content(f"No more {label} are held back", "Each has been sent, or has ended.", ""),
    )


def _list_handoff_incidents(case: HandoffState) -> Iterator[Incident]:
    handoff = case.handoff
    if case.ended_at is not None:
        return
    since = handoff.requested_at
    if handoff.trigger == "supervisor":  # who may hand off again long after the first request
        since = handoff.asked_at or since
    if case.is_open_request or handoff.status in ("waiting", "transferred"):
        yield Incident(f"wait-{handoff.handoff_id}", "long_wait", handoff, since)
    if handoff.delivery == "failed":
        yield Incident(f"undelivered-{handoff.handoff_id}", "undelivered", handoff, since)


def _describe_wait(handoff: Handoff) -> str:
    if handoff.status != "transferred":
        return handoff.note or handoff.status
    if handoff.delivery in ("pending", "failed"):
        return "the transfer has not reached its destination, and is being retried"
    return "the transfer was made, and nobody has picked it up"


def _format_duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds // 60:.0f} minutes"


def _build_fragment(screen: str, **parameters: object) -> str:
    return f"/{screen}?{urlencode(parameters, quote_via=quote)}"
