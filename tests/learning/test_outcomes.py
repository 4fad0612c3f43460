"""What counts as the bot's failure: in files, in storage and after a live handoff."""

import random

import numpy as np
import pytest

from tests.learning.test_history import StoredPipeline
from tests.support.pipeline import (
    make_agent_turn,
    make_bot_turn,
    make_end,
    make_request,
    make_user_turn,
)
from turnwatch.cli import export
from turnwatch.services.learning.backtest import select_dialogs
from turnwatch_core.dialogs import Dialog, Handling, TurnLabels
from turnwatch_core.errors import InputError
from turnwatch_core.events import Labels, Turn
from turnwatch_core.files import read_dialogs
from turnwatch_core.learning.calibration import sigmoid
from turnwatch_inference.censoring import extract_bot_parts
from turnwatch_inference.training.challenge import split_dialogs
from turnwatch_inference.training.fitting import find_trained_until

SOLVED = {"outcome": "solved", "satisfaction": "satisfied"}


def describe_dialogs(dialogs):
    return {dialog.dialog_id: (len(dialog.turns), dialog.failed) for dialog in dialogs}


def test_a_file_and_the_server_agree_on_failure(database, tmp_path):
    scripts = {
        "rescued": ([make_bot_turn, make_user_turn, make_agent_turn, make_user_turn], SOLVED),
        "needless": ([make_bot_turn, make_agent_turn], SOLVED | {"verdict": "false_alarm"}),
        "unlabelled": ([make_bot_turn, make_agent_turn], {}),
        "no bot": ([make_user_turn, make_agent_turn], SOLVED),
        "alone": ([make_bot_turn, make_user_turn], {"outcome": "not_solved"}),
    }
    events = [
        event
        for name, (makers, labels) in scripts.items()
        for event in (*(make(dialog_id=name) for make in makers), make_end(name, **labels))
    ]
    pipeline = StoredPipeline(database)
    pipeline.send(*events)
    export.write_dialog_file(events, path := tmp_path / "events.jsonl")
    expected = {
        "rescued": (2, True),
        "needless": (1, False),
        "unlabelled": (1, None),
        "no bot": (2, False),
        "alone": (2, True),
    }
    for dialogs in read_dialogs(path), export.parse_dialog_lines(pipeline.export_lines()):
        assert describe_dialogs(select_dialogs(dialogs, include_live=False)) == expected


def test_live_dialogs_are_learnt_from_and_a_predicted_handoff_censors(database):
    pipeline = StoredPipeline(database, policy={"mode": "live"})
    for name, labels in {"imputed": SOLVED, "judged": {"verdict": "false_alarm"}, "no": {}}.items():
        turns = [make_user_turn(text, name) for text in ("hi", "risk 0.99", "later")]
        pipeline.send(*turns, make_end(name, **labels))
    pipeline.send(make_user_turn(dialog_id="calm"), make_end("calm", **SOLVED))
    pipeline.send(make_request("asked"), make_end("asked", **SOLVED))
    stored = list(export.parse_dialog_lines(pipeline.export_lines()))
    parts, counts = extract_bot_parts(stored)
    assert describe_dialogs(parts) == {
        "imputed": (2, True),
        "judged": (2, False),
        "no": (2, None),
        "calm": (1, False),
        "asked": (1, True),
    }
    assert counts == dict.fromkeys(["imputed", "judged", "unlabelled", "observed", "intervened"], 1)
    with pytest.raises(InputError, match="holdout"):
        list(select_dialogs(stored, include_live=False))
    with pytest.raises(InputError, match="no closed dialog is stored"):
        list(export.parse_dialog_lines([]))


def build_dialog(failed, handling, **fields):
    labels = Labels(outcome="not_solved" if failed else "solved")
    return Dialog("d", [Turn("d", "user", **fields)], [TurnLabels()], labels, handling=handling)


@pytest.mark.parametrize(
    ("offset", "flagged_offset", "holdout"), [(0, 0, 0), (-1.5, 0, 0), (1, 0, 0), (0, -2, 0.2)]
)
def test_imputation_recovers_the_failure_rate_of_a_miscalibrated_model(
    offset, flagged_offset, holdout
):
    rng, dialogs, hidden = random.Random(0), [], []
    for _ in range(6000):
        logit = rng.gauss(-1, 1.3)
        is_flagged, mode = logit > 0, "holdout" if rng.random() < holdout else "live"
        failed = rng.random() < sigmoid(logit + offset + flagged_offset * is_flagged)
        is_censored = is_flagged and mode == "live"
        handling = Handling(mode, is_censored, None, 0 if is_flagged else None, sigmoid(logit))
        dialogs.append(build_dialog(failed and not is_censored, handling))
        hidden.append(failed)
    parts, counts = extract_bot_parts(dialogs)
    assert counts["imputed"] > 1000
    assert np.mean([part.failed for part in parts]) == pytest.approx(np.mean(hidden), abs=0.015)


def test_the_latest_traffic_is_both_trained_on_and_held_out():
    dialogs = [
        build_dialog(time % 2, Handling(occurred_at=time), bot_id="shop") for time in range(1, 2001)
    ]
    training, test = split_dialogs(dialogs, 0.2)
    assert (len(training), len(test)) == (1600, 400)
    assert not set(map(id, training)) & set(map(id, test))
    for part in training, test:
        assert sum(dialog.handling.occurred_at > 1700 for dialog in part) == 150
    assert find_trained_until(training)["shop"] in (1961, 1962)
    assert find_trained_until(training[:19]) == {}
