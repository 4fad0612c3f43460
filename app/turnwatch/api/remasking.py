"""Masking what an earlier release, or earlier settings, left readable."""

import asyncio
from functools import partial

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from turnwatch.api.access import Admin
from turnwatch.api.bodies import build_response, read_struct
from turnwatch.api.openapi import describe_route
from turnwatch_core.redaction import build_rules, mask_dialog
from turnwatch_storage.remasking import drop_replaced_rows, remask_dead_letters, remask_page

router = APIRouter(tags=["privacy"])


class RemaskRequest(Struct, forbid_unknown_fields=True):
    after: tuple[int, str] = (0, "")


class RemaskResult(Struct):
    next: tuple[int, str] | None = None
    episodes: int = 0
    changed_turns: int = 0


@router.post(
    "/v1/remaskings",
    openapi_extra=describe_route(request_type=RemaskRequest, response_type=RemaskResult),
)
async def remask_stored_dialogs(caller: Admin, request: Request) -> Response:
    """Mask one page of stored dialogs again. Send `next` as `after` until it is null."""
    after = (await read_struct(request, RemaskRequest)).after
    database = caller.gateway.queries.database
    mask = partial(mask_dialog, rules=build_rules(caller.gateway.settings.masking))
    if page := await asyncio.to_thread(remask_page, database, after, mask):
        return build_response(RemaskResult(*page))
    await asyncio.to_thread(remask_dead_letters, database, mask)
    await asyncio.to_thread(drop_replaced_rows, database)
    return build_response(RemaskResult())
