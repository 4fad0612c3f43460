"""For operators: is everything arriving, and in time."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from turnwatch_dashboards.grafana.dashboards import shared
from turnwatch_dashboards.grafana.panels import (
    WRAPPED,
    build_dashboard,
    build_stat,
    build_table,
    build_time_series,
)
from turnwatch_dashboards.grafana.query import LAG, MEDIAN_LAG_SECONDS
from turnwatch_dashboards.grafana.rules import LAG_LIMIT_SECONDS


def build() -> Dashboard:
    return build_dashboard(
        "pipeline",
        "Pipeline health",
        shared.build_silence_stat(width=6),
        build_stat(
            "Lag",
            "From arrival to storage: the median of the turns stored in the last minute.",
            MEDIAN_LAG_SECONDS,
            width=6,
            unit="s",
            red_from=LAG_LIMIT_SECONDS,
        ),
        build_stat(
            "Failed deliveries",
            "Handoffs requested in the time range that expired before a receiver took them.",
            """
            SELECT countIf(delivery = 'failed') AS "Handoffs"
            FROM handoffs FINAL WHERE $__timeFilter_ms(time)
            """,
            width=6,
            red_from=1,
        ),
        build_stat(
            "Kill switch",
            "While it is on, only supervisors hand dialogs off.",
            'SELECT toUInt8(argMax(kill_switch, revision)) AS "On" FROM controls',
            width=6,
            unit="bool_on_off",
            red_from=1,
        ),
        build_time_series(
            "Turns a second",
            "By arrival. A turn that is older than its dialog's window is stored without a score.",
            """
            SELECT $__timeInterval(arrival) AS moment,
                count(risk) / $__interval_s AS "Scored",
                countIf(risk IS NULL) / $__interval_s AS "Too late"
            FROM turns FINAL WHERE $__timeFilter_ms(time) GROUP BY moment
            ORDER BY moment WITH FILL
                FROM toStartOfInterval($__fromTime, INTERVAL $__interval_s second)
                TO $__toTime STEP $__interval_s
            """,
        ),
        build_time_series(
            "Arrival to storage",
            "By the time of storage. A turn that was scored again counts from its first arrival.",
            f"""
            SELECT $__timeInterval(stored_at) AS moment, median({LAG}) AS "Median",
                quantile(0.95)({LAG}) AS "95th percentile"
            FROM turns WHERE $__timeFilter_ms(stored_at)
            GROUP BY moment ORDER BY moment
            """,
            unit="s",
        ),
        shared.build_alert_table("Alerts"),
        build_table(
            "Dead letters",
            "Kafka records that could not be read, by cause.",
            """
            SELECT reason AS "Reason", count() AS "Records", max(time) AS "Latest",
                argMax(source, at) AS "Source"
            FROM dead_letters FINAL WHERE $__timeFilter_ms(time)
            GROUP BY reason ORDER BY "Records" DESC LIMIT 50
            """,
            {"Reason": WRAPPED},
        ),
        last="1h",
        refresh="30s",
    )
