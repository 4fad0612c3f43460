"""Notification targets. A secret goes in, and never comes out."""

import asyncio
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from msgspec import Struct

from turnwatch.api.access import Admin
from turnwatch.api.bodies import build_action_response, build_response, read_fields
from turnwatch.api.openapi import describe_route
from turnwatch.api.sections import BaseVersion
from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.messages import SendTestNotification
from turnwatch_core.notifications.targets import Target
from turnwatch_core.records import Action, NotificationResult
from turnwatch_core.sections import NOTIFICATIONS
from turnwatch_storage.notifications import list_results

router = APIRouter(tags=["notifications"])

_TEST_TIMEOUT_SECONDS = 45
_SMTP_LOGIN_FIELDS = ("host", "port", "security", "username")


class TargetStatus(Struct):
    name: str
    target: dict[str, Any]  # without `secret`
    results: list[NotificationResult] | None  # the latest for each recipient; None: unknown


class TargetList(Struct):
    version: int
    targets: list[TargetStatus]


@router.get("/v1/notifications", openapi_extra=describe_route(response_type=TargetList))
def list_targets(caller: Admin) -> Response:
    """While ClickHouse is down, `results` is null."""
    sections = caller.gateway.sections
    try:
        results = list_results(caller.gateway.queries.database)
    except UnavailableError:
        results = None
    version = sections.get_revision(NOTIFICATIONS).version
    statuses = [
        TargetStatus(
            name,
            target.model_dump(mode="json", exclude={"secret"}),
            results and [one for one in results if _is_result_of(one, name, target)],
        )
        for name, target in sections.get_value(NOTIFICATIONS).items()
    ]
    return build_response(TargetList(version, statuses))


@router.put("/v1/notifications/{name}", openapi_extra=describe_route(response_type=Action))
async def set_target(
    caller: Admin, name: str, request: Request, base_version: BaseVersion = None
) -> Response:
    """Create or replace a target, as in `[notifications.NAME]`. Omit `secret` to keep it."""
    fields = await read_fields(request)

    def replace_target(targets: dict[str, Target]) -> dict[str, Target]:
        kept = {} if "secret" in fields else _get_kept_secret(targets.get(name), fields)
        return NOTIFICATIONS.validate({**targets, name: fields | kept})

    action = await caller.gateway.sections.update_value(
        NOTIFICATIONS, replace_target, caller.build_command_fields(), base_version
    )
    return build_action_response(action)


@router.delete("/v1/notifications/{name}", openapi_extra=describe_route(response_type=Action))
async def remove_target(caller: Admin, name: str) -> Response:
    _get_target(caller, name)
    action = await caller.gateway.sections.update_value(
        NOTIFICATIONS,
        lambda targets: {key: target for key, target in targets.items() if key != name},
        caller.build_command_fields(),
    )
    return build_action_response(action)


@router.post(
    "/v1/notifications/{name}/test",
    openapi_extra=describe_route(response_type=NotificationResult, list_key="results"),
)
async def send_test(caller: Admin, name: str) -> Response:
    """Send one message the way that real ones go, and wait for each recipient's result."""
    gateway, recipient_count = caller.gateway, len(_get_target(caller, name).recipients) or 1
    command = SendTestNotification(name, **caller.build_command_fields())
    with gateway.runtime.feed.collect_records(
        NotificationResult, lambda one: one.key == command.action_id
    ) as queue:
        if refusal := (await gateway.execute_command(command)).refusal:
            raise HTTPException(409, refusal)
        try:
            async with asyncio.timeout(_TEST_TIMEOUT_SECONDS):
                results = [await queue.get() for _ in range(recipient_count)]
        except TimeoutError:
            raise UnavailableError(f"no result within {_TEST_TIMEOUT_SECONDS} s") from None
    return build_response({"results": results})


def _get_target(caller: Admin, name: str) -> Target:
    if target := caller.gateway.sections.get_value(NOTIFICATIONS).get(name):
        return target
    raise HTTPException(404, "no such notification target")


def _is_result_of(result: NotificationResult, name: str, target: Target) -> bool:
    return result.target_name == name and result.recipient in (target.recipients or [""])


def _get_kept_secret(stored: Target | None, fields: dict[str, object]) -> dict[str, object]:
    if stored is None or stored.secret is None or stored.kind != fields.get("kind"):
        return {}
    if stored.smtp and isinstance(smtp := fields.get("smtp"), dict):
        if not smtp.get("username"):
            return {}
        # Otherwise, naming a server of one's own would reveal the password.
        defaults = {"security": "starttls"} | smtp
        if any(defaults.get(key) != getattr(stored.smtp, key) for key in _SMTP_LOGIN_FIELDS):
            raise InputError("give the password (`secret`) again when the SMTP server changes")
    return {"secret": stored.secret}
