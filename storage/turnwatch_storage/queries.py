"""What the API reads. Every query sees each record once, at its highest revision."""

from typing import Any, TypeVar

import msgspec

from turnwatch_core.events import LABEL_SOURCE_RANKS, Labels
from turnwatch_core.records import (
    Agent,
    Alert,
    Assigned,
    Attention,
    Controls,
    DialogStatus,
    Handoff,
)
from turnwatch_storage.database import Database
from turnwatch_storage.history import sort_turn_rows

_T = TypeVar("_T")
_JSON_COLUMNS: dict[type, str] = {Handoff: "recent_turns", Alert: "evidence"}
# A dialog that waits for a person is updated at each idle deadline; this lets that row arrive.
_UPDATE_DELAY_SECONDS = 30
# Episodes lead the keys of `turns` and `handoffs`.
_OF_DIALOG = (
    "dialog_id = %(id)s AND episode IN (SELECT episode FROM dialogs WHERE dialog_id = %(id)s)"
)
_OF_BOT = "(%(bot)s IS NULL OR ifNull(bot_id, '') = %(bot)s)"


def build_open_dialogs_sql(since: str, condition: str = "1", limit: str | None = None) -> str:
    """The open dialogs updated after the epoch second `since`, the riskiest first.

    The arguments are SQL, so that Grafana can share this. The dialogs are picked from a few narrow
    columns, and only then read in full.
    """
    return f"""
        SELECT * FROM recent_dialogs
        WHERE updated_at > {since} AND (episode, dialog_id, revision) IN (
            SELECT episode, dialog_id, max(revision) {_build_open_groups_sql(since, condition)}
            {f"ORDER BY argMax(risk, revision) DESC, dialog_id LIMIT {limit}" if limit else ""}
        )
        ORDER BY risk DESC, dialog_id LIMIT 1 BY episode, dialog_id
    """


def build_is_open_sql(since: str, condition: str = "1") -> str:
    """True of the rows, in any table, that belong to those same dialogs."""
    groups = _build_open_groups_sql(since, condition)
    return f"(episode, dialog_id) IN (SELECT episode, dialog_id {groups})"


def _build_open_groups_sql(since: str, condition: str) -> str:
    # FINAL would read every partition, in case one held a later revision. None of the older ones
    # can, because `updated_at` never falls as `revision` rises.
    return f"""
        FROM recent_dialogs WHERE updated_at > {since} GROUP BY episode, dialog_id
        HAVING argMax(state = 'open' AND ifNull({condition}, 0), revision)
    """


def build_outcomes_sql(condition: str = "1", label_condition: str = "1") -> str:
    """Each episode's labels, merged as by `Labels.merge_newer`.

    `condition` may name `dialog_id` and `time`. It narrows both labels and dialogs before they are
    joined, which a view could not do. `label_condition` narrows the labels alone.
    """
    # Twice as fast as a tuple. ClickHouse 26.3 cannot compile a float's direct cast to UInt128.
    sequence = "bitShiftLeft(toUInt128(toUInt64(arrival * 1e7)), 32) + ordinal"
    ranked_sources = sorted(LABEL_SOURCE_RANKS, key=LABEL_SOURCE_RANKS.__getitem__, reverse=True)
    rank = f"{len(ranked_sources) + 1} - indexOf({ranked_sources}, ifNull(label_source, ''))"
    merged = {name: f"argMax({name}, sequence)" for name in Labels.__struct_fields__}
    for name in ("outcome", "satisfaction"):  # of the highest source that gave either
        is_highest = f"max(rank * has_{name}) = max(rank)"
        merged[name] = f"if({is_highest}, argMax({name}, ranked_sequence), NULL)"
    merged["label_source"] = "argMax(tuple(rated_source), ranked_sequence).1"
    latest = (f"{expression} AS {name}" for name, expression in merged.items())
    begun = f"""
        SELECT dialog_id, episode, started_at, ifNull(argMax(bot_id, revision), '') AS bot
        FROM dialogs WHERE {condition}
            AND dialog_id IN (SELECT dialog_id FROM labels WHERE {condition} AND episode = 0)
        GROUP BY dialog_id, episode, started_at
    """
    # Labels without an episode take the latest one that no other bot has.
    return f"""
        SELECT dialog_id, if(given_episode = 0, found_episode, given_episode) AS episode,
            max(arrival) AS labelled_at, {", ".join(latest)}
        FROM (
            SELECT *, arrayMax(
                (number, at, bot) -> if(
                    at <= arrival AND (bot = '' OR given_bot = '' OR given_bot = bot), number, 0
                ),
                numbers, starts, bots
            ) AS found_episode
            FROM (
                SELECT * EXCEPT episode, episode AS given_episode, {sequence} AS sequence,
                    ifNull(bot_id, '') AS given_bot,
                    outcome IS NOT NULL AS has_outcome,
                    satisfaction IS NOT NULL AS has_satisfaction,
                    if(has_outcome OR has_satisfaction, {rank}, 0) AS rank,
                    if(rank > 0, label_source, NULL) AS rated_source,
                    bitShiftLeft(toUInt128(rank), 96) + sequence AS ranked_sequence
                FROM labels WHERE {condition} AND {label_condition}
            ) AS labelled
            LEFT JOIN (
                SELECT dialog_id AS begun_id, groupArray(episode) AS numbers,
                    groupArray(started_at) AS starts, groupArray(bot) AS bots
                FROM ({begun}) GROUP BY dialog_id
            ) AS begun ON dialog_id = begun_id
        )
        GROUP BY dialog_id, episode
    """


class Queries:
    def __init__(self, database: Database, idle_seconds: float) -> None:
        self.database = database
        self._since = f"toFloat64(now()) - {idle_seconds + _UPDATE_DELAY_SECONDS}"
        self._is_open = build_is_open_sql(self._since)

    def list_open_dialogs(self, limit: int) -> list[DialogStatus]:
        return self._select_records(
            DialogStatus, build_open_dialogs_sql(self._since, limit="%(n)s"), n=limit
        )

    def get_dialog(
        self, dialog_id: str, episode: int | None = None, bot_id: str | None = None
    ) -> DialogStatus | None:
        """The named episode, or the latest. The empty `bot_id` stands for dialogs without one."""
        sql = f"""
            SELECT * FROM dialogs FINAL
            WHERE dialog_id = %(id)s AND (%(episode)s IS NULL OR episode = %(episode)s)
                AND {_OF_BOT}
            ORDER BY episode DESC LIMIT 1
        """
        found = self._select_records(DialogStatus, sql, id=dialog_id, episode=episode, bot=bot_id)
        return found[0] if found else None

    def list_latest_episodes(self, dialog_id: str) -> list[DialogStatus]:
        """One for each bot that has used the id, newest first."""
        sql = """
            SELECT * FROM dialogs FINAL WHERE dialog_id = %(id)s
            ORDER BY episode DESC LIMIT 1 BY bot_id
        """
        return self._select_records(DialogStatus, sql, id=dialog_id)

    def list_episodes(self, dialog_id: str, bot_id: str | None = None) -> list[int]:
        """With `bot_id`, those of other bots are left out."""
        sql = f"""
            SELECT episode FROM dialogs FINAL
            WHERE dialog_id = %(id)s AND (bot_id IS NULL OR {_OF_BOT}) ORDER BY episode
        """
        rows = self.database.execute(sql, {"id": dialog_id, "bot": bot_id})
        return [episode for (episode,) in rows]

    def list_assignments(self, dialog_id: str, episode: int) -> list[Assigned]:
        sql = """
            SELECT * FROM assignments FINAL WHERE episode = %(episode)s AND dialog_id = %(id)s
            ORDER BY ordinal
        """
        return self._select_records(Assigned, sql, id=dialog_id, episode=episode)

    def get_transcript(self, dialog_id: str, episode: int) -> list[dict[str, Any]]:
        """Turns with their scores. One that came too late for a score is placed by its time."""
        turns = self._select_turns(
            "dialog_id = %(id)s AND episode = %(at)s", id=dialog_id, at=episode
        )
        return sort_turn_rows(turns)

    def get_turn(self, dialog_id: str, turn_id: str, episode: int) -> dict[str, Any] | None:
        condition = "episode = %(episode)s AND dialog_id = %(id)s AND turn_id = %(turn)s"
        found = self._select_turns(condition, episode=episode, id=dialog_id, turn=turn_id)
        return found[0] if found else None

    def get_labels(self, dialog_id: str, episode: int) -> Labels:
        outcomes = build_outcomes_sql("dialog_id = %(id)s")
        sql = f"SELECT * FROM ({outcomes}) WHERE episode = %(episode)s"
        return next(
            iter(self._select_records(Labels, sql, id=dialog_id, episode=episode)), Labels()
        )

    def list_handoffs(
        self,
        limit: int,
        dialog_id: str | None = None,
        status: str | None = None,
        bot_id: str | None = None,
    ) -> list[Handoff]:
        """The newest first."""
        conditions = [_OF_BOT]
        if dialog_id is not None:
            conditions.append(_OF_DIALOG)
        if status is not None:
            conditions.append("status = %(status)s")
        sql = f"""
            SELECT * FROM handoffs FINAL WHERE {" AND ".join(conditions)}
            ORDER BY requested_at DESC, ordinal DESC LIMIT %(limit)s
        """
        return self._select_records(
            Handoff, sql, id=dialog_id, status=status, bot=bot_id, limit=limit
        )

    def list_open_handoffs(self) -> list[Handoff]:
        """Those of open dialogs, without their turns."""
        sql = f"SELECT * REPLACE ('[]' AS recent_turns) FROM handoffs FINAL WHERE {self._is_open}"
        return self._select_records(Handoff, sql)

    def list_attention(self) -> list[Attention]:
        return self._select_records(
            Attention, f"SELECT * FROM attention FINAL WHERE {self._is_open}"
        )

    def list_agents(self) -> list[Agent]:
        return self._select_records(
            Agent, "SELECT * FROM agents FINAL WHERE NOT removed ORDER BY agent_id"
        )

    def get_controls(self) -> Controls:
        latest = self._select_records(
            Controls, "SELECT * FROM controls ORDER BY revision DESC LIMIT 1"
        )
        return latest[0] if latest else Controls()

    def list_alerts(self, limit: int) -> list[Alert]:
        """Those firing first, then the newest."""
        sql = "SELECT * FROM alerts FINAL ORDER BY state = 'firing' DESC, since DESC LIMIT %(n)s"
        return self._select_records(Alert, sql, n=limit)

    def get_alert(self, alert_id: str) -> Alert | None:
        sql = "SELECT * FROM alerts FINAL WHERE alert_id = %(id)s"
        return next(iter(self._select_records(Alert, sql, id=alert_id)), None)

    def _select_turns(self, condition: str, **parameters: Any) -> list[dict[str, Any]]:
        sql = f"SELECT * EXCEPT revision FROM turns FINAL WHERE {condition}"
        turns = self.database.select(dict[str, Any], sql, **parameters)
        for turn in turns:  # a Map column cannot be null
            turn["satisfaction"] = turn["satisfaction"] or None
            turn["completion"] = turn["completion"] or None
        return turns

    def _select_records(self, row_type: type[_T], sql: str, **parameters: Any) -> list[_T]:
        if (column := _JSON_COLUMNS.get(row_type)) is None:
            return self.database.select(row_type, sql, **parameters)
        rows = self.database.select(dict[str, Any], sql, **parameters)
        decoded = (row | {column: msgspec.json.decode(row[column])} for row in rows)
        return [msgspec.convert(row, row_type) for row in decoded]
