"""Street addresses and dates of birth: values of several words, with no fixed form."""

import re
from collections.abc import Callable, Iterator
from itertools import islice, pairwise

from turnwatch_core.redaction.lexicon import PHRASES, build_phrase_pattern, build_trie_pattern
from turnwatch_core.redaction.numerals import SPELLED_PATTERN, has_digit
from turnwatch_core.redaction.questions import Expectation
from turnwatch_core.redaction.scan import BLANK, Scan, Span
from turnwatch_core.redaction.words import Word, has_unspaced, read_words, skip_links

_MAX_ADDRESS_GAP, _MAX_DATE_GAP = 3, 2  # in ordinary words
_MAX_CUE_GAP_LENGTH = 24
_MAX_LONE_LENGTH = 100
_MAX_ANSWER_LENGTH = 1000
_ENDING_TOPICS = frozenset({"reference", "secret", "card", "phone", "email", "name", "own_name"})

_STREET_MARKER = build_trie_pattern(PHRASES["street_marker"])
_is_street = re.compile(
    rf"{build_phrase_pattern('street')}|\w{{2,30}}{build_trie_pattern(PHRASES['street_suffix'])}"
    rf"|.{{1,12}}{_STREET_MARKER}.{{0,12}}(?:{_STREET_MARKER}|[\d一二三四五六七八九十])"
).match
_has_street = re.compile(
    rf"{build_phrase_pattern('street')}|{build_trie_pattern(PHRASES['street_suffix'])}|{_STREET_MARKER}"
).search
_has_house_number = re.compile(
    r"[\d一二三四五六七八九十](?:[号號室番]|丁目|-\d)"
).search  # in an unspaced script
_is_plain_number = re.compile(r"\d+[a-z]?(?:-\d+)*").fullmatch
_is_spelled_number = re.compile(SPELLED_PATTERN).fullmatch
_has_date_word = re.compile(
    rf"{build_phrase_pattern('date')}|[\d一二三四五六七八九十][年月]"
).search
_has_birth_year = re.compile(r"(?<![\da-z])(?:19\d\d|200\d|201[0-5])(?!\d)").search
_has_last_century = re.compile(r"19\d\d").search
_SENTENCE_END = re.compile(rf"(?<=[^\W\d]{{5}})[.!?]\s|[!?){BLANK}]|\n[\n *-]")


def find_addresses(scan: Scan, expectation: Expectation, is_customer: bool) -> Iterator[Span]:
    topics = ("address", "own_address", "bare_address") if is_customer else ("address",)
    for cue in scan.cues:
        if not cue.topics.isdisjoint(topics):
            start = skip_links(scan, cue.end)
            words = next(_find_runs(scan, start, _is_address_word, _MAX_ADDRESS_GAP), [])
            if not words or words[0].start - start > _MAX_CUE_GAP_LENGTH:
                continue
            is_direct = words[0].start == start and "bare_address" not in cue.topics
            is_postcode = "address" in cue.topics and has_digit(words[0].folded)
            is_likely = is_customer and is_direct and (is_postcode or _is_address(words))
            if is_likely or _is_street_address(words):
                yield _build_span(words, "address")
    is_asked = is_customer and "address" in expectation.topics
    is_read_back = not is_customer and "address" in expectation.given
    is_lone = is_customer and len(scan.folded) <= _MAX_LONE_LENGTH and _has_street(scan.folded)
    if is_asked or is_read_back or is_lone:  # there are too many ways to ask "where?"
        start = skip_links(scan, 0) if is_customer else 0
        for words in _find_runs(scan, start, _is_address_word, _MAX_ADDRESS_GAP):
            is_whole = words[0].start <= start + 1 and scan.is_linked(words[-1].end, len(scan.text))
            if is_asked:
                has_number = any(map(_is_number, words))
                is_found = _is_address(words) or (is_whole and has_number)
            else:
                is_full = len(words) > 2 or any(has_digit(word.folded) for word in words)
                is_full = is_full or has_unspaced(words[0].folded) is not None
                is_found = _is_street_address(words) and (is_read_back or (is_whole and is_full))
            if is_found and words[0].folded not in tuple(expectation.menu_keys):
                yield _build_span(words + _read_town(scan, words[-1].end), "address")


def find_birth_dates(scan: Scan, expectation: Expectation, is_customer: bool) -> Iterator[Span]:
    for cue in scan.cues:
        if "birth_date" in cue.topics:
            start = skip_links(scan, cue.end)
            words = next(_find_runs(scan, start, _is_date_word, _MAX_DATE_GAP), [])
            if words and words[0].start - start <= _MAX_CUE_GAP_LENGTH and _is_date(words):
                yield _build_span(words, "born")
    is_asked = is_customer and "birth_date" in expectation.topics
    is_read_back = not is_customer and "born" in expectation.given
    is_announced = is_customer and "birth_date" in scan.topics  # the date may come first
    is_lone = _may_be_lone_date(scan, expectation, is_customer) and _has_birth_year(scan.folded)
    if is_asked or is_read_back or is_announced or is_lone:
        has_other_topic = not scan.topics.isdisjoint({"label", "reference"})
        start = skip_links(scan, 0)
        for words in _find_runs(scan, start, _is_date_word, _MAX_DATE_GAP):
            has_year = bool(_has_birth_year(scan.folded, words[0].start, words[-1].end))
            part_count = sum(map(_is_date_part, words))
            if is_asked and part_count and len(words) >= 3 and not has_other_topic:
                yield _build_span(words, "born")  # with ordinals that no list has
                continue
            if is_asked or is_read_back:
                is_found = has_year or (not has_other_topic and (is_asked or part_count >= 3))
            else:
                is_found = has_year and (is_announced or _is_whole_date(scan, start, words))
            if is_found and _is_date(words):
                yield _build_span(words, "born")


def _read_town(scan: Scan, start: int) -> list[Word]:
    """A last word after a comma. The name of a large town is a common word."""
    words = list(islice(read_words(scan, start), 2))
    is_last = len(words) == 1 and scan.folded[start : words[0].start] == ", "
    return words if is_last and not (words[0].is_control or scan.is_linked(*words[0][:2])) else []


def _may_be_lone_date(scan: Scan, expectation: Expectation, is_customer: bool) -> bool:
    """Its question may be on its way, or in words that no list has."""
    is_short = len(scan.folded) <= _MAX_LONE_LENGTH
    is_other_date = expectation.allows_numbers and not _has_last_century(scan.folded)
    return is_customer and is_short and not is_other_date


def _find_runs(
    scan: Scan, start: int, is_part: Callable[[Word], bool], max_gap: int
) -> Iterator[list[Word]]:
    """The words that satisfy `is_part`, split where more than `max_gap` others lie between."""
    run: list[Word] = []
    gap = 0
    for word in read_words(
        scan, start, _MAX_ANSWER_LENGTH if start < _MAX_CUE_GAP_LENGTH else _MAX_LONE_LENGTH * 2
    ):
        cues = scan.get_cues(word.start, word.start + 1)
        topics = cues[0].topics if cues else frozenset()
        is_apart = gap or word.starts_sentence  # "Room 4" can be part of an address
        is_other_topic = bool(topics & _ENDING_TOPICS or ("label" in topics and is_apart))
        has_ended = run and _SENTENCE_END.search(scan.folded, run[-1].end, word.start)
        if run and (gap > max_gap or is_other_topic or has_ended):
            yield run
            run = []
        is_order = word.folded[0].isalpha() and scan.folded[word.start - 1 : word.start] == "#"
        if is_part(word) and not (is_other_topic or is_order or "birth_date" in topics):
            run.append(word)
            gap = 0
        else:
            gap += 1
    if run:
        yield run


def _is_number(word: Word) -> bool:
    is_spelled = _is_spelled_number(word.folded) and word.folded not in PHRASES["homograph"]
    return bool(has_digit(word.folded) or is_spelled)


def _is_address_word(word: Word) -> bool:
    return _is_number(word) or word.is_rare or word.is_proper or bool(_is_street(word.folded))


def _is_street_address(words: list[Word]) -> bool:
    if any(has_unspaced(word.folded) for word in words):
        return any(_is_street(word.folded) and _has_house_number(word.folded) for word in words)
    return any(_is_street(word.folded) for word in words) and any(map(_is_number, words))


def _is_address(words: list[Word]) -> bool:
    """A street, or a rare word beside a number. Enough only where an address is expected."""
    if any(_is_street(word.folded) for word in words):
        return any(word.is_rare or _is_number(word) for word in words)
    return any(
        second.start - first.end <= 2 and _is_plain_number(number.folded) and place.is_rare
        for first, second in pairwise(words)
        for number, place in ((first, second), (second, first))
        if not has_unspaced(place.folded)
    )


def _is_date_word(word: Word) -> bool:
    """Ordinals and inflected numbers are too many to list, and all are rare."""
    is_spelled = word.is_rare and not word.is_capitalised and not has_unspaced(word.folded)
    return _is_date_part(word) or (is_spelled and not has_digit(word.folded))


def _is_date_part(word: Word) -> bool:
    is_number = word.folded[0].isdecimal() or _is_spelled_number(word.folded)
    return bool(is_number or _has_date_word(word.folded))


def _is_date(words: list[Word]) -> bool:
    text = " ".join(word.folded for word in words)
    known_count = sum(map(_is_date_part, words))
    has_month = _has_date_word(text) and (len(words) > 1 or has_unspaced(text))
    return bool(has_month) or known_count >= 3 or sum(map(str.isdecimal, text)) >= 4


def _is_whole_date(scan: Scan, start: int, words: list[Word]) -> bool:
    is_whole = words[0].start == start and scan.is_linked(words[-1].end, len(scan.text))
    return is_whole and words[-1].end - start > len("1985")


def _build_span(words: list[Word], kind: str) -> Span:
    return Span(words[0].start, words[-1].end, kind)
