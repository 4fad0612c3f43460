"""Row filters with which ClickHouse itself hides other bots' rows, in subqueries and joins too.

A table without a `bot_id`, such as `assignments`, has no filter: reach its rows through `dialogs`.
"""

from collections.abc import Set

from clickhouse_driver.util.escape import escape_param

_OWN_ROWS = "bot_id IN ({bots})"
TABLE_FILTERS = {
    "dialogs": _OWN_ROWS,
    "recent_dialogs": _OWN_ROWS,
    "dialog_traces": _OWN_ROWS,
    "handoffs": _OWN_ROWS,
    "alerts": _OWN_ROWS,
    "learner_reports": _OWN_ROWS,
    "bot_calibrations": _OWN_ROWS,
    # Only a dialog's first event needs a `bot_id`, so reach these too through `dialogs`.
    "turns": f"ifNull(bot_id, '') = '' OR {_OWN_ROWS}",
    "labels": f"ifNull(bot_id, '') = '' OR {_OWN_ROWS}",
}


def build_table_filters(bot_ids: Set[str]) -> str:
    """The value of ClickHouse's setting `additional_table_filters`."""
    bots = ", ".join(map(_quote_string, sorted(bot_ids)))
    entries = (
        f"{_quote_string(table)}: {_quote_string(condition.format(bots=bots))}"
        for table, condition in TABLE_FILTERS.items()
    )
    return f"{{{', '.join(entries)}}}"


def _quote_string(text: str) -> str:
    return str(escape_param(text, None))
