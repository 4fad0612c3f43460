"""Builds the report, and gives each number the query that lists its dialogs."""

import json
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import zip_longest
from urllib.parse import quote, urlencode

from turnwatch.services.insights import failure_groups
from turnwatch.services.insights.periods import Period
from turnwatch.services.insights.report import (
    Bucket,
    Count,
    Definition,
    Example,
    FailureGroup,
    Figure,
    Report,
    Row,
    TrialResult,
)
from turnwatch.services.learning.impact import estimate_impact
from turnwatch_storage import figures
from turnwatch_storage.database import Database
from turnwatch_storage.figures import SUMMARY_FIGURES
from turnwatch_storage.holdout import count_arms
from turnwatch_storage.insights import FailureRate, InsightQueries, Measurement, Summary

Filters = Mapping[str, str | None]  # parameters of `GET /v1/dialogs`

_MAX_RANKED_ROWS = 10
_EXAMPLES_PER_GROUP = 3
_DISTINCT_PREFIX_LENGTH = 50  # examples that begin alike would read as one
_DEFINITIONS = SUMMARY_FIGURES | {
    "prompt_failed": figures.PROMPT_FAILED,
    "tool_failed": figures.TOOL_FAILED,
    "group_share": figures.GROUP_SHARE,
}
_ARM_CONDITIONS: dict[str, figures.Condition | None] = {  # by field of `Arm`
    "flagged": None,
    "transferred": "transferred",
    "labelled": "labelled",
    "failed": "ended_badly",
}


def build_report(
    database: Database, period: Period, bot_id: str | None = None, holdout_share: float = 0.0
) -> Report:
    """`database` may be limited to some bots. `holdout_share` is `learning.holdout`."""
    return _ReportBuilder(database, period, bot_id).build(holdout_share)


def build_limit_filters(bot_ids: Set[str] | None) -> Filters:
    return {"bots": json.dumps(sorted(bot_ids), separators=(",", ":"))} if bot_ids else {}


class _ReportBuilder:
    def __init__(self, database: Database, period: Period, bot_id: str | None) -> None:
        self._database, self._bot_id = database, bot_id
        # Whoever follows a link may be allowed more bots than the report covers.
        self._filters: Filters = (
            {"bot_id": bot_id} if bot_id else build_limit_filters(database.bot_ids)
        )
        previous = period.get_previous()
        self._periods = period, previous
        self._queries = InsightQueries(
            database, (period.since, period.until), (previous.since, previous.until), bot_id
        )

    def build(self, holdout_share: float) -> Report:
        period, previous_period = self._periods
        bucket_size = period.get_bucket_size()
        buckets, previous_buckets = (one.list_buckets(bucket_size) for one in self._periods)
        summaries = self._queries.list_summaries(
            [bucket.since for bucket in (*previous_buckets, *buckets)]
        )
        totals = {one.is_current: one for one in summaries if one.level == "all"}
        return Report(
            period=period,
            previous_period=previous_period,
            bot_id=self._bot_id,
            definitions={
                name: Definition(one.title, one.description, one.unit)
                for name, one in _DEFINITIONS.items()
            },
            figures=_build_summary_figures(
                self._periods, [totals.get(True), totals.get(False)], self._filters
            ),
            bucket_size=bucket_size,
            series=list(self._iter_series(summaries, buckets, previous_buckets)),
            bots=sorted(
                self._iter_summary_rows(summaries, "bot"),
                key=lambda row: -row.figures["dialogs"].count.dialogs,
            ),
            versions=sorted(
                (row for row in self._iter_summary_rows(summaries, "version") if row.name),
                key=_get_failure_bounds,
                reverse=True,
            )[:_MAX_RANKED_ROWS],
            prompts=self._build_rate_rows(
                "prompt", self._queries.list_prompt_rates(_MAX_RANKED_ROWS)
            ),
            tools=self._build_rate_rows("tool", self._queries.list_tool_rates(_MAX_RANKED_ROWS)),
            groups=sorted(self._iter_groups(), key=lambda group: -group.figure.count.dialogs),
            alerts=self._queries.list_drift_alerts(),
            impacts=list(self._iter_impacts(holdout_share)),
        )

    def _iter_series(
        self, summaries: list[Summary], buckets: list[Period], previous_buckets: list[Period]
    ) -> Iterator[Bucket]:
        by_start = {one.bucket: one for one in summaries if one.level == "bucket"}
        # Where the clocks change, the two periods differ by an hourly bucket.
        for bucket, previous in zip_longest(buckets, previous_buckets[: len(buckets)]):
            periods = [bucket, previous] if previous else [bucket]
            found = [by_start.get(period.since) for period in periods]
            bucket_figures = _build_summary_figures(periods, found, self._filters)
            yield Bucket(bucket.since, bucket.until, bucket_figures)

    def _iter_summary_rows(self, summaries: list[Summary], level: str) -> Iterator[Row]:
        found = {
            (one.bot, one.version, one.is_current): one for one in summaries if one.level == level
        }
        # A bot that has fallen silent keeps its row. A version that was replaced does not.
        keys = {key[:2] for key, one in found.items() if one.is_current or level == "bot"}
        for bot, version in sorted(keys):
            pair = [found.get((bot, version, is_current)) for is_current in (True, False)]
            filters = {**_build_bot_filters(bot), "bot_version": version}
            row_figures = _build_summary_figures(self._periods, pair, filters)
            yield Row(bot or None, version or None, row_figures)

    def _build_rate_rows(self, kind: str, rates: list[FailureRate]) -> list[Row]:
        rows, name = [], f"{kind}_failed"
        for rate in rates:
            bot_filters = _build_bot_filters(rate.bot)
            figure = _build_figure(
                _DEFINITIONS[name],
                self._periods,
                [rate.current, rate.previous],
                {**bot_filters, f"failed_{kind}": rate.name},
                {**bot_filters, kind: rate.name},
            )
            rows.append(Row(rate.bot or None, rate.name, {name: figure}))
        return rows

    def _iter_groups(self) -> Iterator[FailureGroup]:
        sample = self._queries.sample_failed_subjects(failure_groups.SAMPLE_SIZE)
        if not (groups := list(failure_groups.iter_groups(sample))):
            return
        shares = self._queries.measure_regions([group.region for group in groups])
        texts = self._queries.get_opening_texts([key for one in groups for key in one.example_keys])
        failures = {**self._filters, "condition": "presumed_failed"}
        for group, *pair in zip(groups, shares[True], shares[False], strict=True):
            members = failures | {"subject": group.region.encode_token()}
            examples: dict[str, Example] = {}
            for episode, dialog_id in group.example_keys:
                if text := texts.get((episode, dialog_id)):
                    examples.setdefault(
                        text[:_DISTINCT_PREFIX_LENGTH], Example(dialog_id, episode, text)
                    )
            yield FailureGroup(
                _build_figure(figures.GROUP_SHARE, self._periods, pair, members, failures),
                list(examples.values())[:_EXAMPLES_PER_GROUP],
            )

    def _iter_impacts(self, holdout_share: float) -> Iterator[TrialResult]:
        period = self._periods[0]
        for arms in count_arms(self._database, period.since, period.until):
            if self._bot_id not in (None, arms.bot_id):
                continue
            counts = {
                arm: {
                    field: _build_count(
                        getattr(getattr(arms, arm), field),
                        period,
                        {**_build_bot_filters(arms.bot_id), "arm": arm, "condition": condition},
                    )
                    for field, condition in _ARM_CONDITIONS.items()
                }
                for arm in ("live", "holdout")
            }
            yield TrialResult(estimate_impact(arms, holdout_share), counts)


def _build_summary_figures(
    periods: Sequence[Period], summaries: Sequence[Summary | None], filters: Filters
) -> dict[str, Figure]:
    return {
        name: _build_figure(
            definition,
            periods,
            [one.measurements[name] if one else Measurement() for one in summaries],
            {**filters, "condition": definition.condition},
            {**filters, "condition": definition.denominator},
        )
        for name, definition in SUMMARY_FIGURES.items()
    }


def _build_figure(
    definition: figures.Definition,
    periods: Sequence[Period],
    measurements: Sequence[Measurement],
    count_filters: Filters,
    total_filters: Filters,
) -> Figure:
    """`periods` and `measurements` hold the current one, then the previous if there is one."""
    period, measured = periods[0], measurements[0]
    value = measured.count if definition.unit == "dialogs" else measured.value
    figure = Figure(definition.unit, value, _build_count(measured.count, period, count_filters))
    if definition.unit == "share":
        figure.total = _build_count(measured.total, period, total_filters)
        if measured.low is not None and measured.high is not None:
            figure.interval = measured.low, measured.high
    if len(periods) > 1:
        figure.previous = _build_figure(
            definition, periods[1:], measurements[1:], count_filters, total_filters
        )
        if figure.interval and (before := figure.previous.interval):
            is_higher = figure.interval[0] > before[1]
            if is_higher or figure.interval[1] < before[0]:
                figure.change = "better" if is_higher == definition.is_higher_better else "worse"
    return figure


def _build_count(dialog_count: int, period: Period, filters: Filters) -> Count:
    bounds = {"since": int(period.since), "until": int(period.until)}
    parameters = {name: value for name, value in filters.items() if value} | bounds
    # The console reads a plus sign as itself, so a space must be %20.
    return Count(dialog_count, urlencode(parameters, quote_via=quote))


def _build_bot_filters(bot_id: str | None) -> Filters:
    return {"bot_id": bot_id} if bot_id else {"has_bot_id": "false"}


def _get_failure_bounds(row: Row) -> list[float]:
    return [(row.figures[name].interval or (0, 0))[0] for name in ("failed", "at_risk")]
