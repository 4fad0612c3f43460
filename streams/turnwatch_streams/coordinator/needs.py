"""Reconciliation: from the facts about each need for a person, what should be true now.

After `reconcile`, each open need in live mode is being delivered, awaits pickup, or is waiting or
held for a cause that is true.
"""

from copy import copy
from functools import lru_cache
from operator import attrgetter

from turnwatch_core.messages import DecisionRequest, NeedUpdate
from turnwatch_core.records import Agent, Handoff, RouteDecision, WaitCause
from turnwatch_core.sections import POLICY
from turnwatch_core.settings import Policy, Settings
from turnwatch_streams.coordinator import offers, roster, storm
from turnwatch_streams.coordinator.context import CoordinatorContext
from turnwatch_streams.coordinator.loads import Loads
from turnwatch_streams.coordinator.queue import WaitingQueue, get_queue_rank
from turnwatch_streams.coordinator.state import HandoffState, format_key

_SUBSIDED_NOTE = "the risk subsided"
# A handoff is published again when one of these changes.
_get_visible_state = attrgetter(
    *("status", "note", "trigger", "asked_at", "agent_id", "team", "delivery"),
    *("transferred_at", "picked_up_at", "released_at"),
)


class Reconciler:
    """It visits only the needs that an input has marked, so a burst has a linear cost."""

    def __init__(self, context: CoordinatorContext, loads: Loads, settings: Settings) -> None:
        self._context = context
        self._loads = loads
        self._routing = settings.routing
        self._published: dict[str, object] = {}  # for each marked dialog, what readers last saw
        self._waiting = WaitingQueue()
        self._unanswered: list[DecisionRequest] = []
        self._file_policy = settings.policy
        self.load_policy()

    def load_policy(self) -> None:
        """Every need is judged again, under the version in force."""
        revision = self._context.state.sections.get(POLICY.name)
        policy = POLICY.decode(revision.value) if revision else self._file_policy
        self._resolve_policy = lru_cache(maxsize=4096)(policy.resolve)
        for case in self._context.state.handoffs.values():
            self.mark_changed(case)

    def mark_added(self, case: HandoffState) -> None:
        self._published[case.key] = None

    def mark_changed(self, case: HandoffState) -> None:
        """Call it before changing the handoff."""
        self._published.setdefault(case.key, _get_visible_state(case.handoff))

    def mark_all_changed(self) -> None:
        """Shadow handoffs are left out: neither time, the roster nor a switch changes them."""
        for case in self._context.state.handoffs.values():
            if case.handoff.status != "shadow":
                self.mark_changed(case)

    def request_decision(self, request: DecisionRequest) -> None:
        self._unanswered.append(request)

    def publish_removed(self, case: HandoffState) -> None:
        self._waiting.remove_case(case)
        self._loads.update_dialog(case.key)
        self._publish_difference(case)

    def reconcile(self) -> None:
        """Called after each log entry, so a request sent with its dialog's end pages nobody."""
        cases = self._context.state.handoffs
        marked = [cases[key] for key in self._published]
        for case in marked:
            self.derive_status(case)
        self._assign_waiting(marked)
        for key in list(self._published):
            self._publish_difference(cases[key])
            self._update_step(cases[key])
        self._context.output.records += map(self._build_decision, self._unanswered)
        self._unanswered.clear()

    def derive_status(self, case: HandoffState) -> None:
        """Everything but the choice of an agent, which depends on the other needs."""
        handoff, now = case.handoff, self._context.state.now
        if case.ended_at is None and handoff.delivery == "failed" and self._has_new_team(case):
            offers.reopen_need(self._context, case)
        if case.ended_at is None and handoff.occupies_agent:
            self._review_offer(case)
        if case.is_open_request and now >= self._get_wait_limit(handoff):
            offers.abandon_need(self._context, case)
        if case.ended_at is None:
            if not handoff.occupies_agent:
                self._derive_unoffered_status(case)
        elif now - max(case.active_at, case.ended_at) >= self._routing.lease_seconds:
            offers.finish_handoff(self._context, case, "the lease expired")
        self._waiting.update_case(case)
        self._loads.update_dialog(case.key)

    def get_renewal_time(self, case: HandoffState) -> float | None:
        """From when a request is a new need. None while this one is open, or was picked up."""
        if case.ended_at is None or case.handoff.picked_up_at is not None:
            return None
        is_unanswered = case.handoff.status == "transferred"
        return case.ended_at + (self._routing.lease_seconds if is_unanswered else 0)

    def _review_offer(self, case: HandoffState) -> None:
        context, handoff = self._context, case.handoff
        is_reachable = self._is_agent_reachable(case)
        if case.delivered_at is None:
            has_subsided = handoff.delivery == "failed" and self._has_subsided(case)
            if case.is_rejected or has_subsided or self._is_switched_off(case) or not is_reachable:
                offers.withdraw_offer(context, case)
            elif context.state.now >= case.retry_at and not offers.is_delivering(context, case):
                offers.start_delivery(context, case, self._routing.stale_seconds)
        elif not self._get_policy(handoff).reports_pickup:
            case.ended_at = case.delivered_at
        elif not is_reachable or (
            context.state.now - case.delivered_at >= self._routing.pickup_seconds
        ):
            offers.withdraw_offer(context, case)

    def _has_new_team(self, case: HandoffState) -> bool:
        """Whether the policy now names another team than the latest offer did."""
        if case.requested_agent_id or case.offered_target is None:
            return False
        return case.offered_target[1] != self._get_team(case)

    def _get_team(self, case: HandoffState) -> str | None:
        return case.requested_team or self._get_policy(case.handoff).team

    def _is_agent_reachable(self, case: HandoffState) -> bool:
        agents, agent_id = self._context.state.agents, case.handoff.agent_id
        is_named_without_roster = not agents and agent_id == case.requested_agent_id
        return agent_id is None or is_named_without_roster or roster.is_present(agents, agent_id)

    def _derive_unoffered_status(self, case: HandoffState) -> None:
        handoff = case.handoff
        if self._is_in_shadow(case):
            offers.set_status(case, "shadow", "the turn is history" if case.is_history else None)
            return
        handoff.agent_id = None  # shadow mode's suggestion
        if self._has_subsided(case):
            offers.set_status(case, "cancelled", _SUBSIDED_NOTE)
            offers.start_cancellation(self._context, case, _SUBSIDED_NOTE)
        elif cause := self._find_hold_cause(case):
            offers.set_cause(case, "held", cause)
        elif handoff.status != "waiting":
            offers.set_status(case, "waiting")

    def _is_in_shadow(self, case: HandoffState) -> bool:
        handoff = case.handoff
        if handoff.trigger == "supervisor":
            return False
        if case.is_history or self._get_policy(handoff).mode == "shadow":
            return True
        if handoff.status != "shadow":
            return False
        # Going live releases a need only if it is current, and its dialog was active just now.
        now = self._context.state.now
        is_expired = handoff.asked_at is not None and now >= self._get_wait_limit(handoff)
        is_silent = now - case.occurred_at > self._routing.stale_seconds
        return is_expired or is_silent or self._has_subsided(case)

    def _is_switched_off(self, case: HandoffState) -> bool:
        return self._is_in_shadow(case) or self._is_killed(case.handoff)

    def _is_killed(self, handoff: Handoff) -> bool:
        return self._context.state.controls.kill_switch and handoff.trigger != "supervisor"

    def _has_subsided(self, case: HandoffState) -> bool:
        return case.handoff.asked_at is None and not case.is_at_risk

    def _find_hold_cause(self, case: HandoffState) -> WaitCause | None:
        handoff, routing = case.handoff, self._routing
        if self._is_killed(handoff):
            return "kill_switch"
        if case.is_rejected:
            return "undelivered"
        if handoff.asked_at is not None:
            return None
        # A prediction must be fresh to enter the queue, and may then stay there for the lease.
        is_queued = handoff.status == "waiting"
        max_age_seconds = max(routing.stale_seconds, routing.lease_seconds if is_queued else 0)
        if self._context.state.now - case.occurred_at > max_age_seconds:
            return "stale"
        if not is_queued and storm.is_storm_active(self._context, handoff.bot_id):
            return "storm"
        return None

    def _assign_waiting(self, marked: list[HandoffState]) -> None:
        """Each waiting need gets an offer or a cause. Only freed capacity changes unmarked ones."""
        candidates = [case for case in marked if case.handoff.status == "waiting"]
        while candidates or self._loads.has_freed_capacity:
            queue = self._waiting if self._loads.has_freed_capacity else ()
            self._loads.has_freed_capacity = False  # a move between agents sets it again
            free = list(filter(roster.is_free, self._context.state.agents.values()))
            for case in queue:
                if not free:
                    break
                self._offer_or_explain(case, free)
            for case in sorted(candidates, key=get_queue_rank):
                if case.handoff.status == "waiting":
                    self._offer_or_explain(case, free)
            candidates = []

    def _offer_or_explain(self, case: HandoffState, free: list[Agent]) -> None:
        """It removes from `free` an agent who becomes busy."""
        self.mark_changed(case)
        if self._assign_need(case, free):
            free[:] = filter(roster.is_free, free)

    def _assign_need(self, case: HandoffState, free: list[Agent]) -> bool:
        """Returns whether it made an offer."""
        agents, handoff = self._context.state.agents, case.handoff
        agent_id, team = None, self._get_team(case)
        if named := agents.get(case.requested_agent_id or ""):
            if not roster.is_free(named):
                note = f"waiting for {named.agent_id}, who is {'busy' if named.present else 'away'}"
                offers.set_cause(case, "waiting", "named_agent", note)
                return False
            agent_id, team = named.agent_id, None
        elif case.requested_agent_id and not agents:
            agent_id, team = case.requested_agent_id, None
        elif agents and not team:
            others = (agent for agent in free if agent.agent_id != case.previous_agent_id)
            best = roster.select_agent(others, handoff) or roster.select_agent(free, handoff)
            if best is None:
                is_staffed = roster.has_agent_on_duty(agents.values(), handoff)
                offers.set_cause(case, "waiting", "all_busy" if is_staffed else "nobody_on_duty")
                return False
            agent_id = best.agent_id
        offers.make_offer(self._context, case, agent_id, team)
        offers.start_delivery(self._context, case, self._routing.stale_seconds)
        self._waiting.remove_case(case)
        self._loads.update_dialog(case.key)
        return True

    def _publish_difference(self, case: HandoffState) -> None:
        if self._published.pop(case.key) != _get_visible_state(case.handoff):
            self._context.publish(case.handoff)

    def _update_step(self, case: HandoffState) -> None:
        handoff = case.handoff
        update = NeedUpdate(handoff.dialog_id, handoff.episode, handoff.ordinal)
        previous = case.last_update or copy(update)
        if handoff.status != "shadow":
            update.wait_until = self._get_wait_limit(handoff) if case.is_open_request else None
            update.renew_at = self.get_renewal_time(case)
            update.transferred_at = None if handoff.asked_at is None else case.delivered_at
            is_withdrawn = handoff.status in ("cancelled", "abandoned")
            agent_id = handoff.agent_id or case.previous_agent_id
            update.is_offered_to_agent = agent_id is not None and not is_withdrawn
        if update != previous:
            case.last_update = update
            self._context.output.broadcasts.append(update)

    def _build_decision(self, request: DecisionRequest) -> RouteDecision:
        if case := self._context.state.handoffs.get(format_key(request)):
            return case.handoff.build_decision(request.turn_id)
        return RouteDecision(request.dialog_id, request.turn_id, episode=request.episode)

    def _get_wait_limit(self, handoff: Handoff) -> float:
        assert handoff.asked_at is not None
        return handoff.asked_at + self._routing.max_wait_seconds[handoff.channel]

    def _get_policy(self, handoff: Handoff) -> Policy:
        return self._resolve_policy(handoff.bot_id, handoff.queue)
