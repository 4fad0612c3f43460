import json
import random

import pytest

from tests.support.scorer import ScriptedScorer
from tests.support.server import run_turnwatch
from turnwatch.services.learning.backtest import (
    find_cheapest_threshold,
    find_threshold_within_budget,
    run_backtest,
)
from turnwatch_core.dialogs import Dialog, TurnLabels
from turnwatch_core.errors import InputError
from turnwatch_core.events import Labels, Turn
from turnwatch_core.messages import HandoffRequest
from turnwatch_core.settings import Settings
from turnwatch_inference.manifest import STARTER
from turnwatch_inference.training.challenge import compare_models, retrain_and_compare
from turnwatch_streams.offline import run_offline


def build_dialog(name, risks, outcome=None, **fields):
    turns = [
        Turn(name, "user", f"risk {risk}", str(index), **fields) for index, risk in enumerate(risks)
    ]
    return Dialog(name, turns, [TurnLabels()] * len(turns), Labels(outcome=outcome))


DIALOGS = [
    build_dialog("early", [0.9, 0.9, 0.9], "not_solved", timestamp=1.8e9, bot_id="own"),
    build_dialog("faint", [0.1, 0.4], "not_solved", timestamp=1.8e9),
    build_dialog("scare", [0.6, 0.1], "solved", timestamp=1.8e9),
    build_dialog("calm", [0.1], "solved", timestamp=1.8e9, operator_request=True),
    build_dialog("unlabelled", [0.6], timestamp=1.9e9),
]


def test_each_threshold_gets_the_figures_that_an_operator_asks_for():
    settings = Settings(policy={"mode": "live", "bots": {"own": {"risk_threshold": 1}}})
    trials = run_backtest(DIALOGS, ScriptedScorer(), settings, [0.3, 0.5, 0.7], 30).trials
    assert [
        (trial.handoffs, trial.alarms.caught, trial.alarms.false_alarms) for trial in trials
    ] == [
        (5, 2, 2),
        (4, 1, 2),
        (2, 1, 1),
    ]
    assert [trial.alarms.median_warning for trial in trials] == [1, 2, 2]
    assert (trials[0].agent_hours_per_1000, trials[0].agents_in_busiest_hour) == (500, 2)
    assert [find_threshold_within_budget(trials, share) for share in (0.8, 0.5, 0.1)] == [
        0.5,
        0.7,
        None,
    ]
    assert [find_cheapest_threshold(trials, ratio) for ratio in (5, 0.5)] == [0.3, 0.7]


def test_the_backtest_agrees_with_running_the_whole_step_at_each_threshold():
    rng = random.Random(0)
    dialogs = [
        build_dialog(
            f"d{number}", [round(rng.random() ** 4, 2) for _ in range(rng.choice([3, 150]))]
        )
        for number in range(30)
    ]
    thresholds = [0.2, 0.5, 0.9, 0.97, 0.99]
    for trial in run_backtest(dialogs, ScriptedScorer(), Settings(), thresholds, 6).trials:
        settings = Settings(policy={"risk_threshold": trial.threshold})
        signals = [
            signal
            for output in run_offline(dialogs, ScriptedScorer(), settings)
            for signal in output.signals
        ]
        assert trial.handoffs == sum(isinstance(signal, HandoffRequest) for signal in signals)


def test_a_cost_ratio_needs_labels():
    trials = run_backtest(DIALOGS[-1:], ScriptedScorer(), Settings(), [0.5], 6).trials
    with pytest.raises(InputError, match="labels"):
        find_cheapest_threshold(trials, 5)


def test_the_command_gives_json_and_a_plot(tmp_path):
    plot = tmp_path / "plot.png"
    file = "app/turnwatch/demo/dialogs.jsonl"
    process = run_turnwatch(
        "backtest", file, "--budget", 0.5, "--cost-ratio", 5, "--json", "--plot", plot
    )
    result = json.loads(process.stdout)
    handoffs = [trial["handoffs"] for trial in result["trials"]]
    assert len(handoffs) == 19 and handoffs == sorted(handoffs, reverse=True)
    assert handoffs[0] > handoffs[-1] and result["cheapest"]
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["backtest", "any.jsonl", "--thresholds", "0:1:0"], "--thresholds"),
        (["export", "out.jsonl", "--since", "lately", "--token", "t"], "lately is not a date"),
        (["export", "out.jsonl", "--since", "1d", "--until", "2d", "--token", "t"], "not before"),
        (["export", "out.csv"], "must end in .jsonl"),
        (["backtest", "any.jsonl", "--plot", "missing/plot.png"], "there is no directory missing"),
    ],
)
def test_bad_options_are_named(tmp_path, arguments, cause):
    process = run_turnwatch(*arguments, cwd=tmp_path)
    assert process.returncode == 2 and cause in process.stderr


def test_retraining_on_too_few_labels_is_refused_before_it_starts(tmp_path):
    with pytest.raises(InputError, match="training part has 2 failing and 1 good"):
        retrain_and_compare(DIALOGS, tmp_path, tmp_path, 0.2, print)


def test_an_unwritable_directory_fails_before_training_starts(tmp_path):
    (output_path := tmp_path / "file").touch()
    messages = []
    with pytest.raises(InputError, match="cannot write"):
        retrain_and_compare(DIALOGS[1:3] * 30, STARTER, output_path, 0.5, messages.append)
    assert messages == []


class TransformedScorer(ScriptedScorer):
    def __init__(self, transform):
        super().__init__()
        self.transform = transform

    def _predict_turn(self, request, position):
        prediction = super()._predict_turn(request, position)
        prediction.risk = self.transform(prediction.risk)
        return prediction


def test_a_challenger_must_clearly_lower_the_loss_and_rank_no_worse():
    kinds = [(0.9, "not_solved"), (0.7, "solved"), (0.7, "solved"), (0.7, "solved")]
    dialogs = [
        build_dialog(f"d{index}", [risk], outcome)
        for index, (risk, outcome) in enumerate(kinds * 20)
    ]

    def is_challenger_better(transform, dialogs=dialogs):
        return compare_models(
            ScriptedScorer(), TransformedScorer(transform), dialogs
        ).challenger_is_better

    assert is_challenger_better(lambda risk: risk - 0.4)
    assert not is_challenger_better(lambda risk: risk - 0.4, dialogs[:4])
    assert not is_challenger_better(lambda risk: 0.25)
    assert not is_challenger_better(lambda risk: risk)
