"""Clients that break: they are replaced, or they end the process."""

import asyncio
import uuid

import pytest
import uvloop
from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest

from tests.support.server import wait_until
from turnwatch_core.errors import UnavailableError
from turnwatch_core.settings import Settings
from turnwatch_streams.runtime.cluster.admin import Admin
from turnwatch_streams.runtime.cluster.client import translate_kafka_errors
from turnwatch_streams.runtime.cluster.consumer import GroupConsumer


@pytest.mark.parametrize("loop_iterations", range(4))
def test_a_request_on_a_closed_socket_is_a_transient_error(broker, loop_iterations):
    async def send_request():
        host, _, port = broker.address.partition(":")
        connection = await create_conn(host, int(port))
        connection._writer.transport.abort()
        for _ in range(loop_iterations):  # aiokafka notices only after a few
            await asyncio.sleep(0)
        with pytest.raises(UnavailableError), translate_kafka_errors():
            await connection.send(MetadataRequest([]))

    uvloop.run(send_request())


@pytest.fixture
def settings(broker):
    return Settings(kafka=broker.address, cluster={"prefix": f"test-{uuid.uuid4().hex[:8]}"})


def test_a_consumer_whose_metadata_task_has_ended_raises(settings):
    async def consume(topic):
        async def end_metadata_task(records):
            consumer._consumer._client._sync_task.cancel()

        consumer = GroupConsumer(settings, topic, [topic], end_metadata_task)
        async with asyncio.timeout(60):
            await consumer.run()

    with Admin(settings) as admin, pytest.raises(ExceptionGroup) as failure:
        admin.create_topics()
        uvloop.run(consume(admin.topics.turns))
    assert failure.group_contains(RuntimeError, match="metadata task has ended")


def test_an_admin_client_forgets_a_coordinator_that_has_gone(settings):
    with Admin(settings) as admin:
        wait_until(lambda: can_fetch_statuses(admin))
        coordinators = admin._client._manager.cluster._coordinators
        coordinators.update(dict.fromkeys(coordinators, 99))
        assert [can_fetch_statuses(admin), can_fetch_statuses(admin)] == [False, True]


def can_fetch_statuses(admin):
    try:
        return admin.fetch_statuses("group", [admin.topics.turns]) == {}
    except UnavailableError:
        return False
