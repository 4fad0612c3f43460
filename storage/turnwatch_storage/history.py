"""Stored dialogs, whole: their turns, the scores of the time, and their labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from turnwatch_core.events import Labels, Turn
from turnwatch_core.records import Alert, DialogStatus
from turnwatch_core.scoring import Prediction
from turnwatch_storage.database import Database

_IDS_PER_QUERY = 100  # keeps a query under the server's size limit
_VISIBILITY_DELAY_SECONDS = 3  # an insert is stamped a little before it can be seen


class StoredTurn(NamedTuple):
    turn: Turn
    prediction: Prediction | None  # the model's own, before any calibration
    model_version: str | None


class StoredLabels(Labels):
    dialog_id: str
    episode: int
    arrival: float
    stored_at: int
    bot_id: str | None = None


class StoredDialog(Struct):
    status: DialogStatus
    turns: list[StoredTurn]
    label_history: list[StoredLabels]  # oldest first
    is_first_episode: bool
    flagged_turn: int | None = None  # the index of the turn whose score called for a handoff


class LateLabelCursor(NamedTuple):
    """A position in the order in which late labels were stored."""

    stored_at: int
    dialog_hash: int


class LateLabel(NamedTuple):
    cursor: LateLabelCursor
    dialog_id: str


def merge_labels(history: Sequence[Labels]) -> Labels:
    labels = Labels()
    for newer in history:
        labels = labels.merge_newer(newer)
    return labels


class History:
    def __init__(self, database: Database) -> None:
        self.database = database

    def list_closed_dialogs(
        self, after: tuple[int, str], until: float, limit: int
    ) -> list[StoredDialog]:
        """In the order of (the second in which it took place, dialog id), as `after` is.

        Episodes that tie in both stay together, so `limit` may be exceeded.
        """
        groups = self.database.execute(
            """
            SELECT toUInt32(occurred_at) AS second, dialog_id, arraySort(groupUniqArray(episode))
            FROM dialogs
            WHERE episode >= %(second)s AND (second, dialog_id) > (%(second)s, %(id)s)
                AND occurred_at < %(until)s AND state = 'closed'
            GROUP BY second, dialog_id ORDER BY second, dialog_id LIMIT %(limit)s
            """,
            {"second": after[0], "id": after[1], "until": until, "limit": limit},
        )
        return self._load_dialogs(
            [(episode, dialog_id) for _, dialog_id, episodes in groups for episode in episodes]
        )

    def list_latest_dialogs(
        self, limit: int, condition: str, **parameters: Any
    ) -> list[StoredDialog]:
        """Newest first. `condition` is SQL over the table `dialogs`, and may name `parameters`."""
        sql = f"""
            SELECT DISTINCT episode, dialog_id FROM dialogs WHERE {condition}
            ORDER BY episode DESC, dialog_id LIMIT %(limit)s
        """
        return self._load_dialogs(self.database.execute(sql, parameters | {"limit": limit}))

    def load_alert_examples(self, alert_id: str) -> list[StoredDialog] | None:
        """Each id's latest episode at the time of the alert. None if there is no such alert."""
        sql = """
            SELECT * EXCEPT evidence FROM alerts WHERE alert_id = %(id)s
            ORDER BY revision DESC LIMIT 1
        """
        for alert in self.database.select(Alert, sql, id=alert_id):
            latest = {
                dialog.status.dialog_id: dialog
                for dialog in self.load_episodes(alert.examples)
                if dialog.status.started_at <= alert.revision / 1e6
                and alert.bot_id in (None, dialog.status.bot_id)
            }
            return [latest[dialog_id] for dialog_id in alert.examples if dialog_id in latest]
        return None

    def find_stored_ids(self, dialog_ids: Sequence[str]) -> set[str]:
        sql, stored = "SELECT DISTINCT dialog_id FROM dialogs WHERE dialog_id IN %(ids)s", set()
        for start in range(0, len(dialog_ids), _IDS_PER_QUERY):
            rows = self.database.execute(sql, {"ids": dialog_ids[start : start + _IDS_PER_QUERY]})
            stored |= {dialog_id for (dialog_id,) in rows}
        return stored

    def load_episodes(self, dialog_ids: Sequence[str]) -> Iterator[StoredDialog]:
        ids = list(dict.fromkeys(dialog_ids))
        for start in range(0, len(ids), _IDS_PER_QUERY):
            yield from self._load_episode_batch(ids[start : start + _IDS_PER_QUERY])

    def list_late_labels(self, limit: int) -> list[LateLabel]:
        """Those after the saved cursor, oldest first."""
        latest = "SELECT * FROM recalled ORDER BY stored_at DESC, dialog_hash DESC LIMIT 1"
        stored_at, dialog_hash = next(iter(self.database.execute(latest)), (0, 0))
        rows = self.database.execute(
            f"""
            SELECT DISTINCT stored_at, sipHash64(dialog_id) AS hash, dialog_id FROM labels
            WHERE late AND stored_at >= %(at)s AND (stored_at, hash) > (%(at)s, %(hash)s)
                AND stored_at < toUnixTimestamp64Micro(now64(6) - {_VISIBILITY_DELAY_SECONDS})
            ORDER BY stored_at, hash LIMIT %(limit)s
            """,
            {"at": stored_at, "hash": dialog_hash, "limit": limit},
        )
        return [LateLabel(LateLabelCursor(at, hashed), dialog_id) for at, hashed, dialog_id in rows]

    def save_late_label_cursor(self, cursor: LateLabelCursor) -> None:
        self.database.insert("recalled", [cursor._asdict()])

    def _load_dialogs(self, keys: list[tuple[int, str]]) -> list[StoredDialog]:
        """`keys` are episodes and dialog ids."""
        found = {
            (dialog.status.episode, dialog.status.dialog_id): dialog
            for dialog in self.load_episodes([dialog_id for _, dialog_id in keys])
        }
        return [found[key] for key in keys if key in found]

    def _load_episode_batch(self, ids: list[str]) -> Iterator[StoredDialog]:
        select, id_filter = self.database.select, "dialog_id IN %(ids)s"
        sql = f"SELECT * FROM dialogs FINAL WHERE {id_filter} ORDER BY episode"
        episodes = defaultdict(list)
        for status in select(DialogStatus, sql, ids=ids):
            episodes[status.dialog_id].append(StoredDialog(status, [], [], False))
        if not episodes:
            return
        by_key = {
            (key, dialog.status.episode): dialog
            for key, found in episodes.items()
            for dialog in found
        }

        sql = f"SELECT * FROM turns FINAL WHERE {id_filter} AND episode IN %(episodes)s"
        sql += " AND NOT probable_retry"
        rows = defaultdict(list)
        for row in select(
            dict[str, Any], sql, ids=ids, episodes=[episode for _, episode in by_key]
        ):
            rows[row["dialog_id"], row["episode"]].append(row)

        sql = f"SELECT *, stored_at FROM labels WHERE {id_filter} ORDER BY arrival, ordinal"
        for labels in select(StoredLabels, sql, ids=ids):
            started = [
                dialog
                for dialog in episodes[labels.dialog_id]
                if dialog.status.started_at <= labels.arrival
                and (not labels.bot_id or dialog.status.bot_id in (labels.bot_id, None))
            ]
            latest = started[-1] if started and not labels.episode else None
            if dialog := by_key.get((labels.dialog_id, labels.episode), latest):
                dialog.label_history.append(labels)

        for key, dialog in by_key.items():
            dialog.is_first_episode = dialog is episodes[dialog.status.dialog_id][0]
            turn_rows = sort_turn_rows(rows[key])
            dialog.turns = [_decode_turn_row(row) for row in turn_rows]
            dialog.flagged_turn = _find_flagged_turn(dialog.status, turn_rows)
            yield dialog


def _find_flagged_turn(status: DialogStatus, rows: list[dict[str, Any]]) -> int | None:
    """In the holdout the policy marks no turn, so there the threshold finds it."""
    if not status.flagged:
        return None
    marked = (index for index, row in enumerate(rows) if row["handoff"])
    risky = (index for index, row in enumerate(rows) if (row["risk"] or 0) >= status.threshold)
    return next(risky if status.mode == "holdout" else marked, len(rows) - 1)


def _decode_turn_row(row: dict[str, Any]) -> StoredTurn:
    prediction = None
    if row["risk"] is not None:
        prediction = msgspec.convert(row, Prediction)
        prediction.risk = prediction.risk if row["model_risk"] is None else row["model_risk"]
    # The column `revision` counts the times that the row was written, and is not the sender's.
    return StoredTurn(
        msgspec.convert(row | {"revision": 0}, Turn), prediction, row["model_version"]
    )


def sort_turn_rows(turns: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One episode's rows of `turns`. One that came too late for a score is placed by its time."""
    ordered = sorted(
        (turn for turn in turns if turn["turn"] is not None), key=lambda turn: turn["turn"]
    )
    for late in (turn for turn in turns if turn["turn"] is None):
        later = (
            index
            for index, turn in enumerate(ordered)
            if _get_turn_time(turn) > _get_turn_time(late)
        )
        ordered.insert(next(later, len(ordered)), late)
    return ordered


def _get_turn_time(turn: dict[str, Any]) -> float:
    return float(turn["arrival"] if turn["timestamp"] is None else turn["timestamp"])
