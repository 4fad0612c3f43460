"""A small contact centre, run through the real step, coordinator and writer."""

from tests.support.scorer import ScriptedScorer
from turnwatch_core.events import End, Feedback, Turn
from turnwatch_core.messages import Claim, Delivered, Entry, SetAgent, SetKillSwitch, Tick
from turnwatch_core.records import (
    AgentProfile,
    Alert,
    DeadLetter,
    LearnerReport,
    Serving,
    StoredModel,
)
from turnwatch_core.settings import Settings
from turnwatch_core.tool_calls import ToolCall
from turnwatch_storage.writer import TABLES, Writer
from turnwatch_streams.coordinator import Coordinator
from turnwatch_streams.step import DialogStep

SPECIAL_ID = "it's\\ a&b+c/é%27{x},$bot\\"  # a dialog's id, and its bot's
_POLICY = {
    "mode": "live",
    "bots": {"phone": {"mode": "shadow"}},
    "queues": {"trial": {"mode": "shadow"}},
}


class _Scorer(ScriptedScorer):
    def _predict_turn(self, request, position):
        prediction = super()._predict_turn(request, position)
        prediction.unknown_words = 0.25
        if prediction.risk >= self.threshold:
            prediction.reasons = ["repeats the question", "negative tone"]
        return prediction


class TrafficSimulator:
    def __init__(self, database, now):
        settings = Settings(policy=_POLICY, remember_seconds=300)
        self.step, self.coordinator = DialogStep(_Scorer(), settings), Coordinator(settings)
        self.database = database
        self.now, self.offset = now, 0
        self.records = []

    def send_turns(self, dialog_id, *lines, **fields):
        """Lines read `role: text`. Only the first turn names the bot, as senders may."""
        for line in lines:
            role, text = line.split(": ")
            self.send(Turn(dialog_id, role, text, f"t{self.offset}", **fields))
            fields = {}

    def send(self, event):
        self.now += 1
        event.arrival = self.now
        self._apply([Tick(self.now), event], [])

    def command(self, kind, *arguments):
        self._apply([], [kind(*arguments, action_id=f"a{self.offset}", actor="supervisor-1")])

    def fail_deliveries(self):
        self._apply(
            [],
            [
                Delivered(delivery_id, "failed", "HTTP 500")
                for delivery_id in self.coordinator.deliveries
            ],
        )

    def _apply(self, events, commands):
        self.offset += 1
        stepped = self.step.apply([Entry(self.offset, self.now, events)])
        decided = self.coordinator.apply([Entry(self.offset, self.now, stepped.signals + commands)])
        self.records += stepped.records + decided.records

    def store(self):
        """Twice, as after a crash. Merges are held back, so that queries meet the duplicates."""
        for table in {*TABLES.values(), "recent_dialogs"}:
            self.database.execute(
                f"ALTER TABLE {table} MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 1"
            )
        writer = Writer(self.database)
        for start in range(0, len(self.records), 40):
            writer.write(self.records[start : start + 40])
        writer.write(self.records)


def run_day(database, now):
    simulator = TrafficSimulator(database, now - 3000)
    simulator.command(SetKillSwitch, True)
    simulator.command(SetKillSwitch, False)
    simulator.command(SetAgent, AgentProfile(agent_id="billing-1", skills=["billing"]))
    simulator.command(SetAgent, AgentProfile(agent_id="away-1", present=False, capacity=5))
    _send_closed_dialogs(simulator)
    simulator.now = now - 40
    simulator.send(Feedback(dialog_id="shadowed", satisfaction="unsatisfied"))  # long forgotten
    _send_open_dialogs(simulator)
    drift = {"kind": "drift", "detail": "0.2 to 0.4", "examples": ["rescued"]}
    simulator.records.extend(
        [
            Alert(alert_id="new", title="Risk has risen", since=now - 200_000, **drift),
            Alert(alert_id="old", title="Over", since=now - 300_000, **drift),
            Alert(
                alert_id="old",
                title="Over",
                since=now - 300_000,
                state="resolved",
                resolved_at=now - 250_000,
                revision=1,
                **drift,
            ),
            DeadLetter("turns-0-7", now - 20, "turns-0", "not valid JSON", "{"),
            LearnerReport("scripted", 200, 0.6, 0.4, None, revision=int((now - 30) * 1e6)),
            Serving([StoredModel("old", "a1"), StoredModel("scripted", "b2")], revision=1),
            Serving(revision=2),
        ]
    )
    simulator.store()


def _send_closed_dialogs(simulator):
    v1 = {"bot_id": "shop", "bot_version": "v1", "queue": "trial"}
    v2 = {"bot_id": "shop", "bot_version": "v2"}
    simulator.send_turns("happy", "bot: Hello", "user: risk 0.1 delivery", **v1)
    simulator.send(End(dialog_id="happy", outcome="solved", satisfaction="satisfied", nps=9))
    calls = ToolCall("track", "error", 8, error="timeout"), ToolCall("track", "ok", 2)
    simulator.send_turns("missed", "bot: Hello", "user: risk 0.3 delivery", tool_calls=calls, **v1)
    simulator.send(End(dialog_id="missed", outcome="not_solved", nps=3))
    for dialog_id in ("rescued", "lost"):
        lines = "bot: Hello", "user: hi", "bot: Which order?", "user: risk 0.9 billing"
        simulator.send_turns(dialog_id, *lines, **v2)
        if dialog_id == "rescued":
            simulator.send_turns(dialog_id, "agent: I can help", agent_id="billing-1")
            simulator.send(End(dialog_id=dialog_id, outcome="solved", verdict="right_call"))
        else:
            simulator.send(End(dialog_id=dialog_id))
    call = {"bot_id": "phone", "channel": "ivr"}
    simulator.send_turns("shadowed", "bot: Say your PIN", activity="ask-pin", **call)
    simulator.send_turns("shadowed", "user: risk 0.85", asr_confidence=0.4, status="no_match")
    simulator.send(End(dialog_id="shadowed"))


def _send_open_dialogs(simulator):
    simulator.send_turns("first", "bot: Hello", "user: risk 0.9 billing", bot_id="shop")
    simulator.fail_deliveries()
    episode = int(simulator.now + 1)
    simulator.send_turns("second", "bot: Hello", "user: risk 0.95 billing", bot_id="shop")
    simulator.command(Claim, "second", episode)
    simulator.send_turns("calmed", "user: risk 0.7", "user: risk 0.2")
    simulator.send_turns(SPECIAL_ID, "user: risk 0.5 <b>odd", bot_id=SPECIAL_ID)
    simulator.send_turns("just ended", "user: risk 0.6", bot_id="phone")
    simulator.send(End(dialog_id="just ended"))
