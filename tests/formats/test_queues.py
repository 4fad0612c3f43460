"""Checkpoints that earlier commits wrote while customers were waiting. Never regenerate them.

Agent `a1` has `served`; `asking` and `risky` wait for them; `calm` is claimed; `done` has ended.
"""

import json
from pathlib import Path

import pytest

from tests.support.pipeline import Pipeline, make_end, make_user_turn
from turnwatch_core.messages import Claim
from turnwatch_core.records import Alert, Duplicate


@pytest.fixture(params=sorted(Path(__file__).parent.glob("queues/*")), ids=lambda path: path.stem)
def pipeline(request):
    stored = json.loads(request.param.read_text())
    pipeline = Pipeline(now=stored["now"], policy={"mode": "live"})
    pipeline.offset = 1000
    for machine, name in ((pipeline.step, "step"), (pipeline.coordinator, "coordinator")):
        machine.restore({key: value.encode() for key, value in stored[name].items()})
    return pipeline


def test_waiting_handoffs_go_out_in_order_as_the_agent_is_freed(pipeline):
    for ended_id, next_id in (("served", "asking"), ("asking", "risky")):
        pipeline.send(make_end(ended_id))
        assert list(pipeline.get_message_ids()) == [next_id]


def test_open_dialogs_go_on_and_keep_their_bot_and_their_claim(pipeline):
    assert pipeline.step.open_dialogs == 5
    pipeline.send(*(make_user_turn("more", "calm", bot_id=bot) for bot in ("shop", "bank")))
    assert [turn.position for turn in pipeline.get_turns()] == [2, 0]
    refusal = pipeline.run_command(Claim, "calm", int(pipeline.now), actor="supervisor-2")
    assert refusal == "claimed by supervisor-1"


def test_retries_of_stored_turns_are_still_recognised(pipeline):
    pipeline.send(*(make_user_turn("hello", name, turn_id="1") for name in ("calm", "done")))
    assert (len(pipeline.get_records(Duplicate)), pipeline.get_turns()) == (2, [])


def test_a_firing_alert_resolves(pipeline):
    pipeline.advance_clock(3700)
    alerts = [alert for alert in pipeline.get_records(Alert) if alert.examples == ["shared"]]
    assert [alert.state for alert in alerts] == ["resolved"]
