"""Deleting dialogs, keeping a replay from writing them again, and confirming both."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import filterfalse

from msgspec.structs import replace

from turnwatch_core.records import (
    Assigned,
    Attention,
    DialogStatus,
    DialogTrace,
    Erased,
    Handoff,
    Labelled,
    Record,
    ScoredTurn,
)
from turnwatch_storage.database import Database
from turnwatch_storage.journal import LogFile

_TABLES = (
    "labels",  # before `dialogs`, which says whose they are
    "turns",
    "dialogs",
    "recent_dialogs",
    "handoffs",
    "attention",
    "dialog_traces",
    "assignments",
)
# By table, the SQL for a row's dialog id and episode. A dead letter may hold a rejected row.
KEY_EXPRESSIONS = dict.fromkeys(_TABLES, ("dialog_id", "episode")) | {
    "dead_letters": ("JSONExtractString(value, 'dialog_id')", "JSONExtractInt(value, 'episode')")
}
_IDS_PER_QUERY = 100  # keeps a query under the server's size limit
_ERASURE_RECORD = b'"type":"erase'  # quotation marks inside a customer's text are escaped


class Erasures:
    """Safe with several sinks.

    The erasing sink stores a tombstone and then deletes. Any other sink inserts and then reads the
    tombstones. Whatever the interleaving, one of the two sees the other's write.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._tombstones: dict[str, Erased] = {}  # by hashed dialog id, which is also their id
        self._checksum = 0

    def erase(self, erased: Sequence[Erased]) -> None:
        latest: dict[str, Erased] = {}
        for record in sorted(erased, key=lambda record: record.episode):
            if earlier := latest.get(record.dialog_id):  # what it erased is not spared
                spared = list(filterfalse(earlier.covers, record.spared_episodes))
                record = replace(record, spared_episodes=spared)
            latest[record.dialog_id] = record
        if latest:
            tombstones = (
                {
                    "dialog_hash": _hash_dialog_id(dialog_id),
                    "episode": record.episode,
                    "spared_episodes": record.spared_episodes,
                }
                for dialog_id, record in latest.items()
            )
            self._database.insert("erasures", tombstones)
            self._delete_rows(latest)

    def drop_erased_records(self, records: Sequence[Record]) -> Sequence[Record]:
        if not (erased := self._find_erased_episodes(map(_get_episode_key, records))):
            return records
        keys = map(_get_episode_key, records)
        return [
            record
            for record, key in zip(records, keys, strict=True)
            if key is None or key[0] not in erased or not erased[key[0]].covers(key[1])
        ]

    def delete_raced_rows(self, records: Sequence[Record]) -> None:
        """After the insert. Pass the dropped records too: a crashed sink may have stored them."""
        self.delete_raced_episodes(map(_get_episode_key, records))

    def delete_raced_episodes(self, keys: Iterable[tuple[str, int] | None]) -> None:
        """The same, by dialog id and episode."""
        self._delete_rows(self._find_erased_episodes(keys))

    def _find_erased_episodes(self, keys: Iterable[tuple[str, int] | None]) -> dict[str, Erased]:
        """The tombstone of each dialog that has an erased episode in `keys`."""
        self._refresh_tombstones()
        if not self._tombstones:
            return {}
        return {
            dialog_id: tombstone
            for dialog_id, episode in filter(None, set(keys))
            if (tombstone := self._tombstones.get(_hash_dialog_id(dialog_id)))
            and tombstone.covers(episode)
        }

    def _refresh_tombstones(self) -> None:
        sql = "SELECT sum(cityHash64(dialog_hash, episode)) FROM erasures"
        [(checksum,)] = self._database.execute(sql)
        if checksum != self._checksum:
            sql = """
                SELECT dialog_hash, max(episode), argMax(spared_episodes, episode)
                FROM erasures GROUP BY dialog_hash
            """
            self._tombstones = {row[0]: Erased(*row) for row in self._database.execute(sql)}
            self._checksum = checksum

    def _delete_rows(self, erased: Mapping[str, Erased]) -> None:
        """A mutation, since a lightweight DELETE would leave the text on disk."""
        all_ids = list(erased)
        for start in range(0, len(all_ids), _IDS_PER_QUERY):
            ids = all_ids[start : start + _IDS_PER_QUERY]
            parameters = {
                "ids": ids,
                "episodes": [erased[dialog_id].episode for dialog_id in ids],
                "spared": [erased[dialog_id].spared_episodes for dialog_id in ids],
                "spared_labels": self._list_spared_labels({key: erased[key] for key in ids}),
            }
            for table, (id_sql, episode_sql) in KEY_EXPRESSIONS.items():
                where = f"""
                    WHERE {id_sql} IN %(ids)s
                        AND {episode_sql} <= %(episodes)s[indexOf(%(ids)s, {id_sql})]
                        AND NOT has(%(spared)s[indexOf(%(ids)s, {id_sql})], {episode_sql})
                """
                if table == "labels" and parameters["spared_labels"]:
                    where += "AND (dialog_id, toString(arrival), ordinal) NOT IN %(spared_labels)s"
                if self._database.execute(f"SELECT 1 FROM {table} {where} LIMIT 1", parameters):
                    sql = f"ALTER TABLE {table} DELETE {where} SETTINGS mutations_sync = 2"
                    self._database.execute(sql, parameters)

    def _list_spared_labels(self, erased: Mapping[str, Erased]) -> list[tuple[str, str, int]]:
        """The keys of the labels that name no episode, and belong to a spared one."""
        if not (ids := [key for key, record in erased.items() if record.spared_episodes]):
            return []
        sql = """
            SELECT l.dialog_id, toString(l.arrival), l.ordinal, max(d.episode)
            FROM (SELECT * FROM labels WHERE dialog_id IN %(ids)s AND episode = 0) AS l
            JOIN (
                SELECT dialog_id, episode, min(started_at) AS began_at, max(bot_id) AS owner_id
                FROM dialogs WHERE dialog_id IN %(ids)s GROUP BY dialog_id, episode
            ) AS d ON l.dialog_id = d.dialog_id
            WHERE d.began_at <= l.arrival AND ifNull(d.owner_id = l.bot_id, true)
            GROUP BY l.dialog_id, l.arrival, l.ordinal
        """
        return [
            (dialog_id, arrival, ordinal)
            for dialog_id, arrival, ordinal, episode in self._database.execute(sql, {"ids": ids})
            if not erased[dialog_id].covers(episode)
        ]


def _get_episode_key(record: Record) -> tuple[str, int] | None:
    """The dialog id and episode of a record that an erasure covers."""
    match record:
        case ScoredTurn():
            return record.event.dialog_id, record.episode
        case Labelled():
            return record.dialog_id, record.episode or int(record.arrival)
        case DialogStatus() | DialogTrace() | Assigned() | Handoff() | Attention():
            return record.dialog_id, record.episode
    return None


def _hash_dialog_id(dialog_id: str) -> str:
    return hashlib.sha256(dialog_id.encode()).hexdigest()


def find_erasure_times(database: Database, dialog_ids: Collection[str]) -> dict[str, int]:
    """By dialog id, the second of its last erasure, unless that spared another bot's dialog."""
    sql = """
        SELECT dialog_hash, max(episode) FROM erasures WHERE dialog_hash IN %(hashes)s
        GROUP BY dialog_hash HAVING empty(argMax(spared_episodes, episode))
    """
    ids_by_hash = {_hash_dialog_id(dialog_id): dialog_id for dialog_id in dialog_ids}
    hashes = list(ids_by_hash)
    return {
        ids_by_hash[dialog_hash]: second
        for start in range(0, len(hashes), _IDS_PER_QUERY)
        for dialog_hash, second in database.execute(
            sql, {"hashes": hashes[start : start + _IDS_PER_QUERY]}
        )
    }


def has_stored_actions(database: Database, action_ids: Sequence[str]) -> bool:
    """An erasure's answer is written after its rows are deleted."""
    sql = "SELECT uniqExact(action_id) FROM actions WHERE action_id IN %(ids)s"
    return bool(database.execute(sql, {"ids": list(action_ids)}) == [(len(action_ids),)])


def purge_journal(database: Database, logs: LogFile | None) -> bool:
    """Drop the embedded runtime's copies. False until a checkpoint has passed every erasure."""
    if logs and logs.contains(_ERASURE_RECORD):
        return False
    database.execute("OPTIMIZE TABLE checkpoints FINAL")  # replaced states stay until merged
    return True
