"""Reading the audit trail."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from turnwatch_core.records import Action
from turnwatch_storage.database import Database

# An action stored without an episode belongs to the one that had begun by then.
_IN_EPISODE = """
    ifNull(episode = %(episode)s, at >= %(episode)s AND at < (
        SELECT ifNull(minOrNull(episode), inf) FROM dialogs
        WHERE dialog_id = %(dialog_id)s AND episode > %(episode)s
    ))
"""
_CONDITIONS = {
    "dialog_id": "dialog_id = %(dialog_id)s",
    "episode": _IN_EPISODE,
    "kind": "kind = %(kind)s",
    "refused": "isNotNull(refusal) = %(refused)s",
    "text": "positionCaseInsensitiveUTF8(concatWithSeparator(' ', actor, ifNull(dialog_id, ''), "
    "detail), %(text)s)",
    # The database filters `dialogs` by bot.
    "is_limited": "(dialog_id, episode) IN (SELECT dialog_id, episode FROM dialogs)",
    "after": "(at, action_id) < %(after)s",
}


class ActionFilter(Struct, frozen=True, kw_only=True):
    dialog_id: str | None = None
    episode: int | None = None
    kind: str | None = None
    refused: bool | None = None
    text: str | None = None
    is_limited: Literal[True] | None = None  # only actions on the dialogs that are visible
    after: tuple[float, str] | None = None  # `at` and `action_id` of the previous page's last


def list_actions(database: Database, action_filter: ActionFilter, limit: int) -> list[Action]:
    """The newest first."""
    parameters = msgspec.structs.asdict(action_filter)
    conditions = (sql for name, sql in _CONDITIONS.items() if parameters[name] is not None)
    sql = f"""
        SELECT * FROM actions FINAL WHERE {" AND ".join(conditions) or "1"}
        ORDER BY at DESC, action_id DESC LIMIT %(limit)s
    """
    rows = database.select(dict[str, Any], sql, limit=limit, **parameters)
    decoded = (row | {"detail": msgspec.json.decode(row["detail"])} for row in rows)
    return [msgspec.convert(row, Action) for row in decoded]
