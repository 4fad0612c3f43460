"""A row that ClickHouse will never accept must neither stop the others nor be lost."""

import json
import time

import pytest
from msgspec.structs import replace

from turnwatch_core.errors import UnavailableError
from turnwatch_core.events import Turn
from turnwatch_core.records import Attention, DeadLetter, DialogStatus, Erased, ScoredTurn
from turnwatch_core.scoring import Prediction
from turnwatch_storage.subjects import list_customer_dialogs
from turnwatch_storage.writer import Writer

EPISODE = int(time.time())


def build_turn(dialog_id, text="hello", **fields):
    return ScoredTurn(Turn(dialog_id, "user", text, "1", arrival=EPISODE), EPISODE, **fields)


def list_dead_letters(database):
    return database.select(DeadLetter, "SELECT * FROM dead_letters FINAL")


@pytest.mark.parametrize(
    "fields",
    [
        {"position": -1},
        {"revision": 1.5},
        {"handoff": "perhaps"},
        {"prediction": Prediction(0.5, reasons=3)},
        {"prediction": Prediction(0.5, satisfaction=[1])},
        {"text": "forbidden marmalade"},
    ],
    ids=repr,
)
def test_a_rejected_row_becomes_one_dead_letter(database, caplog, fields):
    database.execute("ALTER TABLE turns ADD CONSTRAINT c CHECK ifNull(text, '') NOT LIKE 'forb%'")
    records = [build_turn(f"good-{index}") for index in range(20)]
    records.insert(7, build_turn("bad", **{"text": "marmalade"} | fields))
    for _ in range(2):  # as after a restart
        Writer(database).write([*records, DialogStatus("bad", EPISODE, EPISODE, EPISODE)])

    assert database.execute("SELECT count() FROM turns FINAL") == [(20,)]
    assert database.execute("SELECT count() FROM dialogs FINAL") == [(1,)]
    [letter] = list_dead_letters(database)
    assert letter.source == "turns"
    assert "marmalade" in json.loads(letter.value)["text"]
    assert letter.letter_id in caplog.text
    assert "marmalade" not in caplog.text + letter.reason


def test_a_batch_may_span_any_number_of_partitions(database):
    turns = [replace(build_turn("d"), episode=EPISODE - week * 7 * 86_400) for week in range(120)]
    Writer(database).write(turns)
    assert database.execute("SELECT count() FROM turns FINAL") == [(120,)]
    assert list_dead_letters(database) == []


def test_erasure_covers_dead_letters(database):
    erased, kept = build_turn("erased", position=-1), build_turn("kept", position=-1)
    erased.event.customer_id = "customer"
    Writer(database).write([erased, kept])
    assert list_customer_dialogs(database, ["customer"]) == ["erased"]
    Writer(database).write([Erased("erased", EPISODE)])
    [letter] = list_dead_letters(database)
    assert json.loads(letter.value)["dialog_id"] == "kept"


def test_a_failure_that_an_operator_can_repair_is_retried_and_drops_nothing(database):
    database.execute("RENAME TABLE attention TO renamed")
    with pytest.raises(UnavailableError):
        Writer(database).write([Attention("d", EPISODE)])
    assert list_dead_letters(database) == []
