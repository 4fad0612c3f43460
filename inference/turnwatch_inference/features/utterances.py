"""What a turn says, apart from its position in a dialog."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from turnwatch_core.events import Turn
from turnwatch_core.vectors import SentenceVector
from turnwatch_inference.features.menus import find_menu_option
from turnwatch_inference.features.offers import offers_a_person, says_yes
from turnwatch_inference.features.words import (
    EMPTY,
    MAX_CHARACTERS,
    MAX_TOKENS,
    Vocabulary,
    keep_ends,
    split_words,
)

SYMBOL_FIELDS = ("intent", "activity", "grammar")
SYMBOL_BUCKETS = 1024
CAPITALISED_WORD = re.compile(r"\b[A-Z][^\W\dA-Z_]+")


class Content(NamedTuple):
    """The fields of a turn that its utterance depends on."""

    is_user: bool
    text: str | None
    intent: str | None
    activity: str | None
    grammar: str | None
    menu_option: str | None = None  # what the bot's menu said of the key that the customer pressed

    @classmethod
    def of(cls, turn: Turn, previous: Turn | None = None) -> "Content":
        is_user, option = turn.role == "user", None
        if is_user and previous and previous.role == "bot":
            option = find_menu_option(previous.text, turn.text)
        return cls(is_user, turn.text, turn.intent, turn.activity, turn.grammar, option)

    def get_symbols(self) -> list[str]:
        """The platform's names for this turn, spelled so that no word can equal them."""
        named = zip(SYMBOL_FIELDS, self[2:5], strict=True)
        return [f"{field}={name}" for field, name in named if name]


def get_contents(turns: Sequence[Turn], start: int = 0) -> list[Content]:
    """Of the turns of one context, from the index `start` on."""
    indices = range(start, len(turns))
    return [Content.of(turns[index], turns[index - 1] if index else None) for index in indices]


class Utterance(Struct, gc=False):
    is_user: bool
    tokens: list[int]  # for a BiLSTM, and then never empty
    symbols: list[int]  # hashed, and padded with 0 to the length of SYMBOL_FIELDS
    fingerprint: int  # a bit for each word, which makes overlap one AND
    words: int
    unknown_words: int
    foreign_words: int  # the unknown ones, unless they could all be names
    shouts: bool
    asks: bool
    exclaims: bool
    offers_a_person: bool
    says_yes: bool
    encoding: NDArray[np.float32] | None = None
    vector: SentenceVector | None = None


def hash_symbols(content: Content) -> list[int]:
    if not (content.intent or content.activity or content.grammar):
        return [0] * len(SYMBOL_FIELDS)
    buckets = [
        1 + crc32(symbol.encode()) % (SYMBOL_BUCKETS - 1) for symbol in content.get_symbols()
    ]
    return buckets + [0] * (len(SYMBOL_FIELDS) - len(buckets))


def read_utterance(content: Content, vocabulary: Vocabulary) -> Utterance:
    text = content.text or ""
    tokens = [
        vocabulary.ids[symbol] for symbol in content.get_symbols() if symbol in vocabulary.ids
    ]
    if content.text is None and not tokens:  # a name such as `talk_to_agent` is the next best
        for word in split_words(content.intent or content.activity or ""):
            tokens += vocabulary.look_up(word).tokens

    fingerprint = words = unknown_words = 0
    for pieces, bit, is_word, is_unknown in map(vocabulary.look_up, split_words(text)):
        tokens += pieces
        fingerprint |= bit
        words += is_word
        unknown_words += is_unknown
    return Utterance(
        content.is_user,
        keep_ends(tokens, MAX_TOKENS) or [EMPTY],
        hash_symbols(content),
        fingerprint,
        words,
        unknown_words,
        0 if unknown_words and _only_names_are_unknown(text, vocabulary) else unknown_words,
        shouts=words > 1 and text.isupper(),
        asks="?" in text,
        exclaims="!" in text,
        offers_a_person=not content.is_user and offers_a_person(text),
        says_yes=content.is_user and says_yes(text),
    )


def _only_names_are_unknown(text: str, vocabulary: Vocabulary) -> bool:
    """As when a customer gives their name or address."""
    others = split_words(CAPITALISED_WORD.sub(" ", keep_ends(text, MAX_CHARACTERS)))
    return not any(vocabulary.look_up(word).is_unknown for word in others)
