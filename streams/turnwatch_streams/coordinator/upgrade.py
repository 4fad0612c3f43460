"""Handoffs that release 0.1.0 stored, which lack the facts that reconciliation reads."""

from turnwatch_streams.coordinator.state import HandoffState


def upgrade_handoff(case: HandoffState) -> None:
    if case.signalled_at is not None:
        return
    handoff = case.handoff
    case.signalled_at, case.occurred_at = handoff.requested_at, case.active_at
    case.rounds = min(1, case.transfers)  # so that a running delivery keeps its key
    if handoff.trigger in ("request", "supervisor"):
        handoff.asked_at = handoff.requested_at
    case.offered_target = (handoff.agent_id, None) if handoff.occupies_agent else None
    if handoff.occupies_agent and handoff.delivery in ("pending", "failed"):
        case.unconfirmed_target = handoff.agent_id, None
    elif handoff.status in ("transferred", "cancelled"):
        case.ended_at = case.delivered_at = handoff.transferred_at or case.active_at
    elif handoff.released_at is not None:
        # The kill switch withdrew its offer, and took that transfer off the count.
        case.transfers += 1
        case.unconfirmed_target = (handoff.agent_id, None) if handoff.status == "held" else None
        handoff.agent_id = handoff.transferred_at = handoff.released_at = None
