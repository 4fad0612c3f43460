"""Words of a masked value that come up again, as when the bot reads the value back."""

import re
from collections.abc import Iterator

from turnwatch_core.redaction.lexicon import COMMON_WORDS, LETTER, UNSPACED
from turnwatch_core.redaction.scan import Scan, Span
from turnwatch_core.redaction.values import MaskedValues
from turnwatch_core.redaction.words import has_unspaced

_KINDS = ("password", "address", "born", "name")
_WORD = re.compile(rf"[{LETTER}]{{2,}}+|[{UNSPACED}]{{2,}}+")
_is_letter = re.compile(f"[{LETTER}]").match


def find_whole_values(scan: Scan, values: MaskedValues) -> Iterator[Span]:
    for kind, value in values.ordinals:
        if kind in _KINDS and len(value) > 2 and value not in COMMON_WORDS:
            yield from (Span(*bounds, kind, value) for bounds in _find_phrase(scan, value))


def find_name_parts(scan: Scan, values: MaskedValues) -> Iterator[Span]:
    """A common word counts only where it is capitalised: "Thanks, Will", and not "we will"."""
    for value in values.get_values("name"):
        for part in {*value.split(), *_WORD.findall(value)}:
            for start, end in _find_phrase(scan, part):
                if len(part) > 1 and (
                    part not in COMMON_WORDS or (start and scan.text[start].isupper())
                ):
                    yield Span(start, end, "name", value)


def _find_phrase(scan: Scan, phrase: str) -> Iterator[tuple[int, int]]:
    end = 0
    while (start := scan.folded.find(phrase, end)) >= 0:
        end = start + len(phrase)
        is_in_word = (start and _is_letter(scan.folded, start - 1)) or _is_letter(scan.folded, end)
        if has_unspaced(phrase) or not is_in_word:
            yield start, end
