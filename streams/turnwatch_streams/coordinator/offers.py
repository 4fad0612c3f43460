"""A handoff's transitions: offered to an agent or a team, delivered, withdrawn, ended."""

from typing import Literal

from msgspec.structs import replace

from turnwatch_core.messages import Delivered
from turnwatch_core.records import HandoffStatus, WaitCause
from turnwatch_streams.coordinator.context import CoordinatorContext
from turnwatch_streams.coordinator.state import Delivery, HandoffState

_CANCELLATION_TIMEOUT_SECONDS = 3600
_LAST_CANCELLATION_SECONDS = 5  # an offer waits for the cancellation before it
_CAUSE_NOTES: dict[WaitCause, str] = {
    "all_busy": "no suitable agent is free",
    "nobody_on_duty": "no suitable agent is on duty",
    "kill_switch": "the kill switch is on",
    "storm": "the storm brake is on",
    "stale": "the prediction is too old",
    "undelivered": "the destination refused it",
}


def set_status(case: HandoffState, status: HandoffStatus, note: str | None = None) -> None:
    case.handoff.status, case.handoff.note, case.handoff.cause = status, note, None


def set_cause(
    case: HandoffState,
    status: Literal["waiting", "held"],
    cause: WaitCause,
    note: str | None = None,
) -> None:
    set_status(case, status, note or _CAUSE_NOTES[cause])
    case.handoff.cause = cause
    if cause == "undelivered" and case.delivery_error:
        case.handoff.note = f"{case.handoff.note} ({case.delivery_error})"


def is_undelivered(case: HandoffState) -> bool:
    is_offered = case.ended_at is None and case.handoff.occupies_agent
    return is_offered and case.handoff.delivery in ("pending", "failed")


def make_offer(
    context: CoordinatorContext, case: HandoffState, agent_id: str | None, team: str | None
) -> None:
    if case.offered_target not in (None, (agent_id, team)):
        start_cancellation(context, case, "it is offered to another agent or team")
    _shorten_cancellation(context, case)
    # An unconfirmed offer may have arrived. So the same offer keeps its id, which lets receivers
    # drop it, and any other gets a new one, which they will not drop.
    case.transfers += case.unconfirmed_target != (agent_id, team)
    case.offered_target = case.unconfirmed_target = agent_id, team
    case.delivered_at = None
    handoff = case.handoff
    handoff.agent_id, handoff.team = agent_id, team
    handoff.transferred_at, handoff.delivery = context.state.now, "pending"
    set_status(case, "transferred")


def start_delivery(context: CoordinatorContext, case: HandoffState, timeout_seconds: float) -> None:
    """One round of attempts. Each round has its own key, so a late report cannot end the next."""
    case.rounds += 1
    case.retry_at = context.state.now + timeout_seconds
    handoff = replace(case.handoff, delivery="pending", source_dialog_id=case.return_address)
    delivery = Delivery(handoff, case.retry_at, _get_message_id(case))
    context.state.deliveries[_get_delivery_key(case)] = delivery


def start_cancellation(context: CoordinatorContext, case: HandoffState, note: str) -> None:
    """Tell the receivers, if an offer may have reached them since they were last told."""
    if case.transfers == case.cancelled_transfers:
        return
    handoff = replace(case.handoff, recent_turns=[], source_dialog_id=case.return_address)
    handoff.agent_id, handoff.team = case.offered_target or (handoff.agent_id, handoff.team)
    handoff.note, handoff.cause, handoff.released_at = note, None, context.state.now
    case.cancelled_transfers = case.transfers
    case.offered_target = case.unconfirmed_target = None
    expires_at = context.state.now + _CANCELLATION_TIMEOUT_SECONDS
    context.state.deliveries[_get_cancellation_id(case)] = Delivery(handoff, expires_at)


def _shorten_cancellation(context: CoordinatorContext, case: HandoffState) -> None:
    """Under a new key, so that the delivery worker starts it again with the short timeout."""
    deliveries, message_id = context.state.deliveries, _get_cancellation_id(case)
    if pending := deliveries.pop(message_id, None):
        expires_at = context.state.now + _LAST_CANCELLATION_SECONDS
        deliveries[f"{message_id}/last"] = Delivery(pending.record, expires_at, message_id)


def is_delivering(context: CoordinatorContext, case: HandoffState) -> bool:
    return _get_delivery_key(case) in context.state.deliveries


def stop_delivery(context: CoordinatorContext, case: HandoffState) -> None:
    context.state.deliveries.pop(_get_delivery_key(case), None)


def record_report(
    context: CoordinatorContext, case: HandoffState, delivery: Delivery, report: Delivered
) -> None:
    case.handoff.delivery = report.outcome
    if report.outcome == "failed":
        case.retry_at, case.is_rejected = delivery.expires_at, report.is_permanent
        case.delivery_error = report.error
    else:
        case.delivered_at, case.unconfirmed_target = context.state.now, None


def record_pickup(context: CoordinatorContext, case: HandoffState, agent_id: str | None) -> None:
    """A running delivery goes on, unless it would take the dialog away from this agent."""
    handoff = case.handoff
    if agent_id and handoff.agent_id not in (None, agent_id):
        _cancel_delivery(context, case)
    handoff.agent_id = agent_id or handoff.agent_id
    if case.ended_at is None:
        case.ended_at = context.state.now


def get_silent_agent_id(case: HandoffState) -> str | None:
    """The agent who received the offer and has not answered."""
    is_unanswered = case.delivered_at is not None and case.handoff.picked_up_at is None
    return case.handoff.agent_id if is_unanswered else None


def withdraw_offer(context: CoordinatorContext, case: HandoffState) -> None:
    """The need returns to the queue, at the rank that its first request gives it."""
    handoff = case.handoff
    stop_delivery(context, case)
    case.previous_agent_id = get_silent_agent_id(case)
    handoff.agent_id = handoff.team = handoff.transferred_at = handoff.released_at = None
    handoff.delivery = "failed" if case.is_rejected else "none"
    set_status(case, "waiting")


def reopen_need(context: CoordinatorContext, case: HandoffState) -> None:
    case.ended_at, case.is_rejected, case.handoff.picked_up_at = None, False, None
    withdraw_offer(context, case)


def end_need(
    context: CoordinatorContext,
    case: HandoffState,
    status: Literal["cancelled", "abandoned"],
    note: str,
) -> None:
    if case.handoff.occupies_agent:
        _release_agent(context, case)
    case.ended_at = context.state.now
    set_status(case, status, note)
    start_cancellation(context, case, note)


def abandon_need(context: CoordinatorContext, case: HandoffState) -> None:
    end_need(context, case, "abandoned", "nobody answered within the wait limit")


def finish_handoff(context: CoordinatorContext, case: HandoffState, note: str) -> None:
    """The dialog has moved on: free its agent, or cancel its wait."""
    if case.handoff.occupies_agent:
        _release_agent(context, case)
        set_status(case, "transferred", note)
    elif case.handoff.status in ("waiting", "held"):
        set_status(case, "cancelled", note)
    if case.ended_at is None:
        case.ended_at = context.state.now


def _release_agent(context: CoordinatorContext, case: HandoffState) -> None:
    _cancel_delivery(context, case)
    case.handoff.released_at = context.state.now


def _cancel_delivery(context: CoordinatorContext, case: HandoffState) -> None:
    stop_delivery(context, case)
    if case.handoff.delivery == "pending":
        case.handoff.delivery = "none"


def _get_message_id(case: HandoffState) -> str:
    """The same on every retry and replay. A second transfer is news, and gets its own."""
    handoff_id = case.handoff.handoff_id
    return handoff_id if case.transfers <= 1 else f"{handoff_id}-{case.transfers}"


def _get_cancellation_id(case: HandoffState) -> str:
    return f"{_get_message_id(case)}-cancelled"


def _get_delivery_key(case: HandoffState) -> str:
    return _get_message_id(case) + (f"/{case.rounds}" if case.rounds > 1 else "")
