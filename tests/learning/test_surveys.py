import gzip

import pytest

from tests.learning.test_backtest import build_dialog
from turnwatch.cli.surveys import join_survey
from turnwatch_core.errors import InputError
from turnwatch_core.events import Labels
from turnwatch_core.files import Layout
from turnwatch_core.files.surveys import read_survey

EXPECTED = {"a": Labels(satisfaction="unsatisfied"), "007": Labels(satisfaction="satisfied")}


@pytest.mark.parametrize(
    ("name", "content", "layout"),
    [
        ("s.csv", b"dialog_id,csat\na,1\n007,5\n", []),
        ("s.csv", b"id,rating\na,1\n007,5", []),
        (
            "s.csv",
            b"\xef\xbb\xbfSurvey\r\nConversation ID;Stars\r\na;2,0\r\nb;\r\n\r\n007;4\r\n",
            [],
        ),
        ("s.tsv.gz", gzip.compress(b"chat id\tscore\na\t5\n007\t5\na\t1\nb\tn/a\n", mtime=0), []),
        (
            "s.csv",
            "Fall,Note\na,1\n007,5".encode("utf-16"),
            ["dialog_id=Fall", "csat=Note", "encoding=utf-16"],
        ),
    ],
)
def test_a_survey_is_read_however_it_was_saved(tmp_path, name, content, layout):
    (path := tmp_path / name).write_bytes(content)
    assert read_survey(path, Layout.parse(layout)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("dialog_id,comment\na,fine\n", "no column for outcome"),
        ("name,rating\na,1\n", "no column for dialog_id"),
        ("dialog_id,rating\na,4\nb,9\n", "row 3: a CSAT rating runs from 1 to 5"),
        ("dialog_id,rating\n,4\n", "row 2: the dialog id is empty"),
        ("dialog_id,rating\na,\n", "no row has a label"),
    ],
)
def test_a_bad_survey_is_refused_with_its_cause(tmp_path, content, cause):
    (path := tmp_path / "s.csv").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_survey(path)


def test_a_survey_labels_the_dialogs_of_a_file_and_must_match_some(tmp_path):
    (path := tmp_path / "s.csv").write_text("dialog_id,Q1\na,1\n")
    layout, dialogs = ["text=Body", "labels.csat=Q1"], [build_dialog(name, [0]) for name in "ab"]
    assert [dialog.failed for dialog in join_survey(dialogs, path, layout)] == [True, None]
    with pytest.raises(InputError, match="none of its 1 ids"):
        list(join_survey(dialogs[1:], path, layout))
