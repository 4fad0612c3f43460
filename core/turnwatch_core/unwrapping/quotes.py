"""Removing quoted e-mail: `>` lines with their attribution, and threads below a header block."""

import re
from itertools import groupby

from turnwatch_core.unwrapping import phrases

_MAX_ATTRIBUTION_LENGTH = 300
_MAX_HEADER_LINES = 8
_COLONS = (":", "\N{FULLWIDTH COLON}")
_COMMAS = (",", "\N{FULLWIDTH COMMA}", "\N{ARABIC COMMA}")
_QUOTE_PUNCTUATION = re.compile("[>:\N{FULLWIDTH COLON}-]")
_QUOTED_LINE = re.compile(r">+(?:\s|$|[^\W\d_]{2})")  # not ">:(" or ">20"
_COMPARISON = re.compile(r">\s*[$€£]?\d")
_TIME = re.compile(r"\d[:h]\d\d")
_YEAR = re.compile(r"(?<!\d)20\d\d(?!\d)")
_ADDRESS = re.compile(r"\w@\w|\[email\]")


def remove_quotes(lines: list[str]) -> list[str]:
    """Text between and below `>` lines is an inline reply, and is kept."""
    if not any(map(_QUOTE_PUNCTUATION.search, lines)):
        return lines
    normalized = [phrases.normalize_line(line) for line in lines]
    indexes = [index for index, line in enumerate(normalized) if line]
    content = [normalized[index] for index in indexes]
    thread_start = _find_thread_start(content)
    removed = {indexes[position] for position in _find_quoted_lines(content[:thread_start])}
    end = indexes[thread_start] if thread_start < len(content) else len(lines)
    return [line for index, line in enumerate(lines[:end]) if index not in removed]


def _find_quoted_lines(lines: list[str]) -> list[int]:
    quoted: list[int] = []
    end = 0
    for is_quoted, group in groupby(lines, key=lambda line: bool(_QUOTED_LINE.match(line))):
        run = list(group)
        start, end = end, end + len(run)
        if not is_quoted:
            continue
        attribution_start = _find_attribution_start(lines, start)
        if attribution_start is not None:
            quoted += range(attribution_start, end)
        elif not _is_introduced(lines, start) and not all(map(_COMPARISON.match, run)):
            quoted += range(start, end)
    return quoted


def _find_attribution_start(lines: list[str], end: int) -> int | None:
    """The first line of an "On DATE, NAME wrote:" that ends before `end`. It may be wrapped."""
    if end == 0:
        return None
    last = lines[end - 1]
    if phrases.THREAD_SEPARATOR.fullmatch(last):
        return end - 1
    if not last.endswith(_COLONS):
        return None
    if end > 1 and not _YEAR.search(last):
        first = lines[end - 2]
        is_dated = phrases.ATTRIBUTION_START.match(first) and _YEAR.search(first)
        if is_dated and _TIME.search(first) and _is_attribution(f"{first} {last}"):
            return end - 2
    return end - 1 if _is_attribution(last) else None


def _is_attribution(line: str) -> bool:
    if len(line) > _MAX_ATTRIBUTION_LENGTH:
        return False
    # Only the words before the date or address can be a sentence that shares the line.
    prefix = re.split(r"[\d<\[:]", line, maxsplit=1)[0]
    if phrases.FIRST_PERSON.search(prefix):
        return False
    if phrases.REQUEST_TERM.search(prefix) and not phrases.ATTRIBUTION_START.match(prefix):
        return False
    is_addressed = _YEAR.search(line) and _ADDRESS.search(line)
    return bool(is_addressed or phrases.ATTRIBUTION_VERB.search(line))


def _find_thread_start(lines: list[str]) -> int:
    """The start of a thread without `>` prefixes, which runs to the end; else `len(lines)`."""
    for index in range(1, len(lines)):
        start = _match_thread_header(lines, index)
        if start is None:
            continue
        if start and phrases.HORIZONTAL_RULE.fullmatch(lines[start - 1]):
            start -= 1
        has_message_above = start and not _is_salutation(lines[:start])
        return start if has_message_above and not _is_introduced(lines, start) else len(lines)
    return len(lines)


def _is_salutation(lines: list[str]) -> bool:
    """Whether `lines` is one line such as "Dear team,", so that the reply is below the thread."""
    return len(lines) == 1 and lines[0].endswith(_COMMAS) and not phrases.SIGN_OFF.match(lines[0])


def _match_thread_header(lines: list[str], index: int) -> int | None:
    line = lines[index]
    if phrases.FROM_HEADER.match(line):
        # An itinerary also has "From:", "To:" and "Date:", but no subject.
        block = lines[index + 1 : index + _MAX_HEADER_LINES]
        required = (phrases.DATE_HEADER, phrases.SUBJECT_HEADER)
        return index if all(any(map(header.match, block)) for header in required) else None
    if any(map(_QUOTED_LINE.match, lines[index : index + 2])):
        return None
    start = _find_attribution_start(lines, index + 1)
    if start is None or phrases.THREAD_SEPARATOR.fullmatch(line):
        return start
    # People also type "On 5 January 2027 you wrote:", but without a time and an address.
    attribution = " ".join(lines[start : index + 1])
    return start if _TIME.search(attribution) and _ADDRESS.search(attribution) else None


def _is_introduced(lines: list[str], index: int) -> bool:
    """A quotation after a colon, as in "The error says:", is part of the message."""
    return index > 0 and lines[index - 1].endswith(_COLONS)
