"""Finding numbers: written in digits, spelled out, or dictated in several groups."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import phonenumbers
from stdnum import luhn

from turnwatch_core.redaction.lexicon import (
    DIGIT_WORDS,
    LETTER,
    PHRASES,
    UNSPACED,
    UNSPACED_START,
    WORD_START,
    build_phrase_pattern,
    build_trie_pattern,
)
from turnwatch_core.redaction.memo import TextMemo
from turnwatch_core.redaction.scan import BLANK

_MAX_GAP_LENGTH = 32
_DASH = r"\-\u2010-\u2015"
_GAP = rf"[\s\u200b.,/_{_DASH}]{{1,3}}"
_READABLE = r"""(?:
    (?: (?:19|20)\d\d [-/.] [01]?\d [-/.] [0-3]?\d
      | [0-3]?\d [-/.] [0-3]?\d [-/.] (?:19|20)\d\d
      | [0-3]?\d / [0-3]?\d / \d\d
      | [0-2]?\d : [0-5]\d (?: :[0-5]\d (?:\.\d{1,9})? )?
      | \d{1,6} \. \d\d                                    # a price
      | \d{1,3} (?:,\d{3}){1,3} (?:\.\d\d)?                # an amount with thousands
      | \d{3} - \d{7} - \d{7}                              # a marketplace order
      | [0-9a-f]{8} (?:-[0-9a-f]{4}){3} - [0-9a-f]{12}
    ) (?![-/.]?\d)
)"""
_WRITTEN = re.compile(
    rf"""(?<!\d) (?:
        (?P<readable> {_READABLE} )
      | \d{{4}} (?:{_GAP}\d{{4}}){{3}} (?![{_DASH}.\ ]?\d{{3}})(?!\d)
      | \d{{4}} {_GAP} \d{{6}} {_GAP} \d{{4,5}} (?!\d)
      | \d (?:,\ ?\d(?!\d)){{8,}}                          # dictated, with commas
      | (?: \+\ ?\(? | \((?=\d{{1,5}}\)) )? \d++
        (?: (?: [./{_DASH}\u200b] | [\s()./{_DASH}]{{1,3}} (?!{_READABLE}) ) \d++ )*+
    )""",
    re.VERBOSE,
)
_NUMBER_WORDS = DIGIT_WORDS.keys() | PHRASES["number"]
_UNSPACED_WORDS = {word for word in _NUMBER_WORDS if re.match(f"[{UNSPACED}]", word)}
_STEM = build_trie_pattern(_NUMBER_WORDS - _UNSPACED_WORDS, is_whole_word=False)
# German, Dutch and Italian join several number words into one.
SPELLED_PATTERN = rf"{WORD_START}{_STEM}(?:(?:und|en)?{_STEM}){{0,6}}(?![{LETTER}])"
_SPELLED = re.compile(rf"{SPELLED_PATTERN}|{UNSPACED_START}{build_trie_pattern(_UNSPACED_WORDS)}")
_FIRST_SPELLED: TextMemo[int] = TextMemo()
_STEMS = re.compile(_STEM)
_JOINER = re.compile(rf"(?:{build_phrase_pattern('filler')}|[^\w{BLANK}$£€%]|[_\u30fc])*+")
_NOT_A_DIGIT = re.compile(r"\D")
_CARD = re.compile(r"(?=[3-6]|2[2-7])\d{13,19}")

has_digit = re.compile(r"\d").search
has_long_number = re.compile(r"\d(?:[\W_]{0,3}\d){6}").search


class Numeral(NamedTuple):
    start: int
    end: int
    value: str  # its digits; or the word, if that stands for more than one digit
    size: int  # in digits, with one for each number word
    is_written: bool = False
    is_readable: bool = False  # a date, a time, a price or the like


def find_number_groups(folded: str) -> Iterator[list[Numeral]]:
    """Numerals that only punctuation or fillers separate are one group."""
    start = _FIRST_SPELLED.get_or_compute(folded, _find_first_spelled, folded)
    numerals = list(map(_read_spelled, _SPELLED.finditer(folded, start)))
    if has_digit(folded):
        numerals = sorted([*numerals, *map(_read_written, _WRITTEN.finditer(folded))])
    group: list[Numeral] = []
    for numeral in numerals:
        if group and not _is_joined(folded, group[-1], numeral):
            yield group
            group = []
        if not group or group[-1].end <= numeral.start:
            group.append(numeral)
    if group:
        yield group


def is_card(digits: str) -> bool:
    if not 13 <= len(digits) <= 19 or not digits.isdecimal():
        return False
    digits = str(int(digits))  # the digits of any script
    return bool(_CARD.fullmatch(digits)) and luhn.is_valid(digits)


def is_phone(number: str, region: str | None = None) -> bool:
    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(number, region))
    except phonenumbers.NumberParseException:
        return False


def _find_first_spelled(folded: str) -> int:
    """The index of the first number word, or else the text's length."""
    return match.start() if (match := _SPELLED.search(folded)) else len(folded)


def _read_written(match: re.Match[str]) -> Numeral:
    digits = _NOT_A_DIGIT.sub("", match[0])
    return Numeral(*match.span(), digits, len(digits), True, bool(match["readable"]))


def _read_spelled(match: re.Match[str]) -> Numeral:
    word = match[0]
    size = 1 if word in _NUMBER_WORDS else len(_STEMS.findall(word))
    return Numeral(*match.span(), DIGIT_WORDS.get(word, word), size)


def _is_joined(folded: str, first: Numeral, second: Numeral) -> bool:
    words = [folded[n.start : n.end] for n in (first, second) if not n.is_written]
    return (
        second.start - first.end <= _MAX_GAP_LENGTH
        and not (len(words) == 1 and words[0] in PHRASES["homograph"])
        and not any(numeral.is_readable or is_card(numeral.value) for numeral in (first, second))
        and bool(_JOINER.fullmatch(folded, first.end, max(first.end, second.start)))
    )
