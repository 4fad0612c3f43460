import asyncio

from fastapi import APIRouter, Request, Response
from msgspec.structs import asdict

from turnwatch.api.access import BotViewer, Caller, Supervisor
from turnwatch.api.bodies import build_action_response, build_response, read_struct
from turnwatch.api.openapi import describe_route
from turnwatch.services.learning.previews import Preview, preview_watch_list
from turnwatch_core.events import validate
from turnwatch_core.messages import RemoveWatchList, SetWatchList
from turnwatch_core.records import Action
from turnwatch_core.redaction import mask_text
from turnwatch_core.watch_lists.definitions import WatchList
from turnwatch_storage.watch_lists import get_watch_lists

router = APIRouter(tags=["watch lists"])


@router.get(
    "/v1/watchlists", openapi_extra=describe_route(response_type=WatchList, list_key="watchlists")
)
def list_watch_lists(caller: BotViewer) -> Response:
    lists = get_watch_lists(caller.gateway.queries.database).lists
    allowed = [watch_list for watch_list in lists if caller.can_access_bot(watch_list.bot_id)]
    return build_response({"watchlists": allowed})


@router.post(
    "/v1/watchlists/preview",
    openapi_extra=describe_route(request_type=WatchList, response_type=Preview),
)
async def preview(caller: Supervisor, request: Request) -> Response:
    """What this list would match among the latest stored dialogs. It needs no `name`."""
    watch_list = await _read_watch_list(caller, request, "preview")
    return build_response(await asyncio.to_thread(preview_watch_list, caller.gateway, watch_list))


@router.put(
    "/v1/watchlists/{name}",
    openapi_extra=describe_route(request_type=WatchList, response_type=Action),
)
async def set_watch_list(caller: Supervisor, name: str, request: Request) -> Response:
    """Create or replace a watch list. It applies to turns from now on."""
    watch_list = await _read_watch_list(caller, request, name)
    command = SetWatchList(watch_list, **caller.build_command_fields())
    return build_action_response(await caller.gateway.execute_command(command))


@router.delete("/v1/watchlists/{name}", openapi_extra=describe_route(response_type=Action))
async def remove_watch_list(caller: Supervisor, name: str) -> Response:
    command = RemoveWatchList(name, **caller.build_command_fields())
    return build_action_response(await caller.gateway.execute_command(command))


async def _read_watch_list(caller: Caller, request: Request, name: str) -> WatchList:
    """Masked, like the turns that it is compared with. A mask can make a sentence too long."""
    given = await read_struct(request, WatchList, name=name)
    masked = {
        "examples": list(map(mask_text, given.examples)),
        "counter_examples": list(map(mask_text, given.counter_examples)),
        "bot_id": given.bot_id and caller.gateway.get_public_id(given.bot_id),
    }
    return validate(asdict(given) | masked, WatchList)
