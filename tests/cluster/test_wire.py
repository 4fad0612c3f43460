import time

from tests.support.pipeline import make_user_turn
from turnwatch_core.events import MAX_TEXT_LENGTH, parse_event
from turnwatch_core.messages import Tick
from turnwatch_core.settings import Settings
from turnwatch_streams.machine import STEP_LOG, Output
from turnwatch_streams.runtime.cluster import health, wire
from turnwatch_streams.runtime.cluster.health import ConsumerStatus
from turnwatch_streams.runtime.cluster.topics import Topics

TOPICS = Topics(Settings(cluster={"partitions": 3}))


def test_a_large_batch_is_split_and_each_dialog_keeps_its_partition_and_order():
    text = "\x01" * MAX_TEXT_LENGTH  # six bytes each in JSON
    turns = [
        parse_event(make_user_turn(text if n % 7 == 0 else "hi", f"d{n % 10}", turn_id=str(n)))
        for n in range(300)
    ]
    records = wire.encode_dialog_inputs(TOPICS, turns)
    assert max(len(record.value) for record in records) < 10**6
    for partition in range(3):
        values = (record.value for record in records if record.partition == partition)
        expected = [turn for turn in turns if TOPICS.get_partition(turn.dialog_id) == partition]
        assert [turn for value in values for turn in STEP_LOG.decode(value)] == expected


def test_a_broadcast_reaches_every_partition():
    records = wire.encode_output(TOPICS, 0, Output(broadcasts=[Tick(1.0)]))
    assert [record[:2] for record in records] == [(TOPICS.dialogs, n) for n in range(3)]


def test_the_watermark_waits_for_the_slowest_partition_and_for_unknown_ones():
    known = {("t", 0): ConsumerStatus(9.0, 7.0), ("t", 1): ConsumerStatus(9.0, 4.0)}
    assert health.get_watermark(known) == 4.0
    assert health.get_watermark(known | {("t", 2): None}) == 0.0
    assert health.get_watermark(known | {("t", 2): ConsumerStatus(9.0, None)}) == 0.0


def test_statuses_distinguish_a_slow_consumer_from_a_dead_one():
    now = time.time()
    found = {
        ("t", 0): ConsumerStatus(now, now - 45),
        ("t", 1): ConsumerStatus(now - 100, now - 100),
    }
    assert health.find_problems("worker", found) == [
        "`turnwatch worker` is 45 s behind on t",
        "no `turnwatch worker` is reading 1 of the 2 partitions of t",
    ]
    assert health.get_max_lag(found.values()) >= 100
