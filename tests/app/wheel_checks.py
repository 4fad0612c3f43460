"""Run by `make test-wheel`, in an environment that has the wheel and none of its extras."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.dialogs import write_dialogs
from tests.support.server import run_turnwatch

BILSTM_MODEL = Path(__file__).parent.parent / "formats" / "v1" / "model"


def test_the_installation_has_no_torch_and_is_under_its_size_limit():
    assert find_spec("torch") is None
    files = (path for path in Path(sys.prefix).rglob("*") if not path.is_symlink())
    assert sum(path.stat().st_size for path in files) < 1.5e9


def test_score_evaluate_and_backtest_run_without_torch(tmp_path):
    dialogs = write_dialogs(tmp_path / "dialogs.jsonl")
    scores = run_turnwatch("score", tmp_path / "dialogs.jsonl", "--json").stdout.splitlines()
    assert len(list(map(json.loads, scores))) == sum(len(dialog["turns"]) for dialog in dialogs)
    for command in "evaluate", "backtest":
        result = run_turnwatch(command, tmp_path / "dialogs.jsonl")
        assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "arguments", [("train", "--out", "model"), ("score", "--model", BILSTM_MODEL)]
)
def test_a_command_that_needs_torch_names_the_extra(tmp_path, arguments):
    write_dialogs(tmp_path / "dialogs.jsonl")
    result = run_turnwatch(*arguments, tmp_path / "dialogs.jsonl")
    assert result.returncode == 2
    assert '".[torch]"' in result.stderr
