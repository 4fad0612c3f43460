"""The look that all dashboards share."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from grafana_foundation_sdk.builders import dashboard, stat, table, timeseries, trend
from grafana_foundation_sdk.builders.common import ReduceDataOptions, VizLegendOptions
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model

from turnwatch_dashboards.grafana.query import ALL_BOTS, DATASOURCE, Sql, collapse_whitespace

CONSOLE_URL = "http://127.0.0.1:8400"
_TAG = "turnwatch"

Panel = stat.Panel | table.Panel | timeseries.Panel | trend.Panel
Style = Mapping[str, Any]  # field options, by their ids
_P = TypeVar("_P", bound=Panel)


def _build_thresholds(*steps: tuple[float | None, str]) -> dashboard.ThresholdsConfig:
    config = dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE)
    return config.steps([model.Threshold(value, color) for value, color in steps])


SHARE: Style = {"unit": "percentunit", "decimals": 0}
SECONDS: Style = {"unit": "s", "decimals": 0}
WRAPPED: Style = {"custom.wrapText": True, "custom.minWidth": 320}
_DIALOG = "${__data.fields.Dialog:percentencode}"
DIALOG_LINKS: Style = {
    "links": [
        {
            "title": "Open in the console",
            "url": f"{CONSOLE_URL}/#dialog={_DIALOG}",
            "targetBlank": True,
        },
        {"title": "Dialog detail", "url": f"/d/turnwatch-dialog?var-dialog={_DIALOG}"},
    ]
}
RISK: Style = {
    **SHARE,
    "min": 0,
    "max": 1,
    "color": model.FieldColor(model.FieldColorModeId.THRESHOLDS),
    "thresholds": _build_thresholds((None, "green"), (0.5, "orange"), (0.8, "red")).build(),
    "custom.cellOptions": common.TableBarGaugeCellOptions(
        mode=common.BarGaugeDisplayMode.BASIC, value_display_mode=common.BarGaugeValueMode.TEXT
    ),
}


def build_dashboard(
    name: str,
    title: str,
    *panels: Panel,
    last: str,
    refresh: str,
    variables: Sequence[dashboard.QueryVariable | dashboard.TextBoxVariable] = (),
) -> model.Dashboard:
    """Panels fill rows that are 24 wide, in order."""
    others = dashboard.DashboardLink("Turnwatch").type(model.DashboardLinkType.DASHBOARDS)
    builder = (
        dashboard.Dashboard(title)
        .uid(f"turnwatch-{name}")
        .tags([_TAG])
        .readonly()
        .time(f"now-{last}", "now")
        .refresh(refresh)
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.tags([_TAG]))
        .variables(list(variables))
    )
    for number, panel in enumerate(panels, 1):
        builder.with_panel(panel.id(number))
    return builder.build()


def build_bot_variable() -> dashboard.QueryVariable:
    bots = """
        SELECT DISTINCT assumeNotNull(bot_id) AS bot FROM dialogs
        WHERE time >= $__fromTime AND toUInt32(occurred_at) <= toUInt32($__toTime)
            AND bot_id IS NOT NULL
        ORDER BY bot LIMIT 1000
    """
    return (
        dashboard.QueryVariable("bot")
        .label("Bot")
        .datasource(DATASOURCE)
        .query({"refId": "bot", "queryType": "sql", "rawSql": collapse_whitespace(bots)})
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .include_all(True)
        .all_value(ALL_BOTS)
        .current(model.VariableOption(text="All", value="$__all"))
    )


def build_stat(
    title: str,
    description: str,
    sql: str,
    *,
    width: int,
    unit: str = "short",
    red_from: float | None = None,
) -> stat.Panel:
    alarm = [] if red_from is None else [(red_from, "red")]
    return (
        _configure_panel(stat.Panel(), title, description, Sql(sql), width, height=4)
        .unit(unit)
        .graph_mode(common.BigValueGraphMode.NONE)
        .reduce_options(ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(_build_thresholds((None, "text"), *alarm))
    )


def build_table(
    title: str,
    description: str,
    sql: str,
    styles: Mapping[str, Style] = {},
    *,
    width: int = 24,
    height: int = 8,
) -> table.Panel:
    """`styles` are by column name."""
    panel = _configure_panel(table.Panel(), title, description, Sql(sql), width, height).no_value(
        "-"
    )
    for column, style in styles.items():
        panel.override_by_name(
            column, [model.DynamicConfigValue(*option) for option in style.items()]
        )
    return panel


def build_time_series(
    title: str, description: str, sql: str, *, unit: str = "short", width: int = 12
) -> timeseries.Panel:
    """The first column is the time. A text column splits the numbers into series."""
    return (
        _configure_panel(
            timeseries.Panel(), title, description, Sql(sql, "timeseries"), width, height=8
        )
        .unit(unit)
        .min(0)
        .max_data_points(100)
        .interval("10s")
        .line_width(2)
        .legend(_build_legend())
    )


def build_turn_trend(title: str, description: str, sql: str, *, lowest: float = 0) -> trend.Panel:
    """The first column is the turn's position, which no time range can hide."""
    return (
        _configure_panel(trend.Panel(), title, description, Sql(sql), width=12, height=8)
        .axis_soft_min(lowest)
        .axis_soft_max(1)
        .span_nulls(True)
        .line_width(2)
        .legend(_build_legend())
    )


def _configure_panel(
    panel: _P, title: str, description: str, query: Sql, width: int, height: int
) -> _P:
    panel.title(title).description(description).span(width).height(height)
    panel.datasource(DATASOURCE).with_target(query)
    return panel


def _build_legend() -> VizLegendOptions:
    return VizLegendOptions().show_legend(True).placement(common.LegendPlacement.BOTTOM)
