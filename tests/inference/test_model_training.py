import json
import shutil
import subprocess
import sys
from copy import deepcopy
from itertools import pairwise

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from typer.testing import CliRunner

from tests.support.labelled import labelled_dialogs, write_dialogs
from turnwatch.cli.train import commands
from turnwatch_core.dialogs import Dialog, TurnLabels
from turnwatch_core.errors import InputError
from turnwatch_core.events import Labels, Turn
from turnwatch_inference.engine.loading import load_scorer
from turnwatch_inference.engine.predicting import predict_dialogs
from turnwatch_inference.manifest import STARTER
from turnwatch_inference.model.config import Architecture
from turnwatch_inference.model.files import load_model
from turnwatch_inference.model.heads import AT
from turnwatch_inference.training.calibration import compute_member_outputs, fit_threshold
from turnwatch_inference.training.examples import Examples
from turnwatch_inference.training.fitting import train
from turnwatch_inference.training.linear import LinearTrainer
from turnwatch_inference.training.options import PUBLISHED, Options

SMALL = Architecture(embedding=16, lstm=16, dense=16, attention=8, feed_forward=16)
QUICK = Options(architecture=SMALL, max_epochs=5, learning_rate=0.01)
DIALOGS, DEV, TEST = (labelled_dialogs(count, seed) for seed, count in enumerate([80, 40, 30]))


def predictions(directory, dialogs=TEST):
    return [scores for _, scores in predict_dialogs(load_scorer(directory), dialogs)]


def only(dialogs, *names):
    """The dialogs without any labels but these."""
    return [
        replace(
            dialog,
            turn_labels=[TurnLabels()] * len(dialog.turns),
            labels=Labels(**{name: getattr(dialog.labels, name) for name in names}),
        )
        for dialog in dialogs
    ]


def assert_separates(directory, dialogs=TEST):
    threshold = load_scorer(directory).threshold
    flagged = [
        max(score.risk for score in scores) >= threshold
        for scores in predictions(directory, dialogs)
    ]
    assert flagged == [dialog.failed for dialog in dialogs]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    return directory, train(DIALOGS, directory, DEV, options=QUICK)


def test_every_head_learns(trained):
    directory, _ = trained
    assert_separates(directory)
    for dialog, scores in zip(TEST, predictions(directory), strict=True):
        last, labels = scores[-1], dialog.labels
        assert last.category == labels.category
        assert last.completion[labels.outcome] > 0.5
        assert last.completion["partially_solved"] < 1e-6
        assert last.satisfaction[labels.satisfaction] > 0.5
        assert last.nps == pytest.approx(labels.nps, abs=2)
        assert last.transferable == dialog.failed
        assert (scores[-2].sentiment < -0.5) == dialog.failed
        assert bool(last.reasons) == dialog.failed


@pytest.mark.parametrize("encoder", ["bilstm", "transformer"])
def test_the_linear_members_are_served_as_they_were_fitted(trained, encoder):
    model = trained[1] if encoder == "bilstm" else load_model(STARTER)
    long = replace(TEST[1], turns=TEST[1].turns * 12, turn_labels=TEST[1].turn_labels * 12)
    named = [replace(turn, activity=f"step {at % 3}") for at, turn in enumerate(TEST[0].turns)]
    examples = Examples([long, replace(TEST[0], turns=named), *TEST], model)
    everything, linear = np.arange(len(TEST) + 2), LinearTrainer(model, examples, ["failure"], 0)
    model = deepcopy(model)
    linear.fit(model, everything, None)
    rows, outputs = compute_member_outputs(model, examples, everything)
    for member, features in enumerate(
        [linear.get_wording_features, linear.get_completion_features], 1
    ):
        weight, bias = linear.solve("failure", features, everything, None)
        expected = features(rows.numpy()) @ weight.numpy() + bias.numpy()
        assert expected.std() > 0.1
        np.testing.assert_allclose(
            outputs.members[:, member, AT["failure"]], expected[:, 0], atol=1e-4
        )


def test_the_seed_decides_the_model(tmp_path):
    def version(seed):
        train(DIALOGS[:20], tmp_path, DEV[:10], options=replace(QUICK, seed=seed, max_epochs=1))
        return load_scorer(tmp_path).version

    assert version(1) == version(1) != version(2)


def test_training_stops_when_held_out_dialogs_get_no_better(tmp_path):
    contrary = [replace(dialog, labels=other.labels) for dialog, other in pairwise(DEV)]
    steps = []
    options = replace(QUICK, max_epochs=50)
    train(
        only(DIALOGS, "outcome"), tmp_path, only(contrary, "outcome"), None, options, steps.append
    )
    assert options.early_stopping_epochs < sum("epoch" in step for step in steps) < 10


def test_a_head_without_labels_gives_null(tmp_path):
    train(only(DIALOGS, "category"), tmp_path, only(DEV, "category"), options=QUICK)
    good, failing = (scores[-1] for scores in predictions(tmp_path)[:2])
    assert good.category == TEST[0].labels.category
    unlabelled = "handoff_probability", "transferable", "satisfaction", "completion", "nps"
    assert [getattr(good, field) for field in unlabelled] == [None] * len(unlabelled)
    assert failing.risk > good.risk  # repeats and no-matches still count


def test_calls_that_log_only_intents(tmp_path):
    def calls(dialogs):
        return [
            replace(
                dialog,
                turns=[Turn("d", t.role, channel="ivr", activity=t.text) for t in dialog.turns],
            )
            for dialog in only(dialogs, "outcome")
        ]

    train(calls(DIALOGS), tmp_path, calls(DEV), options=QUICK)
    assert_separates(tmp_path, calls(TEST))


def test_the_published_form_trains_and_is_served(tmp_path):
    options = replace(PUBLISHED, architecture=replace(SMALL, extended=False), max_epochs=8)
    train(DIALOGS, tmp_path, DEV, options=replace(options, learning_rate=0.01))
    assert [scores[-1].transferable for scores in predictions(tmp_path)] == [
        dialog.failed for dialog in TEST
    ]


def test_fine_tuning_keeps_the_heads_that_it_has_no_labels_for(tmp_path):
    train(
        only(DIALOGS, "outcome", "category"),
        tmp_path,
        only(DEV, "outcome", "category"),
        STARTER,
        QUICK,
    )
    assert_separates(tmp_path)
    request = Dialog("d", [Turn("d", "user", "let me talk to a human")], [TurnLabels()])
    [[asked]] = predictions(tmp_path, [request])
    assert asked.asks_for_human
    assert asked.transferable
    assert list(asked.categories) == ["billing", "delivery"]


def test_fine_tuning_on_categories_alone_keeps_the_risk(tmp_path):
    train(only(DIALOGS, "category"), tmp_path, only(DEV, "category"), STARTER, QUICK)
    assert load_scorer(tmp_path).threshold == load_scorer().threshold
    before, after = (
        np.array([score.risk for scores in predictions(directory) for score in scores])
        for directory in (STARTER, tmp_path)
    )
    assert np.abs(after - before).mean() < 0.1


def test_a_bilstm_model_is_fine_tuned_too(trained, tmp_path):
    train(only(DIALOGS, "outcome"), tmp_path, only(DEV, "outcome"), trained[0], QUICK)
    assert_separates(tmp_path)
    assert load_model(tmp_path).vocabulary.tokens == trained[1].vocabulary.tokens


def test_fine_tuning_refuses_another_language(tmp_path):
    text = "주문한 물건이 어디에 있는지 알고 싶어요"
    korean = [
        replace(dialog, turns=[replace(t, text=text) for t in dialog.turns]) for dialog in DIALOGS
    ]
    with pytest.raises(InputError, match="does not know the language"):
        train(korean, tmp_path, start=STARTER)


@pytest.mark.parametrize(
    ("dialogs", "message"),
    [(only(DIALOGS), "nothing to learn"), (DIALOGS[:3], "at least 10"), ([], "at least 10")],
)
def test_too_little_to_learn_from(tmp_path, dialogs, message):
    with pytest.raises(InputError, match=message):
        train(dialogs, tmp_path)


def test_a_directory_that_holds_something_else_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for out in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(InputError, match=str(out)):
            train(DIALOGS, out)


def test_the_threshold_lies_between_good_and_failing_peaks():
    peaks = torch.tensor([0.1, 0.2, 0.3, 0.7, 0.8, 0.9])
    assert 0.4 < fit_threshold(peaks, peaks > 0.5) < 0.65


def test_the_command_cross_validates_without_a_dev_file(tmp_path):
    file = write_dialogs(tmp_path / "dialogs.jsonl", DIALOGS[:12])
    result = CliRunner().invoke(commands, [str(file), "--out", str(tmp_path / "model")])
    assert result.exit_code == 0, result.output
    assert "fold 5 of 5" in result.stderr
    assert predictions(tmp_path / "model")[0][0].completion


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors", "vocabulary.json"])
@pytest.mark.parametrize(
    "damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-9])]
)
def test_a_damaged_directory_is_refused(trained, tmp_path, name, damage):
    shutil.copytree(trained[0], tmp_path, dirs_exist_ok=True)
    damage(tmp_path / name)
    with pytest.raises(InputError, match=str(tmp_path)):
        load_scorer(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "format 2"), ({"kind": "oracle"}, "oracle"), ({"config": {}}, "damaged")],
)
def test_a_manifest_that_cannot_be_followed(trained, tmp_path, change, message):
    shutil.copytree(trained[0], tmp_path, dirs_exist_ok=True)
    manifest = tmp_path / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_scorer(tmp_path)


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU serves with torch")
def test_serving_imports_no_training_library():
    code = (
        "import sys; from turnwatch_inference.engine.loading import load_scorer; load_scorer();"
        "print({'torch', 'sklearn', 'scipy', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
