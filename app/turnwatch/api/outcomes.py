"""How dialogs ended: labels in bulk, and what the handoffs gained."""

import asyncio

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from turnwatch.api.access import BotSender, BotViewer
from turnwatch.api.bodies import build_response, read_body
from turnwatch.api.models import MAX_EPOCH_SECONDS, Time
from turnwatch.api.openapi import describe_route
from turnwatch.services.learning.impact import Impact, estimate_impact
from turnwatch_core.events import Event, Feedback, parse_event, parse_items, validate
from turnwatch_storage.history import History
from turnwatch_storage.holdout import count_arms

router = APIRouter(tags=["outcomes"])


class Receipt(Struct):
    accepted: int
    unknown: list[str]


@router.post(
    "/v1/labels",
    openapi_extra=describe_route(request_type=list[Feedback], response_type=Receipt, status=202),
    status_code=202,
)
async def label_stored_dialogs(caller: BotSender, request: Request) -> Response:
    """`feedback` events. Those whose id names no stored dialog are listed, and not kept."""
    gateway, events = caller.gateway, parse_items(await read_body(request), _parse_feedback)
    public_ids = [gateway.get_public_id(event.dialog_id) for event in events]
    stored = await asyncio.to_thread(History(gateway.queries.database).find_stored_ids, public_ids)
    accepted, unknown = [], []
    for event, public_id in zip(events, public_ids, strict=True):
        if public_id in stored:
            accepted.append(event)
        else:
            unknown.append(event.dialog_id)
    if accepted:
        await gateway.ingest(accepted)
    return build_response(Receipt(len(accepted), unknown), 202)


@router.get("/v1/impact", openapi_extra=describe_route(response_type=Impact, list_key="bots"))
def report_impact(caller: BotViewer, since: Time = 0, until: Time = MAX_EPOCH_SECONDS) -> Response:
    """For each bot with a holdout in the period: the failures avoided per 100 handoffs."""
    share = caller.gateway.settings.learning.holdout
    bots = count_arms(caller.gateway.queries.database, since, until)
    return build_response({"bots": [estimate_impact(arms, share) for arms in bots]})


def _parse_feedback(fields: object) -> Event:
    return parse_event(validate(fields, dict[str, object]) | {"type": "feedback"})
