"""The step and the coordinator joined by plain calls, on a clock that the test moves."""

from tests.support.scorer import ScriptedLoader, ScriptedScorer
from turnwatch_core.events import parse_event
from turnwatch_core.ingress import redact_and_stamp_events
from turnwatch_core.messages import Entry, Tick
from turnwatch_core.records import Action, DialogStatus, Handoff, ScoredTurn
from turnwatch_core.settings import Settings
from turnwatch_streams.coordinator import Coordinator
from turnwatch_streams.runtime.adapters import StepAdapter
from turnwatch_streams.step import DialogStep

START = 1_800_000_000.0


def make_user_turn(text="hello", dialog_id="d", **fields):
    return {"dialog_id": dialog_id, "role": "user", "text": text} | fields


def make_bot_turn(text="how can I help?", dialog_id="d", **fields):
    return make_user_turn(text, dialog_id, **fields) | {"role": "bot"}


def make_agent_turn(text="let me look", dialog_id="d", **fields):
    return make_user_turn(text, dialog_id, **fields) | {"role": "agent"}


def make_end(dialog_id="d", **fields):
    return {"type": "end", "dialog_id": dialog_id} | fields


def make_feedback(dialog_id="d", **fields):
    return {"type": "feedback", "dialog_id": dialog_id} | fields


def make_request(dialog_id="d", **fields):
    return make_user_turn("a person, please", dialog_id, operator_request=True, **fields)


def make_assignment(agent_id, dialog_id="d", **fields):
    return {"type": "assignment", "dialog_id": dialog_id, "agent_id": agent_id} | fields


class Pipeline:
    def __init__(self, now=START, observers=(), **settings):
        self.settings = Settings(**settings)
        self.scorer = ScriptedScorer()
        self.step = DialogStep(self.scorer, self.settings)
        self.loader = ScriptedLoader()
        self._adapter = StepAdapter(lambda: self.step, self.loader)
        self.coordinator = Coordinator(self.settings, *observers)
        self.now = now
        self.offset = 0
        self.records = []
        self.signals = []
        self._step_state = {}

    def send(self, *fields, arrival=None, is_idempotent=True):
        """By default as if with a new `Idempotency-Key`, so that equal requests are no retries."""
        events = [parse_event(event) for event in fields]
        redact_and_stamp_events(
            events, arrival or self.now, f"batch{self.offset}", b"key", is_idempotent=is_idempotent
        )
        self.submit(*events)

    def submit(self, *inputs):
        [output] = self._adapter.apply_batches([(self.step, [self._make_entry(inputs)])])
        self.records += output.records
        self.signals += output.signals
        self.submit_to_coordinator(*output.signals)
        if polled := self._adapter.poll_inputs(self.step):
            self.submit(*polled)

    def submit_to_coordinator(self, *inputs):
        output = self.coordinator.apply([self._make_entry(inputs)])
        self.records += output.records
        if output.broadcasts:
            self.submit(*output.broadcasts)

    def run_command(self, command_type, *arguments, actor="supervisor-1", via=None):
        """The refusal, or None."""
        action_id = f"action{self.offset}"
        (via or self.submit_to_coordinator)(
            command_type(*arguments, action_id=action_id, actor=actor)
        )
        [action] = [action for action in self.get_records(Action) if action.action_id == action_id]
        return action.refusal

    def advance_clock(self, seconds):
        self.now += seconds
        self.submit(Tick(self.now))

    def restart(self, **settings):
        """From a checkpoint, with `settings` changed."""
        self.settings = Settings(**self.settings.model_dump(exclude_unset=True) | settings)
        self._step_state |= self.step.collect_changes()
        coordinator_state = self.coordinator.collect_changes()
        self.step, self.coordinator = (
            DialogStep(self.scorer, self.settings),
            Coordinator(self.settings),
        )
        self.step.restore({key: value for key, value in self._step_state.items() if value})
        self.coordinator.restore(coordinator_state)
        self.submit_to_coordinator()

    def get_message_ids(self):
        """The ids under which handoffs are being sent, by dialog."""
        return {
            delivery.record.dialog_id: delivery.message_id or key
            for key, delivery in self.coordinator.deliveries.items()
            if isinstance(delivery.record, Handoff) and delivery.record.status == "transferred"
        }

    def get_records(self, record_type):
        return [record for record in self.records if isinstance(record, record_type)]

    def get_latest(self, record_type, key):
        """As a reader of the tables sees them: each key once, at its highest revision."""
        ordered = sorted(self.get_records(record_type), key=lambda record: record.revision)
        return {key(record): record for record in ordered}

    def get_turns(self):
        latest = self.get_latest(
            ScoredTurn, lambda turn: (turn.event.dialog_id, turn.episode, turn.event.turn_id)
        )
        return sorted(latest.values(), key=lambda turn: (turn.episode, turn.position or 0))

    def get_dialogs(self):
        return list(
            self.get_latest(
                DialogStatus, lambda dialog: (dialog.dialog_id, dialog.episode)
            ).values()
        )

    def get_handoffs(self):
        return list(self.get_latest(Handoff, lambda handoff: handoff.handoff_id).values())

    def _make_entry(self, inputs):
        self.offset += 1
        return Entry(self.offset, self.now, list(inputs))
