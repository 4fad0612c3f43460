"""However a dialog reaches the scorer, each turn gets the score of the full forward pass."""

from functools import cache
from random import Random

import msgspec
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from turnwatch_core.dialogs import Dialog, TurnLabels
from turnwatch_core.events import MAX_TEXT_LENGTH, Turn
from turnwatch_core.scoring import CONTEXT, ScoreRequest, context_start, ignore_urgent_subject
from turnwatch_core.tallies import Tallies
from turnwatch_inference.engine.onnx_states import OnnxStates
from turnwatch_inference.engine.scorer import LiveScorer
from turnwatch_inference.engine.torch_states import create_torch_scorer
from turnwatch_inference.features.words import SPECIAL_TOKENS, Vocabulary, split_words
from turnwatch_inference.manifest import STARTER
from turnwatch_inference.model.bilstm_model import BiLstmModel
from turnwatch_inference.model.config import Architecture, ModelConfig
from turnwatch_inference.model.directory import STEP
from turnwatch_inference.model.files import load_model
from turnwatch_inference.training.calibration import compute_member_outputs
from turnwatch_inference.training.examples import Examples

TEXTS = [
    *(None, "", " ", "yes", "AGENT NOW", "where is my order?", "my order has not come", "👍"),
    *("Sorry, I did not get that.", "It ships on Monday.", "你好我的订单在哪里", "no " * 200),
    *("Press 0 for an operator.", "0", "Shall I get you a person?", "my card was stolen and used"),
]
ABLATIONS = [
    {},
    {"extended": False, "span": 49},
    {"interact": False, "pooling": "last"},
    {"select_roles": False, "weigh_positions": False, "pooling": "average", "span": 1},
    {"pooling": "voting"},
]


@cache
def load_starter():
    return load_model(STARTER)


def create_scorer(memory_budget=2**22):
    """The starter as a CPU serves it. Only the encoder is shared between scorers."""
    states = OnnxStates((STARTER / STEP).read_bytes(), memory_budget)
    return LiveScorer(load_starter().config, "test", load_starter().read, states)


def create_bilstm_model(**architecture):
    torch.manual_seed(0)
    config = ModelConfig(Architecture(**architecture), ["satisfaction", "handoff"], [])
    words = {word for text in TEXTS if text and text.isascii() for word in split_words(text)}
    model = BiLstmModel(config, Vocabulary([*SPECIAL_TOKENS, *sorted(words - {"0"})])).eval()
    torch.nn.init.normal_(model.encoder.vectors.weight)
    model.blend[..., 0, :] = 1
    return model


def create_random_turns(rng, count):
    channel = rng.choice(["chat", "ivr"])
    return [
        Turn(
            "d",
            rng.choice(["user", "user", "bot", "bot", "agent"]),
            rng.choice(TEXTS),
            timestamp=rng.choice([None, 2.5 * index]),
            channel=channel,
            status=rng.choice([None, "ok", "ok", "no_match", "no_input", "error"]),
            asr_confidence=rng.choice([None, rng.random()]),
            intent=rng.choice([None, None, "pay_bill"]),
            activity=rng.choice([None, None, "ask_date"]),
            activity_type=rng.choice([None, "question", "reprompt"]),
            barge_in=rng.choice([None, True]),
            arrival=rng.random(),
        )
        for index in range(count)
    ]


def create_request(name, turns, first_new=0, end=None):
    """As the dialog step sends it: only the window, with tallies for what came before."""
    start, before = context_start(first_new), Tallies()
    for turn in turns[:start]:
        before.add(turn)
    return ScoreRequest((name, 0, 0), start, before, turns[start:end], first_new)


def score_whole(turns):
    return create_scorer().score([create_request("whole", turns)])[0]


def flatten_predictions(predictions):
    """All that they predict, end to end, each between -1 and 1."""
    found = []
    for prediction in predictions:
        found += [
            prediction.risk,
            prediction.handoff_probability or 0,
            (prediction.nps or 0) / 10,
            prediction.sentiment or 0,
        ]
        for distribution in (prediction.satisfaction, prediction.completion, prediction.categories):
            found += (distribution or {}).values()
    return np.array(found)


def assert_same(found, expected):
    np.testing.assert_allclose(
        flatten_predictions(found), flatten_predictions(expected), atol=1e-5, rtol=0
    )
    assert [prediction.reasons for prediction in found] == [
        prediction.reasons for prediction in expected
    ]


def run_full_pass(model, turns):
    examples = Examples([Dialog("d", turns, [TurnLabels()] * len(turns))], model)
    rows, outputs = compute_member_outputs(model, examples, np.arange(1))
    return [field[rows.argsort()] for field in model.blend_members(outputs)]


@settings(max_examples=6)
@given(st.integers(0), st.integers(1, 130))
def test_single_steps_equal_the_training_pass(seed, length):
    turns, live = create_random_turns(Random(seed), length), create_scorer()
    steps = [live.score([create_request("d", turns, at, at + 1)])[0][0] for at in range(length)]
    risk = run_full_pass(load_starter(), turns)[0]
    found = [ignore_urgent_subject(prediction).risk for prediction in steps]
    np.testing.assert_allclose(found, risk, atol=1e-5, rtol=0)
    assert_same(steps, score_whole(turns))


@pytest.mark.parametrize("ablation", ABLATIONS)
def test_every_architecture_is_causal_and_incremental(ablation):
    model = create_bilstm_model(**ablation)
    turns, live = create_random_turns(Random(1), 70), create_torch_scorer(model, "test", 2**22)
    steps = [live.score([create_request("d", turns, at, at + 1)])[0][0] for at in range(len(turns))]
    _, _, logits, handoff = run_full_pass(model, turns)
    read = [step.satisfaction is not None for step in steps]  # in a language that it knows
    found = [
        [step.handoff_probability, *step.satisfaction.values()]
        for step in steps
        if step.satisfaction
    ]
    expected = torch.cat([handoff[:, None], logits[:, model.columns["satisfaction"]].softmax(1)], 1)
    assert sum(read) > 30
    np.testing.assert_allclose(found, expected[read], atol=1e-5)


@settings(max_examples=15)
@given(st.integers(0), st.integers(1, 100))
def test_a_prefix_scores_as_it_does_within_the_whole(seed, cut):
    turns = create_random_turns(Random(seed), 100)
    assert_same(score_whole(turns[:cut]), score_whole(turns)[:cut])


@settings(max_examples=6)
@given(st.integers(0), st.sampled_from([1, 50_000, 2**22]))
def test_batching_eviction_and_forgetting_change_nothing(seed, memory_budget):
    rng, live = Random(seed), create_scorer(memory_budget=memory_budget)
    dialogs = {f"d{index}": create_random_turns(rng, rng.randint(1, 80)) for index in range(6)}
    found = {name: [] for name in dialogs}
    while waiting := [name for name in dialogs if len(found[name]) < len(dialogs[name])]:
        names = rng.sample(waiting, rng.randint(1, len(waiting)))
        requests = [
            create_request(
                name, dialogs[name], len(found[name]), len(found[name]) + rng.choice([1, 2, 7, 70])
            )
            for name in names
        ]
        if rng.random() < 0.2:
            live.score(requests)  # the caller lost the answer, and asks again
        for name, predictions in zip(names, live.score(requests), strict=True):
            found[name] += predictions
        live.forget([(rng.choice(names), 0, 0), ("never seen", 0, 0)] * (rng.random() < 0.2))
        assert len(live.slots) <= live.slots.capacity
    for name, turns in dialogs.items():
        assert_same(found[name], score_whole(turns))


def test_a_long_dialog_has_flat_cost_and_survives_eviction(monkeypatch):
    turns, live, read = create_random_turns(Random(0), 502), create_scorer(), []
    expected = score_whole(turns)
    live.score([create_request("d", turns, 0, 500)])
    real_read = live.utterances.read
    monkeypatch.setattr(
        live.utterances, "read", lambda contents: read.append(len(contents)) or real_read(contents)
    )

    assert_same(live.score([create_request("d", turns, 500, 501)])[0], expected[500:501])
    live.forget([("d", 0, 0)])
    assert_same(live.score([create_request("d", turns, 501)])[0], expected[501:])
    assert read[0] == 1
    assert 1 < read[1] <= CONTEXT


def test_a_failed_call_leaves_nothing_half_done(monkeypatch):
    turns, live = create_random_turns(Random(3), 12), create_scorer()
    live.score([create_request("d", turns, 0, 6)])
    with monkeypatch.context() as broken:
        broken.setattr("turnwatch_inference.engine.scorer.create_predictions", None)
        with pytest.raises(TypeError):
            live.score([create_request("d", turns, 6)])
    assert_same(live.score([create_request("d", turns, 6)])[0], score_whole(turns)[6:])


def test_more_distinct_texts_than_the_cache_holds(monkeypatch):
    turns = [Turn("d", "user", f"order {'late ' * (index % 9)}{index}") for index in range(300)]
    expected = score_whole(turns)
    monkeypatch.setattr("turnwatch_inference.engine.scorer._CACHED_UTTERANCES", 100)
    assert_same(score_whole(turns), expected)


def test_arrival_and_the_clock_s_origin_do_not_count():
    turns = create_random_turns(Random(5), 20)
    moved = [
        replace(
            turn, arrival=9e8, timestamp=None if turn.timestamp is None else turn.timestamp + 1.8e9
        )
        for turn in turns
    ]
    assert_same(score_whole(moved), score_whole(turns))


def test_requests_are_left_as_they_were():
    asked = create_request("d", create_random_turns(Random(2), 150), 70)
    before = msgspec.json.encode(asked)
    assert len(create_scorer().score([asked])[0]) == 80
    assert msgspec.json.encode(asked) == before


def test_the_exported_step_equals_the_torch_step():
    turns = create_random_turns(Random(4), 150)
    [expected] = create_torch_scorer(load_starter(), "torch", 2**22).score(
        [create_request("d", turns)]
    )
    assert_same(score_whole(turns), expected)


def test_nothing_to_score():
    assert create_scorer().score([]) == []
    assert create_scorer().score([create_request("d", [])]) == [[]]


@settings(max_examples=30)
@given(st.text(max_size=40), st.sampled_from([1, MAX_TEXT_LENGTH // 40]))
def test_any_text_gets_a_finite_score(text, times):
    found = flatten_predictions(
        score_whole([Turn("d", role, text * times) for role in ("bot", "user", "agent")])
    )
    assert ((found >= -1) & (found <= 1)).all()
