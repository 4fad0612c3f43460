import time

import pytest

from tests.support.pipeline import Pipeline, make_bot_turn, make_end, make_feedback, make_user_turn
from turnwatch_core.errors import InputError
from turnwatch_core.events import Labels, Turn
from turnwatch_core.journal import LogRow
from turnwatch_core.records import ScoredTurn
from turnwatch_storage.database import Database
from turnwatch_storage.journal import LogFile, TableJournal
from turnwatch_storage.queries import Queries
from turnwatch_storage.schema import migrate
from turnwatch_storage.writer import TABLES, Writer

HOSTILE = 'it\'s "%(id)s" \\ {x:String} \t\n; DROP TABLE turns -- 日本語 😀\x00'


@pytest.fixture
def pipeline():
    return Pipeline(now=time.time() - 60)


def write_records(database, pipeline):
    for _ in range(2):  # at least once
        Writer(database).write(pipeline.records)
    return Queries(database, idle_seconds=900)


@pytest.mark.parametrize(("row_type", "table"), TABLES.items())
def test_every_field_has_a_column(database, row_type, table):
    fields = set(row_type.__struct_fields__) - {"source_dialog_id"}
    if row_type is ScoredTurn:
        score = ScoredTurn(Turn("d", "user"), 0).format_score()
        fields = {*Turn.__struct_fields__, *score} - {"final", "stamps", "categories", "resent"}
    elif "labels" in fields:
        fields = fields - {"labels"} | set(Labels.__struct_fields__)
    assert fields <= {name for name, *_ in database.execute(f"DESCRIBE {table}")}


def test_text_stays_text(database, pipeline):
    dialog_id = "o'brien\\%s"
    pipeline.send(make_user_turn(f"risk 0.9 {HOSTILE}", dialog_id))
    queries = write_records(database, pipeline)
    [dialog] = queries.list_open_dialogs(10)
    assert [turn["text"] for turn in queries.get_transcript(dialog_id, dialog.episode)] == [
        f"risk 0.9 {HOSTILE}"
    ]
    assert queries.list_handoffs(10, dialog_id) == pipeline.get_handoffs()


def test_reads_see_each_turn_once_and_in_its_final_position(database, pipeline):
    pipeline.send(*(make_bot_turn(str(n), timestamp=n) for n in range(2, 50)))
    pipeline.send(make_user_turn("47.5", timestamp=47.5), make_user_turn("1.0", timestamp=1))
    turns = write_records(database, pipeline).get_transcript("d", int(pipeline.now))
    assert [float(turn["text"]) for turn in turns] == sorted([*range(1, 50), 47.5])
    assert [turn["turn"] for turn in turns] == [None, *range(49)]
    assert turns[0]["risk"] is None


def test_the_ranking_holds_open_dialogs_by_their_latest_risk(database, pipeline):
    pipeline.send(
        make_user_turn("risk 0.9", "calmed"),
        make_user_turn("risk 0.5", "steady"),
        make_user_turn("risk 1", "over"),
    )
    pipeline.send(make_user_turn("risk 0.2", "calmed"), make_end("over"))
    ranking = write_records(database, pipeline).list_open_dialogs(10)
    assert [(dialog.dialog_id, dialog.risk) for dialog in ranking] == [
        ("steady", 0.5),
        ("calmed", 0.2),
    ]


def test_labels_merge_and_reach_their_episode_however_late(database):
    pipeline = Pipeline(now=time.time() - 86_400)
    episode = int(pipeline.now)
    pipeline.send(make_user_turn(), make_end(outcome="solved", nps=9), make_feedback(nps=8))
    pipeline.advance_clock(50_000)
    pipeline.send(make_feedback(satisfaction="met"))
    pipeline.advance_clock(10)
    pipeline.send(make_user_turn())
    queries = write_records(database, pipeline)
    assert queries.get_labels("d", episode) == Labels(outcome="solved", satisfaction="met", nps=8)
    assert queries.get_labels("d", int(pipeline.now)) == Labels()


def test_retention_deletes_what_is_older(database):
    pipeline = Pipeline(now=time.time() - 10 * 86_400)
    pipeline.send(make_user_turn(dialog_id="old"))
    pipeline.advance_clock(9 * 86_400)
    pipeline.send(make_user_turn(dialog_id="new"))
    write_records(database, pipeline)
    migrate(database, retention_days=5)
    assert database.execute("SELECT DISTINCT dialog_id FROM turns") == [("new",)]


def test_interrupted_migrations_can_be_repeated(database, pipeline):
    pipeline.send(make_user_turn())
    queries = write_records(database, pipeline)
    database.execute("TRUNCATE TABLE migrations")
    migrate(database, retention_days=90)
    assert len(queries.list_open_dialogs(10)) == 1


def test_a_database_from_a_newer_release_is_rejected(database):
    database.insert("migrations", [{"name": "9999_future.sql"}])
    with pytest.raises(InputError, match="newer"):
        migrate(database, retention_days=90)


def test_an_old_server_is_rejected_before_any_migration(clickhouse_url, monkeypatch):
    monkeypatch.setattr("turnwatch_storage.schema.MIN_SERVER_VERSION", (99, 1))
    database = Database(clickhouse_url)
    with pytest.raises(InputError, match=r"upgrade it to 99\.1 or later"):
        migrate(database, retention_days=90)
    assert database.execute("SHOW TABLES") == []


def test_a_journal_recovers_its_checkpoint_and_what_followed(database, tmp_path):
    def reopen_journal(log_name):
        return TableJournal(database, LogFile(tmp_path / "logs"), log_name)

    journal, rows = reopen_journal("a"), [LogRow(n, 1.5, f"é {n}".encode()) for n in range(4)]
    assert journal.load_checkpoint() == (-1, {})
    assert journal.read_rows() == []
    for row in rows:
        journal.append(row)
    journal.save_checkpoint(0, {"kept": b"1", "deleted": b"1"})
    journal.save_checkpoint(1, {"deleted": None, "new": b"2"})
    journal.trim_log(1)
    assert reopen_journal("a").load_checkpoint() == (1, {"kept": b"1", "new": b"2"})
    assert reopen_journal("a").read_rows() == rows[2:]
    assert reopen_journal("b").load_checkpoint() == (-1, {})
    assert reopen_journal("b").read_rows() == []
    on_disk = b"".join(path.read_bytes() for path in tmp_path.glob("logs*"))
    assert [row.payload in on_disk for row in rows] == [False, False, True, True]


@pytest.mark.parametrize("value", [bytes(range(256)), b"\xff", b"\0", "é".encode() + b"\0"])
def test_a_checkpoint_may_hold_any_bytes(database, tmp_path, value):
    journal = TableJournal(database, LogFile(tmp_path / "logs"), "a")
    journal.save_checkpoint(0, {"clé": value})
    assert journal.load_checkpoint() == (0, {"clé": value})
