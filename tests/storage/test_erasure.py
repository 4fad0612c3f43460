"""Erasure with several sinks, which write the same dialog from different Kafka partitions."""

import time

import pytest

from tests.support.planted import dump_tables
from turnwatch_core.errors import UnavailableError
from turnwatch_core.events import Labels, Turn
from turnwatch_core.learning.trace import Trace
from turnwatch_core.records import (
    Attention,
    DialogStatus,
    DialogTrace,
    Erased,
    Handoff,
    Labelled,
    ScoredTurn,
)
from turnwatch_storage.database import Database
from turnwatch_storage.writer import Writer

EPISODE = int(time.time())
SECRET = "marmalade"
TURN = Turn("d", "user", SECRET, "1", arrival=EPISODE)
HANDOFF = Handoff(
    handoff_id="h",
    dialog_id="d",
    episode=EPISODE,
    ordinal=0,
    turn=0,
    trigger="risk",
    requested_at=EPISODE,
    status="waiting",
    risk=0.9,
    recent_turns=[TURN],
)
RECORDS = [
    HANDOFF,
    ScoredTurn(TURN, EPISODE),
    DialogStatus("d", EPISODE, EPISODE, EPISODE, last_message=SECRET),
    Labelled("d", None, EPISODE, Labels(category=SECRET)),
    DialogTrace("d", EPISODE, None, Trace(prompt=SECRET)),
    Attention("d", EPISODE, claimed_by=SECRET),
]


class RacingDatabase(Database):
    """Another sink erases the dialog after this one's check, and just before its insert."""

    fails_after_insert = False

    def __init__(self, url):
        super().__init__(url)
        self._other_sink = Writer(Database(url))

    def insert(self, table, rows):
        self._other_sink.write([Erased("d", EPISODE)])
        super().insert(table, rows)
        if self.fails_after_insert:
            raise UnavailableError("connection lost")


@pytest.fixture
def find_secret(database, clickhouse_url):
    return lambda: {name for name, rows in dump_tables(clickhouse_url).items() if SECRET in rows}


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: type(record).__name__)
def test_an_insert_that_races_with_an_erasure_is_deleted(clickhouse_url, find_secret, record):
    Writer(RacingDatabase(clickhouse_url)).write([record])
    assert find_secret() == set()


def test_a_racing_insert_is_deleted_by_the_replay_after_a_crash(
    database, clickhouse_url, find_secret
):
    racing = RacingDatabase(clickhouse_url)
    racing.fails_after_insert = True
    with pytest.raises(UnavailableError):
        Writer(racing).write([HANDOFF])
    assert find_secret() == {"handoffs"}
    Writer(database).write([HANDOFF])
    assert find_secret() == set()


def test_an_erasure_is_noticed_when_a_duplicate_has_just_been_merged(database, find_secret):
    sink, other_sink = Writer(database), Writer(database)
    for _ in range(2):
        other_sink.write([Erased("earlier", EPISODE)])
    sink.write([Attention("unrelated", EPISODE)])
    database.execute("OPTIMIZE TABLE erasures FINAL")
    other_sink.write([Erased("d", EPISODE)])
    sink.write(RECORDS)
    assert find_secret() == set()


def test_a_later_episode_survives_the_replay_of_an_erased_one(database, find_secret):
    later = ScoredTurn(TURN, EPISODE + 1)
    for _ in range(2):
        Writer(database).write([*RECORDS, Erased("d", EPISODE), later])
    assert find_secret() == {"turns"}
    assert database.execute("SELECT DISTINCT episode FROM turns") == [(EPISODE + 1,)]


def test_another_bots_late_labels_are_spared(database):
    first, second = EPISODE - 100, EPISODE - 50
    labels = [
        Labelled("d", None, arrival + 0.123456, Labels(category=category), bot_id=bot_id)
        for arrival, bot_id, category in [
            (first + 1, None, "before the erased dialog"),
            (second + 1, "kept", "names its bot"),
            (second + 2, "erased", SECRET),
            (second + 3, None, SECRET),
        ]
    ]
    dialogs = [
        DialogStatus("d", episode, episode, episode, bot_id=bot_id)
        for episode, bot_id in [(first, "kept"), (second, "erased")]
    ]
    Writer(database).write([*dialogs, *labels])
    for _ in range(2):
        Writer(database).write([Erased("d", EPISODE, [first])])
    assert database.execute("SELECT category FROM labels ORDER BY arrival") == [
        ("before the erased dialog",),
        ("names its bot",),
    ]
