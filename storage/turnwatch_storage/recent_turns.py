"""The ends of the dialogs that may still go on."""

from turnwatch_core.events import Turn
from turnwatch_storage.database import Database

_TURNS_PER_DIALOG = 4
_MAX_TURNS = 100_000  # bounds the start-up time
_MAX_TEXT_LENGTH = 2000


def list_recent_turns(database: Database, since: float) -> list[Turn]:
    """The latest turns of each dialog that arrived after `since`, oldest first."""
    sql = f"""
        SELECT dialog_id, role, rightUTF8(text, {_MAX_TEXT_LENGTH}) AS text, turn_id, timestamp,
            bot_id, expected_modality, grammar, activity, arrival
        FROM turns FINAL WHERE time > toDateTime(%(since)s)
        ORDER BY arrival DESC, turn DESC
        LIMIT {_TURNS_PER_DIALOG} BY dialog_id, episode LIMIT {_MAX_TURNS}
    """
    return database.select(Turn, sql, since=int(since))[::-1]
