from fastapi import APIRouter, HTTPException, Request, Response
from msgspec import Struct

from turnwatch.api.access import BotViewer, Supervisor
from turnwatch.api.bodies import Limit, build_action_response, build_response, read_struct
from turnwatch.api.openapi import describe_route
from turnwatch_core.messages import SetKillSwitch
from turnwatch_core.records import Action, Alert, Handoff, HandoffStatus

router = APIRouter(tags=["handoffs"])


class Switch(Struct):
    on: bool


@router.get(
    "/v1/handoffs", openapi_extra=describe_route(response_type=Handoff, list_key="handoffs")
)
def list_handoffs(
    caller: BotViewer,
    dialog_id: str | None = None,
    bot_id: str | None = None,
    status: HandoffStatus | None = None,
    limit: Limit = 1000,
) -> Response:
    """The newest first."""
    dialog_id = dialog_id and caller.gateway.get_public_id(dialog_id)
    bot_id = bot_id and caller.gateway.get_public_id(bot_id)
    return build_response(
        {"handoffs": caller.gateway.queries.list_handoffs(limit, dialog_id, status, bot_id)}
    )


@router.get("/v1/kill-switch", openapi_extra=describe_route(response_type=Switch))
def read_kill_switch(caller: BotViewer) -> Response:
    return build_response(Switch(caller.gateway.queries.get_controls().kill_switch))


@router.put(
    "/v1/kill-switch", openapi_extra=describe_route(request_type=Switch, response_type=Action)
)
async def set_kill_switch(caller: Supervisor, request: Request) -> Response:
    """While it is on, automatic handoffs are held. Scoring goes on."""
    switch = await read_struct(request, Switch)
    return build_action_response(
        await caller.gateway.execute_command(
            SetKillSwitch(**caller.build_command_fields(), on=switch.on)
        )
    )


@router.get("/v1/alerts", openapi_extra=describe_route(response_type=Alert, list_key="alerts"))
def list_alerts(caller: BotViewer, limit: Limit = 100) -> Response:
    """Those firing first, then the newest."""
    return build_response({"alerts": caller.gateway.queries.list_alerts(limit)})


@router.get("/v1/alerts/{alert_id}", openapi_extra=describe_route(response_type=Alert))
def get_alert(caller: BotViewer, alert_id: str) -> Response:
    if alert := caller.gateway.queries.get_alert(alert_id):
        return build_response(alert)
    raise HTTPException(404, "no such alert")
