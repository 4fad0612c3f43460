"""Panels and rows that stand on more than one dashboard."""

from turnwatch_dashboards.grafana.panels import (
    DIALOG_LINKS,
    WRAPPED,
    Panel,
    build_stat,
    build_table,
)
from turnwatch_dashboards.grafana.query import OCCURRED_IN_RANGE, OF_BOT, SILENCE_SECONDS
from turnwatch_dashboards.grafana.rules import SILENCE_LIMIT_SECONDS
from turnwatch_storage.queries import build_outcomes_sql

CLOSED_DIALOGS = (
    f"SELECT * FROM dialogs FINAL WHERE {OCCURRED_IN_RANGE} AND state = 'closed' AND {OF_BOT}"
)
CLOSED_WITH_OUTCOMES = f"""
    ({CLOSED_DIALOGS}) AS closed LEFT JOIN (
        SELECT episode, dialog_id, outcome, satisfaction, nps AS given_nps, verdict
        FROM ({build_outcomes_sql("time >= $__fromTime")})
    ) AS outcomes USING (episode, dialog_id)
"""


def build_silence_stat(width: int) -> Panel:
    return build_stat(
        "Last turn",
        "Time since a turn of any bot was stored, up to an hour.",
        SILENCE_SECONDS,
        width=width,
        unit="s",
        red_from=SILENCE_LIMIT_SECONDS,
    )


def build_alert_table(title: str, condition: str = "1", width: int = 24) -> Panel:
    return build_table(
        title,
        "Raised by Turnwatch itself: those firing now, then those resolved in the time range.",
        f"""
        SELECT time AS "Since", state AS "State", kind AS "Kind", title AS "Alert",
            detail AS "Detail", bot_id AS "Bot", nullIf(examples[1], '') AS "Dialog"
        FROM alerts FINAL
        WHERE {condition} AND time <= $__toTime_ms
            AND (state = 'firing' OR resolved_at >= toFloat64($__fromTime))
        ORDER BY state = 'firing' DESC, since DESC LIMIT 100
        """,
        {"Detail": WRAPPED, "Dialog": DIALOG_LINKS},
        width=width,
    )
