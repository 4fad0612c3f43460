"""A healthy cluster with two workers."""

import json
import random
import time

import httpx
import pytest
from kafka import KafkaProducer

from tests.support.dialogs import write_dialogs
from tests.support.pipeline import make_bot_turn, make_end, make_user_turn
from tests.support.server import run_turnwatch, wait_until
from turnwatch_storage.database import Database

CONFIG = """
route_deadline_seconds = 20
[policy]
mode = "live"
[routing]
storm_per_minute = 100000
"""


@pytest.fixture(scope="module")
def cluster(new_cluster, tmp_path_factory, receiver):
    directory, config = tmp_path_factory.mktemp("cluster"), CONFIG + receiver.config
    with new_cluster(directory, config, module="tests.support.scripted", workers=2) as cluster:
        yield cluster


def run_command(cluster, *arguments, **settings):
    return run_turnwatch(*arguments, cwd=cluster.directory, **cluster.settings | settings)


def get_texts(cluster, dialog_id, turns):
    return [turn["text"] for turn in cluster.wait_for_dialog(dialog_id, turns)["turns"]]


def test_route_answers_and_the_handoff_reaches_its_topic_and_webhook(cluster, receiver):
    def route_turn(text):
        return cluster.http.post("/v1/route", json=make_user_turn(text, "routed")).json()

    def read_published_handoffs():
        handoffs = map(json.loads, cluster.read_values("handoffs"))
        return [handoff for handoff in handoffs if handoff["dialog_id"] == "routed"]

    assert route_turn("risk 0.2")["decision"] == "continue"
    answer = route_turn("risk 0.95")
    assert (answer["decision"], answer["turn"]) == ("handoff", 1)
    [(delivery_id, *_)] = wait_until(lambda: receiver.get_calls("routed"))
    published = wait_until(read_published_handoffs)
    assert delivery_id == answer["handoff_id"] == published[0]["handoff_id"]
    assert published[0]["status"] == "transferred"
    cluster.send(make_end("routed"))


def test_200_risky_dialogs_over_two_workers_fill_capacity_exactly_and_riskiest_first(cluster):
    def set_capacities(capacities):
        for agent_id, capacity in capacities.items():
            cluster.http.put(
                f"/v1/agents/{agent_id}", json={"capacity": capacity}
            ).raise_for_status()

    def get_transferred(count):
        found = [
            handoff
            for handoff in cluster.get("/v1/handoffs")["handoffs"]
            if handoff["dialog_id"] in risks
        ]
        moved = {
            handoff["dialog_id"]: handoff for handoff in found if handoff["status"] == "transferred"
        }
        return moved if len(found) == 200 and len(moved) >= count else None

    risks = {
        f"crowd-{n}": round(0.8 + n / 1001, 4) for n in random.Random(1).sample(range(200), 200)
    }
    riskiest = sorted(risks, key=risks.get, reverse=True)
    capacities = {"billing-1": 2, "billing-2": 3, "billing-3": 4}
    set_capacities(dict.fromkeys(capacities, 0))
    cluster.send(*(make_user_turn(f"risk {risk}", dialog_id) for dialog_id, risk in risks.items()))
    wait_until(lambda: get_transferred(0) == {})
    for worker in cluster.workers:
        assert "turnwatch_open_dialogs 0.0" not in httpx.get(f"{worker.url}/metrics").text

    set_capacities(capacities)
    first = wait_until(lambda: get_transferred(9))
    assert first.keys() == set(riskiest[:9])
    assert sorted(handoff["agent_id"] for handoff in first.values()) == [
        agent_id for agent_id, capacity in capacities.items() for _ in range(capacity)
    ]
    cluster.send(*map(make_end, riskiest[:5]))
    assert wait_until(lambda: get_transferred(14)).keys() == set(riskiest[:14])
    set_capacities(dict.fromkeys(capacities, 0))


def test_a_producer_without_keys_or_ids_is_scored_in_order_and_redacted(cluster):
    messages = [f"message {n}" for n in range(30)]
    cluster.produce(*(make_user_turn(text, "native") for text in messages), compression_type="gzip")
    cluster.produce(
        [make_bot_turn("ok", "native"), make_user_turn("I am ann@example.com", "native")]
    )
    assert get_texts(cluster, "native", 32) == [*messages, "ok", "I am [email]"]
    assert not any(
        b"ann@" in value for name in ("dialogs", "scores") for value in cluster.read_values(name)
    )


def test_gateway_and_workers_agree_on_a_generated_hash_key(cluster):
    cluster.send(make_user_turn("over HTTP", "+14155552671"))
    cluster.produce(make_user_turn("over Kafka", "+14155552671"))
    assert get_texts(cluster, "+14155552671", 2) == ["over HTTP", "over Kafka"]
    refused = run_command(cluster, "worker", "--port", 0, hash_key="another key")
    assert refused.returncode == 2
    assert "TURNWATCH_HASH_KEY" in refused.stderr


def test_an_aborted_transaction_is_not_scored(cluster):

    producer = KafkaProducer(bootstrap_servers=cluster.settings["kafka"], transactional_id="bot")
    producer.init_transactions()
    for text, finish in [("no", producer.abort_transaction), ("yes", producer.commit_transaction)]:
        producer.begin_transaction()
        producer.send(
            f"{cluster.prefix}.turns", json.dumps(make_user_turn(text, "atomic")).encode()
        ).get(30)
        finish()
    producer.close()
    assert get_texts(cluster, "atomic", 1) == ["yes"]
    cluster.wait_until_processed(time.time())  # the closing marker does not count as a backlog


def test_a_dead_letter_keeps_no_values_and_can_be_corrected_and_resent(cluster):
    bad = make_user_turn("card 4111 1111 1111 1111", "corrected", customer_id="cust-77") | {
        "role": "client"
    }
    cluster.produce([make_user_turn("first", "corrected"), bad], b"{broken cust-77")
    cluster.produce(make_user_turn("last", "corrected"))
    assert get_texts(cluster, "corrected", 2) == ["first", "last"]

    listed = run_command(cluster, "dead-letters", "list", "--json").stdout
    assert "4111" not in listed and "cust-77" not in listed
    wrong_role, broken = map(json.loads, listed.splitlines())
    assert "role" in wrong_role["reason"] and "JSON" in broken["reason"]

    unchanged = run_command(cluster, "dead-letters", "resend", wrong_role["letter_id"])
    assert (unchanged.returncode, "role" in unchanged.stderr) == (2, True)
    for _ in range(2):
        run_command(
            cluster, "dead-letters", "resend", wrong_role["letter_id"], "--set", "role=user"
        )
    cluster.produce(make_user_turn("after", "corrected"))
    wait_until(
        lambda: get_texts(cluster, "corrected", 4) == ["first", "card [card]", "last", "after"]
    )


def test_replay_over_kafka(cluster, tmp_path):
    dialogs = write_dialogs(tmp_path / "dialogs.jsonl")
    done = run_command(cluster, "replay", tmp_path / "dialogs.jsonl", "--kafka", "--rate", 0)
    assert done.returncode == 0, done.stderr
    expected = {dialog["dialog_id"]: len(dialog["turns"]) for dialog in dialogs}
    sql = "SELECT dialog_id, turn_count FROM dialogs FINAL WHERE state = 'closed'"
    database = Database(cluster.get_clickhouse_url())
    wait_until(lambda: expected.items() <= dict(database.execute(sql)).items())


def test_doctor_passes_and_names_what_to_fix(cluster):
    healthy = run_command(cluster, "doctor")
    assert healthy.returncode == 0, healthy.stdout + healthy.stderr
    wrong_password = cluster.get_clickhouse_url().replace("turnwatch:", "turnwatch:x")
    unhealthy = run_command(
        cluster, "doctor", clickhouse=wrong_password, api_token="", cluster__partitions=9
    )
    assert unhealthy.returncode == 1
    for advice in ("TURNWATCH_CLICKHOUSE", "TURNWATCH_API_TOKEN", "has 4 partitions, not 9"):
        assert advice in unhealthy.stdout
    assert "turnwatch:x" not in unhealthy.stdout


@pytest.mark.parametrize(
    ("arguments", "setting"),
    [(["serve"], "api_token"), (["sink"], "clickhouse"), (["worker"], "kafka")],
)
def test_a_missing_setting_is_named(cluster, arguments, setting):
    done = run_command(cluster, *arguments, **{setting: ""})
    assert done.returncode == 2
    assert f"TURNWATCH_{setting.upper()}" in done.stderr
