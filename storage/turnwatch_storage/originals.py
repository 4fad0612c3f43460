"""The stored turns that have the same ids as some incoming ones."""

from collections.abc import Sequence

from msgspec import Struct

from turnwatch_core.events import Turn
from turnwatch_storage.database import Database

_IDS_PER_QUERY = 100  # keeps a query under the server's size limit


class Original(Struct):
    dialog_id: str
    episode: int
    turn_id: str
    role: str
    text: str | None
    timestamp: float | None
    bot_id: str | None = None  # of its dialog: a turn need not name it


def list_originals(database: Database, turns: Sequence[Turn]) -> list[Original]:
    bot_ids = _find_bot_ids(database, list({turn.dialog_id for turn in turns}))
    stored_ids = {dialog_id for dialog_id, _ in bot_ids}
    keys = sorted({(t.dialog_id, t.turn_id) for t in turns if t.dialog_id in stored_ids})
    sql = """
        SELECT dialog_id, episode, turn_id, role, text, timestamp FROM turns
        WHERE (dialog_id, turn_id) IN %(keys)s
            AND episode IN (SELECT episode FROM dialogs WHERE dialog_id IN %(ids)s)
    """
    originals = []
    for start in range(0, len(keys), _IDS_PER_QUERY):
        batch = keys[start : start + _IDS_PER_QUERY]
        ids = list({dialog_id for dialog_id, _ in batch})
        originals += database.select(Original, sql, keys=batch, ids=ids)
    for original in originals:
        original.bot_id = bot_ids.get((original.dialog_id, original.episode))
    return originals


def _find_bot_ids(database: Database, dialog_ids: list[str]) -> dict[tuple[str, int], str | None]:
    """By the dialog id and episode of each stored episode."""
    sql = """
        SELECT dialog_id, episode, argMax(bot_id, revision) FROM dialogs
        WHERE dialog_id IN %(ids)s GROUP BY dialog_id, episode
    """
    return {
        (dialog_id, episode): bot_id
        for start in range(0, len(dialog_ids), _IDS_PER_QUERY)
        for dialog_id, episode, bot_id in database.execute(
            sql, {"ids": dialog_ids[start : start + _IDS_PER_QUERY]}
        )
    }
