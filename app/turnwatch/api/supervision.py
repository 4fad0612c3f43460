"""What supervisors do with a dialog."""

import asyncio
import time
from typing import Annotated, NoReturn

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from msgspec import Struct

from turnwatch.api.access import BotSupervisor, Caller
from turnwatch.api.bodies import build_action_response, read_struct
from turnwatch.api.lookup import find_dialog
from turnwatch.api.openapi import describe_route
from turnwatch_core.errors import InputError
from turnwatch_core.events import Feedback, Id, Verdict
from turnwatch_core.messages import (
    CancelHandoff,
    Claim,
    CoordinatorCommand,
    Dismiss,
    HandOff,
    RecordRefusal,
    Release,
    RetryHandoff,
    SetVerdict,
)
from turnwatch_core.records import Action, DialogStatus

router = APIRouter(tags=["supervision"])

_ACTION_RESPONSE = describe_route(response_type=Action)
_STORAGE_POLL_DELAYS_SECONDS = (0.1, 0.2, 0.4, 0.8)
_MAX_STORAGE_LAG_SECONDS = 60


class Transfer(Struct):
    agent_id: Id | None = None
    team: Id | None = None


class Judgement(Struct):
    verdict: Verdict


async def _find_dialog(
    caller: BotSupervisor,
    dialog_id: str,
    request: Request,
    bot_id: str | None = None,
    episode: int | None = None,
) -> DialogStatus:
    """A console shows a dialog before storage has it, and may be served by another gateway."""
    dialog_id = caller.gateway.get_public_id(dialog_id)
    dialog: DialogStatus | None = request.app.state.live_state.get_dialog(dialog_id, episode)
    if dialog and not caller.can_access_bot(dialog.bot_id):
        dialog = None
    is_new = episode is not None and abs(int(time.time()) - episode) < _MAX_STORAGE_LAG_SECONDS
    for delay_seconds in (0, *(_STORAGE_POLL_DELAYS_SECONDS if is_new else ())):
        if dialog is None:
            await asyncio.sleep(delay_seconds)
            dialog = await asyncio.to_thread(
                find_dialog, caller.gateway, dialog_id, bot_id, episode
            )
    if dialog is None:
        raise HTTPException(404, "no such dialog")
    return dialog


NamedDialog = Annotated[DialogStatus, Depends(_find_dialog)]


async def _refuse_command(
    caller: Caller, command: CoordinatorCommand | HandOff, reason: str, status: int = 409
) -> NoReturn:
    """The refusal enters the audit trail, as the coordinator's own do."""
    record = RecordRefusal(command.build_action(0.0, reason), **caller.build_command_fields())
    await caller.gateway.runtime.submit_to_coordinator([record])
    raise HTTPException(status, reason)


async def _execute_if_open(
    caller: Caller, dialog: DialogStatus, command: CoordinatorCommand | HandOff
) -> Response:
    if dialog.state != "open":
        await _refuse_command(caller, command, "the dialog is not open")
    return build_action_response(await caller.gateway.execute_command(command))


@router.post("/v1/dialogs/{dialog_id:path}/claim", openapi_extra=_ACTION_RESPONSE)
async def claim(caller: BotSupervisor, dialog: NamedDialog) -> Response:
    """409 if another supervisor has it. Also undoes a dismissal."""
    command = Claim(dialog.dialog_id, dialog.episode, **caller.build_command_fields())
    return await _execute_if_open(caller, dialog, command)


@router.post("/v1/dialogs/{dialog_id:path}/release", openapi_extra=_ACTION_RESPONSE)
async def release(caller: BotSupervisor, dialog: NamedDialog) -> Response:
    """Undo a claim or a dismissal. An admin may undo anyone's claim."""
    override = caller.role == "admin"
    command = Release(dialog.dialog_id, dialog.episode, override, **caller.build_command_fields())
    return await _execute_if_open(caller, dialog, command)


@router.post("/v1/dialogs/{dialog_id:path}/dismiss", openapi_extra=_ACTION_RESPONSE)
async def dismiss(caller: BotSupervisor, dialog: NamedDialog) -> Response:
    """Take the dialog off the console's list until it gets worse."""
    command = Dismiss(
        dialog.dialog_id, dialog.episode, dialog.risk, **caller.build_command_fields()
    )
    return await _execute_if_open(caller, dialog, command)


@router.post(
    "/v1/dialogs/{dialog_id:path}/handoff",
    openapi_extra=describe_route(request_type=Transfer, response_type=Action),
)
async def hand_off(caller: BotSupervisor, dialog: NamedDialog, request: Request) -> Response:
    """Hand off now, also in shadow mode: to `agent_id`, to `team`, or to the best-suited agent.

    It also moves a handoff that nobody has picked up.
    """
    gateway, transfer = caller.gateway, await read_struct(request, Transfer)
    if transfer.agent_id and transfer.team:
        raise InputError("give `agent_id` or `team`, not both")
    agent_id = transfer.agent_id and gateway.get_public_id(transfer.agent_id)
    command = HandOff(
        dialog.dialog_id,
        time.time(),
        agent_id,
        transfer.team,
        dialog.episode,
        **caller.build_command_fields(),
    )
    if agent_id:
        if dialog.with_human and dialog.agent_id == agent_id:
            await _refuse_command(caller, command, f"{agent_id} already has the dialog")
        roster = await asyncio.to_thread(gateway.queries.list_agents)
        if roster and all(agent.agent_id != agent_id for agent in roster):
            await _refuse_command(caller, command, "field `agent_id`: not on the roster", 422)
    return await _execute_if_open(caller, dialog, command)


@router.post("/v1/dialogs/{dialog_id:path}/retry", openapi_extra=_ACTION_RESPONSE)
async def retry_handoff(caller: BotSupervisor, dialog: NamedDialog) -> Response:
    """Send an undelivered handoff again now."""
    command = RetryHandoff(dialog.dialog_id, dialog.episode, **caller.build_command_fields())
    return await _execute_if_open(caller, dialog, command)


@router.post("/v1/dialogs/{dialog_id:path}/cancel", openapi_extra=_ACTION_RESPONSE)
async def cancel_handoff(caller: BotSupervisor, dialog: NamedDialog) -> Response:
    """Cancel a handoff that nobody has picked up. The customer can ask again."""
    command = CancelHandoff(dialog.dialog_id, dialog.episode, **caller.build_command_fields())
    return await _execute_if_open(caller, dialog, command)


@router.post(
    "/v1/dialogs/{dialog_id:path}/verdict",
    openapi_extra=describe_route(request_type=Judgement, response_type=Action),
)
async def judge(caller: BotSupervisor, dialog: NamedDialog, request: Request) -> Response:
    """Say whether the alarm was right. The verdict is stored as a label."""
    verdict = (await read_struct(request, Judgement)).verdict
    command = SetVerdict(dialog.dialog_id, dialog.episode, verdict, **caller.build_command_fields())
    # Feedback labels the latest episode.
    latest = await asyncio.to_thread(
        caller.gateway.queries.get_dialog, dialog.dialog_id, None, dialog.bot_id
    )
    if latest and latest.episode > dialog.episode:
        await _refuse_command(caller, command, "the dialog has a later episode")
    feedback = Feedback(dialog_id=dialog.dialog_id, bot_id=dialog.bot_id, verdict=verdict)
    await caller.gateway.ingest([feedback])
    return build_action_response(await caller.gateway.execute_command(command))
