"""Names found by lists of given names and surnames, however the question was worded."""

import re
from collections.abc import Iterator

from turnwatch_core.redaction.lexicon import COMMON_WORDS, LETTER, PHRASES, load_word_list
from turnwatch_core.redaction.scan import Scan, Span
from turnwatch_core.redaction.words import Word, has_unspaced, read_words, skip_links

GIVEN_NAMES, SURNAMES = load_word_list("given_names.txt"), load_word_list("surnames.txt")
_NAME_PARTS = PHRASES["particle"] | PHRASES["given_name"]
_NOT_NAMES = (PHRASES["title"] | PHRASES["link"] | PHRASES["filler"]) - PHRASES["given_name"]
_MAX_WORDS = 6
_MAX_NAME_LENGTH = 60
_MAX_OTHER_WORDS = 2
_WORD = re.compile(rf"[{LETTER}]{{2,}}+")
_HAN_NAME = re.compile(r"[\u3400-\u9fff\u3005]{2,5}")


def read_full_name(scan: Scan, start: int, is_expected: bool = False) -> list[Word]:
    """The words of the full name at `start`, in either order. Empty if there is none."""
    words: list[Word] = []
    for word in read_words(scan, start, _MAX_NAME_LENGTH):
        gap = scan.folded[words[-1].end if words else start : word.start]
        is_part = _is_name_word(word) or (bool(words) and word.folded in _NAME_PARTS)
        is_case_lost = words and words[0].is_capitalised and scan.text[word.start].islower()
        if gap.strip(" ") or not is_part or (is_case_lost and word.folded not in _NAME_PARTS):
            break
        words.append(word)
    del words[_MAX_WORDS:]
    while words and not _is_name_word(words[-1]):
        words.pop()
    return words if len(words) > 1 and _is_full_name(words, is_expected) else []


def find_known_names(scan: Scan, is_asked: bool) -> Iterator[Span]:
    """In an answer to a question for a name, anywhere. Otherwise as a short answer or signature."""
    if has_unspaced(scan.folded):
        yield from _find_unspaced_names(scan)
    for start in _find_name_starts(scan, is_asked):
        words = read_full_name(scan, start, is_asked)
        if words and (is_asked or _is_certain(words) or _stands_alone(scan, start, words[-1].end)):
            yield Span(start, words[-1].end, "name")


def is_known_name(word: Word) -> bool:
    is_listed = word.folded in GIVEN_NAMES or word.folded in SURNAMES
    return is_listed and word.folded not in _NOT_NAMES and not word.is_control


def _find_name_starts(scan: Scan, is_asked: bool) -> Iterator[int]:
    """Where a listed name stands. Reading a name at every word would cost far more."""
    if GIVEN_NAMES.isdisjoint(_WORD.findall(scan.folded)):  # every full name has one
        return
    for match in _WORD.finditer(scan.folded):
        is_given = match[0] in GIVEN_NAMES
        is_listed = is_given or match[0] in SURNAMES
        is_marked = is_asked or match[0] not in COMMON_WORDS or scan.text[match.start()].isupper()
        if is_listed and (is_marked or (is_given and len(scan.folded) <= _MAX_NAME_LENGTH)):
            yield match.start()


def _is_certain(words: list[Word]) -> bool:
    """A listed given name and a listed surname, both capitalised."""
    first, last = words[0], words[-1]
    is_listed = first.folded in GIVEN_NAMES and last.folded in SURNAMES
    return is_listed and first.is_capitalised and last.is_capitalised


def _stands_alone(scan: Scan, start: int, end: int) -> bool:
    """As a short answer, an introduction or a signature, and not as the subject of a sentence."""
    if len(scan.folded) <= _MAX_NAME_LENGTH and (
        scan.count_content_words([(start, end)]) <= _MAX_OTHER_WORDS
    ):
        return True
    is_introduction = scan.folded.startswith(",", end) and start <= skip_links(scan, 0)
    is_apart = scan.folded[max(0, start - 2) : start].strip(" ") in (",", "\n", ",\n", "-", ".")
    return is_introduction or (is_apart and end + 1 >= len(scan.folded))


def _is_name_word(word: Word) -> bool:
    is_rare = word.is_rare and word.folded not in _NOT_NAMES
    return (is_rare and not any(map(str.isdecimal, word.folded))) or is_known_name(word)


def _is_full_name(words: list[Word], is_expected: bool) -> bool:
    """Unless a name `is_expected`, "will call" and "San Diego" must not pass for one."""
    first, last = words[0], words[-1]
    is_listed = (first.folded in GIVEN_NAMES and last.folded in SURNAMES) or (
        first.folded in SURNAMES and last.folded in GIVEN_NAMES and first.is_rare
    )
    if is_expected:
        return is_listed or first.folded in GIVEN_NAMES
    is_capitalised = first.is_capitalised and last.is_capitalised
    if is_listed:
        return is_capitalised or first.is_rare or last.is_rare
    is_marked = is_capitalised or first.folded > "\u0600"  # later scripts have no capitals
    return first.folded in GIVEN_NAMES and first.is_rare and last.is_rare and is_marked


def _find_unspaced_names(scan: Scan) -> Iterator[Span]:
    """A clause that is a surname, or a full name, but for words like です."""
    for word in read_words(scan, 0, _MAX_NAME_LENGTH):
        start = min(skip_links(scan, word.start), word.end)
        name = scan.folded[start : word.end]
        if not _HAN_NAME.fullmatch(name) or word.is_control or scan.get_cues(start, word.end):
            continue
        is_japanese = any(name[:length] in SURNAMES for length in (2, 3))
        is_chinese = (
            name[0] in SURNAMES
            and name[0] in PHRASES["surname"]
            and (name[1:] in GIVEN_NAMES or (len(name) == 3 and name[2] in GIVEN_NAMES))
        )
        if is_japanese or is_chinese:
            yield Span(start, word.end, "name")
