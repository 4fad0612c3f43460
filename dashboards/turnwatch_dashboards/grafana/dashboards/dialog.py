"""One dialog, turn by turn. The time range plays no part."""

from grafana_foundation_sdk.builders.dashboard import TextBoxVariable
from grafana_foundation_sdk.models.dashboard import Dashboard

from turnwatch_dashboards.grafana.panels import (
    DIALOG_LINKS,
    RISK,
    SHARE,
    WRAPPED,
    Panel,
    build_dashboard,
    build_table,
    build_turn_trend,
)
from turnwatch_dashboards.grafana.query import build_variable_sql
from turnwatch_storage.queries import build_outcomes_sql

_NAMED = f"dialog_id = {build_variable_sql('dialog')}"
_LATEST = f"{_NAMED} AND episode = (SELECT max(episode) FROM dialogs WHERE {_NAMED})"
_SCORED = f"FROM turns FINAL WHERE {_LATEST} AND turn IS NOT NULL ORDER BY turn"


def build() -> Dashboard:
    return build_dashboard(
        "dialog",
        "Dialog detail",
        _build_episode_table(),
        build_turn_trend(
            "Risk",
            "After each turn: the chance that the dialog fails unless someone steps in.",
            f"""
            SELECT assumeNotNull(turn) AS "Turn", risk AS "Risk",
                handoff_probability AS "Handoff probability" {_SCORED}
            """,
        ),
        build_turn_trend(
            "The customer's side",
            "Sentiment runs from -1 to 1. The confidences are the bot platform's own.",
            f"""
            SELECT assumeNotNull(turn) AS "Turn", sentiment AS "Sentiment",
                asr_confidence AS "ASR confidence", intent_confidence AS "Intent confidence"
            {_SCORED}
            """,
            lowest=-1,
        ),
        _build_transcript_table(),
        _build_handoff_table(),
        _build_action_table(),
        last="24h",
        refresh="10s",
        variables=[TextBoxVariable("dialog").label("Dialog id").default_value("")],
    )


def _build_episode_table() -> Panel:
    return build_table(
        "Episodes",
        "Each use of this id, with its labels. The panels below show the latest.",
        f"""
        SELECT dialog_id AS "Dialog", time AS "Began", state AS "State", peak_risk AS "Peak risk",
            turn_count AS "Turns", channel AS "Channel", bot_id AS "Bot", category AS "Topic",
            outcome AS "Outcome", satisfaction AS "Satisfaction", verdict AS "Verdict",
            model_version AS "Model"
        FROM (SELECT *, time FROM dialogs FINAL WHERE {_NAMED}) AS episodes
        LEFT JOIN (
            SELECT episode, outcome, satisfaction, verdict FROM ({build_outcomes_sql(_NAMED)})
        ) AS outcomes USING episode
        ORDER BY episode DESC
        """,
        {"Dialog": DIALOG_LINKS, "Peak risk": RISK},
        height=4,
    )


def _build_transcript_table() -> Panel:
    return build_table(
        "Transcript",
        "Personal data was masked on arrival. Turns that came too late for a score stand last.",
        f"""
        SELECT turn AS "Turn", time AS "Arrived", role AS "Who",
            coalesce(text, intent, activity) AS "Text",
            arrayStringConcat(
                arrayMap(it -> it.name || if(it.status = 'error', ' (failed)', ''), tool_calls),
                ', '
            ) AS "Tools", risk AS "Risk",
            arrayStringConcat(reasons, '; ') AS "Reasons", status AS "Status",
            asr_confidence AS "ASR", if(handoff, 'requested', '') AS "Handoff"
        FROM turns FINAL WHERE {_LATEST} ORDER BY turn NULLS LAST, arrival
        """,
        {"Text": WRAPPED, "Tools": WRAPPED, "Risk": RISK, "ASR": SHARE},
        height=16,
    )


def _build_handoff_table() -> Panel:
    return build_table(
        "Handoffs",
        "Requests for a human, and what became of them.",
        f"""
        SELECT time AS "Requested", turn AS "Turn", trigger AS "Trigger", status AS "Status",
            agent_id AS "Agent", delivery AS "Delivery", note AS "Note"
        FROM handoffs FINAL WHERE {_LATEST} ORDER BY ordinal
        """,
        width=14,
        height=6,
    )


def _build_action_table() -> Panel:
    return build_table(
        "Supervisors' actions",
        "From the audit trail, over all episodes.",
        f"""
        SELECT time AS "At", actor AS "Who", kind AS "Action", refusal AS "Refused because"
        FROM actions FINAL WHERE {_NAMED} ORDER BY at
        """,
        width=10,
        height=6,
    )
