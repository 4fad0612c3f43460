"""Who is serving a dialog: the bot or an agent. Each function returns whether that changed."""

from turnwatch_core.events import Assignment, Turn
from turnwatch_streams.step.clocks import MAX_CLOCK_ERROR_SECONDS, get_occurred_at, is_recorded
from turnwatch_streams.step.state import DecisionState


def apply_turn(
    decision: DecisionState, turn: Turn, lease_seconds: float, *, is_request: bool
) -> bool:
    """An agent keeps the dialog until they have been silent for `lease_seconds`.

    After that, a bot's turn or a request for a person returns it to the bot. An agent who is known
    only from a recording keeps no live dialog.
    """
    status, occurred_at = decision.status, get_occurred_at(decision.clocks, turn)
    if turn.role == "agent":
        return _set_responder(decision, turn, with_human=True)
    is_bot_reply = turn.role == "bot" and turn.activity_type not in ("announcement", "wait")
    decision.has_bot_turn |= is_bot_reply
    if not status.with_human:
        return False
    if decision.responder_seen_at is None:  # state from release 0.1.0
        decision.responder_seen_at = occurred_at
    is_agent_gone = occurred_at - decision.responder_seen_at >= lease_seconds
    is_agent_gone |= decision.is_agent_recorded and not is_recorded(turn)
    if is_agent_gone and (is_bot_reply or is_request):
        return _set_responder(decision, turn, with_human=False)
    return False


def apply_assignment(decision: DecisionState, assignment: Assignment) -> bool:
    with_human = assignment.escalated or assignment.agent_id is not None
    return _set_responder(decision, assignment, with_human=with_human)


def _set_responder(decision: DecisionState, event: Turn | Assignment, *, with_human: bool) -> bool:
    status, occurred_at = decision.status, get_occurred_at(decision.clocks, event)
    if _is_overtaken(decision, event, occurred_at):
        return False
    if isinstance(event, Assignment):
        decision.assigned_at = occurred_at
    is_live_agent = status.with_human and not decision.is_agent_recorded
    decision.is_agent_recorded = with_human and not is_live_agent and is_recorded(event)
    if with_human or status.with_human:
        # The lease runs from the dialog's latest turn, in case the agent's clock is slow.
        latest_at = decision.occurred_at if with_human else 0
        decision.responder_seen_at = max(occurred_at, latest_at, decision.responder_seen_at or 0)
    status.intervened |= with_human and decision.has_bot_turn
    agent_id = (event.agent_id if with_human else None) or status.agent_id
    if (with_human, agent_id) == (status.with_human, status.agent_id):
        return False
    changed_at = event.arrival if event.timestamp is None else event.timestamp
    if not status.with_human:
        decision.taken_over_at = changed_at
    status.with_human, status.agent_id = with_human, agent_id
    decision.responder_changed_at = changed_at
    decision.recovered = decision.is_offered_to_agent = False
    if with_human:
        decision.stage, decision.wait_until = "taken_over", None
    elif decision.stage != "requested":  # a move to another agent outlives the first one
        decision.stage = "handed_back"
    return True


def _is_overtaken(decision: DecisionState, event: Turn | Assignment, occurred_at: float) -> bool:
    """By a later event. The margin is for events that different clocks may have dated."""
    delay_seconds = (decision.responder_seen_at or 0) - occurred_at
    if isinstance(event, Assignment):
        return occurred_at < decision.assigned_at or delay_seconds > MAX_CLOCK_ERROR_SECONDS
    status = decision.status
    if event.agent_id in (None, status.agent_id):
        return delay_seconds > 0 and not status.with_human
    return delay_seconds > (0 if status.with_human else MAX_CLOCK_ERROR_SECONDS)
