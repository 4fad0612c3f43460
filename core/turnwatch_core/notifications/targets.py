"""The `[notifications.NAME]` tables of the settings."""

import re
from typing import Annotated, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    SecretStr,
    field_validator,
    model_validator,
)

SECTION_NAME = "notifications"

EventType = Literal[
    "long_wait", "undelivered", "kill_switch", "storm", "pipeline", "drift", "watch_list"
]
TargetKind = Literal["slack", "teams", "pagerduty", "email"]
Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]

_SECRET_FORMATS = {
    "slack": (
        r"https://hooks\.slack(-gov)?\.com/services(/[A-Za-z0-9]+){3}",
        "the URL of an incoming webhook, https://hooks.slack.com/services/...",
    ),
    "teams": (
        r"https://[\w.-]+\.(logic\.azure|powerplatform|appsplatform)\.[\w.]+(:\d+)?"
        r"/\S*workflows/[\w-]+/triggers/manual/paths/invoke/?\?\S*sig=\S+",
        "the URL of a Teams workflow, https://.../triggers/manual/paths/invoke?...&sig=...",
    ),
    "pagerduty": (r"[A-Za-z0-9]{32}", "an Events API v2 integration key of 32 characters"),
}


def _check_address(address: str) -> str:
    if not re.fullmatch(r"[\w.+'-]+@[\w-]+(\.[\w-]+)+", address, re.ASCII):
        raise ValueError(f"{address!r} is not an e-mail address such as name@example.com")
    return address


Address = Annotated[str, Field(max_length=254), AfterValidator(_check_address)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class Smtp(_Table):
    host: str = Field(pattern=r"^[A-Za-z0-9._:-]{1,253}$")
    port: int | None = Field(None, ge=1, le=65_535)  # None: the standard one for `security`
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: str | None = Field(None, min_length=1, max_length=256)
    sender: Address


class DigestSchedule(_Table):
    period: Literal["daily", "weekly"]
    weekday: Weekday = "monday"
    time: str = Field("08:00", pattern=r"^([01]\d|2[0-3]):[0-5]\d$")
    time_zone: str = "UTC"

    @field_validator("time_zone")
    @classmethod
    def _check_time_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone such as Europe/Paris") from None
        return name


class Subscription(_Table):
    """What a target receives. The coordinator reads only this part, and so no secret."""

    events: list[EventType] = list(get_args(EventType))
    bots: list[Annotated[str, Field(min_length=1, max_length=256)]] = []  # none listed: all
    wait_seconds: float = Field(300, ge=0, le=86_400)  # from when a wait is a `long_wait`
    digest: DigestSchedule | None = None
    recipients: list[Address] = Field([], max_length=20)  # of an e-mail target


class Target(Subscription):
    kind: TargetKind
    console_url: HttpUrl  # the start of every link
    secret: SecretStr | None = None  # the webhook URL, integration key or SMTP password
    smtp: Smtp | None = None
    region: Literal["us", "eu"] = "us"  # of PagerDuty

    @field_validator("console_url")
    @classmethod
    def _check_console_url(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.query is not None or url.fragment is not None:
            raise ValueError("it must have no user name, query or fragment")
        return url

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        secret = self.secret.get_secret_value() if self.secret else ""
        if self.kind == "email":
            if not (self.smtp and self.recipients):
                raise ValueError("an e-mail target needs `smtp` and `recipients`")
            if bool(self.smtp.username) != bool(secret):
                raise ValueError("give both `smtp.username` and its password as `secret`, or none")
            return self
        pattern, description = _SECRET_FORMATS[self.kind]
        if not re.fullmatch(pattern, secret, re.ASCII):
            raise ValueError(f"`secret` must be {description}")
        if self.smtp or self.recipients:
            raise ValueError("only an e-mail target has `smtp` and `recipients`")
        if self.kind == "pagerduty" and self.digest:
            raise ValueError("a PagerDuty target takes no `digest`: each would open an incident")
        return self


TargetName = Annotated[str, Field(pattern=r"^\w[\w .-]{0,63}$")]
Targets = Annotated[dict[TargetName, Target], Field(max_length=50)]
