"""What only the Kafka backend meets: unreliable delivery, other owners and expiry."""

import pytest

from tests.streams.runtime.backends import KafkaBackend

pytestmark = pytest.mark.anyio


async def deliver_offsets(reader, *offsets):
    for offset in offsets:
        await reader.deliver_record(offset)


async def test_repeats_are_ignored_and_a_gap_is_read_again():
    kafka = KafkaBackend()
    async with kafka.start_process() as process:
        await deliver_offsets(kafka.reader, 0, 1, 1, 0, 3, 4)
        await process.wait_for_offset(2)
        await process.log.send_commits()
        assert (process.adapter.machine.offsets, kafka.reader.seek_offsets) == ([0, 1], [0, 2])
        await deliver_offsets(kafka.reader, 2, 3, 4)
        await process.wait_for_offset(5)
        assert process.adapter.machine.offsets == [0, 1, 2, 3, 4]


async def test_a_partition_that_another_worker_has_advanced_is_restored_again():
    kafka = KafkaBackend()
    async with kafka.start_process() as frozen:
        await deliver_offsets(reader := kafka.reader, 0)
        await frozen.wait_for_offset(1)
        async with kafka.start_process() as other:
            await deliver_offsets(kafka.reader, 0, 1, 2)
            await other.wait_for_offset(3)
            await other.runner.suspend()
        await frozen.runner.suspend()
        await frozen.runner.resume({0})
        assert (frozen.adapter.machine.offsets, reader.seek_offsets[-1]) == ([0, 1, 2], 3)


async def test_expired_input_is_reported_and_passed(caplog):
    kafka = KafkaBackend()
    kafka.start_offset = 7
    async with kafka.start_process() as process:
        await deliver_offsets(kafka.reader, 7)
        await process.wait_for_offset(8)
    assert process.adapter.machine.offsets == [7]
    assert "7 records of turnwatch.dialogs expired" in caplog.text
