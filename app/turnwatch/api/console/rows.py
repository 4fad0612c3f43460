"""One line of the console's ranking."""

from typing import Any

from turnwatch_core.records import Attention, DialogStatus, Handoff

_DIALOG_FIELDS = (
    "dialog_id",
    "episode",
    "revision",
    "started_at",
    "channel",
    "bot_id",
    "queue",
    "language",
    "agent_id",
    "with_human",
    "risk",
    "threshold",
    "trend",
    "reasons",
    "tags",
    "category",
    "last_message",
)
_HANDOFF_FIELDS = (
    "status",
    "note",
    "cause",
    "trigger",
    "agent_id",
    "team",
    "delivery",
    "requested_at",
    "transferred_at",
    "picked_up_at",
    "released_at",
)


def build_row(
    dialog: DialogStatus, handoff: Handoff | None, attention: Attention | None
) -> dict[str, Any]:
    """What is unknown or empty is left out: ten thousand of these travel at once."""
    fields = {name: getattr(dialog, name) for name in _DIALOG_FIELDS}
    if handoff and _is_active(handoff):
        fields["handoff"] = {name: getattr(handoff, name) for name in _HANDOFF_FIELDS}
    if attention:
        fields["claimed_by"] = attention.claimed_by
        if attention.dismissed_at_risk is not None:
            worse = is_clearly_worse(dialog.risk, attention.dismissed_at_risk)
            fields["returned" if worse else "dismissed"] = True
    return {
        name: value for name, value in fields.items() if value is not None and value is not False
    }


def is_clearly_worse(risk: float, before: float) -> bool:
    """Ten points higher; where there is no room for that, half of the way to certainty."""
    return risk - before >= min(0.1, max(0.01, (1 - before) / 2))


def _is_active(handoff: Handoff) -> bool:
    """Also once its agent's lease has expired: if nobody answered, the customer still waits."""
    is_unanswered = handoff.released_at is None or handoff.picked_up_at is None
    return handoff.status != "cancelled" and is_unanswered
