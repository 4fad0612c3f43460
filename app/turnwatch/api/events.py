from typing import Annotated

from fastapi import APIRouter, Header, Request, Response

from turnwatch.api.access import BotSender
from turnwatch.api.bodies import build_response, read_body
from turnwatch.api.openapi import describe_route
from turnwatch.api.turn_route import TurnRoute
from turnwatch_core.events import Event, parse_events

router = APIRouter(tags=["bots"], route_class=TurnRoute)

IdempotencyKey = Annotated[
    str | None, Header(description="The same for a request and its retries.")
]


@router.post(
    "/v1/events", status_code=202, openapi_extra=describe_route(request_type=Event | list[Event])
)
async def send_events(
    caller: BotSender, request: Request, idempotency_key: IdempotencyKey = None
) -> Response:
    """Accept one event or an array, all or none. 202 means that they are durable."""
    events = parse_events(await read_body(request))
    await caller.gateway.ingest(events, idempotency_key)
    return build_response({"accepted": len(events)}, 202)
