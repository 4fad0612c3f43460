"""Whatever part of their writes crashed or frozen workers get out, a checkpoint is exact."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnwatch_core.errors import InputError
from turnwatch_streams.runtime.cluster import checkpoints as module
from turnwatch_streams.runtime.cluster.checkpoints import PartitionCheckpoints


def get_change(offset):
    generator = random.Random(offset)
    return {f"key{generator.randrange(6)}": generator.choice([None, generator.randbytes(40)])}


def get_expected_state(offset):
    merged = {key: value for earlier in range(offset) for key, value in get_change(earlier).items()}
    return {key: value for key, value in merged.items() if value is not None}


class Owner:
    """A worker that believes the partition is its own. Each `step` is one write to Kafka."""

    def __init__(self, changelog):
        self.checkpoints = PartitionCheckpoints(dict(changelog), 0)
        self.step = self._generate_writes(changelog).__next__

    def _generate_writes(self, changelog):
        while True:
            offset = self.checkpoints.head.offset
            pending = self.checkpoints.prepare_checkpoint(offset + 1, get_change(offset))
            for key, piece in pending.pieces.items():
                changelog[key] = piece
                yield
            for key in pending.obsolete:
                changelog.pop(key, None)
                yield
            self.checkpoints.mark_stored(pending)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 30)), max_size=12))
def test_rival_owners_never_corrupt_the_state(schedule):
    changelog, owners = {}, {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_PIECE_BYTES", 50)
        for owner_index, write_count in schedule:
            owner = owners[owner_index] = owners.get(owner_index) or Owner(changelog)
            for _ in range(write_count):
                owner.step()
                found = PartitionCheckpoints(changelog, 0)
                assert found.read_state() == get_expected_state(found.head.offset)
                snapshots = (rival.checkpoints.head.chain.offset for rival in owners.values())
                assert found.head.offset >= max(snapshots)


def test_a_frozen_owner_that_wakes_does_not_set_its_successor_back():
    changelog = {}
    frozen = Owner(changelog)
    for _ in range(10):
        frozen.step()
    successor = Owner(changelog)
    for _ in range(200):
        successor.step()
    reached = PartitionCheckpoints(changelog, 0).head
    for _ in range(30):
        frozen.step()
    assert PartitionCheckpoints(changelog, 0).head == reached


def test_deleted_state_leaves_the_table_which_stays_small():
    table = {}
    checkpoints = PartitionCheckpoints(table, 0)
    secret = random.Random(1).randbytes(200)  # incompressible, so it would show
    for offset in range(1, 500):
        changes = {"erased": secret if offset == 1 else None} | get_change(offset)
        checkpoints.mark_stored(checkpoints.prepare_checkpoint(offset, changes))
        assert offset > 1 or secret in b"".join(table.values())
    assert secret not in b"".join(table.values())
    assert len(table) < 30


def test_partitions_share_a_table():
    table = {}
    first, second = PartitionCheckpoints(table, 0), PartitionCheckpoints(table, 1)
    first.mark_stored(first.prepare_checkpoint(5, {"a": b"1"}))
    second.mark_stored(second.prepare_checkpoint(9, {"b": b"2"}))
    assert first.is_current()
    first.release_memory()
    assert (
        PartitionCheckpoints(table, 0).read_state(),
        PartitionCheckpoints(table, 1).read_state(),
    ) == ({}, {"b": b"2"})


def test_a_newer_format_is_refused():
    with pytest.raises(InputError, match="upgrade"):
        PartitionCheckpoints({b'{"format":2,"data":{}}': b""}, 0)
