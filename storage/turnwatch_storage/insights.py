"""The queries of the Insights report. Each reads a period and the one before it together."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from turnwatch_core.records import Alert
from turnwatch_storage import figures
from turnwatch_storage.database import Database
from turnwatch_storage.figures import SUMMARY_FIGURES, Scope
from turnwatch_storage.subject_regions import SubjectRegion

_MAX_EXAMPLE_LENGTH = 200
_MAX_ALERTS = 50
_IS_CURRENT = "occurred_at >= %(since)s AND occurred_at < %(until)s"
_IS_PREVIOUS = "occurred_at >= %(previous_since)s AND occurred_at < %(previous_until)s"
_OF_BOT = "(%(bot_id)s IS NULL OR bot_id = %(bot_id)s)"
_IN_PERIODS = f"({_IS_CURRENT} OR {_IS_PREVIOUS}) AND {_OF_BOT}"
_SCOPE = Scope(
    _IN_PERIODS,
    "episode BETWEEN %(first_episode)s AND %(last_episode)s",
    "toDateTime(%(first_arrival)s)",
    f"({_IS_CURRENT})",
)


class Measurement(Struct, array_like=True):
    value: float | None = None
    count: int = 0
    total: int = 0
    low: float | None = None
    high: float | None = None


class Summary(Struct):
    """The figures of one slice of a period. Only the keys that `level` names are set."""

    level: Literal["all", "bucket", "bot", "version"]
    is_current: bool
    bucket: float  # its start
    bot: str
    version: str
    measurements: dict[str, Measurement]


class FailureRate(Struct):
    bot: str
    name: str
    current: Measurement
    previous: Measurement


class FailedSubject(NamedTuple):
    episode: int
    dialog_id: str
    encoder_id: str
    vector: list[float]


class InsightQueries:
    """`period` and `previous_period` are pairs of `since` and `until`."""

    def __init__(
        self,
        database: Database,
        period: tuple[float, float],
        previous_period: tuple[float, float],
        bot_id: str | None,
    ) -> None:
        self._database = database
        names = "since", "until", "previous_since", "previous_until", "bot_id"
        self._parameters: dict[str, Any] = dict(
            zip(names, (*period, *previous_period, bot_id), strict=True)
        )
        sql = f"SELECT min(episode), max(episode), min(started_at) FROM dialogs WHERE {_IN_PERIODS}"
        [(first, last, started_at)] = database.execute(sql, self._parameters)
        self._parameters |= {
            "first_episode": first,
            "last_episode": last,
            "first_arrival": math.floor(started_at),
        }

    def list_summaries(self, bucket_starts: Sequence[float]) -> list[Summary]:
        """`bucket_starts` divide both periods."""
        measurements = []
        for name, definition in SUMMARY_FIGURES.items():
            count, total = figures.build_counts_sql(definition)
            value = f"toNullable(toFloat64({figures.build_value_sql(definition)}))"
            interval = ", ".join(figures.build_interval_sql(count, total))
            measurements.append(f"'{name}', ({value}, {count}, {total}, {interval})")
        sql = f"""
            SELECT multiIf(
                    grouping(version) = 0, 'version', grouping(bot) = 0, 'bot',
                    grouping(bucket) = 0, 'bucket', 'all'
                ) AS level,
                toBool(is_current) AS is_current, roundDown(occurred_at, %(starts)s) AS bucket, bot,
                toString(ifNull(bot_version, '')) AS version,
                map({", ".join(measurements)}) AS measurements
            FROM ({figures.build_facts_sql(_SCOPE)})
            GROUP BY GROUPING SETS (
                (is_current), (is_current, bucket), (is_current, bot), (is_current, bot, version)
            )
        """
        return self._database.select(Summary, sql, starts=list(bucket_starts), **self._parameters)

    def list_prompt_rates(self, limit: int) -> list[FailureRate]:
        return self._select_rates(figures.build_prompt_rates_sql(_SCOPE, limit))

    def list_tool_rates(self, limit: int) -> list[FailureRate]:
        return self._select_rates(figures.build_tool_rates_sql(_SCOPE, limit))

    def sample_failed_subjects(self, limit: int) -> list[FailedSubject]:
        """Of the current period's presumed failures. The same rows give the same sample."""
        sql = f"""
            SELECT episode, dialog_id, encoder_id, subject FROM dialog_traces
            WHERE {_SCOPE.episodes} AND encoder_id != '' AND (episode, dialog_id) IN (
                SELECT episode, dialog_id FROM ({figures.build_facts_sql(_SCOPE)})
                WHERE is_current AND presumed_failed
                ORDER BY cityHash64(episode, dialog_id) LIMIT %(limit)s
            )
            ORDER BY episode, dialog_id LIMIT 1 BY episode, dialog_id
        """
        rows = self._database.execute(sql, self._parameters | {"limit": limit})
        return [FailedSubject(*row) for row in rows]

    def measure_regions(self, regions: Sequence[SubjectRegion]) -> dict[bool, list[Measurement]]:
        """Each region's share of the presumed failures, by whether the period is the current."""
        conditions = ", ".join(region.build_condition_sql() for region in regions)
        low, high = figures.build_interval_sql("count", "total")
        sql = f"""
            SELECT is_current, count() AS total, arrayMap(
                count -> (count / total, count, total, {low}, {high}),
                sumForEach(arrayResize(memberships, {len(regions)}))
            )
            FROM (
                SELECT episode, dialog_id, [{conditions}] AS memberships
                FROM dialog_traces FINAL WHERE {_SCOPE.episodes}
            ) AS subjects RIGHT JOIN (
                SELECT episode, dialog_id, is_current FROM ({figures.build_facts_sql(_SCOPE)})
                WHERE presumed_failed
            ) AS failures USING (episode, dialog_id)
            GROUP BY is_current
        """
        found = {is_current: [Measurement()] * len(regions) for is_current in (True, False)}
        for is_current, _, rows in self._database.execute(sql, self._parameters):
            found[bool(is_current)] = [Measurement(*row) for row in rows]
        return found

    def get_opening_texts(self, keys: Sequence[tuple[int, str]]) -> dict[tuple[int, str], str]:
        """The start of what the customer said, by episode and dialog id."""
        sql = f"""
            SELECT episode, dialog_id, leftUTF8(
                arrayStringConcat(arraySort(groupArray((turn, assumeNotNull(text)))).2, '\\n'),
                {_MAX_EXAMPLE_LENGTH}
            )
            FROM turns FINAL WHERE (episode, dialog_id) IN %(keys)s AND role = 'user' AND text != ''
            GROUP BY episode, dialog_id
        """
        rows = self._database.execute(sql, {"keys": list(keys)})
        return {(episode, dialog_id): text for episode, dialog_id, text in rows}

    def list_drift_alerts(self) -> list[Alert]:
        """Those that fired at any time in the current period, the newest first."""
        sql = f"""
            SELECT * FROM alerts FINAL
            WHERE kind IN ('drift', 'subject') AND {_OF_BOT} AND since < %(until)s
                AND (state = 'firing' OR resolved_at >= %(since)s)
            ORDER BY state = 'firing' DESC, since DESC LIMIT {_MAX_ALERTS}
        """
        return [
            msgspec.convert(row | {"evidence": msgspec.json.decode(row["evidence"])}, Alert)
            for row in self._database.select(dict[str, Any], sql, **self._parameters)
        ]

    def _select_rates(self, ranking_sql: str) -> list[FailureRate]:
        sql = f"""
            SELECT bot, name, (count / total, count, total, low, high) AS current, (
                previous_count / nullIf(previous_total, 0), previous_count, previous_total,
                previous_low, previous_high
            ) AS previous
            FROM ({ranking_sql})
        """
        return self._database.select(FailureRate, sql, **self._parameters)
