"""What Grafana and its ClickHouse plugin do to a query before the database sees it."""

import re
from urllib.parse import quote

from clickhouse_driver import Client

from turnwatch_storage.server import READER

_MACRO = re.compile(r"\$__(\w+)(?:\((\w+)\))?")
_VARIABLE = re.compile(r"\$\{(\w+):percentencode\}")


def connect_as_reader(server):
    """The plugin's driver sets a time limit on every query."""
    return Client(
        "127.0.0.1",
        server.port,
        "turnwatch",
        READER,
        server.reader_password,
        settings={"max_execution_time": 35},
    )


def get_default_range(dashboard, end):
    count, unit = re.fullmatch(r"now-(\d+)([mh])", dashboard["time"]["from"]).groups()
    return end - int(count) * {"m": 60, "h": 3600}[unit], end


def expand(sql, start, end, **variables):
    """Any other macro, or a variable in any other format, is an error."""
    interval = max(10, int(end - start) // 100)
    first, last = (f"toDateTime({int(moment)})" for moment in (start, end))
    first_ms, last_ms = (
        f"fromUnixTimestamp64Milli({int(moment * 1000)})" for moment in (start, end)
    )
    macros = {
        "fromTime": first,
        "toTime": last,
        "toTime_ms": last_ms,
        "interval_s": str(interval),
        "timeFilter": f"{{0}} >= {first} AND {{0}} <= {last}",
        "timeFilter_ms": f"{{0}} >= {first_ms} AND {{0}} <= {last_ms}",
        "timeInterval": f"toStartOfInterval(toDateTime({{0}}), INTERVAL {interval} second)",
    }
    sql = _VARIABLE.sub(lambda match: quote(variables[match[1]], safe=""), sql)
    sql = _MACRO.sub(lambda match: macros[match[1]].format(match[2]), sql)
    assert "$" not in sql and "[[" not in sql, sql
    return sql


def extract_queries(dashboard):
    """The SQL of each panel and variable, by title."""
    panels = {panel["title"]: panel["targets"][0]["rawSql"] for panel in dashboard["panels"]}
    pickers = dashboard["templating"].get("list", [])
    return panels | {
        picker["label"]: picker["query"]["rawSql"]
        for picker in pickers
        if picker["type"] == "query"
    }
