import csv
import gzip
import json
import re
import tracemalloc
from contextlib import suppress
from datetime import UTC, datetime

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnwatch_core.errors import InputError
from turnwatch_core.files import Layout, read_dialogs

START = datetime(2027, 1, 14, 9, 30, tzinfo=UTC).timestamp()
CLEAN = """\
dialog_id,role,text,timestamp,asr_confidence,handoff,outcome
7,user,"Hello, café?",2027-01-14T09:30:00Z,0.5,0,
7,bot,Sorry,2027-01-14T09:30:05Z,,1,not_solved
"""


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", layout=()):
        if isinstance(content, list):
            content = "\n".join(map(json.dumps, content))
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_dialogs(path, Layout.parse(layout)))

    return read


def get_texts(dialogs):
    return {dialog.dialog_id: [turn.text for turn in dialog.turns] for dialog in dialogs}


def test_a_table_gives_turns_and_labels(read):
    [dialog] = read(CLEAN)
    assert [
        (turn.role, turn.text, turn.timestamp, turn.asr_confidence) for turn in dialog.turns
    ] == [
        ("user", "Hello, café?", START, 0.5),
        ("bot", "Sorry", START + 5, None),
    ]
    assert [label.handoff for label in dialog.turn_labels] == [0, 1]
    assert dialog.labels.outcome == "not_solved"


def test_an_irregular_export_reads_like_a_clean_one(read):
    irregular = (
        "\ufeffChats, January\r\n\r\n"
        "Conversation ID;SPEAKER;Message;Date;Time;ASR confidence;Handoff;Resolved\r\n"
        "7;Assistant;Sorry;14.01.2027;09:30:05;n/a;yes;No\r\n;;;\r\n"
        "7 ;Customer;Hello, café?;14.01.2027;09:30;0,5;FALSE\r\n"
    )
    assert read(irregular) == read(CLEAN)


def test_a_workbook_reads_like_a_csv_file(read, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet("Chats")
    sheet.append([])
    sheet.append(next(csv.reader([CLEAN.splitlines()[0]])))
    sheet.append([7, "user", "Hello, café?", datetime(2027, 1, 14, 9, 30), 0.5, False])
    sheet.append([7, "bot", "Sorry", datetime(2027, 1, 14, 9, 30, 5), None, 1, "not solved"])
    workbook.save(tmp_path / "a.xlsx")
    assert list(read_dialogs(tmp_path / "a.xlsx")) == read(CLEAN)

    workbook.copy_worksheet(sheet)
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="--layout sheet="):
        list(read_dialogs(tmp_path / "a.xlsx"))
    assert list(read_dialogs(tmp_path / "a.xlsx", Layout(sheet="Chats"))) == read(CLEAN)


def test_a_layout_names_columns_speakers_and_the_encoding(read):
    export = "Vorgang;Wer;Inhalt;Status;CSAT\n1;Kunde;Grüße;offen;\n1;System;x;offen;2\n"
    layout = ["dialog_id=Vorgang", "role=Wer", "text=Inhalt", "status=", "user=Kunde"]
    [dialog] = read(export.encode("cp1252"), layout=[*layout, "skip=System", "encoding=cp1252"])
    assert [(turn.role, turn.text) for turn in dialog.turns] == [("user", "Grüße")]
    assert dialog.labels.satisfaction == "unsatisfied"


@pytest.mark.parametrize(
    ("cell", "layout"),
    [
        ("2027-01-14 10:30:00+01:00", []),
        ("2027-01-14 10:30", ["timezone=Europe/Berlin"]),
        ("14/01/2027 09:30", []),
        ("1/14/27 9:30 AM", []),
        ("2027/01/14 09:30:00 UTC", []),
        ("Thu, 14 Jan 2027 09:30:00 GMT", []),
        ("January 14, 2027 at 9:30am", []),
        ("1799919000", []),
        ("1799919000000", []),
        ("1799919000000000", []),
        ("1799919000000000000", []),
        ("20270114093000", []),
        ("202701140930", []),
        ("2027-01-14 10:30:00 GMT+1", []),
        ("14.01.2027 04:30 UTC-05:00", []),
        ("Thu Jan 14 2027 10:30:00 GMT+0100 (Central European Standard Time)", []),
        ("2027-01-14 10:30 CET", ["timezone=Europe/Berlin"]),
        ("46401.3958333333", []),
    ],
)
def test_spellings_of_one_moment(read, cell, layout):
    [dialog] = read(f"dialog;role;text;time\n1;user;hi;{cell}", layout=layout)
    assert dialog.turns[0].timestamp == START


def test_a_date_in_eight_digits_is_no_count_of_seconds(read):
    [dialog] = read("dialog,role,text,date\n1,user,hi,20270114")
    assert dialog.turns[0].timestamp == START - 9.5 * 3600


def test_a_later_row_decides_the_date_order(read):
    first, _ = read("dialog,role,text,time\n1,user,a,01/02/2027\n2,user,b,01/13/2027")
    assert first.turns[0].timestamp == datetime(2027, 1, 2, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "rows",
    [
        ["1,user,c,2027-01-14 09:31", "1,bot,b,2027-01-14 09:30", "1,user,a,2027-01-14 09:30"],
        ["1,user,a,1", "1,user,c,3", "1,bot,b,2"],
        ["1,user,a,23:59:50", "1,bot,b,23:59:59", "1,user,c,00:00:04"],
        ["1,user,a,2027-01-14 09:30", "1,bot,b,", "1,user,c,2027-01-14 09:31"],
    ],
)
def test_rows_are_put_in_order(read, rows):
    assert get_texts(read("\n".join(["dialog,role,text,time", *rows]))) == {"1": ["a", "b", "c"]}


def test_rows_keep_their_order_when_one_sides_clock_is_behind(read):
    rows = [f"1,bot,b{index},{200 + index}\n1,user,u{index},{20 + index}" for index in range(3)]
    texts = get_texts(read("\n".join(["dialog,role,text,time", *rows])))
    assert texts == {"1": ["b0", "u0", "b1", "u1", "b2", "u2"]}


def test_one_id_on_two_messages_is_two_turns_and_on_one_message_one(read):
    [dialog] = read("dialog,role,text,turn_id\nd,user,a,1\nd,bot,b,1\nd,user,a,1\nd,user,a,")
    assert [turn.text for turn in dialog.turns] == ["a", "b", "a"]
    assert len({turn.turn_id for turn in dialog.turns}) == 3


def test_a_dialog_files_order_overrides_its_times(read):
    turns = [{"role": "user", "text": "a", "offset": 5}, {"role": "bot", "text": "b", "offset": 4}]
    line = json.dumps({"dialog_id": 1, "channel": "ivr", "turns": turns})
    [dialog] = read(gzip.compress(line.encode()), "a.jsonl.gz")
    assert [(turn.text, turn.timestamp, turn.channel) for turn in dialog.turns] == [
        ("a", 5, "ivr"),
        ("b", 5, "ivr"),
    ]
    assert dialog.relative_time
    assert read(json.dumps([json.loads(line)], indent=2), "a.json") == [dialog]


def test_events_may_be_interleaved_late_and_repeated(read):
    def turn(dialog_id, text, seconds):
        fields = {"role": "user", "text": text, "turn_id": text, "timestamp": START + seconds}
        return {"dialog_id": dialog_id} | fields

    events = [turn("x", "a", 0), turn("y", "a", 0), turn("x", "c", 2), turn("x", "b", 1)]
    events += [turn("x", "a", 3), {"type": "end", "dialog_id": "x", "nps": 2}]
    dialogs = read([*events, {"type": "feedback", "dialog_id": "x", "nps": 3}], "a.jsonl")
    assert get_texts(dialogs) == {"x": ["a", "b", "c"], "y": ["a"]}
    assert dialogs[1].labels.nps == 3


def test_text_is_masked_as_in_live_traffic(read):
    assert get_texts(read("dialog,role,text\n1,user,4111 1111 1111 1111")) == {"1": ["[card]"]}


DIALOG = {"dialog_id": "d", "turns": [{"role": "user"}]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", "\n", "holds no dialogs"),
        ("a.jsonl", [DIALOG, DIALOG], "line 2: the same `dialog_id` as line 1"),
        ("a.jsonl", [DIALOG | {"turns": [{"role": "user"}, {"role": 1}]}], "turn 1: field `role`"),
        ("a.jsonl", [DIALOG | {"turns": [{"role": "bot", "offset": -1}]}], "field `offset`"),
        ("a.jsonl", [DIALOG | {"labels": {"nps": 11}}], "line 1: field `nps`"),
        ("a.jsonl", [DIALOG, 3], "line 2: expected a JSON object"),
        ("a.jsonl", [{"dialog_id": "d"}], "missing required field `role`"),
        (
            "a.jsonl.gz",
            gzip.compress(json.dumps(DIALOG).encode(), mtime=0)[:-9],
            "not a whole gzip file",
        ),
        ("a.xlsx", "text", "not a workbook"),
        ("a.csv", b"dialog,role,text\n1,user,caf\xe9", "--layout encoding="),
        ("a.csv", "dialog,role,words\n1,user,a", "--layout text=HEADING"),
        ("a.csv", "dialog,role,message,body\n1,user,a,b", "'message' and 'body'"),
        ("a.csv", "dialog,role,text\n1,Pat,a", "row 2: column 'role': who is 'Pat'?"),
        ("a.csv", "dialog,role,text\n1,user,a, b", "row 2 has 4 cells"),
        ("a.csv", 'dialog,role,text\n1,user,"a\n1,bot,b', "row 2: unexpected end of data"),
        ("a.csv", "dialog,role,text\n1.2345E+17,user,a", "rounded this id"),
        ("a.csv", "dialog,role,text,time\n1,user,a,01/02/2027", "dates=day-first"),
        ("a.csv", "dialog,role,text,time\n1,user,a,14 Jan 09:30", "as a time"),
        ("a.csv", "dialog,role,text,time\n1,user,a,2027-01-14 09:30 CET", "--layout timezone="),
        ("a.csv", "dialog,role,text,time\n1,user,a,1e999", "as a time"),
        ("a.txt", [DIALOG], "this is JSON"),
        ("a.csv", "dialog,role,text,nps\n1,user,a,me@example.com", "'[email]' is not a number"),
    ],
)
def test_bad_files_get_a_message_that_names_the_cause(read, name, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(content, name)


@pytest.mark.parametrize(
    "setting", ["text", "colour=red", "dates=x", "timezone=..", "encoding=hex"]
)
def test_bad_layouts_are_rejected(setting):
    with pytest.raises(InputError, match="--layout"):
        Layout.parse([setting])


def test_a_missing_file_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        list(read_dialogs(tmp_path / "absent.csv"))


def test_a_large_table_streams_with_progress(tmp_path):
    path = tmp_path / "a.csv"
    rows = (f"{row // 50},user,{'word ' * 100}\n" for row in range(10_000))
    path.write_text("dialog,role,text\n" + "".join(rows))
    shares = []
    tracemalloc.start()
    turns = sum(len(dialog.turns) for dialog in read_dialogs(path, progress=shares.append))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert turns == 10_000
    assert peak < path.stat().st_size / 10
    assert shares == sorted(shares) and shares[0] < 0.1 and shares[-1] == 1


SCALARS = st.sampled_from([None, True, 0, -1, 1e300, "", "d", "user", "bot", "end", "2027-01-14"])
KEYS = st.sampled_from(
    [
        "dialog_id",
        "turns",
        "role",
        "text",
        "offset",
        "timestamp",
        "labels",
        "type",
        "turn_id",
        "nps",
    ]
)
JSON = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner)
)
OBJECTS = st.dictionaries(KEYS, JSON, max_size=3)
TURNS = OBJECTS.map(lambda fields: {"dialog_id": "d", "role": "user"} | fields)
DIALOGS = st.builds(
    lambda turns, fields: DIALOG | {"turns": turns} | fields, st.lists(TURNS), OBJECTS
)
CELLS = st.text('0123456789/.:-+ ,;"TZeEamp%\n', max_size=22)
TABLES = st.lists(st.tuples(CELLS, CELLS), max_size=3).map(
    lambda rows: "dialog;role;text;time;csat\n" + "".join(f"1;bot;a;{a};{b}\n" for a, b in rows)
)
FILES = st.tuples(st.just("a.csv"), TABLES) | st.tuples(
    st.just("a.jsonl"),
    st.lists(TURNS | DIALOGS | JSON, max_size=3).map(
        lambda records: "\n".join(map(json.dumps, records))
    ),
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(FILES)
def test_any_file_is_read_in_order_or_rejected(tmp_path_factory, file):
    path = tmp_path_factory.getbasetemp() / file[0]
    path.write_text(file[1])
    with suppress(InputError):
        for dialog in read_dialogs(path):
            times = [turn.time for turn in dialog.turns]
            assert times == sorted(times)
            assert len({turn.turn_id for turn in dialog.turns}) == len(dialog.turn_labels) > 0
