"""How a turn's text reaches the transformer, and that both of its backends agree."""

from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from turnwatch_core.events import Turn
from turnwatch_inference.encoder import word_cache
from turnwatch_inference.encoder.backends import create_onnx_reader, create_torch_reader
from turnwatch_inference.encoder.layout import (
    END_TOKEN,
    MAX_WINDOW_TOKENS,
    MEANING_WIDTH,
    START_TOKEN,
)
from turnwatch_inference.encoder.payloads import spell_out_payload
from turnwatch_inference.encoder.windows import WordTokenizer, split_into_windows
from turnwatch_inference.features.menus import find_menu_option
from turnwatch_inference.features.utterances import Content
from turnwatch_inference.manifest import STARTER
from turnwatch_inference.model.directory import read_model_files

TEXTS = [
    *("", "yes", "where is my order?", "quiero hablar con una persona", "我的订单在哪里"),
    "The parcel came on Monday. It was wet and torn, and two of the cups were broken. " * 6,
]
CONTENTS = [Content.of(Turn("d", "user", text)) for text in TEXTS]


@cache
def get_encoder_files():
    return read_model_files(STARTER).get_encoder_files()


@cache
def get_tokenizer():
    return WordTokenizer(get_encoder_files().tokenizer)


@cache
def get_reference_tokenizer():
    return Tokenizer.from_buffer(get_encoder_files().tokenizer)


def read_encodings(reader, contents):
    return np.array([utterance.encoding for utterance in reader.read(contents)])


def test_an_encoding_does_not_depend_on_its_batch():
    reader = create_onnx_reader(get_encoder_files())
    alone = np.concatenate([read_encodings(reader, [content]) for content in CONTENTS])
    np.testing.assert_array_equal(read_encodings(reader, CONTENTS), alone)


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
def test_int8_stays_close_to_float32(device):
    reader = create_torch_reader(get_encoder_files(), device)
    exact = read_encodings(reader, CONTENTS)
    np.testing.assert_allclose(read_encodings(reader, CONTENTS[:2]), exact[:2], atol=1e-4)
    quantised = read_encodings(create_onnx_reader(get_encoder_files()), CONTENTS)
    assert (exact * quantised)[:, :MEANING_WIDTH].sum(1).min() > 0.99
    assert 0 < np.abs(exact - quantised)[:, MEANING_WIDTH:].max() < 0.5  # logits


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(["no", "refund", "it.", "why?", "\n", "订单。", "🙂"]), max_size=300)
)
def test_windows_are_bounded_and_hold_every_token_in_order(words):
    text = " ".join(words)
    windows = split_into_windows(get_tokenizer(), text, is_user=True)
    assert all(len(window) <= MAX_WINDOW_TOKENS for window in windows)
    assert {(window[0], window[-1]) for window in windows} == {(START_TOKEN, END_TOKEN)}
    tokens = iter(token for window in windows for token in window)
    assert all(token in tokens for token in get_tokenizer().encode(text))


@given(
    st.text(max_size=60)
    | st.text("a\u03a3\u0130\ufb01\xb4\u0301▁<pad>订 \t\n\xa0\x1c", max_size=30)
)
def test_cached_words_have_the_tokens_of_the_whole_text(text):
    assert get_tokenizer().encode(text) == get_reference_tokenizer().encode(text).ids


def test_the_word_cache_bounds_its_size_and_its_keys(monkeypatch):
    monkeypatch.setattr(word_cache, "_MAX_WORD_COUNT", 3)
    lengths, words = word_cache.WordCache(len), ["a", "bb", "a", "c", "dd", "e", "f" * 100]
    assert [lengths[word] for word in words] == list(map(len, words))
    assert set(lengths) == {"dd", "e"}


@pytest.mark.parametrize(("is_user", "limit"), [(True, 48), (False, 2)])
def test_a_very_long_text_has_a_bounded_cost(is_user, limit):
    assert len(split_into_windows(get_tokenizer(), "a b c. " * 4500, is_user)) == limit


@pytest.mark.parametrize(
    ("payload", "words"),
    [
        ("TALK_TO_AGENT", "TALK TO AGENT"),
        ("talkToHuman", "talk To Human"),
        ('/human_handoff{"team": "sales"}', "human handoff"),
        ('{"action": "menu", "value": "order_status"}', "menu order status"),
        ("action=live-agent", "action live agent"),
        ("my user_id is wrong", "my user_id is wrong"),
        ("{not json}", "{not json}"),
    ],
)
def test_a_payload_is_spelt_out(payload, words):
    assert spell_out_payload(payload) == words


@pytest.mark.parametrize(
    ("menu", "answer", "option"),
    [
        ("Press 1 for billing. Press 0 for an operator.", "0", "Press 0 for an operator."),
        ("Press 1 for billing, 2 for orders, or 0 for an operator", "2", "2 for orders"),
        ("Press 1 for billing or 0 for an operator.", "1#", "Press 1 for billing or"),
        ("For billing, press 1, for an operator, press 0.", "1", "For billing, press 1"),
        ("For billing, press 1. For an operator, press 0.", "0", "For an operator, press 0."),
        (
            "Choose:\n1. Orders\n2. Talk to our team\nOr type a question.",
            "2",
            "2. Talk to our team",
        ),
        ("Choose: 1) Orders 2) Talk to our team", "1", "1) Orders"),
        ("查询账单请按1\uff0c人工服务请按0。", "0", "人工服务请按0"),
        ("An agent is there from 9:00, for $5.", "5", None),
        ("Press 0 for an operator.", "10", None),
        ("Press 0 for an operator.", "1", None),
        (None, "1", None),
    ],
)
def test_a_key_is_read_as_its_menu_option(menu, answer, option):
    assert find_menu_option(menu, answer) == option


@given(st.text("012 .,\n)a²", max_size=40), st.text("012#²٣", max_size=2))
def test_any_menu_gives_one_of_its_parts_or_nothing(menu, answer):
    option = find_menu_option(menu, answer)
    assert option is None or option in menu.replace("²", "2")
