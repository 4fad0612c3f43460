"""What the step tells the coordinator about a dialog's need for a person.

The step says that there is a need. The coordinator alone knows when it has ended, and answers
with a `NeedUpdate`.
"""

from collections.abc import Iterator
from typing import Literal

from turnwatch_core.events import Turn
from turnwatch_core.messages import (
    DataProblem,
    HandOff,
    HandoffRequest,
    NeedUpdate,
    Signal,
)
from turnwatch_core.records import DialogStatus, Handoff, Trigger
from turnwatch_core.scoring import Prediction
from turnwatch_core.settings import Policy, Routing
from turnwatch_streams.step import clocks, policy, responder, signals
from turnwatch_streams.step.plan import AgentAssigned, TurnInserted, TurnUnscored
from turnwatch_streams.step.state import DecisionState, Episode

Mode = Literal["shadow", "holdout", "live"]


class NeedReporter:
    def __init__(self, routing: Routing, holdout: float) -> None:
        self._routing = routing
        self._holdout = holdout

    def report_turn(
        self, bot_policy: Policy, inserted: TurnInserted, prediction: Prediction
    ) -> Iterator[Signal]:
        """The decision state's status must already reflect the turn's scores."""
        decision, turn = inserted.episode.decision, inserted.turn
        status = decision.status
        yield from self._update_times(decision, turn)
        is_history = self.is_history(decision, turn)
        status.mode = self._get_mode(bot_policy, status, is_history=is_history)

        is_request = _update_asking(bot_policy, inserted, prediction, is_history=is_history)
        # Old turns that are sent into a live dialog must neither answer nor end its need.
        is_backfill = is_history and decision.stage == "requested" and decision.is_need_live
        has_new_responder = not is_backfill and responder.apply_turn(
            decision, turn, self._routing.lease_seconds, is_request=is_request
        )
        has_risk_changed = not is_backfill and _update_risk(bot_policy, inserted)
        if has_new_responder:
            yield signals.build_turn_progress(inserted, is_history=is_history)
        is_late = inserted.position < inserted.length - 1
        if trigger := policy.select_trigger(
            bot_policy, decision, turn, prediction, is_request=is_request, is_late=is_late
        ):
            yield from self._report_trigger(inserted, trigger, is_history=is_history)
        if decision.stage == "requested":
            status.intervened |= status.mode == "live"
        if is_decision_due(decision):
            yield signals.build_turn_progress(inserted, is_history=is_history, turn_id=turn.turn_id)
        elif signals.is_progress_due(decision, turn.arrival, has_risk_changed=has_risk_changed):
            yield signals.build_turn_progress(inserted, is_history=is_history)

    def report_probable_retry(self, bot_policy: Policy, item: TurnUnscored) -> Iterator[Signal]:
        """It counts as no loop, but a customer may really have asked again."""
        decision, turn = item.episode.decision, item.turn
        status = decision.status
        is_unserved = status.state == "open" and not status.with_human
        if turn.role == "user" and decision.is_asking and is_unserved and item.transcript:
            is_history = self.is_history(decision, turn)
            status.mode = self._get_mode(bot_policy, status, is_history=is_history)
            yield from self._report_trigger(item, "request", is_history=is_history)

    def report_command(
        self, episode: Episode, command: HandOff, transcript: list[Turn]
    ) -> HandoffRequest:
        """A supervisor moves the open handoff, if there is one, and else starts another."""
        decision = episode.decision
        if _is_new_need(decision, command.arrival):
            _start_need(decision)
        handoff = signals.build_handoff(decision, "supervisor", transcript, command.arrival)
        self._mark_live(decision, handoff, asked_at=command.arrival)
        return HandoffRequest(handoff, command, return_address=episode.window.return_address)

    def is_unserved_request(
        self, bot_policy: Policy, decision: DecisionState, turn: Turn, prediction: Prediction
    ) -> bool:
        """For a closed episode: whether the turn asks for a person, where none was called."""
        is_served = decision.stage == "taken_over" or is_decision_due(decision)
        is_request = policy.is_person_requested(bot_policy, turn, prediction)
        return is_request and not is_served and not self.is_history(decision, turn)

    def _update_times(self, decision: DecisionState, turn: Turn) -> Iterator[DataProblem]:
        status, stale_seconds = decision.status, self._routing.stale_seconds
        previous_offset = clocks.get_offset(decision.clocks, turn.role)
        clocks.observe_turn(decision.clocks, turn)
        if previous_offset <= stale_seconds < clocks.get_offset(decision.clocks, turn.role):
            yield DataProblem("slow_clock", status.dialog_id, status.bot_id)
        occurred_at = clocks.get_occurred_at(decision.clocks, turn)
        decision.occurred_at = max(decision.occurred_at, occurred_at)
        if status.occurred_at is None:
            status.occurred_at = occurred_at if occurred_at > clocks.YEAR_2000 else turn.arrival

    def is_history(self, decision: DecisionState, turn: Turn) -> bool:
        age_seconds = turn.arrival - clocks.get_occurred_at(decision.clocks, turn)
        max_age_seconds = self._routing.max_wait_seconds[decision.status.channel]
        return bool(turn.history) or age_seconds > max_age_seconds

    def _get_mode(self, bot_policy: Policy, status: DialogStatus, *, is_history: bool) -> Mode:
        if is_history or bot_policy.mode == "shadow":
            return "shadow"
        return "holdout" if policy.is_held_out(status, self._holdout) else "live"

    def _report_trigger(
        self, item: TurnInserted | TurnUnscored, trigger: Trigger, *, is_history: bool
    ) -> Iterator[HandoffRequest]:
        decision, turn = item.episode.decision, item.turn
        status = decision.status
        if is_history and decision.stage == "requested":
            return
        is_revision = isinstance(item, TurnInserted) and item.is_revision
        is_repeated = is_revision and turn.turn_id in decision.trigger_turn_ids
        is_request, is_live = trigger == "request", status.mode != "shadow"
        status.flagged |= not is_request and decision.stage != "requested"
        if not is_request and status.mode == "holdout":
            return
        if decision.stage != "requested" or (is_request and _is_new_need(decision, turn.arrival)):
            if is_repeated:
                return  # the revised turn has had its handoff
            _start_need(decision)
            decision.trigger_turn_ids.append(turn.turn_id)
        elif not is_request and (decision.is_need_live or not is_live):
            return  # a prediction is repeated only to say that the dialog is live now

        handoff = signals.build_handoff(decision, trigger, item.transcript, turn.arrival)
        if item.position is not None:
            handoff.turn = item.position
        handoff.asked_at = clocks.get_occurred_at(decision.clocks, turn) if is_request else None
        if is_live:
            self._mark_live(decision, handoff, handoff.asked_at)
        return_address = item.episode.window.return_address
        yield HandoffRequest(handoff, None, decision.occurred_at, is_history, return_address)

    def _mark_live(self, decision: DecisionState, handoff: Handoff, asked_at: float | None) -> None:
        handoff.status, handoff.asked_at = "waiting", asked_at
        decision.is_need_live = decision.status.intervened = True
        if asked_at is not None and decision.renew_at is None:
            # Not left to the `NeedUpdate`: in a backlog, the idle deadline would come first.
            wait_until = asked_at + self._routing.max_wait_seconds[handoff.channel]
            decision.wait_until = max(decision.wait_until or 0, wait_until)


def report_assignment(assigned: AgentAssigned) -> Iterator[Signal]:
    decision, assignment = assigned.episode.decision, assigned.assignment
    if assignment.may_be_echo and decision.is_offered_to_agent:
        return
    if responder.apply_assignment(decision, assignment) or decision.status.with_human:
        yield signals.build_progress(
            decision, assignment.arrival, clocks.get_occurred_at({}, assignment)
        )


def apply_update(decision: DecisionState, update: NeedUpdate) -> None:
    if decision.stage == "requested" and decision.status.handoffs == update.ordinal:
        decision.wait_until, decision.renew_at = update.wait_until, update.renew_at
        decision.is_offered_to_agent = update.is_offered_to_agent
        decision.status.intervened = True  # shadow handoffs get no updates


def is_decision_due(decision: DecisionState) -> bool:
    """Whether only the coordinator can say what the bot should do after a turn."""
    return decision.stage == "requested" and decision.status.intervened


def _is_new_need(decision: DecisionState, now: float) -> bool:
    has_ended = decision.renew_at is not None and now >= decision.renew_at
    return decision.stage != "requested" or has_ended


def _start_need(decision: DecisionState) -> None:
    decision.status.handoffs += 1
    decision.stage, decision.is_need_live = "requested", False
    decision.wait_until = decision.renew_at = None


def _update_asking(
    bot_policy: Policy, inserted: TurnInserted, prediction: Prediction, *, is_history: bool
) -> bool:
    """Returns whether the turn asks for a person, or shows that a backdated request was current."""
    decision, turn = inserted.episode.decision, inserted.turn
    is_request = policy.is_person_requested(bot_policy, turn, prediction)
    if turn.role != "user":
        decision.has_backdated_request &= turn.role != "agent"
        return is_request
    decision.is_asking = is_request
    if is_history:
        decision.has_backdated_request |= is_request and not turn.history
        return is_request
    was_current = decision.has_backdated_request and clocks.get_offset(decision.clocks, "user") > 0
    decision.has_backdated_request = False
    return is_request or was_current


def _update_risk(bot_policy: Policy, inserted: TurnInserted) -> bool:
    """Returns whether `is_at_risk` changed. Only a new customer's turn shows that risk subsided."""
    decision = inserted.episode.decision
    was_at_risk = decision.is_at_risk
    is_over_threshold = policy.get_threshold_trigger(bot_policy, decision) is not None
    decision.recovered |= not is_over_threshold
    if is_over_threshold or (inserted.turn.role == "user" and not inserted.is_revision):
        decision.is_at_risk = is_over_threshold and decision.status.mode != "holdout"
    return decision.is_at_risk != was_at_risk
