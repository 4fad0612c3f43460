"""Each open need in live mode is being delivered, awaits pickup, or waits for a true cause.

The checks read only what the pipeline publishes, against a model of what the test has done.
"""

from collections import Counter

from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.support.pipeline import (
    Pipeline,
    make_agent_turn,
    make_assignment,
    make_bot_turn,
    make_end,
    make_request,
    make_user_turn,
)
from turnwatch_core.messages import (
    CancelHandoff,
    Delivered,
    HandOff,
    RemoveAgent,
    RetryHandoff,
    SetAgent,
    SetKillSwitch,
)
from turnwatch_core.records import Agent, AgentProfile, Alert, Handoff

MAX_WAIT_SECONDS = 2000
TIMER_SECONDS = 5
# A dialog's name is its `bot_id`, and two of the three have the same `dialog_id`.
DIALOG_IDS = {"u": "77", "v": "77", "w": "w"}
names = st.sampled_from("uvw")
agent_ids = st.sampled_from("ab")
policies = st.fixed_dictionaries(
    {"mode": st.sampled_from(["live", "live", "live", "shadow"]), "reports_pickup": st.booleans()}
)


@seed(0)
class NeedMachine(RuleBasedStateMachine):
    @initialize(policy=policies)
    def start(self, policy):
        routing = {"max_wait_seconds": MAX_WAIT_SECONDS, "storm_per_minute": 1}
        self.pipeline = Pipeline(policy=policy, routing=routing)
        self.is_killed = False
        self.asked_at = {}  # by dialog: requests that nothing has answered or ended
        self.targets = {}  # by message id
        self.delivered_ids = set()
        self.offer_ids = {}  # by handoff: the message id of its latest offer
        self.cancellation_ids = set()  # among those of all deliveries
        self.failed_at = {}  # by dialog

    @rule(name=names, delay_seconds=st.sampled_from([0, 0, 240]))
    def ask(self, name, delay_seconds):
        asked_at = self.pipeline.now - delay_seconds
        self.send(name, make_request(timestamp=asked_at))
        dialog, handoff = self.get_dialogs().get(name), self.get_handoffs().get(name)
        if self.is_live and dialog and not dialog.with_human and not delay_seconds:
            assert handoff.status in ("waiting", "held") or handoff.occupies_agent
            if handoff.delivery != "delivered":
                self.asked_at[name] = asked_at

    @rule(name=names, text=st.sampled_from(["fine", "risk 0.9 failure"]))
    def write(self, name, text):
        self.send(name, make_user_turn(text), make_bot_turn(text))

    @rule(name=names, revision=st.integers(0, 2), text=st.sampled_from(["fine", "risk 0.9"]))
    def reuse_turn_id(self, name, revision, text):
        self.send(name, make_user_turn(text, turn_id="1", revision=revision))

    @rule(text=st.sampled_from(["fine", "risk 0.9"]))
    def write_without_bot_id(self, text):
        self.pipeline.advance_clock(TIMER_SECONDS)
        if {"u", "v"} <= self.get_dialogs().keys():
            before = self.get_dialogs(), self.get_statuses()
            self.pipeline.send(make_user_turn(text, "77"))
            assert (self.get_dialogs(), self.get_statuses()) == before

    @rule(name=names, agent_id=agent_ids)
    def answer(self, name, agent_id):
        self.send(name, make_agent_turn(agent_id=agent_id))
        self.asked_at.pop(name, None)

    @rule(name=names)
    def hand_back(self, name):
        self.send(name, make_assignment(None))

    @rule(name=names)
    def end(self, name):
        self.send(name, make_end())
        self.asked_at.pop(name, None)

    @rule(agent_id=agent_ids, present=st.booleans(), capacity=st.integers(0, 2))
    def set_agent(self, agent_id, present, capacity):
        profile = AgentProfile(agent_id=agent_id, present=present, capacity=capacity)
        self.pipeline.run_command(SetAgent, profile)

    @rule(agent_id=agent_ids)
    def remove_agent(self, agent_id):
        self.pipeline.run_command(RemoveAgent, agent_id)

    @rule()
    def toggle_kill_switch(self):
        self.is_killed = not self.is_killed
        self.pipeline.run_command(SetKillSwitch, self.is_killed)

    @rule(name=names, agent_id=st.none() | agent_ids)
    def hand_off(self, name, agent_id):
        if dialog := self.get_dialogs().get(name):
            arguments = dialog.dialog_id, self.pipeline.now, agent_id, None, dialog.episode
            self.pipeline.run_command(HandOff, *arguments, via=self.pipeline.submit)

    @rule(name=names, command_type=st.sampled_from([RetryHandoff, CancelHandoff]))
    def retry_or_cancel(self, name, command_type):
        if dialog := self.get_dialogs().get(name):
            self.pipeline.run_command(command_type, dialog.dialog_id, dialog.episode)
            if command_type is CancelHandoff:
                self.asked_at.pop(name, None)

    @precondition(lambda self: self.get_message_ids())
    @rule(status_code=st.sampled_from([204, 204, 503, 503, 410]))
    def report_deliveries(self, status_code):
        pipeline, message_ids = self.pipeline, self.get_message_ids()
        outcome = "delivered" if status_code == 204 else "failed"
        keys = pipeline.coordinator.deliveries
        pipeline.submit_to_coordinator(
            *(Delivered(key, outcome, None, status_code == 410) for key in keys)
        )
        if outcome == "failed":
            self.failed_at |= dict.fromkeys(message_ids, pipeline.now)
            return
        self.delivered_ids.update(message_ids.values())
        if not self.reports_pickup:
            for name in message_ids:
                self.asked_at.pop(name, None)

    @rule(seconds=st.sampled_from([TIMER_SECONDS, 60, 130, 610, 1000]))
    def advance_clock(self, seconds):
        self.pipeline.advance_clock(seconds)

    @rule(policy=st.none() | policies)
    def restart(self, policy):
        self.pipeline.restart(**({"policy": policy} if policy else {}))
        awaiting_pickup = {
            name for name, handoff in self.get_handoffs().items() if handoff.delivery == "delivered"
        }
        self.asked_at = {
            name: asked_at
            for name, asked_at in self.asked_at.items()
            if self.is_live and (self.reports_pickup or name not in awaiting_pickup)
        }

    @rule(count=st.integers(1, 12))
    def replay_signals(self, count):
        before = self.get_statuses()
        self.pipeline.submit_to_coordinator(*self.pipeline.signals[-count:])
        assert self.get_statuses() == before

    @invariant()
    def check_no_request_is_lost(self):
        for name, asked_at in self.asked_at.items():
            if self.pipeline.now < asked_at + MAX_WAIT_SECONDS:
                handoff = self.get_handoffs()[name]
                assert handoff.status in ("waiting", "held") or handoff.occupies_agent

    @invariant()
    def check_each_need_can_advance(self):
        for handoff in self.get_handoffs().values():
            if handoff.status in ("waiting", "held"):
                assert self.is_cause_true(handoff), handoff
                if handoff.asked_at is not None:
                    assert self.pipeline.now < handoff.asked_at + MAX_WAIT_SECONDS
            elif handoff.occupies_agent and handoff.picked_up_at is None:
                self.check_offer(handoff)

    @invariant()
    def check_no_handoff_is_doubled(self):
        sent = [(offer.message_id, offer.record) for offer in self.get_offers()]
        assert len({handoff.bot_id for _, handoff in sent}) == len(sent)
        for message_id, handoff in sent:
            assert self.targets.setdefault(message_id, handoff.agent_id) == handoff.agent_id
            assert message_id not in self.delivered_ids
            assert f"{message_id}-cancelled" not in self.cancellation_ids
            assert {turn.bot_id for turn in handoff.recent_turns} == {handoff.bot_id}
            previous_id = self.offer_ids.get(handoff.handoff_id, message_id)
            if self.targets[previous_id] != handoff.agent_id:
                assert f"{previous_id}-cancelled" in self.record_cancellations()
            self.offer_ids[handoff.handoff_id] = message_id

    @invariant()
    def check_each_withdrawal_is_announced(self):
        self.record_cancellations()
        for handoff in self.get_handoffs().values():
            is_withdrawn = handoff.status == "abandoned" or "by a supervisor" in (
                handoff.note or ""
            )
            if is_withdrawn and handoff.handoff_id in self.offer_ids:
                assert f"{self.offer_ids[handoff.handoff_id]}-cancelled" in self.cancellation_ids

    @invariant()
    def check_loads(self):
        offered = {
            name: handoff.agent_id
            for name, handoff in self.get_handoffs().items()
            if handoff.occupies_agent and handoff.agent_id
        }
        served = {
            name: dialog.agent_id
            for name, dialog in self.get_dialogs().items()
            if dialog.with_human
        }
        minimum, maximum = Counter(offered.values()), Counter((served | offered).values())
        for agent_id, agent in self.get_agents().items():
            assert minimum[agent_id] <= agent.load <= maximum[agent_id]

    def check_offer(self, handoff):
        if handoff.delivery == "delivered":
            return
        assert handoff.trigger == "supervisor" or (self.is_live and not self.is_killed)
        if handoff.bot_id not in self.get_message_ids():
            assert self.pipeline.now - self.failed_at[handoff.bot_id] < 120 + TIMER_SECONDS

    def is_cause_true(self, handoff):
        agents = self.get_agents()
        on_duty = [
            agent
            for agent in agents.values()
            if agent.present and agent.capacity and agent.agent_id != handoff.from_agent_id
        ]
        match handoff.cause:
            case "kill_switch":
                return self.is_killed and handoff.trigger != "supervisor"
            case "all_busy":
                return on_duty and all(agent.load >= agent.capacity for agent in on_duty)
            case "nobody_on_duty":
                return agents and not on_duty
            case "named_agent":
                agent = agents[handoff.note.removeprefix("waiting for ").partition(",")[0]]
                return not agent.present or agent.load >= agent.capacity
            case "storm":
                alerts = self.pipeline.get_latest(Alert, lambda alert: (alert.kind, alert.bot_id))
                is_firing = alerts["storm", handoff.bot_id].state == "firing"
                return handoff.asked_at is None and is_firing
            case "stale":
                turns = self.pipeline.get_turns()
                times = [turn.event.time for turn in turns if turn.event.bot_id == handoff.bot_id]
                return handoff.asked_at is None and self.pipeline.now - max(times) > 120
            case "undelivered":
                return handoff.delivery == "failed"
        return False

    def teardown(self):
        """Once nothing is in the way, every request that is still open goes out."""
        if not hasattr(self, "pipeline"):
            return
        self.pipeline.run_command(SetKillSwitch, False)
        for agent_id in "abc":
            self.set_agent(agent_id, present=True, capacity=9)
        for handoff in self.get_handoffs().values():
            if handoff.asked_at is not None:
                assert handoff.cause in (None, "undelivered")

    @property
    def is_live(self):
        return self.pipeline.settings.policy.mode == "live"

    @property
    def reports_pickup(self):
        return self.pipeline.settings.policy.reports_pickup

    def send(self, name, *events):
        self.pipeline.advance_clock(TIMER_SECONDS)
        identity = {"dialog_id": DIALOG_IDS[name], "bot_id": name}
        self.pipeline.send(*(event | identity for event in events), is_idempotent=False)

    def record_cancellations(self):
        deliveries = self.pipeline.coordinator.deliveries
        self.cancellation_ids.update(each.message_id or key for key, each in deliveries.items())
        return self.cancellation_ids

    def get_offers(self):
        return [
            delivery
            for delivery in self.pipeline.coordinator.deliveries.values()
            if isinstance(delivery.record, Handoff) and delivery.record.status == "transferred"
        ]

    def get_message_ids(self):
        return {offer.record.bot_id: offer.message_id for offer in self.get_offers()}

    def get_dialogs(self):
        return {
            dialog.bot_id: dialog
            for dialog in self.pipeline.get_dialogs()
            if dialog.state == "open"
        }

    def get_handoffs(self):
        """The latest of each open dialog."""
        episodes = {(dialog.bot_id, dialog.episode) for dialog in self.get_dialogs().values()}
        return {
            handoff.bot_id: handoff
            for handoff in sorted(self.pipeline.get_handoffs(), key=lambda handoff: handoff.ordinal)
            if (handoff.bot_id, handoff.episode) in episodes
        }

    def get_statuses(self):
        handoffs = self.pipeline.get_handoffs()
        return {
            handoff.handoff_id: (handoff.status, handoff.transferred_at) for handoff in handoffs
        }

    def get_agents(self):
        agents = self.pipeline.get_latest(Agent, lambda agent: agent.agent_id)
        return {agent_id: agent for agent_id, agent in agents.items() if not agent.removed}


TestNeeds = NeedMachine.TestCase
# Shrinking a failure takes minutes.
TestNeeds.settings = settings(max_examples=60, stateful_step_count=80, phases=[Phase.generate])
