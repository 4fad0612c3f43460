"""A record that the broker will never accept must not stop the pipeline, on every replay."""

import asyncio
import random
import uuid
from contextlib import closing

import pytest
from kafka.admin import ConfigResource, KafkaAdminClient

from tests.support.server import wait_until
from turnwatch_core.errors import UnavailableError
from turnwatch_core.events import Turn
from turnwatch_core.settings import Settings
from turnwatch_streams.machine import STEP_LOG
from turnwatch_streams.runtime.cluster.admin import Admin
from turnwatch_streams.runtime.cluster.client import Publisher, RecordRejectedError, read_partition
from turnwatch_streams.runtime.cluster.dead_letters import publish_or_dead_letter
from turnwatch_streams.runtime.cluster.resending import read_dead_letters
from turnwatch_streams.runtime.cluster.runtime import ClusterRuntime
from turnwatch_streams.runtime.cluster.topics import MAX_RECORD_BYTES
from turnwatch_streams.runtime.cluster.wire import OutgoingRecord, encode_dialog_inputs

TOPIC_LIMIT_BYTES = 10_000


@pytest.fixture
def settings(broker):
    cluster = {"prefix": f"test-{uuid.uuid4().hex[:8]}", "partitions": 1}
    return Settings(kafka=broker.address, cluster=cluster)


@pytest.fixture
def admin(settings):
    """An operator has lowered the dialog log's size limit."""
    limit = {"max.message.bytes": str(TOPIC_LIMIT_BYTES)}
    with (
        Admin(settings) as admin,
        closing(KafkaAdminClient(bootstrap_servers=settings.kafka)) as kafka,
    ):
        admin.create_topics()
        topic = admin.topics.dialogs
        kafka.alter_configs([ConfigResource("topic", topic, limit)])
        wait_until(lambda: limit.items() <= admin.fetch_configs([topic])[topic].items())
        yield admin


def make_turn(turn_id, random_byte_count):
    text = random.Random(turn_id).randbytes(random_byte_count).hex()
    return Turn("d", "user", text, str(turn_id))


def run_with_publisher(settings, operation):
    async def run():
        async with Publisher(settings) as publisher, asyncio.timeout(30):
            await operation(publisher)

    asyncio.run(run())


@pytest.mark.parametrize("size", [2 * TOPIC_LIMIT_BYTES, 2 * MAX_RECORD_BYTES])
def test_a_rejected_record_is_not_retried(settings, admin, size):
    record = OutgoingRecord(admin.topics.dialogs, 0, random.Random(0).randbytes(size))
    with pytest.raises(RecordRejectedError):
        run_with_publisher(settings, lambda publisher: publisher.publish_with_retry([record]))


def test_only_the_item_that_can_never_be_published_becomes_a_dead_letter(settings, admin):
    topics = admin.topics
    turns = [make_turn(index, 15_000 if index == 13 else 1000) for index in range(30)]
    records = encode_dialog_inputs(topics, turns[:20]) + encode_dialog_inputs(topics, turns[20:])
    run_with_publisher(
        settings, lambda publisher: publish_or_dead_letter(publisher, topics, records)
    )
    published = read_partition(settings, topics.dialogs)
    stored = [turn for record in published for turn in STEP_LOG.decode(record.value)]
    assert stored == turns[:13] + turns[14:]
    [letter] = read_dead_letters(settings)
    assert "Kafka rejected" in letter.reason and letter.source.startswith(topics.dialogs)


def test_a_gateway_refuses_the_request_and_serves_the_next(settings, admin):
    async def submit_turns():
        runtime = ClusterRuntime(settings, admin, set)
        async with runtime.running():
            with pytest.raises(UnavailableError, match="Kafka rejected"):
                await runtime.submit([make_turn(0, 15_000)])
            await runtime.submit([make_turn(1, 10)])

    asyncio.run(submit_turns())
