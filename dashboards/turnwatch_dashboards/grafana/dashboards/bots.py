"""For those who build the bots: how each does, and where dialogs go wrong."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from turnwatch_dashboards.grafana.panels import (
    DIALOG_LINKS,
    SECONDS,
    SHARE,
    WRAPPED,
    Panel,
    build_bot_variable,
    build_dashboard,
    build_table,
    build_time_series,
)
from turnwatch_dashboards.grafana.query import ARRIVED_SINCE_RANGE_START, OCCURRED_IN_RANGE, OF_BOT
from turnwatch_storage import figures
from turnwatch_storage.figures import SUMMARY_FIGURES, Scope

_REQUESTS = f"""
    FROM (SELECT * FROM handoffs FINAL WHERE {ARRIVED_SINCE_RANGE_START}) AS requests
    JOIN (
        SELECT DISTINCT episode, dialog_id, occurred_at FROM dialogs
        WHERE {OCCURRED_IN_RANGE} AND handoffs > 0
    ) AS occurred USING (episode, dialog_id)
    WHERE {OF_BOT}
"""
_SCOPE = Scope(f"{OCCURRED_IN_RANGE} AND {OF_BOT}", ARRIVED_SINCE_RANGE_START, "$__fromTime")
_FACTS = f"({figures.build_facts_sql(_SCOPE)})"
_START, _END = "toUInt32($__fromTime)", "toUInt32($__toTime)"
_SHIFT = f"86400 * toUInt32(ceil(({_END} - {_START}) / 86400))"
# With the same times of day, a whole number of days earlier, as in Insights.
_SCOPE_WITH_PREVIOUS = Scope(
    f"""
    (toUInt32(occurred_at) BETWEEN {_START} AND {_END}
        OR toUInt32(occurred_at) BETWEEN {_START} - {_SHIFT} AND {_END} - {_SHIFT}) AND {OF_BOT}
    """,
    f"episode >= {_START} - {_SHIFT}",
    f"toDateTime({_START} - {_SHIFT})",
    f"occurred_at >= {_START}",
)
_INTERVAL_COLUMNS = ("From (95%)", "To (95%)")
_MAX_RANKED_ROWS = 50
# Only a dialog's first turn need name its bot.
_TOOL_CALLS = f"""
    FROM (
        SELECT episode, dialog_id, arrival, arrayJoin(tool_calls) AS call FROM turns FINAL
        WHERE {ARRIVED_SINCE_RANGE_START}
    ) AS calls JOIN (
        SELECT episode, dialog_id, bot_id, occurred_at FROM dialogs FINAL
        WHERE {OCCURRED_IN_RANGE} AND {OF_BOT}
    ) AS bots USING (episode, dialog_id)
"""


def build() -> Dashboard:
    return build_dashboard(
        "bots",
        "Bot quality",
        _build_summary_table(),
        _build_version_table(),
        _build_figure_series("Containment", "contained"),
        _build_figure_series("Failures", "failed"),
        _build_figure_series("Dialogs at risk", "at_risk"),
        build_time_series(
            "Handoff requests",
            "By their trigger and their dialog's start. Those made in shadow mode count too.",
            f"""
            SELECT $__timeInterval(occurred_at) AS moment, trigger, count() AS "Requests"
            {_REQUESTS} GROUP BY moment, trigger ORDER BY moment
            """,
        ),
        _build_rate_table(
            "Prompts where dialogs fail",
            "Prompt",
            figures.PROMPT_FAILED,
            figures.build_prompt_rates_sql(_SCOPE, _MAX_RANKED_ROWS),
            width=16,
        ),
        build_table(
            "Reasons for handoff",
            "The leading reason that the model gave with each request.",
            f"""
            SELECT reasons[1] AS "Reason", count() AS "Requests" {_REQUESTS} AND notEmpty(reasons)
            GROUP BY "Reason" ORDER BY "Requests" DESC, "Reason" LIMIT 20
            """,
            width=8,
        ),
        _build_rate_table(
            "Tools that fail most",
            "Tool",
            figures.TOOL_FAILED,
            figures.build_tool_rates_sql(_SCOPE, _MAX_RANKED_ROWS),
        ),
        _build_tool_table(),
        build_time_series(
            "Failed tool calls",
            "The share of each bot's tool calls that failed, among those with a status.",
            f"""
            SELECT $__timeInterval(occurred_at) AS moment, ifNull(bot_id, 'unnamed') AS bot,
                avg(call.status = 'error') AS "Failed"
            {_TOOL_CALLS} GROUP BY moment, bot ORDER BY moment
            """,
            unit="percentunit",
            width=8,
        ),
        last="24h",
        refresh="5m",
        variables=[build_bot_variable()],
    )


def _build_columns_sql(*names: str) -> str:
    definitions = (SUMMARY_FIGURES[name] for name in names)
    return ", ".join(f'{figures.build_value_sql(one)} AS "{one.title}"' for one in definitions)


def _build_summary_table() -> Panel:
    return build_table(
        "Against the period before",
        " ".join(f"{one.title}: {one.description}" for one in SUMMARY_FIGURES.values()),
        f"""
        SELECT bot_id AS "Bot", if(is_current, 'this', 'before') AS "Period",
            {_build_columns_sql(*SUMMARY_FIGURES)}
        FROM ({figures.build_facts_sql(_SCOPE_WITH_PREVIOUS)})
        GROUP BY bot_id, is_current ORDER BY bot_id, is_current DESC LIMIT 1000
        """,
        {
            one.title: SHARE if one.unit == "share" else SECONDS
            for one in SUMMARY_FIGURES.values()
            if one.unit != "dialogs"
        },
    )


def _build_version_table() -> Panel:
    low, high = figures.build_interval_sql(*figures.build_counts_sql(SUMMARY_FIGURES["failed"]))
    shares = ("Contained", "Failed", "Flagged", "Transferred", "Solved", "Unsatisfied")
    return build_table(
        "Bots and versions",
        "Closed dialogs that began in the time range. Flagged: a handoff was requested, if only in "
        "shadow mode. Solved, Unsatisfied and NPS are over the dialogs that have that label.",
        f"""
        SELECT bot_id AS "Bot", bot_version AS "Version",
            {_build_columns_sql("dialogs", "contained", "failed")},
            {low} AS "{_INTERVAL_COLUMNS[0]}", {high} AS "{_INTERVAL_COLUMNS[1]}",
            avg(handoffs > 0) AS "Flagged", avg(transferred) AS "Transferred",
            avg(turn_count) AS "Turns", countIf(labelled) AS "Labelled",
            avg(outcome = 'solved') AS "Solved", avg(satisfaction = 'unsatisfied') AS "Unsatisfied",
            avg(given_nps) AS "NPS", avg(nps) AS "Predicted NPS"
        FROM {_FACTS}
        GROUP BY bot_id, bot_version ORDER BY "Dialogs" DESC, bot_id, bot_version LIMIT 100
        """,
        dict.fromkeys(shares + _INTERVAL_COLUMNS, SHARE)
        | {name: {"decimals": 1} for name in ("Turns", "NPS", "Predicted NPS")},
    )


def _build_figure_series(title: str, name: str) -> Panel:
    return build_time_series(
        title,
        SUMMARY_FIGURES[name].description,
        f"""
        SELECT $__timeInterval(occurred_at) AS moment, ifNull(bot_id, 'unnamed') AS series,
            {_build_columns_sql(name)}
        FROM {_FACTS} GROUP BY moment, series ORDER BY moment
        """,
        unit="percentunit",
    )


def _build_rate_table(
    title: str, label: str, definition: figures.Definition, ranking_sql: str, width: int = 24
) -> Panel:
    return build_table(
        title,
        definition.description,
        f"""
        SELECT bot AS "Bot", name AS "{label}", count / total AS "Rate",
            low AS "{_INTERVAL_COLUMNS[0]}", high AS "{_INTERVAL_COLUMNS[1]}",
            count AS "Failures", total AS "Dialogs", example_id AS "Dialog"
        FROM ({ranking_sql})
        """,
        dict.fromkeys(("Rate", *_INTERVAL_COLUMNS), SHARE)
        | {label: WRAPPED, "Dialog": DIALOG_LINKS},
        width=width,
    )


def _build_tool_table() -> Panel:
    return build_table(
        "Tools",
        "Tool calls in dialogs that began in the time range, with each tool's latest failure.",
        f"""
        SELECT bot_id AS "Bot", call.name AS "Tool", count() AS "Calls",
            avg(call.status = 'error') AS "Failed calls",
            quantileExact(0.5)(call.duration) AS "Median",
            quantileExact(0.95)(call.duration) AS "95th percentile",
            argMax(call.error, arrival) AS "Latest error",
            argMax(if(call.status = 'error', dialog_id, NULL), arrival) AS "Dialog"
        {_TOOL_CALLS} GROUP BY bot_id, "Tool"
        ORDER BY countIf(call.status = 'error') DESC, "Calls" DESC, bot_id, "Tool" LIMIT 100
        """,
        {column: {**SECONDS, "decimals": 1} for column in ("Median", "95th percentile")}
        | {"Failed calls": SHARE, "Latest error": WRAPPED, "Dialog": DIALOG_LINKS},
        width=16,
        height=8,
    )
