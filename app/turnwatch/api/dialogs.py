from typing import Literal

from fastapi import APIRouter, HTTPException, Response
from msgspec.structs import asdict

from turnwatch.api import history
from turnwatch.api.access import BotViewer
from turnwatch.api.bodies import Limit, build_response
from turnwatch.api.lookup import find_dialog
from turnwatch.api.openapi import describe_route
from turnwatch_core.errors import InputError
from turnwatch_core.records import DialogStatus
from turnwatch_storage.search import DialogFilter

router = APIRouter(tags=["dialogs"])


@router.get(
    "/v1/dialogs", openapi_extra=describe_route(response_type=DialogStatus, list_key="dialogs")
)
def list_dialogs(
    caller: BotViewer,
    dialog_filter: history.Filter,
    state: Literal["open", "closed"] = "open",
    after: str | None = None,
    limit: Limit = 100,
) -> Response:
    """The open dialogs, highest risk first; or a page of the closed ones, newest first.

    Filters apply to closed dialogs. Each of those also has its `labels`, and in `match` the text
    that `q` found. `next` is the `after` of the following page, or null.
    """
    queries = caller.gateway.queries
    if state == "closed":
        return build_response(history.fetch_page(queries.database, dialog_filter, limit, after))
    if dialog_filter != DialogFilter() or after:
        raise InputError("filters and `after` need `state=closed`")
    return build_response({"dialogs": queries.list_open_dialogs(limit)})


@router.get("/v1/dialogs/{dialog_id:path}")
def read_dialog(
    caller: BotViewer, dialog_id: str, bot_id: str | None = None, episode: int | None = None
) -> Response:
    """A dialog's status, labels and scored turns: its latest episode, unless one is named.

    409 if several bots have a dialog with this id, and neither `bot_id` nor `episode` says which.
    """
    status = find_dialog(caller.gateway, dialog_id, bot_id, episode)
    if status is None:
        raise HTTPException(404, "no such dialog")
    queries, dialog_id = caller.gateway.queries, status.dialog_id
    details = {
        "episodes": queries.list_episodes(dialog_id, status.bot_id),
        "assignments": queries.list_assignments(dialog_id, status.episode),
        "labels": queries.get_labels(dialog_id, status.episode),
        "turns": queries.get_transcript(dialog_id, status.episode),
    }
    return build_response(asdict(status) | details)
