"""A ClickHouse query as Grafana's plugin wants it, and SQL that several panels share."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models.common import DataSourceRef

PLUGIN = "grafana-clickhouse-datasource"
DATASOURCE_UID = "turnwatch-clickhouse"
DATASOURCE = DataSourceRef(PLUGIN, DATASOURCE_UID)

_FORMATS = {"timeseries": 0, "table": 1}


@dataclass
class Sql(Dataquery, Builder["Sql"]):
    """The SDK has no ClickHouse query."""

    text: str
    shape: Literal["timeseries", "table"] = "table"

    def build(self) -> Self:
        return self

    def to_json(self) -> dict[str, Any]:
        return {
            "refId": "A",
            "datasource": DATASOURCE,
            "editorType": "sql",
            "format": _FORMATS[self.shape],
            "queryType": self.shape,
            "pluginVersion": "4.20.0",  # without it, the plugin migrates the query as an old one
            "rawSql": collapse_whitespace(self.text),
        }


def collapse_whitespace(sql: str) -> str:
    return " ".join(sql.split())


def build_variable_sql(name: str) -> str:
    """A variable's value as an SQL string. Grafana's own quoting lets a backslash break out."""
    return f"decodeURLComponent('${{{name}:percentencode}}')"


ALL_BOTS = "*"
OF_BOT = f"({build_variable_sql('bot')} = '{ALL_BOTS}' OR bot_id = {build_variable_sql('bot')})"

# An episode's number is the second in which it began, and the tables are laid out by it.
BEGAN_IN_RANGE = "episode BETWEEN toUInt32($__fromTime) AND toUInt32($__toTime)"
ARRIVED_SINCE_RANGE_START = "episode >= toUInt32($__fromTime)"
# Of `dialogs`. History arrives long after it took place.
OCCURRED_IN_RANGE = f"""
    {ARRIVED_SINCE_RANGE_START}
    AND toUInt32(occurred_at) BETWEEN toUInt32($__fromTime) AND toUInt32($__toTime)
"""

SILENCE_SECONDS = """
    SELECT least(3600, dateDiff('second', max(stored_at), now64(3))) AS "Seconds"
    FROM turns WHERE stored_at > now() - INTERVAL 1 HOUR
"""
LAG = "(toFloat64(stored_at) - arrival)"
MEDIAN_LAG_SECONDS = f"""
    SELECT if(count() = 0, 0, median({LAG})) AS "Seconds"
    FROM turns WHERE stored_at > now() - INTERVAL 1 MINUTE
"""
