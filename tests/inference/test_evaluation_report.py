import json
import math

import msgspec
import pytest
from typer.testing import CliRunner

from turnwatch.cli.evaluate import commands
from turnwatch_core.dialogs import Dialog, TurnLabels
from turnwatch_core.errors import InputError
from turnwatch_core.events import Labels, Turn
from turnwatch_core.scoring import Prediction
from turnwatch_inference.evaluation.page import render_page
from turnwatch_inference.evaluation.report import build_report
from turnwatch_inference.evaluation.scored import ScoredDialog


def build_scored_dialog(risks, second_text="hello", **labels):
    """The customer speaks first, and says `second_text` in their second turn."""
    turns = [
        Turn("d", ("user", "bot")[index % 2], second_text if index == 2 else f"text {index}")
        for index in range(len(risks))
    ]
    dialog = Dialog("d", turns, [TurnLabels()] * len(turns), Labels(**labels))
    return ScoredDialog(dialog, [Prediction(risk) for risk in risks])


def collect_floats(tree):
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        return [number for branch in tree for number in collect_floats(branch)]
    return [tree] if isinstance(tree, float) else []


def test_model_and_rule_are_compared_on_a_worked_example():
    report = build_report(
        [
            build_scored_dialog(
                [0.1, 0.9, 0.9, 0.9, 0.9, 0.9], "agent please", outcome="not_solved"
            ),
            build_scored_dialog(
                [0.1, 0.1, 0.9, 0.9, 0.9, 0.9], "agent please", outcome="not_solved"
            ),
            build_scored_dialog([0.1, 0.1, 0.1, 0.1, 0.9, 0.9], outcome="not_solved"),
            build_scored_dialog([0.1, 0.4, 0.1, 0.1, 0.1, 0.1], satisfaction="unsatisfied"),
            build_scored_dialog([0.1, 0.1, 0.6, 0.1], "agent please", outcome="solved"),
            build_scored_dialog([0.1, 0.3, 0.1, 0.1], outcome="solved"),
            build_scored_dialog([0.9]),
        ],
        "v1",
        threshold=0.5,
    )
    model, rule, matched = report.alarms.values()
    assert (model.figures.caught, model.caught_in_time, model.figures.median_warning) == (3, 1, 3)
    assert (rule.figures.caught, rule.caught_in_time) == (2, 0)
    assert (matched.figures.caught, matched.threshold) == (4, pytest.approx(0.3))
    assert [alarms.figures.false_alarms_per_1000 for alarms in (model, rule, matched)] == [500] * 3
    assert (report.dialogs, report.flagged, report.heads["risk"].dialogs) == (7, 5, 6)
    assert report.heads["risk"].metrics["auc"].value == 7 / 8
    assert [mistake.peak_risk for mistake in report.worst_misses + report.worst_false_alarms] == [
        0.4,
        0.6,
    ]


def test_heads_are_evaluated_only_where_there_is_a_label():
    first, second = (
        build_scored_dialog([0.1] * 3, nps=8, category="a"),
        build_scored_dialog([0.1], category="b"),
    )
    first.dialog.turn_labels = [
        TurnLabels(handoff=1, sentiment="negative", asks_for_human=True),
        TurnLabels(),
        TurnLabels(handoff=0, sentiment="neutral", asks_for_human=False),
    ]
    outputs = {"nps": 5, "categories": {"a": 0.7, "b": 0.3}, "asks_for_human": True}
    first.predictions[:] = [
        Prediction(0.1, transferable=True, sentiment=sentiment, **outputs)
        for sentiment in (-1, -1, 0)
    ]
    second.predictions[:] = first.predictions[:1]
    heads = build_report([first, second], "v1", 0.5).heads
    values = {
        (head, name): result.value for head in heads for name, result in heads[head].metrics.items()
    }
    assert values["handoff", "f1"] == values["asks_for_human", "f1"] == pytest.approx(2 / 3)
    assert values["handoff", "gt_2"] == pytest.approx((1 + math.exp(-0.5)) / 2)
    assert values["sentiment", "auc_negative"] == 1
    assert (values["nps", "rmse"], values["category", "accuracy"]) == (3, 0.5)


@pytest.mark.parametrize(
    ("labels", "note", "plot_count"),
    [
        ([{}], "No dialog says whether it failed", 0),
        ([{"outcome": "solved"}] * 2, "No dialog is labelled as failing", 2),
        ([{"outcome": "not_solved"}], "No dialog is labelled as good", 3),
        ([{"outcome": "not_solved"}, {"outcome": "solved"}], "Few failing dialogs (1)", 4),
        ([{"nps": 3}], "not predicted by this model: nps", 0),
    ],
)
def test_scarce_labels_give_a_report_that_says_so(labels, note, plot_count):
    dialogs = [build_scored_dialog([0.5], **dialog_labels) for dialog_labels in labels]
    report = build_report(dialogs, "v1", 0.7)
    assert all(map(math.isfinite, collect_floats(msgspec.to_builtins(report))))
    page = render_page(report, dialogs, "file")
    assert note in page
    assert page.count("<img") == plot_count


def run_evaluate(tmp_path, dialogs, *options):
    file = tmp_path / "<i>.jsonl"
    file.write_text("\n".join(map(json.dumps, dialogs)))
    return CliRunner().invoke(commands, [str(file), *options], catch_exceptions=False).stdout


def test_the_command_keeps_a_file_s_text_as_text(tmp_path):
    name = "[/x]<script>"
    turns = [{"role": "user", "text": "What are your opening hours?"}]
    dialogs = [  # the same words twice, so the model must get one of them wrong
        {"dialog_id": name + outcome, "turns": turns, "labels": {"outcome": outcome}}
        for outcome in ("solved", "not_solved")
    ]
    page = tmp_path / "report.html"
    assert name in run_evaluate(tmp_path, dialogs, "--html", str(page))
    assert "[/x]&lt;script&gt;" in page.read_text()
    assert "<i>" not in page.read_text()
    report = json.loads(run_evaluate(tmp_path, dialogs, "--json"))
    assert report["alarms"]["rule"]["figures"]["failing"] == 1


def test_the_command_refuses_what_it_cannot_do(tmp_path):
    dialogs = [{"dialog_id": "d", "turns": [{"role": "user", "text": "hi"}]}]
    with pytest.raises(InputError, match="would overwrite"):
        run_evaluate(tmp_path, dialogs, "--html", str(tmp_path / "<i>.jsonl"))
    with pytest.raises(InputError, match="cannot write"):
        run_evaluate(tmp_path, dialogs, "--html", str(tmp_path / "missing" / "report.html"))
