import json
import subprocess
import sys

from tests.support.dialogs import write_dialogs
from tests.support.server import run_turnwatch

CONTRACT = {
    *("dialog_id", "turn", "risk", "handoff_probability", "transferable", "satisfaction"),
    *("completion", "nps", "category", "reasons", "handoff", "model_version"),
}


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "turnwatch", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "river", "faust", "fastapi", "numpy", "pydantic"}


def test_score_writes_one_line_per_turn_in_the_files_order(tmp_path):
    dialogs = write_dialogs(tmp_path / "d.jsonl")
    result = run_turnwatch("score", tmp_path / "d.jsonl", "--json")
    scores = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(score["dialog_id"], score["turn"]) for score in scores] == [
        (dialog["dialog_id"], turn) for dialog in dialogs for turn in range(len(dialog["turns"]))
    ]
    assert all(score.keys() >= CONTRACT and 0 <= score["risk"] <= 1 for score in scores)


def test_score_prints_a_table_in_which_ids_stay_text(tmp_path):
    dialog = {"dialog_id": "[/bold]", "turns": [{"role": "user", "text": "hello"}]}
    (tmp_path / "d.jsonl").write_text(json.dumps(dialog))
    assert "[/bold]" in run_turnwatch("score", tmp_path / "d.jsonl").stdout


def test_a_bad_line_gives_status_2_and_nothing_is_sent(tmp_path):
    path = tmp_path / "d.jsonl"
    bad_line = len(write_dialogs(path)) + 1
    with path.open("a") as file:
        file.write('{"dialog_id": "x", "turns": [{"role": "user", "asr_confidence": 7}]}\n')
    for command in (["score"], ["replay", "--token", "unused"]):
        result = run_turnwatch(*command, path)
        assert result.returncode == 2
        assert f"line {bad_line}:" in result.stderr
        assert "asr_confidence" in result.stderr
