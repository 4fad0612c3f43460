"""Supervisors' claims. The log's order decides who was first."""

from turnwatch_core.messages import Claim, Dismiss, Release
from turnwatch_core.records import Attention
from turnwatch_streams.coordinator.context import CoordinatorContext
from turnwatch_streams.coordinator.state import format_key


def apply_claim_command(
    context: CoordinatorContext, command: Claim | Release | Dismiss
) -> str | None:
    """Returns the reason for a refusal, or None."""
    if context.is_closed(command.dialog_id, command.episode):
        return "the dialog is not open"
    key = format_key(command)
    attention = context.state.attention.get(key) or Attention(command.dialog_id, command.episode)
    overrides = isinstance(command, Release) and command.override
    if attention.claimed_by not in (None, command.actor) and not overrides:
        return f"claimed by {attention.claimed_by}"
    attention.claimed_by = command.actor if isinstance(command, Claim) else None
    attention.dismissed_at_risk = command.risk if isinstance(command, Dismiss) else None
    context.state.attention[key] = attention
    context.publish(attention)
    return None
