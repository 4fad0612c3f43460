import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from turnwatch.cli.options import resolve_model_directory
from turnwatch.cli.train import commands
from turnwatch_core.errors import InputError
from turnwatch_inference.manifest import STARTER


@pytest.fixture(autouse=True)
def write_exports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, heading, words in (
        ("train", "resolved", ["yes", "yes", "no"]),
        ("dev", "resolved", ["yes", "no"]),
        ("good", "resolved", ["yes"]),
        ("odd", "success", ["yes", "no"]),
    ):
        rows = [f"{index},user,{name} {word},{word}" for index, word in enumerate(words * 4)]
        Path(f"{name}.csv").write_text("\n".join([f"dialog,role,text,{heading}", *rows]))


def run_train(arguments):
    return CliRunner().invoke(commands, [*arguments.split(), "--out", "m"], catch_exceptions=False)


def test_the_command_counts_the_labels_and_names_the_fields_of_a_score():
    result = run_train("train.csv --dev dev.csv")  # whose ids are the training file's too
    assert "4 failing dialogs, 8 good, 0 unknown" in result.stderr
    assert "It predicts risk, completion." in result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("odd.csv", "--layout outcome=HEADING"),
        ("train.csv --dev train.csv", "12 of the --dev dialogs are also"),
        ("train.csv --dev odd.csv", "--dev needs both"),
        ("train.csv --dev good.csv", "--dev needs both"),
        ("train.csv --dev dev.csv --encoder ./nowhere", "no such directory"),
    ],
)
def test_mistakes_are_named_and_leave_no_directory(arguments, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        run_train(arguments)
    assert not Path("m").exists()


def test_starter_names_the_starter_unless_a_model_has_that_name():
    (local_model := Path("starter")).mkdir()
    assert resolve_model_directory("starter") == STARTER
    (local_model / "model.json").touch()
    assert resolve_model_directory("starter") == local_model
