"""What a release has stored must open for good. The samples are never regenerated."""

import gzip
import json
import re
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

import pytest

from tests.formats.schema import find_formats
from tests.learning.test_online import score_probe_turn, send_labelled_dialogs
from tests.support.pipeline import Pipeline, make_user_turn
from turnwatch.bootstrap.wiring import build_coordinator
from turnwatch_core.events import Turn
from turnwatch_core.messages import (
    Claim,
    Delivered,
    Entry,
    HandOff,
    SetAgent,
    SetKillSwitch,
    Started,
)
from turnwatch_core.records import Agent, AgentProfile, ScoredTurn
from turnwatch_inference.engine.loading import load_scorer
from turnwatch_storage.database import Database
from turnwatch_storage.journal import LogFile
from turnwatch_storage.queries import Queries
from turnwatch_storage.schema import migrate
from turnwatch_streams.machine import COORDINATOR_LOG, STEP_LOG
from turnwatch_streams.runtime.cluster.checkpoints import PartitionCheckpoints
from turnwatch_streams.runtime.cluster.wire import RECORDS
from turnwatch_streams.step import DialogStep
from turnwatch_streams.step.seen import find_entries
from turnwatch_streams.step.state import DIALOG_STATE

MIGRATIONS = files("turnwatch_storage") / "migrations"


@pytest.fixture(params=sorted(Path(__file__).parent.glob("v*")), ids=lambda param: param.name)
def release(request):
    return request.param


@pytest.fixture
def sample(release):
    """`waiting` is open, with two turns and a handoff to `a1`; `done` is closed and labelled."""
    return json.loads((release / "sample.json").read_text())


@pytest.fixture
def incident(release):
    """The kill switch is on, `v2` is promoted, `held` is claimed, and alerts are undelivered."""
    return json.loads((release / "incident.json").read_text())


def restore_pipeline(stored):
    pipeline = Pipeline(now=stored["now"], policy={"mode": "live"})
    pipeline.offset = 1000
    pipeline.coordinator = build_coordinator(pipeline.settings, b"key")
    for machine, name in ((pipeline.step, "step"), (pipeline.coordinator, "coordinator")):
        machine.restore({key: value.encode() for key, value in stored[name].items()})
    return pipeline


DRIFT_ROW_PATH = re.compile(r"\.window\.\w+\[\d+\]$|\.lineup\.waiting\[\d+\]\[1\]$")


def assert_contains(actual, expected, path="$"):
    """`actual` may have more keys than `expected`, at any depth."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path}.{key} was dropped"
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        if DRIFT_ROW_PATH.search(path):  # a struct that is stored as an array gains fields too
            actual = actual[: len(expected)]
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_contains(*pair, f"{path}[{index}]")
    else:
        assert actual == expected, path


def assert_round_trip(format_name, stored):
    stored_format = find_formats()[format_name]
    restored = stored_format.encode(stored_format.decode(stored.encode()))
    assert_contains(json.loads(restored), json.loads(stored))


def assert_dialog_is_migrated(stored):
    expected, dialog = json.loads(stored)["data"], DIALOG_STATE.decode(stored.encode())
    [episode] = dialog.episodes
    assert dialog.offset == expected.pop("offset")
    for turn_id in expected["window"].pop("seen"):
        assert find_entries(episode.window.seen, turn_id)
    assert_contains(json.loads(DIALOG_STATE.encode(dialog))["data"]["episodes"][0], expected)


def restore_first_keys(state):
    """The coordinator's state, under the keys that version 1 used."""
    for name in ("cases", "holders", "attention"):
        state[name] = {key.partition(" ")[2]: value for key, value in state[name].items()}
    seen_at = state["problem_seen_at"].items()
    return state | {"shared_id_at": {key.removeprefix("shared id "): at for key, at in seen_at}}


def test_every_stored_value_is_restored(sample, incident):
    for stored in (sample, incident):
        pipeline = restore_pipeline(stored)
        for dialog_id in filter(str.isprintable, stored["step"]):
            assert_dialog_is_migrated(stored["step"][dialog_id])
        saved_again = pipeline.coordinator.collect_changes()
        for key, value in stored["coordinator"].items():
            if key == "learner":  # migrated; its calibration is part of the coordinator's state
                continue
            actual, expected = json.loads(saved_again[key]), json.loads(value)
            if key == "coordinator":
                actual, expected = restore_first_keys(actual["data"]), expected["data"]
            assert_contains(actual, expected, key)
    assert_round_trip("the scores topic", sample["records"])
    for format_name in ("the dialog log", "the coordinator's log"):
        assert_round_trip(format_name, incident[format_name])


def test_a_restored_incident_is_still_in_force(incident):
    pipeline = restore_pipeline(incident)
    pipeline.send(make_user_turn("risk 0.9", "new", bot_id="bank"))
    assert [handoff.note for handoff in pipeline.get_handoffs()] == ["the kill switch is on"]
    assert [turn.model_version for turn in pipeline.get_turns()] == ["v2"]
    refusal = pipeline.run_command(Claim, "held", int(incident["now"]), actor="supervisor-2")
    assert refusal == "claimed by supervisor-1"
    assert len(pipeline.coordinator.deliveries) == 4


def restore_with_handoff(stored, dialog_id, transfers, **fields):
    """The first release's state, with one handoff at another point of its life."""
    checkpoint = json.loads(stored["coordinator"]["coordinator"])
    case = checkpoint["data"]["cases"][dialog_id]
    case["transfers"] = transfers
    case["handoff"] |= fields
    coordinator = stored["coordinator"] | {"coordinator": json.dumps(checkpoint)}
    return restore_pipeline(stored | {"coordinator": coordinator})


def test_a_restored_request_outlives_the_idle_timeout_and_goes_out(incident):
    pipeline = restore_with_handoff(incident, "held", transfers=0, trigger="request")
    pipeline.submit_to_coordinator()
    pipeline.advance_clock(3600)
    pipeline.run_command(SetKillSwitch, False)
    assert set(pipeline.get_message_ids()) == {"held", "picked"}


@pytest.mark.parametrize(("agent_id", "suffix"), [("a1", "-1"), ("a2", "-1-2")])
def test_a_restored_withdrawn_offer_keeps_its_id_only_for_its_agent(incident, agent_id, suffix):
    now = incident["now"]
    withdrawn = {"agent_id": "a1", "transferred_at": now, "released_at": now}
    pipeline = restore_with_handoff(incident, "held", transfers=0, **withdrawn)
    pipeline.run_command(SetAgent, AgentProfile(agent_id="a2"))
    pipeline.run_command(HandOff, "held", now, agent_id, via=pipeline.submit)
    assert pipeline.get_message_ids()["held"].endswith(f"{now:.0f}{suffix}")


@pytest.mark.parametrize("outcome", ["delivered", "failed"])
def test_a_restored_delivery_is_sent_again_only_if_it_fails(sample, outcome):
    pipeline = restore_pipeline(sample)
    message_ids = pipeline.get_message_ids()
    pipeline.submit_to_coordinator(Delivered(message_ids["waiting"], outcome))
    pipeline.advance_clock(120)
    assert pipeline.get_message_ids() == (message_ids if outcome == "failed" else {})


def test_tables_open(sample, clickhouse_url):
    database = Database(clickhouse_url)
    database.create()
    for name, digest in sample["migrations"].items():
        script = (MIGRATIONS / name).read_text()
        assert sha256(script.encode()).hexdigest() == digest, f"{name} is released: add another"
        for statement in filter(str.strip, script.split(";\n")):
            database.execute(statement)
    for table, rows in sample["tables"].items():
        database.insert(table, rows)
    migrate(database, retention_days=3650)
    queries = Queries(database, idle_seconds=900)
    episode = queries.get_dialog("done").episode
    assert [row["role"] for row in queries.get_transcript("done", episode)] == ["user", "bot"]
    assert queries.get_labels("done", episode).outcome == "solved"
    assert [handoff.agent_id for handoff in queries.list_handoffs(10)] == ["a1"]


def test_checkpoints_open_and_their_dialogs_go_on(sample):
    pipeline = restore_pipeline(sample)
    assert len(pipeline.coordinator.deliveries) == 1
    pipeline.send(make_user_turn("risk 0.9", "waiting"), {"type": "end", "dialog_id": "waiting"})
    assert [(turn.position, turn.handoff) for turn in pipeline.get_turns()] == [(2, False)]
    assert [(agent.agent_id, agent.load) for agent in pipeline.get_records(Agent)][-1] == ("a1", 0)


def test_the_shared_calibration_serves_until_a_bots_own_takes_over(sample):
    stored = json.loads(sample["coordinator"]["learner"])["data"]["scripted"]["calibration"]
    checkpoint = json.loads(sample["coordinator"]["coordinator"])  # as once it had published that
    checkpoint["data"]["serving"] |= {"calibrations": {"scripted": stored}, "revision": 1}
    sample["coordinator"]["coordinator"] = json.dumps(checkpoint)
    pipeline = restore_pipeline(sample)
    pipeline.submit_to_coordinator(Started())
    turn = score_probe_turn(pipeline)
    assert turn.calibration_id == stored["calibration_id"] and turn.prediction.risk < 0.5
    for _ in range(2):
        send_labelled_dialogs(
            150, pipeline, overconfidence=2, episode=int(pipeline.now), bot_id="a"
        )
        pipeline.now += 3600
    assert score_probe_turn(pipeline, bot_id="a").calibration_id not in (None, turn.calibration_id)
    assert score_probe_turn(pipeline).calibration_id is None


def test_kafkas_records_open(sample):
    changelog = {key.encode(): bytes.fromhex(value) for key, value in sample["changelog"].items()}
    state = PartitionCheckpoints(changelog, partition=0).read_state()
    assert {key: value.decode() for key, value in state.items()} == sample["step"]
    records = RECORDS.decode(sample["records"].encode())
    assert sum(isinstance(record, ScoredTurn) for record in records) == 4


def test_the_embedded_log_opens(release, tmp_path):
    path = tmp_path / "logs.sqlite"
    path.write_bytes(gzip.decompress((release / "logs.sqlite.gz").read_bytes()))
    logs, pipeline = LogFile(path), Pipeline()
    [events], [signals] = logs.read("dialogs"), logs.read("coordinator")
    pipeline.submit(*STEP_LOG.decode(events.payload))
    pipeline.submit_to_coordinator(*COORDINATOR_LOG.decode(signals.payload))
    assert (len(pipeline.get_turns()), len(pipeline.get_handoffs())) == (4, 1)


def test_a_model_folder_opens_and_scores_as_it_did(release, sample):
    step = DialogStep(load_scorer(release / "model"), Pipeline().settings)
    turns = [Turn("d", role, text, str(n)) for n, (role, text) in enumerate(sample["probe"])]
    records = step.apply([Entry(0, 0, turns)]).records
    risks = [record.prediction.risk for record in records if isinstance(record, ScoredTurn)]
    assert risks == pytest.approx(sample["risks"], abs=1e-4)
