"""What is left of an answer to a question for a PIN or code, once its numbers are masked."""

import re
from collections.abc import Iterator

from turnwatch_core.redaction.lexicon import PHRASES
from turnwatch_core.redaction.numerals import find_number_groups
from turnwatch_core.redaction.scan import Scan, Span
from turnwatch_core.redaction.words import Word, has_unspaced, read_words, skip_links

_MAX_WORDS = 16
_MIN_CODE_LENGTH = 3
_LETTER_AND_DIGIT = re.compile(
    r"(?!\d+(?:st|nd|rd|th|am|pm|x|-[a-z]+)\Z)(?=.*\d)(?=.*[a-z])[a-z\d-]+"
)


def find_irregular_codes(scan: Scan) -> Iterator[Span]:
    """Codes with letters, numbers in words that no list has, and "four eight to one"."""
    start = skip_links(scan, 0)
    words = [word for word in read_words(scan, 0) if word.start >= start or _is_symbol(scan, word)]
    for word in words:
        is_code = len(word.folded) >= _MIN_CODE_LENGTH and _LETTER_AND_DIGIT.fullmatch(word.folded)
        if is_code and scan.topics.isdisjoint(("label", "reference")):
            yield Span(word.start, word.end, "digits")
    while words and scan.is_linked(*words[-1][:2]) and not _is_symbol(scan, words[-1]):
        words.pop()
    if not words or len(words) > _MAX_WORDS or scan.cues or "?" in scan.folded:
        return
    if any(word.is_control or has_unspaced(word.folded) for word in words):
        return
    if len(words) == 1 and (words[0].resembles_control or not words[0].folded.isascii()):
        return
    part_count = sum(_is_symbol(scan, word) or _is_number(word) or word.is_rare for word in words)
    if 2 * part_count > len(words) and len(list(find_number_groups(scan.folded))) != 1:
        yield Span(words[0].start, words[-1].end, "digits")


def _is_symbol(scan: Scan, word: Word) -> bool:
    """A dictated letter, or a word that sounds like a digit."""
    is_letter = len(word.folded) == 1 and scan.text[word.start].isupper()
    return is_letter or word.folded in PHRASES["homophone"]


def _is_number(word: Word) -> bool:
    return any(find_number_groups(word.folded))
