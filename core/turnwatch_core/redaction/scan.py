"""One text while it is masked: its cue phrases, and the spans found so far."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from turnwatch_core.placeholders import PLACEHOLDER
from turnwatch_core.redaction.lexicon import (
    LETTER,
    PHRASES,
    UNSPACED,
    build_phrase_pattern,
    fold_text,
)
from turnwatch_core.redaction.memo import TextMemo

BLANK = "\0"  # stands for each character that is already masked

_TOPICS = (
    *("secret", "card", "hint", "password", "phone", "email", "birth_date"),
    *("address", "bare_address", "own_address"),
    *("name", "bare_name", "who", "own_name", "after_name"),
    *("reference", "label", "other"),
)
_CUE = re.compile(f"({build_phrase_pattern(*_TOPICS)})(?:(?<=[{LETTER}])[{LETTER}]++)?")
_PHRASE_SEPARATOR = re.compile("[_-]")
_LINK = build_phrase_pattern("link", "filler")
_LINKS = re.compile(rf"(?:{_LINK}|[^\w{BLANK}]|_)*+")
_CONTENT = re.compile(rf"{_LINK}|([{LETTER}']++|[{UNSPACED}]{{1,2}})")


def _index_topics() -> dict[str, frozenset[str]]:
    topics = defaultdict(set)
    for topic in _TOPICS:
        for phrase in PHRASES[topic]:
            topics[phrase.rstrip("*")].add(topic)
    return {phrase: frozenset(names) for phrase, names in topics.items()}


_TOPICS_BY_PHRASE = _index_topics()


class Cue(NamedTuple):
    start: int
    end: int
    topics: frozenset[str]


class Span(NamedTuple):
    start: int
    end: int
    kind: str
    value: str = ""  # what makes it equal to another span; by default its folded text


_CUES: TextMemo[tuple[Sequence[Cue], frozenset[str]]] = TextMemo()
_NO_CUES: tuple[Sequence[Cue], frozenset[str]] = ((), frozenset())


def _find_cues(folded: str) -> tuple[Sequence[Cue], frozenset[str]]:
    """The cues, and all their topics."""
    cues = [
        Cue(*match.span(), _TOPICS_BY_PHRASE[_PHRASE_SEPARATOR.sub(" ", match[1])])
        for match in _CUE.finditer(folded)
    ]
    return (cues, frozenset(topic for cue in cues for topic in cue.topics)) if cues else _NO_CUES


class Scan:
    """Recognisers read `folded`, in which the spans of earlier recognisers are blank."""

    __slots__ = ("cues", "folded", "spans", "text", "topics")

    def __init__(self, text: str) -> None:
        self.text = text
        self.folded = fold_text(text)
        if "[" in text:
            self.folded = PLACEHOLDER.sub(lambda match: BLANK * len(match[0]), self.folded)
        self.spans: list[Span] = []
        self.cues, self.topics = _CUES.get_or_compute(self.folded, _find_cues, self.folded)

    def add_spans(self, spans: Iterable[Span]) -> None:
        """A span that overlaps an earlier one keeps only the part after it."""
        if not (found := list(spans)):
            return
        pieces, position = [], 0
        for start, end, kind, value in sorted(found, key=lambda span: (span.start, -span.end)):
            start = max(start, position)
            text = self.folded[start:end]
            if text and BLANK not in text:
                self.spans.append(Span(start, end, kind, value or " ".join(text.split())))
                pieces += [self.folded[position:start], BLANK * len(text)]
                position = end
        if pieces:
            self.folded = "".join(pieces) + self.folded[position:]

    def get_cues(self, start: int, end: int) -> Sequence[Cue]:
        """Those that begin at `start` or later, and before `end`."""
        return self.cues[bisect_left(self.cues, (start,)) : bisect_left(self.cues, (end,))]

    def is_linked(self, start: int, end: int) -> bool:
        """Whether only punctuation and words like "is" and "my" stand between the two indices."""
        return start >= end or bool(_LINKS.fullmatch(self.folded, start, end))

    def count_content_words(self, excluded: Sequence[tuple[int, int]] = ()) -> int:
        """Without words like "is" and "my". Two unspaced characters count as a word."""
        bounds = [0, *chain(*excluded), len(self.folded)]
        return sum(
            bool(word)
            for start, end in zip(bounds[::2], bounds[1::2], strict=True)
            for word in _CONTENT.findall(self.folded, start, end)
        )
