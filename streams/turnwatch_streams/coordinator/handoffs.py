"""The inputs about a handoff. They record facts; `Reconciler` derives what follows from them."""

from copy import copy

from turnwatch_core.messages import (
    CancelHandoff,
    Delivered,
    HandOff,
    HandoffRequest,
    Progress,
    RetryHandoff,
)
from turnwatch_core.records import Alert, Handoff
from turnwatch_core.settings import Routing
from turnwatch_streams.coordinator import offers, roster, storm
from turnwatch_streams.coordinator.context import CoordinatorContext
from turnwatch_streams.coordinator.needs import Reconciler
from turnwatch_streams.coordinator.state import HandoffState, format_key

_ALERT_SUBJECT = "delivery"
# What a repeated request brings up to date. The trigger and its turn stay those of the first.
_REFRESHED_FIELDS = (
    *("risk", "reasons", "category", "categories", "recent_turns"),
    *("channel", "bot_id", "queue", "language", "from_agent_id"),
)


class Handoffs:
    def __init__(
        self, context: CoordinatorContext, reconciler: Reconciler, routing: Routing
    ) -> None:
        self._context = context
        self._reconciler = reconciler
        self._routing = routing

    def apply_request(self, request: HandoffRequest) -> None:
        handoff = request.handoff
        if self._context.is_closed(handoff.dialog_id, handoff.episode):
            return
        case = self._context.state.handoffs.get(format_key(handoff))
        if case is None or case.handoff.ordinal < handoff.ordinal:
            previous_agent_id = offers.get_silent_agent_id(case) if case else None
            self._remove_case(format_key(handoff), "replaced by a newer handoff")
            case = self._add_case(request)
            case.previous_agent_id = previous_agent_id
        elif case.handoff.ordinal > handoff.ordinal:
            return
        case.return_address = case.return_address or request.return_address
        self._reconciler.mark_changed(case)
        if request.command:
            self._execute_hand_off(case, request, request.command)
        elif _is_new_signal(case, request):
            self._refresh_case(case, request)
        # Now, so that a storm holds only the predictions that come after its start.
        self._reconciler.derive_status(case)

    def apply_progress(self, progress: Progress) -> None:
        case = self._context.state.handoffs.get(format_key(progress))
        if case is None or case.handoff.ordinal != progress.ordinal:
            return
        self._reconciler.mark_changed(case)
        if progress.stage == "handed_back":
            offers.finish_handoff(self._context, case, "handed back to the bot")
        elif progress.stage == "taken_over":
            self._pick_up(case, progress)
        elif progress.arrival >= case.active_at:
            case.is_at_risk = progress.needs_human
            if not case.handoff.occupies_agent:
                case.handoff.risk = progress.risk
        case.record_activity(progress.arrival, progress.occurred_at)

    def apply_report(self, report: Delivered) -> None:
        context = self._context
        delivery = context.state.deliveries.pop(report.delivery_id, None)
        if delivery is None or not isinstance(handoff := delivery.record, Handoff):
            return
        if handoff.status != "transferred":
            return  # a cancellation
        if case := context.state.handoffs.get(format_key(handoff)):
            self._reconciler.mark_changed(case)
            offers.record_report(context, case, delivery, report)
        _update_delivery_alert(context, report, handoff.dialog_id)

    def execute_command(self, command: RetryHandoff | CancelHandoff) -> str | None:
        """Returns the reason for a refusal, or None."""
        case = self._context.state.handoffs.get(format_key(command))
        if case is None:
            return "the dialog has no handoff"
        handoff = case.handoff
        self._reconciler.mark_changed(case)
        if isinstance(command, RetryHandoff):
            if not (offers.is_undelivered(case) or handoff.cause == "undelivered"):
                return "no delivery is outstanding"
            offers.stop_delivery(self._context, case)
            case.retry_at, case.is_rejected = 0.0, False
        elif handoff.picked_up_at is not None:
            return "an agent has picked it up"
        elif handoff.status in ("waiting", "held", "transferred"):
            offers.end_need(self._context, case, "cancelled", "cancelled by a supervisor")
        else:
            return f"its status is {handoff.status}"
        return None

    def remove_named_agent(self, agent_id: str) -> None:
        """Whoever waits for an agent that has left the roster now waits for any."""
        for case in self._context.state.handoffs.values():
            if case.requested_agent_id == agent_id:
                case.requested_agent_id = None

    def close_dialog(self, key: str, note: str, *, is_idle: bool) -> str | None:
        """End the dialog's handoff. Returns the agent that it was transferred to."""
        case = self._context.state.handoffs.get(key)
        if case is None:
            return None
        handoff = case.handoff
        self._reconciler.mark_changed(case)
        if is_idle and case.is_open_request:
            offers.abandon_need(self._context, case)
        self._remove_case(key, note)
        self._context.mark_closed(handoff.dialog_id, handoff.episode, None)
        return handoff.agent_id if handoff.status == "transferred" else None

    def _add_case(self, request: HandoffRequest) -> HandoffState:
        handoff, state = copy(request.handoff), self._context.state
        case = HandoffState(handoff, 0.0, signalled_at=0.0, is_history=request.is_history)
        case.record_activity(handoff.requested_at, request.occurred_at)
        handoff.asked_at = None  # set by `_refresh_case`, as for a repeated request
        if handoff.status == "waiting":
            handoff.status = "held"  # until `derive_status` admits it to the queue
        else:
            suggested = roster.select_agent(state.agents.values(), handoff)
            handoff.agent_id = suggested.agent_id if suggested else None
        is_fresh = state.now - case.occurred_at <= self._routing.stale_seconds
        if is_fresh and not (request.command or request.is_history):
            storm.count_request(self._context, handoff, self._routing.storm_per_minute)
        state.handoffs[case.key] = case
        self._reconciler.mark_added(case)
        return case

    def _remove_case(self, key: str, note: str) -> None:
        if case := self._context.state.handoffs.pop(key, None):
            self._reconciler.mark_changed(case)
            offers.finish_handoff(self._context, case, note)
            self._reconciler.publish_removed(case)

    def _refresh_case(self, case: HandoffState, request: HandoffRequest) -> None:
        handoff, newer = case.handoff, request.handoff
        is_replay = newer.requested_at == case.signalled_at
        case.signalled_at = max(newer.requested_at, case.signalled_at or 0)
        case.record_activity(newer.requested_at, request.occurred_at)
        if case.ended_at is not None:
            if is_replay or not self._renews_need(case, newer):
                return
            offers.reopen_need(self._context, case)
        if handoff.status == "shadow" and newer.status != "shadow":
            handoff.requested_at = newer.requested_at
        if case.is_history and not request.is_history:  # the need in the recording is over
            handoff.trigger, handoff.turn, handoff.asked_at = newer.trigger, newer.turn, None
        case.is_history = request.is_history
        for name in _REFRESHED_FIELDS:
            setattr(handoff, name, getattr(newer, name))
        if newer.trigger == "request":
            asked_at = newer.requested_at if newer.asked_at is None else newer.asked_at
            if handoff.asked_at is None and not request.is_history:
                handoff.late = self._context.state.now - asked_at > self._routing.stale_seconds
            handoff.asked_at = max(asked_at, handoff.asked_at or 0)

    def _renews_need(self, case: HandoffState, newer: Handoff) -> bool:
        """For a request that the step sent before it was told that the need had ended."""
        renew_at = self._reconciler.get_renewal_time(case)
        if renew_at is None:
            return False
        # Whoever cancelled a prediction had not seen this request.
        is_unseen = case.handoff.status == "cancelled" and _is_first_request(case, newer)
        return is_unseen or newer.requested_at >= renew_at

    def _execute_hand_off(
        self, case: HandoffState, request: HandoffRequest, command: HandOff
    ) -> None:
        if command.action_id in (case.action_id, *case.earlier_action_ids):
            return  # a replay
        case.earlier_action_ids += filter(None, [case.action_id])
        case.action_id = command.action_id
        refusal = "it has already been handed off" if self._is_redundant(case, command) else None
        self._context.output.records.append(command.build_action(self._context.state.now, refusal))
        if refusal:
            return
        handoff = case.handoff
        if case.ended_at is None and handoff.status == "shadow":
            handoff.requested_at = command.arrival
        offers.reopen_need(self._context, case)
        for name in (*_REFRESHED_FIELDS, "trigger", "turn"):
            setattr(handoff, name, getattr(request.handoff, name))
        handoff.asked_at, case.is_history = command.arrival, False
        case.requested_agent_id, case.requested_team = command.agent_id, command.team
        case.record_activity(command.arrival, command.arrival)

    def _is_redundant(self, case: HandoffState, command: HandOff) -> bool:
        """True of a command that would move a standing offer to where it is."""
        handoff = case.handoff
        if not handoff.occupies_agent:
            return False
        if command.agent_id or command.team:
            return (command.agent_id, command.team) == (handoff.agent_id, handoff.team)
        agents = self._context.state.agents
        return handoff.agent_id is None or roster.is_present(agents, handoff.agent_id)

    def _pick_up(self, case: HandoffState, progress: Progress) -> None:
        handoff = case.handoff
        if handoff.picked_up_at is None and handoff.status in ("waiting", "held", "transferred"):
            handoff.picked_up_at = progress.arrival
            self._context.output.pickup_seconds.append(progress.arrival - handoff.requested_at)
        if handoff.occupies_agent:
            offers.record_pickup(self._context, case, progress.agent_id)
        else:
            offers.finish_handoff(self._context, case, "a human took over")


def _update_delivery_alert(context: CoordinatorContext, report: Delivered, dialog_id: str) -> None:
    if report.outcome == "delivered":
        context.resolve(_ALERT_SUBJECT)
    elif report.outcome == "failed" and _ALERT_SUBJECT not in context.state.alerts:
        alert = Alert(
            kind="delivery",
            title="Handoffs are not reaching their destination",
            detail=report.error or "",
            since=context.state.now,
            examples=[dialog_id],
        )
        context.fire(_ALERT_SUBJECT, alert)


def _is_new_signal(case: HandoffState, request: HandoffRequest) -> bool:
    """False on a replay. Arrivals come from several clocks, so a first request always counts."""
    if _is_first_request(case, request.handoff) and not request.is_history:
        return True
    return request.handoff.requested_at >= (case.signalled_at or 0)


def _is_first_request(case: HandoffState, handoff: Handoff) -> bool:
    return handoff.trigger == "request" and case.handoff.asked_at is None
