"""A customer's name: where it was asked for, announced, or used by the bot afterwards."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

from turnwatch_core.redaction.known_names import find_known_names, is_known_name, read_full_name
from turnwatch_core.redaction.lexicon import (
    PHRASES,
    UNSPACED,
    build_phrase_pattern,
    build_trie_pattern,
)
from turnwatch_core.redaction.numerals import has_digit
from turnwatch_core.redaction.questions import Expectation
from turnwatch_core.redaction.scan import Scan, Span
from turnwatch_core.redaction.words import (
    MAX_VALUE_LENGTH,
    Word,
    has_copula,
    has_unspaced,
    read_words,
    skip_links,
)

_MAX_NAME_WORDS = 12  # it may be spelled letter by letter
_MAX_PLAIN_WORDS = 4
_MAX_UNSPACED_LENGTH = 16
_MAX_LONE_NAME_LENGTH = 48
_NOT_NAMES = (PHRASES["title"] | PHRASES["link"]) - PHRASES["given_name"]
_NAME_PARTS = PHRASES["particle"] | PHRASES["given_name"]
_MAYBE_NAME = re.compile(build_phrase_pattern("maybe_name"))
_TITLE = re.compile(rf"{build_phrase_pattern('title')}[ ,.!]{{1,3}}|, (?=\w+[.!?,])")
_HONORIFIC = re.compile(
    rf"([\u3400-\u9fff\u30a1-\u30ff]{{1,6}}) ?{build_trie_pattern(PHRASES['honorific'])}"
)
_UNSPACED_NAME_BEFORE = re.compile(rf"[{UNSPACED}]{{1,8}}(?: [{UNSPACED}]{{1,8}})?\Z")
_is_title_case = re.compile(r"(?:[^\Wa-z]\S*+ ?){2,4}").fullmatch
_SPELLED = re.compile(r"(?<![\w'])(?:[^\W\d][ ,.-]{1,2}){2,24}[^\W\d]\b")
_FILLER = re.compile(rf",? {build_phrase_pattern('filler')},? ")
_NAME_GAP = re.compile(r" {1,2}|\. ?")


def find_customer_names(scan: Scan, expectation: Expectation) -> Iterator[Span]:
    is_asked = "name" in expectation.topics
    yield from _find_announced(scan, ("own_name", "name"))
    yield from find_known_names(scan, is_asked)
    for match in _MAYBE_NAME.finditer(scan.folded):
        if words := read_full_name(scan, match.end()):
            yield _build_span(words)
        initial = scan.text[match.end() : match.end() + 2].strip()[:1]
        if not (is_asked or scan.spans or initial.isupper() or initial in PHRASES["surname"]):
            continue
        words = _read_name(scan, match.end())
        is_caseless = scan.spans and len(words) > 1 and words[0].folded > "\u0600"
        if words and (is_asked or is_caseless or _is_clearly_name(words)):
            yield _build_span(words)
    for cue in scan.cues:
        if "after_name" in cue.topics:
            yield from _find_before_cue(scan, cue.start)
    if scan.spans:  # a customer who gives other details is introducing themselves
        for pair in pairwise(read_words(scan, 0)):
            is_adjacent = scan.folded[pair[0].end : pair[1].start] == " "
            if is_adjacent and all(word.is_capitalised and word.is_rare for word in pair):
                yield _build_span(list(pair))
    if is_asked:
        yield from _find_in_answer(scan)
    elif (
        expectation.is_answered
        and len(scan.text) <= _MAX_LONE_NAME_LENGTH
        and _is_title_case(scan.text)
    ):
        # The question may be on its way.
        words = list(read_words(scan, 0))
        if 2 <= len(words) <= 4 and all(word.is_capitalised and word.is_rare for word in words):
            yield _build_span(words)


def find_addressed_names(scan: Scan) -> Iterator[Span]:
    """As in "Thanks, Ada". It needs no knowledge of the name, which another gateway may hold."""
    yield from _find_announced(scan, ("name",))
    for match in _TITLE.finditer(scan.folded):
        words = _read_name(scan, match.end())
        if words and words[0].is_rare and (words[0].is_capitalised or match[0][0] > "\u0600"):
            yield _build_span(words)
    for match in _HONORIFIC.finditer(scan.folded):
        if not scan.get_cues(match.start() - 1, match.end()):  # お客様
            surname = next((n for n, each in enumerate(match[1]) if each in PHRASES["surname"]), 0)
            yield Span(match.start() + surname, match.end(1), "name")


def _find_announced(scan: Scan, topics: tuple[str, ...]) -> Iterator[Span]:
    for cue in scan.cues:
        if not cue.topics.isdisjoint(topics):
            words = _read_name(scan, _skip_to_name(scan, cue.end), "own_name" in cue.topics)
            if words and ("own_name" in cue.topics or _is_stated(scan, cue.end, words)):
                yield _build_span(words)


def _is_stated(scan: Scan, cue_end: int, words: list[Word]) -> bool:
    """As in "last name: Lee", and not in "my last name changed"."""
    gap = scan.folded[cue_end : words[0].start]
    if has_copula(gap):
        return words[0].is_capitalised or words[0].is_rare
    is_marked = words[0].is_capitalised or words[0].folded[0] in PHRASES["surname"]
    is_marked = is_marked or is_known_name(words[0])
    return is_marked and gap in ("", " ", " to ")


def _find_in_answer(scan: Scan) -> Iterator[Span]:
    start = _skip_to_name(scan, 0)
    if not scan.get_cues(0, start + 1) and (words := _read_name(scan, start, is_expected=True)):
        yield _build_span(words)
        filler = _FILLER.match(scan.folded, words[-1].end)  # "meier, er, maier"
        if filler and (correction := _read_name(scan, filler.end())):
            yield _build_span(correction)
    yield from (Span(*match.span(), "name") for match in _SPELLED.finditer(scan.folded))
    for word in read_words(scan, 0):
        if word.is_proper and word.is_rare and (words := _read_name(scan, word.start)):
            yield _build_span(words)
        elif is_known_name(word) and (word.is_rare or _follows_name_cue(scan, word)):
            yield _build_span([word])
        elif (
            word.is_rare
            and _follows_name_cue(scan, word)
            and (words := _read_name(scan, word.start))
        ):
            yield _build_span(words)


def _follows_name_cue(scan: Scan, word: Word) -> bool:
    """As in "last name green"."""
    cues = scan.get_cues(0, word.start)
    return bool(cues) and "name" in cues[-1].topics and scan.is_linked(cues[-1].end, word.start)


def _find_before_cue(scan: Scan, cue_start: int) -> Iterator[Span]:
    """As in "Ada here" and "田中と申します"."""
    if name := _UNSPACED_NAME_BEFORE.search(scan.folded, max(0, cue_start - 17), cue_start):
        yield Span(skip_links(scan, name.start()), cue_start, "name")
    elif cue_start <= _MAX_LONE_NAME_LENGTH:
        words = _read_name(scan, skip_links(scan, 0))
        words = [word for word in words if word.end < cue_start]
        is_cased = words and words[0].folded < "\u0600"
        if words and words[-1].end + 1 == cue_start and all(word.is_rare for word in words):
            yield from [_build_span(words)] if words[0].is_capitalised or not is_cased else []


def _skip_to_name(scan: Scan, start: int) -> int:
    """As `skip_links`, but "Mia" in "Mia Wong" is no Italian pronoun."""
    end = skip_links(scan, start)
    skipped = list(read_words(scan, start, end - start))
    if skipped and skipped[-1].is_capitalised and skipped[-1].folded in PHRASES["given_name"]:
        return skipped[-1].start
    return end


def _read_name(scan: Scan, start: int, is_expected: bool = False) -> list[Word]:
    """The words of the name at `start`. Where one `is_expected`, a lone common word is one too."""
    words = list(islice(read_words(scan, start, MAX_VALUE_LENGTH // 2), _MAX_NAME_WORDS))
    if not words or scan.folded[start : words[0].start].strip():
        return []
    if is_expected and (whole := _read_whole_name(scan, words)):
        return whole
    name: list[Word] = []
    for word, following in zip(words, [*words[1:], None], strict=True):
        if name and not _NAME_GAP.fullmatch(scan.folded, name[-1].end, word.start):
            break
        is_before_name = following and (
            _is_name_word(following) or following.folded in PHRASES["particle"]
        )
        is_prefix = word.is_capitalised or word.folded in PHRASES["particle"]
        is_alone = is_expected and not name and scan.is_linked(word.end, len(scan.folded[:300]))
        is_possible = is_alone or (is_before_name and (is_prefix or (is_expected and not name)))
        if scan.get_cues(word.start, word.start + 1) or not (
            _is_name_word(word) or (is_possible and not word.is_control)
        ):
            break
        name.append(word)
    return name


def _read_whole_name(scan: Scan, words: list[Word]) -> list[Word]:
    """A few words that fill the clause. Without capitals, one rare word must speak for all."""
    name = [words[0]]
    for word in words[1:]:
        is_initial = word.is_capitalised and word.folded != "i"
        is_link = not (is_initial or word.folded in _NAME_PARTS) and scan.is_linked(*word[:2])
        if is_link or scan.folded[name[-1].end : word.start] != " ":
            break
        name.append(word)
    is_plain = not any(word.is_control or has_digit(word.folded) for word in name)
    is_whole = len(name) <= _MAX_PLAIN_WORDS and not scan.get_cues(name[0].start, name[-1].end)
    is_cased = name[0].is_capitalised and scan.text[name[-1].start].islower()
    return name if is_plain and is_whole and not is_cased and any(map(_is_name_word, name)) else []


def _is_name_word(word: Word) -> bool:
    if has_digit(word.folded) or (
        has_unspaced(word.folded) and len(word.folded) > _MAX_UNSPACED_LENGTH
    ):
        return False
    return (word.is_rare or word.is_proper) and word.folded not in _NOT_NAMES


def _is_clearly_name(words: list[Word]) -> bool:
    if has_unspaced(first := words[0].folded):
        return first[0] in PHRASES["surname"] and len(first) <= _MAX_PLAIN_WORDS
    return any(word.is_rare and word.is_capitalised for word in words)


def _build_span(words: list[Word]) -> Span:
    return Span(words[0].start, words[-1].end, "name")
