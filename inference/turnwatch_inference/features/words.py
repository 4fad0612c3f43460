"""Words and their ids."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from string import ascii_lowercase
from typing import NamedTuple, TypeVar
from zlib import crc32

from tokenizers.models import WordPiece

from turnwatch_core.placeholders import PLACEHOLDER

MAX_TOKENS = 64
NUMBER = "0"
SPECIAL_TOKENS = ("[empty]", "[unknown]", NUMBER)
EMPTY, UNKNOWN = 0, 1

MAX_CHARACTERS = 800
_LONGEST = 24  # characters in a word
FINGERPRINT_BITS = 1024
# Thai, Lao, Burmese, Khmer, kana and Han have no spaces: each character counts as a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+|[^\s_]")
_Items = TypeVar("_Items", str, list[str], list[int], list[list[int]])


def split_words(text: str) -> list[str]:
    """Lower-case words and marks. Apostrophes go, as customers leave them out half the time."""
    text = unicodedata.normalize("NFKC", keep_ends(text, MAX_CHARACTERS)).casefold()
    # A masked value is read as a number of its own, so only equal values look like a repeat.
    text = PLACEHOLDER.sub(rf" {NUMBER}\1\2 ", text.replace("'", "").replace("\u2019", ""))
    return keep_ends(_WORD.findall(text), MAX_TOKENS)


def keep_ends(items: _Items, limit: int) -> _Items:
    """Drops the middle of a long message: the point is usually made first or last."""
    return items if len(items) <= limit else items[: limit // 2] + items[-(limit // 2) :]


def get_fingerprint_bit(word: str) -> int:
    return 1 << crc32(word.encode()) % FINGERPRINT_BITS


class Word(NamedTuple):
    tokens: tuple[int, ...]
    bit: int  # its index in an utterance's fingerprint; none for punctuation
    is_word: bool
    is_unknown: bool


class Vocabulary:
    """Whole words, commonest first, and `##pieces` to spell the others with."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = list(tokens)
        self.ids = {token: index for index, token in enumerate(tokens)}
        self._speller = WordPiece(
            self.ids, unk_token=tokens[UNKNOWN], max_input_chars_per_word=_LONGEST
        )
        self.look_up = lru_cache(maxsize=50_000)(self._look_up)

    def __len__(self) -> int:
        return len(self.tokens)

    def __deepcopy__(self, _: object) -> "Vocabulary":
        return self  # it never changes

    def _look_up(self, word: str) -> Word:
        bit = get_fingerprint_bit(word) if word.isalnum() else 0
        if is_number(word) or (word not in self.ids and any(map(str.isdigit, word))):
            return Word((self.ids[NUMBER],), bit, is_word=False, is_unknown=False)
        is_unknown = bool(bit) and word not in self.ids
        if is_unknown and (
            meant := [self.ids[fix] for fix in _iterate_corrections(word) if fix in self.ids]
        ):
            return Word((min(meant),), bit, is_word=True, is_unknown=True)
        tokens = tuple(piece.id for piece in self._speller.tokenize(word))
        return Word(tokens, bit, bool(bit), is_unknown)


def _iterate_corrections(word: str) -> Iterator[str]:
    """What a slip of the fingers may have made this word from."""
    if 4 <= len(word) <= _LONGEST and word.isascii():
        yield from (re.sub(r"(.)\1+", kept, word) for kept in (r"\1", r"\1\1"))
        for index in range(1, len(word)):  # the first letter is rarely the wrong one
            head, tail = word[:index], word[index:]
            yield head + tail[1:]
            yield head + tail[1:2] + tail[0] + tail[2:]
            for letter in ascii_lowercase:
                yield head + letter + tail
                yield head + letter + tail[1:]


def is_number(word: str) -> bool:
    return word[0].isdigit()
