"""One blocking send through Apprise. No other module imports it.

Apprise's own layouts read markup and mentions in a message, so Slack and Teams get templates
whose text elements are plain.
"""

import html
import logging
import re
from pathlib import Path
from typing import Any

import apprise
from apprise.attachment.memory import AttachMemory
from apprise.plugins.email import NotifyEmail
from apprise.plugins.pagerduty import NotifyPagerDuty
from apprise.plugins.slack import NotifySlack
from apprise.plugins.workflows import NotifyWorkflows

from turnwatch_core.errors import UnavailableError
from turnwatch_core.notifications.messages import Attachment, Content, Notification
from turnwatch_core.notifications.targets import Target

_TIMEOUT_SECONDS = 15
_MAX_TITLE_LENGTH = 200
_MAX_BODY_LENGTH = 1000  # Apprise's limit for Teams
_MAX_SLACK_LENGTH = 3000
# By class: Apprise's own look-up would import each of its services, for seconds of CPU.
_SERVICE_TYPES: dict[str, type[apprise.NotifyBase]] = {
    "slack": NotifySlack,
    "teams": NotifyWorkflows,
    "pagerduty": NotifyPagerDuty,
    "email": NotifyEmail,
}
_SMTP_MODES = {"starttls": "starttls", "tls": "ssl", "none": "insecure"}
_NOTIFY_TYPES = {
    "info": apprise.NotifyType.INFO,
    "warning": apprise.NotifyType.WARNING,
    "error": apprise.NotifyType.FAILURE,
}
_SOCKET_ERROR_PREFIX = "Socket Exception: "
_SMTP_REPLY = re.compile(r"""\((?P<code>\d{3}), b(['"])(?P<text>.*?)\2[,)]""")  # in an exception
_ASSET = apprise.AppriseAsset(app_id="Turnwatch", async_mode=False)

# The cause of an SMTP failure is only in its debug log, which also holds secret URLs.
apprise.logger.setLevel(logging.DEBUG)
apprise.logger.propagate = False


def send_message(
    target: Target, notification: Notification, content: Content, attachment: Attachment | None
) -> None:
    """Raises UnavailableError with the cause. Only an e-mail carries `attachment`."""
    link = f"{str(target.console_url).rstrip('/')}/#{content.fragment}"
    title = _truncate_text(" ".join(content.title.split()), _MAX_TITLE_LENGTH)
    body = _truncate_text(content.body, _MAX_BODY_LENGTH)
    secret = target.secret.get_secret_value() if target.secret else ""
    files = None
    match target.kind:
        case "slack":
            options = _build_slack_options(secret, link)
            title, body = _escape_for_slack(title), _escape_for_slack(body)
        case "teams":
            options = _build_teams_options(secret, link)
        case "pagerduty":
            options = _build_pagerduty_options(secret, link, notification)
            options |= {"region_name": target.region, "details": {"detail": body}}
            title, body = "", title
        case "email":
            options = _build_email_options(target, secret, notification.recipient)
            title, body = f"[Turnwatch] {title}", f"{title}\n\n{body}\n\n{link}\n"
            if attachment:
                files = AttachMemory(attachment.html, attachment.name, "text/html")
    options |= {"cto": _TIMEOUT_SECONDS, "rto": _TIMEOUT_SECONDS, "redirects": False}
    service = _SERVICE_TYPES[target.kind](**options | {"asset": _ASSET})
    is_resolved = notification.kind == "resolved"
    with apprise.Apprise(service, _ASSET).notify(
        body,
        title,
        apprise.NotifyType.SUCCESS if is_resolved else _NOTIFY_TYPES[content.severity],
        attach=files,
        log_level=logging.DEBUG if target.kind == "email" else logging.WARNING,
    ) as result:
        if not result:
            raise UnavailableError(_describe_failure(result))


def _build_slack_options(url: str, link: str) -> dict[str, Any]:
    template = {"template": _get_template("slack"), "tokens": {"link": _escape_for_slack(link)}}
    return {**NotifySlack.parse_native_url(url), **template}  # type: ignore[no-untyped-call]


def _build_teams_options(url: str, link: str) -> dict[str, Any]:
    """Only the address is taken from `url`: Apprise would read its query as options."""
    parsed = NotifyWorkflows.parse_native_url(url)  # type: ignore[no-untyped-call]
    if parsed is None:
        raise UnavailableError("`secret` is not the URL of a Teams workflow")
    names = ("host", "port", "workflow", "signature", "version")
    options = {name: parsed.get(name) for name in (*names, "power_automate", "routing_id")}
    return options | {"template": _get_template("teams"), "tokens": {"link": link}}


def _build_pagerduty_options(key: str, link: str, notification: Notification) -> dict[str, Any]:
    return {
        "apikey": "unused",  # Apprise requires one, and the Events API does not
        "integrationkey": key,
        "action": "resolve" if notification.kind == "resolved" else "trigger",
        "dedup": f"turnwatch/{notification.target_name}/{notification.key}",
        "source": "Turnwatch",
        "component": notification.key.partition("-")[0],
        "click": link,
        "include_image": False,
    }


def _build_email_options(target: Target, password: str, recipient: str) -> dict[str, Any]:
    smtp = target.smtp
    assert smtp is not None
    return {
        "host": smtp.host,
        "smtp_host": smtp.host,
        "port": smtp.port,
        "secure_mode": _SMTP_MODES[smtp.security],
        "user": smtp.username,
        "password": password,
        "from_addr": f"Turnwatch <{smtp.sender}>",
        "targets": [recipient],
        "format": "text",
        "headers": {"Auto-Submitted": "auto-generated"},
    }


def _get_template(name: str) -> str:
    return str(Path(__file__).with_name(f"{name}.json"))


def _escape_for_slack(text: str) -> str:
    escaped = html.escape(text, quote=False)
    return re.sub(r"&\w*$", "", escaped[:_MAX_SLACK_LENGTH])


def _truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def _describe_failure(result: apprise.AppriseResult) -> str:
    description = ": ".join(
        entry.message.removeprefix(_SOCKET_ERROR_PREFIX).rstrip(".")
        for entry in result.logs()
        if entry.level in ("WARNING", "ERROR") or entry.message.startswith(_SOCKET_ERROR_PREFIX)
    )
    if reply := _SMTP_REPLY.search(description):
        description = f"The SMTP server answered {reply['code']} {reply['text']}"
    return _truncate_text(description or "not sent", _MAX_BODY_LENGTH)
