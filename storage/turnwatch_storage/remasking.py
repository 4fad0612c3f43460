"""Applying today's masking to stored dialogs, one page of episodes at a time.

A changed row is inserted again with its own revision, which replaces the old one at the next merge.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from turnwatch_core.events import Turn
from turnwatch_storage.database import Database
from turnwatch_storage.erasure import Erasures
from turnwatch_storage.history import sort_turn_rows

EpisodeKey = tuple[int, str]  # the episode and the dialog id, in the order of `turns`
MaskDialog = Callable[[Sequence[Turn]], None]
Row = dict[str, Any]

_EPISODES_PER_PAGE = 500
_PREVIEW_LENGTH, _RECENT_TEXT_LENGTH = 160, 1000  # as the step cuts them
_TABLES = ("turns", "dialogs", "recent_dialogs", "handoffs", "dead_letters")
_READ_FIELDS = (
    *("dialog_id", "role", "text", "turn_id", "modality", "expected_modality"),
    *("intent", "activity", "grammar", "tool_calls"),
)
_MASKED_FIELDS = ("text", "intent", "activity", "grammar", "tool_calls")
_IN_PAGE = """
    episode BETWEEN %(first)s AND %(last)s
    AND (episode, dialog_id) > %(after)s AND (episode, dialog_id) <= %(until)s
"""


class Page(NamedTuple):
    last_key: EpisodeKey
    episode_count: int
    changed_turn_count: int


def remask_page(database: Database, after: EpisodeKey, mask_dialog: MaskDialog) -> Page | None:
    """The episodes that follow `after`. None if there are none."""
    sql = f"""
        SELECT DISTINCT episode, dialog_id FROM turns
        WHERE episode >= %(first)s AND (episode, dialog_id) > %(after)s
        ORDER BY episode, dialog_id LIMIT {_EPISODES_PER_PAGE}
    """
    keys: list[EpisodeKey] = database.execute(sql, {"first": after[0], "after": after})
    if not keys:
        return None

    def select_rows(table: str) -> list[Row]:
        sql = f"SELECT * FROM {table} FINAL WHERE {_IN_PAGE}"
        bounds = {"first": after[0], "last": keys[-1][0], "after": after, "until": keys[-1]}
        return database.select(Row, sql, **bounds)

    transcripts = defaultdict(list)
    for row in select_rows("turns"):
        transcripts[_get_key(row)].append(row)
    transcripts.update({key: sort_turn_rows(rows) for key, rows in transcripts.items()})
    turns = [row for rows in transcripts.values() for row in _mask_rows(rows, mask_dialog)]
    changed = {"turns": turns}
    for table, update_row in (
        ("dialogs", _update_last_message),
        ("recent_dialogs", _update_last_message),
        ("handoffs", _update_recent_turns),
    ):
        rows = select_rows(table)
        changed[table] = [row for row in rows if update_row(row, transcripts[_get_key(row)])]
    for table, rows in changed.items():
        if rows:
            database.insert(table, rows)
    Erasures(database).delete_raced_episodes({(dialog_id, episode) for episode, dialog_id in keys})
    return Page(keys[-1], len(keys), len(turns))


def remask_dead_letters(database: Database, mask_dialog: MaskDialog) -> None:
    """A rejected row has no dialog around it, so it is masked as the answer to any question."""
    sql = "SELECT * FROM dead_letters FINAL WHERE isValidJSON(value) AND letter_id > %(after)s"
    sql += f" ORDER BY letter_id LIMIT {_EPISODES_PER_PAGE}"
    after = ""
    while letters := database.select(Row, sql, after=after):
        changed = []
        for letter in letters:
            value = msgspec.json.decode(letter["value"])
            if (masked := _mask_texts(value, mask_dialog)) != value:
                changed.append(letter | {"value": msgspec.json.encode(masked).decode()})
        if changed:
            database.insert("dead_letters", changed)
            rows = (msgspec.json.decode(letter["value"]) for letter in changed)
            keys = {(row["dialog_id"], row.get("episode", 0)) for row in rows if "dialog_id" in row}
            Erasures(database).delete_raced_episodes(keys)
        after = letters[-1]["letter_id"]


def _mask_texts(value: object, mask_dialog: MaskDialog, key: str = "") -> object:
    match value:
        case dict():
            return {name: _mask_texts(item, mask_dialog, name) for name, item in value.items()}
        case list():
            return [_mask_texts(item, mask_dialog) for item in value]
        case str() if key in ("text", "last_message"):
            mask_dialog([turn := Turn("", "user", value)])
            return turn.text
    return value


def drop_replaced_rows(database: Database) -> None:
    """A repeated call skips the partitions that are done."""
    for table in _TABLES:
        database.execute(f"OPTIMIZE TABLE {table} FINAL SETTINGS optimize_skip_merged_partitions=1")


def _get_key(row: Row) -> EpisodeKey:
    return row["episode"], row["dialog_id"]


def _mask_rows(rows: list[Row], mask_dialog: MaskDialog) -> list[Row]:
    """Masks one episode's rows in place, and returns those that changed."""
    turns = [msgspec.convert({name: row[name] for name in _READ_FIELDS}, Turn) for row in rows]
    originals = list(map(_get_masked_fields, turns))
    mask_dialog(turns)
    changed = []
    for row, turn, original in zip(rows, turns, originals, strict=True):
        if (fields := _get_masked_fields(turn)) != original:
            row.update(fields)
            changed.append(row)
    return changed


def _get_masked_fields(turn: Turn) -> Row:
    return {name: getattr(turn, name) for name in _MASKED_FIELDS}


def _update_last_message(dialog: Row, transcript: list[Row]) -> bool:
    texts = [row["text"] for row in transcript if row["role"] == "user" and row["text"]]
    stored = dialog["last_message"]
    if not stored or not texts or texts[-1].startswith(stored):
        return False
    dialog["last_message"] = texts[-1][:_PREVIEW_LENGTH]
    return True


def _update_recent_turns(handoff: Row, transcript: list[Row]) -> bool:
    rows = {row["turn_id"]: row for row in transcript}
    turns = msgspec.json.decode(handoff["recent_turns"] or "[]")
    is_changed = False
    for turn in turns:
        row = rows.get(turn.get("turn_id"), {})
        if turn.get("text") and not (row.get("text") or "").startswith(turn["text"]):
            turn["text"] = row.get("text") and row["text"][:_RECENT_TEXT_LENGTH]
            is_changed = True
    handoff["recent_turns"] = turns
    return is_changed
