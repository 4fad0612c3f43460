"""A notification, from the coordinator's decision to the text that is sent."""

from typing import Literal

from msgspec import Struct

from turnwatch_core.notifications.schedule import DigestPeriod

Severity = Literal["info", "warning", "error"]
NotificationKind = Literal["firing", "resolved", "digest", "test"]


class Content(Struct, tag="content", frozen=True):
    """Plain text. It may hold senders' ids, so each channel must escape it."""

    title: str
    body: str
    fragment: str  # of the console's URL, without the `#`
    severity: Severity = "info"


class Attachment(Struct, frozen=True):
    name: str
    html: str


class Notification(Struct, tag="notification"):
    """One message to one recipient."""

    target_name: str
    kind: NotificationKind
    key: str  # the same for an incident's `firing` and `resolved`
    since: float
    content: Content | DigestPeriod  # a digest is rendered when it is sent
    recipient: str = ""  # empty unless the target is e-mail
    encoded_target: str = ""  # `{target_name: target}`, with its secret encrypted
    round_count: int = 0

    @property
    def ordering_key(self) -> str:
        return f"{self.target_name}/{self.recipient}/{self.key}"
