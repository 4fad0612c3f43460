"""The words of a text, and which of them could be part of a private value."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from turnwatch_core.redaction.lexicon import (
    COMMON_WORDS,
    LETTER,
    PHRASES,
    UNSPACED,
    build_phrase_pattern,
)
from turnwatch_core.redaction.scan import Scan

MAX_VALUE_LENGTH = 200  # characters that are read after a cue, which keeps the cost linear
_MAX_WORD_LENGTH, _MAX_ENDING_LENGTH = 40, 12

_LINK = build_phrase_pattern("link", "filler")
_LEADING_LINKS = re.compile(
    rf"(?:[\s,:=.\"“「]|{_LINK}(?:(?<=[{UNSPACED}])|(?=[\s,:.!{UNSPACED}]|\Z)))*+"
)
_TRAILING_LINKS = re.compile(rf"(?<=[{UNSPACED}\d])(?:(?=[{UNSPACED}]){_LINK})++\Z")
_WORD = re.compile(rf"[\w{LETTER}]++(?:['\u30fb-][\w{LETTER}]++)*+")
_CONTROL = re.compile(build_phrase_pattern("control"))
_CONTROL_WORDS = sorted(word for word in PHRASES["control"] if word.isascii() and len(word) >= 5)
_SENTENCE_START = re.compile(r"(?:\A|[.!?\n])\W{0,3}\Z")

has_copula = re.compile(f"[:=]|{build_phrase_pattern('copula')}").search
has_unspaced = re.compile(f"[{UNSPACED}]").search


class Word(NamedTuple):
    start: int
    end: int
    folded: str
    is_capitalised: bool
    starts_sentence: bool

    @property
    def is_control(self) -> bool:
        """Such as "no", "why" or "agent"."""
        search = _CONTROL.search if has_unspaced(self.folded) else _CONTROL.match
        match = search(self.folded, 0, _MAX_WORD_LENGTH)
        return bool(match and not self.folded.startswith("-", match.end()))

    @property
    def resembles_control(self) -> bool:
        """Such as "agnet"."""
        return bool(get_close_matches(self.folded, _CONTROL_WORDS, 1, 0.75))

    @property
    def is_rare(self) -> bool:
        return self.folded not in COMMON_WORDS and not self.is_control

    @property
    def is_proper(self) -> bool:
        """Capitalised where an ordinary word would not be."""
        return self.is_capitalised and not self.starts_sentence and not self.is_control


def skip_links(scan: Scan, start: int) -> int:
    """The index after any words like "is" and "my" at `start`."""
    match = _LEADING_LINKS.match(scan.folded, start, start + MAX_VALUE_LENGTH)
    return match.end() if match else start


def read_words(scan: Scan, start: int, length: int = MAX_VALUE_LENGTH) -> Iterator[Word]:
    """In an unspaced script a word is a whole run of characters, without endings like です."""
    for match in _WORD.finditer(scan.folded, start, start + length):
        word_start, end = match.span()
        tail_start = max(0, len(match[0]) - _MAX_ENDING_LENGTH)
        if has_unspaced(match[0]) and (ending := _TRAILING_LINKS.search(match[0], tail_start)):
            end = word_start + ending.start()
        text = scan.text[word_start:end]
        is_capitalised = text[0].isupper() and not (len(text) > 1 and text.isupper())
        is_first = _SENTENCE_START.search(scan.folded, max(0, word_start - 4), word_start)
        yield Word(word_start, end, scan.folded[word_start:end], is_capitalised, bool(is_first))
