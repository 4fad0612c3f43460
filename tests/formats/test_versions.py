"""Reading what an earlier or a later release wrote."""

from typing import Literal

import msgspec
import pytest
from msgspec import Struct

from turnwatch_core.formats import Format, NewerFormatError, split_batch


class Job(Struct, tag="job"):
    seconds: float
    state: Literal["open", "closed"] = "open"


class Pause(Struct, tag="pause"):
    pass


def add_tags(minutes):
    return [{"type": "job", "minutes": value} for value in minutes]


def convert_to_seconds(jobs):
    return [{"type": "job", "seconds": 60 * job["minutes"]} for job in jobs]


JOBS = Format("the jobs", list[Job | Pause], version=3, migrations=[add_tags, convert_to_seconds])


@pytest.mark.parametrize(
    "stored",
    [
        b'{"format":1,"data":[2]}',
        b'{"format":2,"data":[{"type":"job","minutes":2}]}',
        b'{"format":3,"data":[{"type":"job","seconds":120,"added_later":1}]}',
    ],
)
def test_every_older_version_is_read(stored):
    assert JOBS.decode(stored) == [Job(120)]


def test_a_new_version_needs_its_migration():
    with pytest.raises(ValueError, match="version=3 needs 2 migrations"):
        Format("the jobs", list[Job], version=3, migrations=[add_tags])


@pytest.mark.parametrize(
    "stored",
    [
        b'{"format":4,"data":[]}',
        b'{"format":3,"data":[{"type":"pause"},{"type":"private"}]}',
        b'{"format":3,"data":[{"type":"job","seconds":1,"state":"private"}]}',
    ],
)
def test_a_newer_version_type_or_value_asks_for_an_upgrade(stored):
    with pytest.raises(NewerFormatError, match="upgrade") as raised:
        JOBS.decode(stored)
    assert "private" not in str(raised.value)


@pytest.mark.parametrize(
    "stored", [b"{", b'{"format":0,"data":[]}', b'{"format":3,"data":[{"type":"job"}]}']
)
def test_malformed_data_is_not_taken_for_a_newer_format(stored):
    with pytest.raises(msgspec.DecodeError):
        JOBS.decode(stored)


def test_a_split_batch_keeps_its_version():
    parts = split_batch(b'{"format":1,"data":[1,2]}')
    assert list(map(JOBS.decode, parts)) == [[Job(60)], [Job(120)]]
