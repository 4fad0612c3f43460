"""Alert rules: drift, lag and silence."""

from typing import Literal

from grafana_foundation_sdk.builders import alerting, expr
from grafana_foundation_sdk.models.alerting import RelativeTimeRange, RuleGroup

from turnwatch_dashboards.grafana.query import (
    DATASOURCE_UID,
    MEDIAN_LAG_SECONDS,
    SILENCE_SECONDS,
    Sql,
)

FOLDER_UID = "turnwatch"
FOLDER_TITLE = "Turnwatch"
LAG_LIMIT_SECONDS = 30
SILENCE_LIMIT_SECONDS = 600
_GROUP = "turnwatch"


def build() -> RuleGroup:
    drift = _build_rule(
        "drift",
        "Turnwatch has detected drift",
        "The traffic or the model's errors have changed. See the dashboard Models and drift.",
        "SELECT count() AS firing FROM alerts FINAL WHERE kind = 'drift' AND state = 'firing'",
        above=0,
        pending_period="0s",
        severity="warning",
    )
    lag = _build_rule(
        "lag",
        "Turnwatch is falling behind",
        f"Most turns are stored over {LAG_LIMIT_SECONDS} seconds after they arrive. "
        "Check the workers, the sink and ClickHouse.",
        MEDIAN_LAG_SECONDS,
        above=LAG_LIMIT_SECONDS,
        pending_period="2m",
        severity="critical",
    )
    silence = _build_rule(
        "silence",
        "Turnwatch is storing no turns",
        f"Nothing was stored for {SILENCE_LIMIT_SECONDS // 60} minutes, or ClickHouse does not "
        "answer. Check the bots' connection, then run `turnwatch doctor`.",
        SILENCE_SECONDS,
        above=SILENCE_LIMIT_SECONDS,
        pending_period="1m",
        severity="critical",
    ).exec_err_state("Alerting")
    group = alerting.RuleGroup(_GROUP).folder_uid(FOLDER_UID).interval(30)
    return group.rules([drift, lag, silence]).build()


def _build_rule(
    name: str,
    title: str,
    summary: str,
    sql: str,
    *,
    above: float,
    pending_period: str,
    severity: Literal["warning", "critical"],
) -> alerting.Rule:
    """`sql` gives one number."""
    query = (
        alerting.Query("A")
        .datasource_uid(DATASOURCE_UID)
        .relative_time_range(RelativeTimeRange(600, 0))
        .model(Sql(sql))
    )
    threshold = expr.ExprTypeThresholdConditions().evaluator(
        expr.ExprTypeThresholdConditionsEvaluator().type("gt").params([above])
    )
    condition = (
        alerting.Query("B")
        .datasource_uid("__expr__")
        .model(expr.TypeThreshold().ref_id("B").expression("A").conditions([threshold]))
    )
    return (
        alerting.Rule(title)
        .uid(f"turnwatch-{name}")
        .folder_uid(FOLDER_UID)
        .rule_group(_GROUP)
        .queries([query, condition])
        .condition("B")
        .for_val(pending_period)
        .no_data_state("NoData")
        .exec_err_state("Error")
        .labels({"service": "turnwatch", "severity": severity})
        .annotations({"summary": summary})
    )
