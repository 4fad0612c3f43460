"""The handoffs and progress reports that the step sends to the coordinator."""

import hashlib

from msgspec.structs import replace

from turnwatch_core.events import Turn
from turnwatch_core.messages import Progress
from turnwatch_core.records import DialogStatus, Handoff, Trigger
from turnwatch_streams.step.plan import TurnInserted
from turnwatch_streams.step.state import DecisionState

_RECENT_TURNS = 8
_RECENT_TEXT_LENGTH = 1000
_PROGRESS_INTERVAL_SECONDS = 30
_PROGRESS_RISK_CHANGE = 0.1
_TRIGGER_REASONS = {"request": "asked for a person", "nps": "low predicted NPS"}


def get_handoff_id(status: DialogStatus) -> str:
    """Derived from the dialog and a count, never the turn, so that no replay can double it."""
    digest = hashlib.blake2b(status.dialog_id.encode(), digest_size=8).hexdigest()
    return f"{digest}-{status.episode}-{status.handoffs}"


def build_handoff(
    decision: DecisionState, trigger: Trigger, transcript: list[Turn], now: float
) -> Handoff:
    status = decision.status
    decision.reported_at, decision.reported_risk = now, status.risk
    return Handoff(
        handoff_id=get_handoff_id(status),
        dialog_id=status.dialog_id,
        episode=status.episode,
        ordinal=status.handoffs,
        turn=status.turn_count - 1,
        trigger=trigger,
        requested_at=now,
        status="shadow",
        risk=status.risk,
        reasons=status.reasons or [_TRIGGER_REASONS.get(trigger, f"risk {status.risk:.2f}")],
        category=status.category,
        categories=decision.categories,
        channel=status.channel,
        bot_id=status.bot_id,
        queue=status.queue,
        language=status.language,
        recent_turns=[
            replace(turn, text=turn.text and turn.text[:_RECENT_TEXT_LENGTH])
            for turn in transcript[-_RECENT_TURNS:]
        ],
        from_agent_id=status.agent_id if status.with_human else None,
    )


def is_progress_due(decision: DecisionState, now: float, *, has_risk_changed: bool) -> bool:
    is_lease_due = now - decision.reported_at >= _PROGRESS_INTERVAL_SECONDS
    if decision.stage != "requested":
        return decision.stage == "taken_over" and is_lease_due
    risk_change = abs(decision.status.risk - decision.reported_risk)
    return is_lease_due or has_risk_changed or risk_change >= _PROGRESS_RISK_CHANGE


def build_turn_progress(
    inserted: TurnInserted, *, is_history: bool, turn_id: str | None = None
) -> Progress:
    decision = inserted.episode.decision
    progress = build_progress(decision, inserted.turn.arrival, decision.occurred_at)
    progress.turn_id = turn_id
    if is_history:
        progress.holder_id, progress.occurred_at = None, 0.0
    return progress


def build_progress(decision: DecisionState, now: float, occurred_at: float) -> Progress:
    status = decision.status
    decision.reported_at, decision.reported_risk = now, status.risk
    return Progress(
        status.dialog_id,
        status.episode,
        status.handoffs,
        decision.stage or "taken_over",  # release 0.1.0 set no stage without a handoff
        now,
        status.risk,
        decision.is_at_risk,
        status.agent_id,
        holder_id=status.agent_id if status.with_human else None,
        occurred_at=occurred_at,
    )
