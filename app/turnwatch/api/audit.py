from fastapi import APIRouter, Response

from turnwatch.api.access import BotSupervisor
from turnwatch.api.bodies import Limit, build_response
from turnwatch.api.cursors import decode_cursor, encode_cursor
from turnwatch.api.openapi import describe_route
from turnwatch_core.errors import InputError
from turnwatch_core.records import Action
from turnwatch_storage import audit

router = APIRouter(tags=["supervision"])


@router.get("/v1/actions", openapi_extra=describe_route(response_type=Action, list_key="actions"))
def list_actions(
    caller: BotSupervisor,
    dialog_id: str | None = None,
    episode: int | None = None,
    kind: str | None = None,
    refused: bool | None = None,
    q: str | None = None,
    after: str | None = None,
    limit: Limit = 100,
) -> Response:
    """The audit trail, newest first. `q` searches the actor, the dialog id and the detail.

    `next` is the `after` of the following page, or null.
    """
    if episode is not None and not dialog_id:
        raise InputError("parameter `episode` needs `dialog_id`")
    action_filter = audit.ActionFilter(
        dialog_id=dialog_id and caller.gateway.get_public_id(dialog_id),
        episode=episode,
        kind=kind,
        refused=refused,
        text=q,
        is_limited=None if caller.bots is None else True,
        after=decode_cursor(after, tuple[float, str]),
    )
    actions = audit.list_actions(caller.gateway.queries.database, action_filter, limit + 1)
    last = actions[limit - 1] if len(actions) > limit else None
    cursor = last and encode_cursor((last.at, last.action_id))
    return build_response({"actions": actions[:limit], "next": cursor})
