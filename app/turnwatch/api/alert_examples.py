from fastapi import APIRouter, HTTPException, Response
from msgspec import Struct

from turnwatch.api.access import BotViewer
from turnwatch.api.bodies import build_response
from turnwatch.api.openapi import describe_route
from turnwatch_storage.history import History

router = APIRouter(tags=["handoffs"])

_MAX_CHARACTERS = 300


class Example(Struct):
    dialog_id: str
    episode: int
    text: str  # the customer's first messages


@router.get(
    "/v1/alerts/{alert_id}/examples",
    openapi_extra=describe_route(response_type=Example, list_key="examples"),
)
def list_examples(caller: BotViewer, alert_id: str) -> Response:
    """What the customers of an alert's examples said. An erased or expired dialog is left out."""
    dialogs = History(caller.gateway.queries.database).load_alert_examples(alert_id)
    if dialogs is None:
        raise HTTPException(404, "no such alert")
    examples = []
    for dialog in dialogs:
        texts = (one.turn.text for one in dialog.turns if one.turn.role == "user")
        text = "\n".join(filter(None, texts))[:_MAX_CHARACTERS]
        examples.append(Example(dialog.status.dialog_id, dialog.status.episode, text))
    return build_response({"examples": examples})
