"""The stored traces of closed episodes."""

from collections.abc import Sequence

import msgspec

from turnwatch_core.learning.trace import Trace
from turnwatch_core.records import DialogStatus
from turnwatch_storage.database import Database

_IDS_PER_QUERY = 100  # keeps a query under the server's size limit


def load_traces(
    database: Database, dialogs: Sequence[DialogStatus]
) -> dict[tuple[str, int], Trace]:
    """By dialog id and episode. A dialog that an earlier release closed has none."""
    sql = """
        SELECT dialog_id, episode, trace FROM dialog_traces FINAL
        WHERE (episode, dialog_id) IN %(keys)s
    """
    traces = {}
    for start in range(0, len(dialogs), _IDS_PER_QUERY):
        keys = [(one.episode, one.dialog_id) for one in dialogs[start : start + _IDS_PER_QUERY]]
        for dialog_id, episode, stored in database.execute(sql, {"keys": keys}):
            traces[dialog_id, episode] = msgspec.json.decode(stored, type=Trace)
    return traces
