"""What the coordinator remembers of each target."""

from msgspec import Struct

from turnwatch_core.notifications.messages import Content


class TargetState(Struct):
    resolutions: dict[str, Content] = {}  # by the key of each open incident that it was told of
    sent_at: dict[str, list[float]] = {}  # by event type, within the rate limit's window
    digest_until: float | None = None  # the end of the latest digest's period
    # Of a PagerDuty target, to resolve its incidents once it is gone from the settings.
    encoded_pagerduty_target: str = ""
