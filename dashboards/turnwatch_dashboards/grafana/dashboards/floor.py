"""For supervisors: which dialogs need someone now."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from turnwatch_dashboards.grafana.dashboards import shared
from turnwatch_dashboards.grafana.panels import (
    DIALOG_LINKS,
    RISK,
    SECONDS,
    SHARE,
    Panel,
    build_bot_variable,
    build_dashboard,
    build_stat,
    build_table,
)
from turnwatch_dashboards.grafana.query import OF_BOT
from turnwatch_storage.queries import build_is_open_sql, build_open_dialogs_sql

_SINCE = "toFloat64($__fromTime)"
_OPEN = build_open_dialogs_sql(_SINCE, OF_BOT)
_IS_OPEN = build_is_open_sql(_SINCE, OF_BOT)


def build() -> Dashboard:
    return build_dashboard(
        "floor",
        "Live floor",
        build_stat(
            "Open dialogs",
            "Not ended, and heard from since the start of the time range.",
            f'SELECT count() AS "Dialogs" FROM ({_OPEN})',
            width=5,
        ),
        build_stat(
            "Endangered",
            "Open dialogs whose risk is at or over their policy's threshold.",
            f'SELECT countIf(risk >= threshold) AS "Dialogs" FROM ({_OPEN})',
            width=5,
            red_from=1,
        ),
        build_stat(
            "Waiting for an agent",
            "Handoffs for which nobody suitable is free, and requests for a person that are held.",
            f"""
            SELECT countIf(status = 'waiting' OR (status = 'held' AND asked_at IS NOT NULL))
                AS "Dialogs"
            FROM handoffs FINAL WHERE {_IS_OPEN}
            """,
            width=5,
            red_from=1,
        ),
        build_stat(
            "Free capacity",
            "How many more dialogs the agents who are present can take.",
            """
            SELECT sum(greatest(capacity - load, 0)) AS "Dialogs"
            FROM agents FINAL WHERE present AND NOT removed
            """,
            width=5,
        ),
        shared.build_silence_stat(width=4),
        _build_ranking_table(),
        _build_agent_table(),
        shared.build_alert_table("Alerts", width=14),
        last="15m",
        refresh="5s",
        variables=[build_bot_variable()],
    )


def _build_ranking_table() -> Panel:
    return build_table(
        "Riskiest open dialogs",
        "The first 100. Change is the rise in risk over the last four turns.",
        f"""
        SELECT risk AS "Risk", dialog_id AS "Dialog",
            trend[-1] - trend[greatest(1, length(trend) - 4)] AS "Change",
            reasons[1] AS "Reason", last_message AS "Customer said", category AS "Topic",
            channel AS "Channel", bot_id AS "Bot", turn_count AS "Turns",
            greatest(0, toFloat64(now()) - updated_at) AS "Quiet for",
            handoff AS "Handoff", if(with_human, agent_id, routed_to) AS "Agent",
            claimed_by AS "Claimed by"
        FROM ({build_open_dialogs_sql(_SINCE, OF_BOT, limit="100")}) AS ranked
        LEFT JOIN (
            SELECT episode, dialog_id, argMax(status, (ordinal, revision)) AS handoff,
                argMax(tuple(agent_id), (ordinal, revision)).1 AS routed_to
            FROM handoffs WHERE {_IS_OPEN} GROUP BY episode, dialog_id
        ) AS latest USING (episode, dialog_id)
        LEFT JOIN (
            SELECT episode, dialog_id, claimed_by FROM attention FINAL WHERE {_IS_OPEN}
        ) AS claims USING (episode, dialog_id)
        ORDER BY "Risk" DESC, "Dialog"
        """,
        {"Risk": RISK, "Dialog": DIALOG_LINKS, "Change": SHARE, "Quiet for": SECONDS},
        height=16,
    )


def _build_agent_table() -> Panel:
    return build_table(
        "Agents",
        "The roster, and how many dialogs each agent has or is offered.",
        """
        SELECT agent_id AS "Agent", present AS "Present", load AS "Load", capacity AS "Capacity",
            arrayStringConcat(skills, ', ') AS "Skills"
        FROM agents FINAL WHERE NOT removed ORDER BY present DESC, agent_id
        """,
        width=10,
    )
