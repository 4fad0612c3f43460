"""For whoever looks after the model: has the traffic changed, and are the scores still right."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from turnwatch_dashboards.grafana.dashboards.shared import (
    CLOSED_DIALOGS,
    CLOSED_WITH_OUTCOMES,
    build_alert_table,
)
from turnwatch_dashboards.grafana.panels import (
    SHARE,
    Panel,
    build_bot_variable,
    build_dashboard,
    build_table,
    build_time_series,
)
from turnwatch_dashboards.grafana.query import BEGAN_IN_RANGE

# A live handoff changes the outcome that the score foretold, so those dialogs are not judged.
# For the others, this is `has_bot_failed` in SQL.
_FAILED = """
    if(mode = 'live' OR coalesce(outcome, satisfaction) IS NULL, NULL,
        if(intervened, ifNull(verdict, '') != 'false_alarm',
            ifNull(outcome = 'not_solved', 0) OR ifNull(satisfaction = 'unsatisfied', 0)))
"""


def build() -> Dashboard:
    return build_dashboard(
        "models",
        "Models and drift",
        build_alert_table("Drift alerts", "kind IN ('drift', 'subject')"),
        build_time_series(
            "Peak risk",
            "The mean over closed dialogs, by their start and by the model that scored them.",
            f"""
            SELECT $__timeInterval(episode) AS moment, ifNull(model_version, 'none') AS model,
                avg(peak_risk) AS "Peak risk"
            FROM ({CLOSED_DIALOGS}) GROUP BY moment, model ORDER BY moment
            """,
            unit="percentunit",
            width=8,
        ),
        build_time_series(
            "Topics",
            "Closed dialogs, by their start and predicted topic.",
            f"""
            SELECT $__timeInterval(episode) AS moment, ifNull(category, 'unknown') AS topic,
                count() AS "Dialogs"
            FROM ({CLOSED_DIALOGS}) GROUP BY moment, topic ORDER BY moment
            """,
            width=8,
        ),
        build_time_series(
            "What customers send, to all bots",
            "Means over customers' turns. Unknown words are those that the model never saw.",
            f"""
            SELECT $__timeInterval(episode) AS moment, avg(unknown_words) AS "Unknown words",
                avg(asr_confidence) AS "ASR confidence",
                avg(status IN ('no_match', 'no_input')) AS "Not understood"
            FROM turns WHERE {BEGAN_IN_RANGE} AND role = 'user' GROUP BY moment ORDER BY moment
            """,
            unit="percentunit",
            width=8,
        ),
        _build_model_table(),
        _build_calibration_table(),
        build_time_series(
            "Online learners, by bot",
            "Log loss on recent labelled dialogs, each predicted by a fit without it. "
            "Lower is better.",
            """
            SELECT $__timeInterval(time) AS moment, ifNull(bot_id, '') AS bot,
                argMax(frozen_loss, revision) AS "Frozen model",
                argMax(learner_loss, revision) AS "Learner"
            FROM learner_reports WHERE $__timeFilter_ms(time) AND dialogs > 0
            GROUP BY moment, bot ORDER BY moment
            """,
            width=15,
        ),
        build_table(
            "What is serving",
            "The last 50 promotions and rollbacks, whatever the time range.",
            """
            SELECT time AS "From", if(empty(promoted), 'as configured', promoted[-1].1) AS "Model"
            FROM serving FINAL ORDER BY revision DESC LIMIT 50
            """,
            width=9,
        ),
        last="24h",
        refresh="5m",
        variables=[build_bot_variable()],
    )


def _build_model_table() -> Panel:
    return build_table(
        "Models against outcomes",
        "Judged: labelled dialogs in shadow mode or the holdout. Caught: failed ones whose risk "
        "reached the threshold. False alarms: the same, of those that went well. "
        "Right calls: of supervisors' verdicts, in any mode.",
        f"""
        SELECT model_version AS "Model", count() AS "Dialogs",
            count({_FAILED} AS failed) AS "Judged",
            avg(if(failed = 1, peak_risk >= threshold, NULL)) AS "Caught",
            avg(if(failed = 0, peak_risk >= threshold, NULL)) AS "False alarms",
            count(verdict) AS "Verdicts", avg(verdict = 'right_call') AS "Right calls"
        FROM {CLOSED_WITH_OUTCOMES} GROUP BY model_version ORDER BY max(episode) DESC
        """,
        dict.fromkeys(("Caught", "False alarms", "Right calls"), SHARE),
        width=15,
    )


def _build_calibration_table() -> Panel:
    return build_table(
        "Calibration",
        "Judged dialogs, in five bands of their last risk. The two shares should agree.",
        f"""
        SELECT avg(risk) AS "Risk", avg({_FAILED} AS failed) AS "Failed", count() AS "Dialogs"
        FROM {CLOSED_WITH_OUTCOMES} WHERE failed IS NOT NULL
        GROUP BY least(4, floor(risk * 5)) ORDER BY "Risk"
        """,
        {"Risk": SHARE, "Failed": SHARE},
        width=9,
    )
