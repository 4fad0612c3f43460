"""What happens while parts are missing, and when they come back."""

import asyncio
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from aiokafka import AIOKafkaConsumer
from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import NoError
from kafka.structs import OffsetAndMetadata

from tests.cluster import faults
from tests.support.pipeline import make_user_turn
from tests.support.receiver import Receiver
from tests.support.server import wait_until
from turnwatch_storage.server import LocalServer
from turnwatch_streams.runtime.cluster.checkpoints import PartitionCheckpoints
from turnwatch_streams.runtime.cluster.topics import Topics

SCRIPTED = "tests.support.scripted"


def read_stored_keys(cluster):
    """The keys of the state that a worker would restore."""
    table = {}
    for record in cluster.read_records("dialogs-changelog"):
        table[record.key] = record.value
    table = {key: value for key, value in table.items() if value}
    return {
        key for partition in range(4) for key in PartitionCheckpoints(table, partition).read_state()
    }


@contextmanager
def block_forwarding(cluster):
    """By a member of the group that takes the input topic and does nothing with it."""
    topics = Topics(cluster.build_kafka_settings())
    ready, release = threading.Event(), threading.Event()

    async def hold_partition():
        async with AIOKafkaConsumer(
            topics.turns,
            bootstrap_servers=cluster.settings["kafka"],
            group_id=topics.forwarders,
            client_id="a",  # the partition goes to the first by name
            enable_auto_commit=False,
        ):
            ready.set()
            await asyncio.to_thread(release.wait)

    threading.Thread(target=asyncio.run, args=[hold_partition()], daemon=True).start()
    assert ready.wait(60)
    try:
        yield
    finally:
        release.set()


def test_a_backlog_closes_no_live_dialog_and_hands_off_no_old_one(new_cluster, tmp_path):
    config = (
        'idle_seconds = 8\nremember_seconds = 3\npolicy.mode = "live"\nrouting.stale_seconds = 3\n'
    )
    with (
        Receiver() as receiver,
        new_cluster(tmp_path, config + receiver.config, module=SCRIPTED) as cluster,
    ):
        [worker] = cluster.workers

        def send_turns():
            """In a thread, so that a slow step of the test is no silence in the dialog."""
            for number in range(1, 13):
                cluster.produce(make_user_turn(str(number), "talking"))
                time.sleep(1)

        with block_forwarding(cluster), ThreadPoolExecutor() as pool:
            cluster.send(make_user_turn("0", "talking"))
            sending = pool.submit(send_turns)
            cluster.wait_for_dialog("talking")
            assert worker.stop() == 0
            assert "talking" in read_stored_keys(cluster)
            cluster.send(make_user_turn("risk 0.99", "long-gone"))
            time.sleep(3)  # so that the request is stale, however quickly the worker starts
            worker.start()
            sending.result()
            wait_until(worker.is_ready, 240)
            cluster.wait_for_dialog("long-gone")
            time.sleep(2)
            assert cluster.wait_for_dialog("talking")["state"] == "open"
            wait_until(
                lambda: any("turnwatch worker" in problem for problem in cluster.get_problems())
            )

        wait_until(lambda: cluster.wait_for_dialog("talking", 13)["closed_by"] == "idle")
        assert len(cluster.wait_for_dialog("talking")["episodes"]) == 1
        [handoff] = wait_until(lambda: cluster.get("/v1/handoffs")["handoffs"])
        assert (handoff["transferred_at"], receiver.get_calls("long-gone")) == (None, [])
        wait_until(lambda: not {"talking", "long-gone"} & read_stored_keys(cluster))


def test_a_worker_leaves_a_record_from_a_newer_release_unconsumed(new_cluster, tmp_path):
    with new_cluster(tmp_path, module=SCRIPTED) as cluster:
        [worker] = cluster.workers
        items = [make_user_turn(turn_id="1") | {"type": "turn"}, {"type": "added_later"}]
        cluster.produce({"format": 1, "data": items}, topic=f"{cluster.prefix}.dialogs")
        for _ in range(2):  # the second start meets it again
            assert worker.process.wait(240) == 2
            worker.start()
        assert worker.log.read_text().count("upgrade Turnwatch") >= 2
        assert cluster.read_values("dead-letters") == []


def test_forwarding_again_changes_nothing(new_cluster, tmp_path):
    with new_cluster(tmp_path, module=SCRIPTED) as cluster:
        cluster.produce(*map(make_user_turn, ["same", "other", "same"]), b"bad")
        before = cluster.wait_for_dialog("d", 3)["turns"]
        wait_until(lambda: cluster.read_values("dead-letters"))
        cluster.workers[0].stop()
        topics = Topics(cluster.build_kafka_settings())
        admin = KafkaAdminClient(bootstrap_servers=cluster.settings["kafka"])
        start = {TopicPartition(topics.turns, 0): OffsetAndMetadata(0, "", -1)}
        # Refused until the broker knows that the worker has left.
        wait_until(
            lambda: set(admin.alter_group_offsets(topics.forwarders, start).values()) == {NoError}
        )
        admin.close()
        cluster.workers[0].start()
        cluster.wait_until_ready()
        cluster.produce(make_user_turn("new"))
        *again, new = cluster.wait_for_dialog("d", 4)["turns"]
        assert (again, new["text"]) == (before, "new")
        wait_until(lambda: len(cluster.read_values("dead-letters")) > 1)
        first, second = cluster.read_values("dead-letters")
        assert first == second


def test_a_cluster_starts_and_scores_while_clickhouse_is_down(new_cluster, tmp_path):
    clickhouse = LocalServer(tmp_path / "clickhouse")
    config = "route_deadline_seconds = 60\nmax_open_dialogs = 2"
    cluster = new_cluster(tmp_path, config, module=SCRIPTED, clickhouse=clickhouse.url)
    try:
        for service in cluster.services:
            service.start()
        cluster.start_gateway()
        wait_until(cluster.workers[0].is_ready, 240)
        assert (
            cluster.http.post("/v1/route", json=make_user_turn("risk 0.3", "a")).json()["risk"]
            == 0.3
        )
        cluster.send(make_user_turn("hello", "b"))
        wait_until(lambda: any("ClickHouse" in problem for problem in cluster.get_problems()))
        assert not cluster.sink.is_ready()
        assert cluster.http.get("/v1/dialogs").status_code == 503

        with clickhouse:
            cluster.wait_until_ready()
            wait_until(lambda: len(cluster.get("/v1/dialogs")["dialogs"]) == 2)
            new_ids = (f"new-{number}" for number in itertools.count())
            wait_until(
                lambda: (
                    cluster.http.post(
                        "/v1/events", json=make_user_turn("hi", next(new_ids))
                    ).is_error
                )
            )
            assert (
                cluster.http.post("/v1/events", json=make_user_turn("hi", "late")).status_code
                == 429
            )
            cluster.send(make_user_turn("still served", "a"))

            cluster.produce([make_user_turn("hi", f"native-{index}") for index in range(100)])
            for index in range(100):
                cluster.wait_for_dialog(f"native-{index}")
            wait_until(lambda: len(cluster.get("/v1/dialogs")["dialogs"]) <= 4 * 5)
    finally:
        cluster.kill()


def test_faults_under_load_lose_and_change_nothing(broker, tmp_path):
    names = [
        "kill_worker",
        "send_malformed",
        "freeze_worker",
        "send_duplicates",
        "kill_sink",
        "kill_gateway",
        "kill_broker",
        "worker_leaves",
    ]
    comparison, deliveries, _ = faults.run_faults(
        tmp_path, [broker], names, turns=5000, rate=200, seed=1, scripted=True
    )
    assert comparison.is_exact, comparison
    assert deliveries.is_exact, deliveries
    assert comparison.handoff_requests > 20
    assert comparison.repeated_scores > 0  # or no fault made anything happen twice
