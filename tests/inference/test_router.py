import json
import random
import shutil
import sys
from statistics import fmean

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers
from typer.testing import CliRunner

from turnwatch.cli.train import commands
from turnwatch_core.dialogs import Dialog, TurnLabels
from turnwatch_core.errors import InputError
from turnwatch_core.events import Labels, Turn
from turnwatch_core.scoring import ScoreRequest, context_start
from turnwatch_core.tallies import Tallies
from turnwatch_inference.engine.loading import load_scorer
from turnwatch_inference.evaluation.heads import judge_heads
from turnwatch_inference.evaluation.scored import score_all
from turnwatch_inference.router.encoders import load_pretrained
from turnwatch_inference.router.training import train_router

SPECIAL = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
WORDS = ["billing", "delivery", "useless", "fine", "ok", "well", "no", "match", "greet"]


def save_tiny_encoder(directory, kind="bert"):
    """A tiny encoder with random weights."""
    vocabulary = {word: index for index, word in enumerate([*SPECIAL.values(), *WORDS])}
    words = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, **SPECIAL).save_pretrained(
        directory
    )
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=len(vocabulary),
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=160,
        pad_token_id=0,
        initializer_range=0.15,
    )
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    return str(directory)


def build_dialog(texts, **labels):
    turns = [Turn("d", ("user", "bot")[index % 2], text) for index, text in enumerate(texts)]
    return Dialog("d", turns, [TurnLabels()] * len(turns), Labels(**labels))


def build_corpus(size, seed=0):
    """The topic is said at once. Whether it goes badly shows only in the third turn."""
    rng = random.Random(seed)
    dialogs = []
    for index in range(size):
        topic, bad = rng.choice(["billing", "delivery"]), index % 2
        texts = [topic, "well", "useless " * 3 if bad else "fine " * 3, "ok"]
        dialogs.append(build_dialog(texts, category=topic, nps=2 if bad else 9))
    return dialogs


def score_turns(scorer, turns, first_new=0):
    start = context_start(first_new)
    return scorer.score([ScoreRequest(("d", 0, 0), start, Tallies(), turns[start:], first_new)])[0]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_tiny_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    """A trained router whose original encoder is gone."""
    source, output_directory = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("router")
    train_router(build_corpus(600), output_directory, [], save_tiny_encoder(source))
    shutil.rmtree(source)
    return output_directory


def test_the_router_learns_both_tasks_and_a_calibrated_risk(model_directory):
    scorer = load_scorer(model_directory)
    scored = score_all(scorer, build_corpus(60, seed=1))
    heads = judge_heads(scored)
    assert heads["category"].metrics["accuracy"].value == 1
    assert heads["nps"].metrics["rmse"].value < 1
    assert fmean(risk for entry in scored for risk in entry.risks) == pytest.approx(0.5, abs=0.05)
    for entry in scored:
        failed = entry.dialog.labels.nps < 7
        assert 0.1 < entry.risks[0] < 0.9  # nothing shows yet
        assert entry.risks[-1] == pytest.approx(float(failed), abs=0.1)
        assert (
            bool(entry.predictions[-1].reasons) == failed == (max(entry.risks) >= scorer.threshold)
        )


@pytest.mark.parametrize("words_per_turn", [1, 9])  # cut by the context, then by the tokens
def test_a_score_needs_only_the_window_before_it(model_directory, words_per_turn):
    scorer, rng = load_scorer(model_directory), random.Random(0)
    turns = build_dialog([" ".join(rng.choices(WORDS, k=words_per_turn)) for _ in range(130)]).turns
    whole = score_turns(scorer, turns)
    for position in (0, 5, 63, 64, 65, 112, 129):
        (alone,) = score_turns(scorer, turns[: position + 1], position)
        assert alone.risk == pytest.approx(whole[position].risk, abs=1e-5)
        assert alone.nps == pytest.approx(whole[position].nps, abs=1e-4)
        assert alone.categories == pytest.approx(whole[position].categories, abs=1e-5)


def test_a_typed_request_for_a_person_is_honoured(model_directory):
    scorer = load_scorer(model_directory)
    [ordinary] = score_turns(scorer, [Turn("d", "user", "where is my order")])
    [request] = score_turns(scorer, [Turn("d", "user", "let me talk to a human please")])
    assert (ordinary.asks_for_human, request.asks_for_human) == (False, True)
    assert request.risk >= scorer.threshold
    assert request.reasons == ["the customer asked for a person"]


def test_odd_turns_are_scored(model_directory):
    scorer = load_scorer(model_directory)
    predictions = score_turns(scorer, build_dialog([None, "", "ok " * 10_000, "退款"]).turns)
    assert [0 < prediction.risk < 1 for prediction in predictions] == [True] * 4
    assert scorer.score([]) == []


def test_a_passage_holds_statuses_names_and_separators(encoder):
    _, reader = load_pretrained(encoder)
    turns = [Turn("d", "bot", activity="greet"), Turn("d", "user", "ok [SEP]", status="no_match")]
    passage = reader.passages(turns)[-1]
    tokens = [reader.tokenizer.id_to_token(token) for token in passage.tokens]
    assert tokens[:6] == ["[CLS]", "greet", "[SEP]", "no", "match", "ok"]
    assert passage.separators == [2, len(tokens) - 1]


@pytest.mark.parametrize("kind", ["xlm-roberta", "distilbert"])
def test_the_command_trains_other_families_on_outcomes_alone(tmp_path, kind):
    lines = [
        {"dialog_id": str(index), "turns": [{"role": "user", "text": "ok"}], "labels": labels}
        for index, labels in enumerate([{"outcome": "solved"}, {"outcome": "not_solved"}] * 10)
    ]
    file, output_directory = tmp_path / "dialogs.jsonl", tmp_path / "router"
    file.write_text("\n".join(map(json.dumps, lines)))
    arguments = [
        str(file),
        "--out",
        str(output_directory),
        "--encoder",
        save_tiny_encoder(tmp_path / "encoder", kind),
    ]
    CliRunner().invoke(commands, arguments, catch_exceptions=False)
    prediction = score_turns(load_scorer(output_directory), build_dialog(["ok " * 60] * 4).turns)[
        -1
    ]
    assert (prediction.nps, prediction.category) == (None, None)
    assert prediction.risk == pytest.approx(0.5, abs=0.25)


def test_the_same_seed_gives_the_same_model(encoder, tmp_path):
    for name in "ab":
        train_router(build_corpus(20), tmp_path / name, [], encoder, seed=3)
    assert load_scorer(tmp_path / "a").version == load_scorer(tmp_path / "b").version


def test_labels_that_cannot_give_a_risk_are_refused(encoder, tmp_path):
    with pytest.raises(InputError, match="failed and good"):
        train_router([build_dialog(["ok"], nps=9)] * 30, tmp_path, [], encoder)


def test_pickled_weights_are_refused(encoder, tmp_path):
    shutil.copytree(encoder, tmp_path / "copy", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(load_pretrained(encoder)[0].state_dict(), tmp_path / "copy" / "pytorch_model.bin")
    with pytest.raises(InputError, match="cannot load the encoder"):
        load_pretrained(str(tmp_path / "copy"))


def test_a_damaged_directory_is_refused(model_directory, tmp_path):
    shutil.copytree(model_directory, tmp_path / "copy")
    (tmp_path / "copy" / "tokenizer.json").write_text("{}")
    with pytest.raises(InputError, match="is damaged"):
        load_scorer(tmp_path / "copy")


def test_a_missing_extra_is_named(model_directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match="needs the extra `transformers`"):
        load_scorer(model_directory)
