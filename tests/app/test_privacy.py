"""Planted personal data must reach nothing that Turnwatch writes, and erased text must go."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

import pytest
from kafka import KafkaAdminClient

from tests.support.cluster import Cluster
from tests.support.pipeline import make_bot_turn, make_end, make_feedback, make_user_turn
from tests.support.planted import (
    PLANTED,
    dump_tables,
    find_leaks,
    generate_planted_events,
    generate_planted_payloads,
    generate_planted_reports,
)
from tests.support.platforms import CHATWOOT_CONFIG, PLATFORMS, RASA
from tests.support.scripted import STALL
from tests.support.server import TOKEN, run_turnwatch, wait_until
from turnwatch_storage.database import Database
from turnwatch_streams.runtime.cluster.topics import Topics

# A handoff addresses the customer by their number or e-mail address, but never by a card.
RETURN_ADDRESS = re.compile(r"'source_dialog_id': '[^']*(?:planted@example.com|\+12025550166)'")
RASA_TOPIC = "planted_rasa_events"
CONFIG = f"""
[policy]
mode = "live"
risk_threshold = 0
[routing]
storm_per_minute = 100000
[tokens.bot]
role = "ingest"
token = "token-of-the-bot-only"
[connectors.rasa]
topic = "{RASA_TOPIC}"
{CHATWOOT_CONFIG}
"""


@pytest.fixture(scope="module")
def server(new_server, tmp_path_factory, receiver):
    directory, config = tmp_path_factory.mktemp("privacy"), CONFIG + receiver.config
    receiver.calls.clear()
    server = new_server(directory, config, module="tests.support.scripted")
    if isinstance(server, Cluster):
        admin = KafkaAdminClient(bootstrap_servers=server.settings["kafka"])
        admin.create_topics({RASA_TOPIC: {"num_partitions": 3, "replication_factor": 1}})
        admin.close()
    with server:
        yield server


def dump_storage(server):
    logs = b"".join(path.read_bytes() for path in server.directory.glob("*/logs.sqlite*"))
    return dump_tables(server.get_clickhouse_url()) | {"journal": logs.decode(errors="replace")}


def read_logs(server):
    """`rglob` would fail on a directory that ClickHouse removes during the walk."""
    paths = (
        Path(directory, name) for directory, _, names in os.walk(server.directory) for name in names
    )
    return {str(path): path.read_text() for path in paths if path.suffix == ".log"}


def find_tables_containing(server, text):
    return {name for name, rows in dump_storage(server).items() if text in rows}


def dump_topics(cluster):
    """After planting straight into the two topics that others write, which alone stay raw."""
    cluster.produce(*(body.encode() for body in generate_planted_events()))
    cluster.produce(*(body.encode() for body in generate_planted_reports(RASA)), topic=RASA_TOPIC)
    cluster.wait_until_processed(time.time())
    names = (
        topic.removeprefix(f"{cluster.prefix}.")
        for topic in Topics(cluster.build_kafka_settings()).layouts
    )
    return {
        f"topic {name}": repr([(record.key, record.value) for record in cluster.read_records(name)])
        for name in names
        if name != "turns"
    }


def test_planted_values_reach_no_table_topic_log_webhook_or_answer(server, receiver):
    responses = [
        server.http.post(path, content=body) for path, body in generate_planted_payloads(PLATFORMS)
    ]
    assert {response.status_code for response in responses} == {202, 422}
    server.send(make_user_turn(" and ".join(PLANTED), "last"))
    wait_until(lambda: receiver.get_calls("last") and server.wait_for_dialog("last"))

    written = dump_topics(server) if isinstance(server, Cluster) else {}
    written |= dump_storage(server)
    assert all("[card]" in written[table] for table in ("turns", "dialogs", "handoffs"))
    written |= {
        "webhooks": RETURN_ADDRESS.sub("", repr(receiver.calls)),
        "answers": "".join(response.text for response in responses),
        "metrics": server.http.get("/metrics").text,
        **read_logs(server),
    }
    assert find_leaks(written) == []


def test_rasas_topic_is_read_without_keys(server):
    if not isinstance(server, Cluster):
        pytest.skip("only a cluster reads Kafka")
    dialog_id, events = RASA.build_payloads(1, [("my parcel", "Say again?"), ("parcel!", "Sorry")])
    server.produce(*reversed(events), *events, topic=RASA_TOPIC)
    turns = server.wait_for_dialog(dialog_id, 4)["turns"]
    assert [turn["text"] for turn in turns] == ["my parcel", "Say again?", "parcel!", "Sorry"]


def test_erasing_a_customer_leaves_nothing_and_keeps_the_others(server, receiver):
    phone = "+12025550177"
    sent = [
        make_user_turn("my secret marmalade", "first", turn_id="1", customer_id=phone),
        make_bot_turn("marmalade noted", "first", turn_id="2"),
        make_user_turn("more marmalade", phone, turn_id="1", customer_id=phone),
        make_end(phone, category="marmalade"),
    ]
    server.send(*sent, make_user_turn("innocent rhubarb", "other", customer_id="someone else"))
    wait_until(lambda: receiver.get_calls("first"))
    for dialog_id in ("first", phone, "other"):  # partitions reach storage in any order
        server.wait_for_dialog(dialog_id)
    copies = {"handoffs", "labels"} | (set() if isinstance(server, Cluster) else {"checkpoints"})
    wait_until(lambda: find_tables_containing(server, "marmalade") >= copies)

    result = run_turnwatch("erase", "--customer", phone, "--url", server.url, "--token", TOKEN)
    assert (result.returncode, result.stdout.count("Erased ")) == (0, 2), result.stderr
    assert find_tables_containing(server, "marmalade") == set()
    assert "turns" in find_tables_containing(server, "rhubarb")

    server.kill()
    server.start()
    server.send(*sent, make_feedback("first", nps=0), make_user_turn("hello", "afterwards"))
    server.wait_for_dialog("afterwards")
    if isinstance(server, Cluster):
        server.wait_until_processed(time.time())
    assert server.http.get("/v1/dialogs/first").status_code == 404
    # The retry itself is in the journal until that is trimmed.
    assert find_tables_containing(server, "marmalade") <= {"journal"}
    assert server.wait_for_dialog("other")["state"] == "open"


@contextmanager
def stall_forwarder(server):
    """Like the two below, yields the function that sends an event into the stalled stage."""
    if not isinstance(server, Cluster):
        pytest.skip("only a cluster reads Kafka")
    [worker] = server.workers
    worker.process.send_signal(signal.SIGSTOP)
    try:
        yield server.produce
    finally:
        worker.process.send_signal(signal.SIGCONT)


@contextmanager
def stall_step(server):
    (server.directory / STALL).touch()
    try:
        yield server.send
    finally:
        (server.directory / STALL).unlink()


@contextmanager
def stall_sink(server):
    """Every write reads this table first; looking up a customer does not."""
    database = Database(server.get_clickhouse_url())
    database.execute("RENAME TABLE erasures TO renamed")
    try:
        yield server.send
    finally:
        database.execute("RENAME TABLE renamed TO erasures")


@pytest.mark.parametrize("stall", [stall_forwarder, stall_step, stall_sink])
def test_erasure_covers_accepted_turns_that_are_not_yet_stored(server, stall):
    name = stall.__name__
    with ThreadPoolExecutor() as pool:
        with stall(server) as send:
            send(make_user_turn(f"quince {name}", name, customer_id=name))
            erasure = pool.submit(server.http.post, "/v1/erasures", json={"customer_id": name})
            assert not wait([erasure], timeout=3).done, erasure.result().text
        assert erasure.result().json() == {"erased": [name]}
    assert find_tables_containing(server, f"quince {name}") == set()


def test_erasing_needs_an_admin_and_one_subject(server):
    as_bot = {"authorization": "Bearer token-of-the-bot-only"}
    post = server.http.post
    assert post("/v1/erasures", json={"dialog_id": "d"}, headers=as_bot).status_code == 403
    assert post("/v1/erasures", json={}).status_code == 422
    assert post("/v1/erasures", json={"customer_id": "nobody"}).json() == {"erased": []}
