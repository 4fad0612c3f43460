"""Versions of the settings, and what a change of the policy does to dialogs in progress."""

import msgspec
import pytest
from pydantic import HttpUrl, SecretStr

from tests.support.pipeline import START, Pipeline, make_request, make_user_turn
from tests.support.scorer import ScriptedScorer
from turnwatch.bootstrap.recovery import prepare_new_coordinator
from turnwatch_core.errors import InputError
from turnwatch_core.events import parse_event
from turnwatch_core.ingress import redact_and_stamp_events
from turnwatch_core.messages import Delivered, Entry, SetAgent, SetSection, SyncSection
from turnwatch_core.records import Action, AgentProfile, ScoredTurn, SectionRevision
from turnwatch_core.sections import POLICY, SECRET_MASK, SectionType
from turnwatch_core.settings import Section, Settings
from turnwatch_storage.writer import Writer
from turnwatch_streams.step import DialogStep

KEY = b"key"


class Target(Section):
    url: HttpUrl = HttpUrl("https://example.com/")
    secret: SecretStr


TARGETS = SectionType("targets", dict[str, Target], lambda _: {}, "worker", merges_entries=True)


def encode_targets(**secrets):
    return TARGETS.encode({name: Target(secret=text) for name, text in secrets.items()}, KEY)


def encode_policy(**fields):
    return POLICY.encode(POLICY.validate(fields), KEY)


def start_with_file(pipeline, **fields):
    pipeline.restart(policy=fields)
    pipeline.submit_to_coordinator(SyncSection("policy", encode_policy(**fields)))


def set_policy(pipeline, **fields):
    current = pipeline.coordinator.sections.get("policy")
    version = current.version if current else 0
    assert pipeline.run_command(SetSection, "policy", encode_policy(**fields), version) is None


def get_statuses(pipeline):
    return {handoff.dialog_id: handoff.status for handoff in pipeline.get_handoffs()}


def test_the_second_of_two_edits_to_one_version_is_refused():
    pipeline = Pipeline()
    start_with_file(pipeline)
    live, eager = encode_policy(mode="live"), encode_policy(risk_threshold=0.1)
    assert pipeline.run_command(SetSection, "policy", live, 1, actor="first") is None
    refusal = pipeline.run_command(SetSection, "policy", eager, 1, actor="second")
    assert refusal == "first changed the policy meanwhile: it is at version 2, not 1"
    assert pipeline.run_command(SetSection, "policy", live, 1, actor="first") is None  # a retry
    revision = pipeline.coordinator.sections["policy"]
    assert (revision.version, revision.value) == (2, live)


def test_a_value_that_would_not_decode_never_reaches_the_log():
    with pytest.raises(InputError, match="cooldown_seconds"):
        encode_policy(cooldown_seconds="inf")


def test_only_a_changed_file_replaces_an_edit():
    pipeline = Pipeline()
    start_with_file(pipeline, cooldown_seconds=5)
    set_policy(pipeline, mode="live")
    start_with_file(pipeline, cooldown_seconds=5)
    pipeline.send(make_request("after-restart"))
    assert get_statuses(pipeline) == {"after-restart": "transferred"}

    start_with_file(pipeline, cooldown_seconds=6)
    pipeline.send(make_request("after-change"))
    assert get_statuses(pipeline)["after-change"] == "shadow"
    edit, from_file = pipeline.get_records(Action)
    assert (edit.detail["version"], from_file.detail["version"]) == (2, 3)
    assert from_file.actor == "settings file"
    assert from_file.detail["changes"] == [
        {"path": ["cooldown_seconds"], "after": 6.0},
        {"path": ["mode"], "before": "live"},
    ]


def test_a_changed_file_keeps_the_entries_that_it_did_not_change():
    pipeline = Pipeline()
    first_file = encode_targets(edited="1", deleted="2", rotated="3", dropped="4")
    pipeline.submit_to_coordinator(SyncSection("targets", first_file, merges_entries=True))
    edit = encode_targets(edited="one", rotated="3", dropped="4", added="5")
    pipeline.run_command(SetSection, "targets", edit, 1)
    second_file = encode_targets(edited="1", deleted="2", rotated="three")
    pipeline.submit_to_coordinator(SyncSection("targets", second_file, merges_entries=True))
    expected = encode_targets(edited="one", rotated="three", added="5")
    assert pipeline.coordinator.sections["targets"].value == expected


def test_no_record_or_checkpoint_holds_a_secret():
    pipeline = Pipeline()
    pipeline.submit_to_coordinator(SyncSection("targets", encode_targets(pager="first-secret")))
    pipeline.run_command(SetSection, "targets", encode_targets(pager="second-secret"), 1)
    pipeline.run_command(SetSection, "targets", encode_targets(pager="refused-secret"), 1)
    stored = msgspec.json.encode(pipeline.records) + b"".join(
        pipeline.coordinator.collect_changes().values()
    )
    assert b"-secret" not in stored
    accepted, refused = pipeline.get_records(Action)
    change = {"path": ["pager", "secret"], "before": SECRET_MASK, "after": SECRET_MASK}
    assert accepted.detail["changes"] == [change]
    assert "$secret" not in str([accepted, refused])

    value = pipeline.coordinator.sections["targets"].value
    assert TARGETS.decode(value, KEY)["pager"].secret.get_secret_value() == "second-secret"
    with pytest.raises(InputError, match="another `hash_key`"):
        TARGETS.decode(value, b"another key")


def test_an_override_inherits_the_keys_that_it_does_not_set():
    encoded = encode_policy(mode="live", queues={"+14155550123": {"cooldown_seconds": 1}})
    policy = POLICY.decode(encoded)
    [queue] = policy.queues
    assert queue.startswith("anon-")
    assert policy.resolve(None, queue).mode == "live"


def test_a_policy_applies_from_its_offset_in_the_dialog_log_on_a_replay_too():
    turns = [parse_event(make_user_turn("risk 0.5", dialog_id)) for dialog_id in "abc"]
    redact_and_stamp_events(turns, START, "batch", KEY)
    revision = SectionRevision("policy", 2, encode_policy(risk_threshold=0.4), revision=20)
    outdated = SectionRevision("policy", 1, encode_policy(), revision=10)
    log = [turns[0], revision, turns[1], outdated, turns[2]]
    entries = [Entry(offset, START, [item]) for offset, item in enumerate(log)]
    for checkpoint_index in range(len(entries)):
        first = DialogStep(ScriptedScorer(), Settings())
        records = first.apply(entries[:checkpoint_index]).records
        second = DialogStep(ScriptedScorer(), Settings())
        second.restore(first.collect_changes())
        records += second.apply(entries).records
        scored = [record for record in records if isinstance(record, ScoredTurn)]
        assert [turn.handoff for turn in scored] == [False, True, True]


def test_going_live_releases_only_the_requests_of_active_dialogs():
    pipeline = Pipeline()
    pipeline.send(make_request("silent"))
    pipeline.advance_clock(300)
    pipeline.send(make_request("active"))
    set_policy(pipeline, mode="live")
    assert get_statuses(pipeline) == {"silent": "shadow", "active": "transferred"}


def test_shadow_mode_stops_waiting_and_undelivered_handoffs_of_its_bot_alone():
    pipeline = Pipeline(policy={"mode": "live"})
    pipeline.run_command(SetAgent, AgentProfile(agent_id="agent-1"))
    for dialog_id, bot_id in ("offered", "shop"), ("waiting", "shop"), ("other", "bank"):
        pipeline.send(make_request(dialog_id, bot_id=bot_id))
    set_policy(pipeline, mode="live", bots={"shop": {"mode": "shadow"}})
    expected = {"offered": "shadow", "waiting": "shadow", "other": "transferred"}
    assert get_statuses(pipeline) == expected
    assert list(pipeline.get_message_ids()) == ["other"]


def test_a_new_threshold_applies_to_an_open_dialog_from_its_next_turn():
    pipeline = Pipeline(policy={"mode": "live"})
    pipeline.send(make_user_turn("risk 0.5"))
    set_policy(pipeline, mode="live", risk_threshold=0.4)
    assert get_statuses(pipeline) == {}
    pipeline.send(make_user_turn("risk 0.5"))
    assert get_statuses(pipeline) == {"d": "transferred"}


@pytest.mark.parametrize("is_permanent", [False, True])
def test_correcting_the_team_redirects_a_handoff_that_failed(is_permanent):
    pipeline = Pipeline(policy={"mode": "live", "team": "misspelt"})
    pipeline.send(make_request())
    [delivery_id] = pipeline.coordinator.deliveries
    pipeline.submit_to_coordinator(Delivered(delivery_id, "failed", "no such team", is_permanent))
    set_policy(pipeline, mode="live", team="misspelt", cooldown_seconds=1)
    assert pipeline.get_message_ids() == {}
    set_policy(pipeline, mode="live", team="billing")
    [handoff] = pipeline.get_handoffs()
    assert (handoff.status, handoff.team, handoff.delivery) == ("transferred", "billing", "pending")


def test_a_waiting_customer_goes_to_a_new_team_and_a_transferred_one_stays():
    pipeline = Pipeline(policy={"mode": "live"})
    pipeline.run_command(SetAgent, AgentProfile(agent_id="agent-1"))
    pipeline.send(make_request("transferred"))
    [delivery_id] = pipeline.coordinator.deliveries
    pipeline.submit_to_coordinator(Delivered(delivery_id, "delivered"))
    pipeline.send(make_request("waiting"))
    set_policy(pipeline, mode="live", team="billing")
    targets = {one.dialog_id: (one.agent_id, one.team) for one in pipeline.get_handoffs()}
    assert targets == {"transferred": ("agent-1", None), "waiting": (None, "billing")}


def test_a_rebuilt_coordinator_keeps_the_edit_and_knows_the_file(database):
    pipeline = Pipeline()
    start_with_file(pipeline, cooldown_seconds=5)
    set_policy(pipeline, mode="live")
    Writer(database).write(pipeline.records)
    rebuilt = Pipeline()
    rebuilt.submit_to_coordinator(*prepare_new_coordinator(database, rebuilt.settings))
    start_with_file(rebuilt, cooldown_seconds=5)
    rebuilt.send(make_request())
    assert get_statuses(rebuilt) == {"d": "transferred"}
    assert rebuilt.coordinator.sections["policy"].version == 2
