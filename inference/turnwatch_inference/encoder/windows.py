"""Cuts a text into the windows of tokens that the transformer reads."""

import re
from itertools import chain

from tokenizers import Tokenizer

from turnwatch_inference.encoder.layout import END_TOKEN, MAX_WINDOW_TOKENS, START_TOKEN
from turnwatch_inference.encoder.word_cache import WordCache
from turnwatch_inference.features.words import keep_ends

_WINDOW_TOKENS = MAX_WINDOW_TOKENS - 2
_PACKED_TOKENS = 40  # sentences share a window up to this length, or a short cue would be diluted
# A customer's request may stand anywhere. A bot's fallback comes first, and its offer last.
_MAX_CUSTOMER_WINDOWS, _MAX_BOT_WINDOWS = 48, 2
_MAX_CUSTOMER_CHARACTERS, _MAX_BOT_CHARACTERS = 8_000, 800
_SENTENCE_END = re.compile(r"(?<=[.!?\u061f\u0964])\s+|(?<=[\u3002\uff01\uff1f\n])")
_OVERLAP_TOKENS = 14


class WordTokenizer:
    """No token spans a space, so the cached tokens of a text's words are those of the text."""

    def __init__(self, serialized_tokenizer: bytes) -> None:
        tokenizer = Tokenizer.from_buffer(serialized_tokenizer)
        self._token_ids = WordCache(lambda word: tuple(tokenizer.encode(word).ids))

    def encode(self, text: str) -> list[int]:
        return list(chain.from_iterable(map(self._token_ids.__getitem__, text.split(" "))))


def split_into_windows(tokenizer: WordTokenizer, text: str, is_user: bool) -> list[list[int]]:
    """At least one window. Beyond the limits, the middle of the text is dropped."""
    text = keep_ends(text, _MAX_CUSTOMER_CHARACTERS if is_user else _MAX_BOT_CHARACTERS)
    windows: list[list[int]] = [[]]
    for sentence in _SENTENCE_END.split(text):
        token_ids = tokenizer.encode(sentence)
        if len(windows[-1]) + len(token_ids) <= _PACKED_TOKENS:
            windows[-1] += token_ids
        else:
            windows += _split_sentence(token_ids)
    windows = [window for window in windows if window] or [[]]
    kept = keep_ends(windows, _MAX_CUSTOMER_WINDOWS if is_user else _MAX_BOT_WINDOWS)
    return [[START_TOKEN, *window, END_TOKEN] for window in kept]


def _split_sentence(token_ids: list[int]) -> list[list[int]]:
    """Windows overlap, so that a phrase at a cut is whole in one of them."""
    last_start = max(1, len(token_ids) - _OVERLAP_TOKENS)
    starts = range(0, last_start, _WINDOW_TOKENS - _OVERLAP_TOKENS)
    return [token_ids[start : start + _WINDOW_TOKENS] for start in starts]
