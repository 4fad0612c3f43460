"""The review queue: dialogs for a person to label."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from msgspec import Struct

from turnwatch.api.access import BotSupervisor
from turnwatch.api.bodies import build_response, read_struct
from turnwatch.api.openapi import describe_route
from turnwatch.services.learning import review
from turnwatch_core.events import Id, Outcome
from turnwatch_storage.review import has_later_episode

router = APIRouter(tags=["review"])


class Review(Struct):
    dialog_id: Id
    episode: int
    outcome: Outcome


@router.get("/v1/review", openapi_extra=describe_route(response_type=review.ReviewQueue))
def list_review_queue(
    caller: BotSupervisor,
    bot_id: str | None = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 20,
) -> Response:
    """Closed dialogs that no person has labelled, in the order in which to label them."""
    gateway = caller.gateway
    bot_id = bot_id and gateway.get_public_id(bot_id)
    return build_response(review.build_review_queue(gateway.queries.database, bot_id, limit))


@router.post(
    "/v1/review", openapi_extra=describe_route(request_type=Review, status=202), status_code=202
)
async def label_reviewed_dialog(caller: BotSupervisor, request: Request) -> Response:
    """Say how a dialog ended."""
    gateway, answer = caller.gateway, await read_struct(request, Review)
    dialog_id, database = gateway.get_public_id(answer.dialog_id), gateway.queries.database
    dialog = await asyncio.to_thread(gateway.queries.get_dialog, dialog_id, answer.episode)
    if dialog is None:
        raise HTTPException(404, "no such dialog")
    if await asyncio.to_thread(has_later_episode, database, dialog):
        raise HTTPException(409, "the dialog has a later episode, which would get the label")
    is_sampled = review.is_sampled(dialog)
    await gateway.ingest(
        [review.build_feedback(dialog, answer.outcome, "sample" if is_sampled else "review")]
    )
    return build_response({}, 202)
