"""Passwords, and the answers to security questions."""

import re
from collections.abc import Iterator

from turnwatch_core.redaction.lexicon import LETTER, UNSPACED
from turnwatch_core.redaction.numerals import has_digit
from turnwatch_core.redaction.questions import Expectation
from turnwatch_core.redaction.scan import BLANK, Scan, Span
from turnwatch_core.redaction.words import (
    MAX_VALUE_LENGTH,
    Word,
    has_copula,
    read_words,
    skip_links,
)

_MAX_PASSPHRASE_WORDS = 8
_CUE_DISTANCE = 60
_TOKEN = re.compile(rf"[^\s{BLANK}{UNSPACED}\"“”「」]*[^\s{BLANK}{UNSPACED}\"“”「」,.?]")
_LETTER_WITH_SYMBOL = re.compile(r"(?=.*[^\W\d_])(?=.*(?:\d|[@#$%^&*_+=~!]\w|[@#$%^&*]))")
_NOT_A_PASSWORD = re.compile(
    r"\d+(?:st|nd|rd|th|am|pm|x)|https?:.*|\d+-[a-z]+|[a-z_]+|[a-z]\d+|[a-z]*\$\d+"
)
_LONE_WORD = re.compile(rf"[{LETTER}]{{6,24}}")
_STRONG_PASSWORD = re.compile(
    r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.*[!@$%^&*])[a-zA-Z\d!@#$%^&*]{8,32}"
)
_ASCII_CODE = re.compile(r"[A-Z]{4,10}")


def find_passwords(scan: Scan, expectation: Expectation, is_customer: bool) -> Iterator[Span]:
    topics = expectation.topics if is_customer else frozenset()
    if "password" in scan.topics:
        yield from _find_announced(scan, is_customer)
    if is_customer and not expectation.is_standalone:
        tokens = _TOKEN.finditer(scan.text)
        yield from (Span(*t.span(), "password") for t in tokens if _is_strong(t[0]))
    if "password" in topics:
        yield from _find_in_answer(scan, expectation)
    elif is_customer and not (expectation.allows_numbers or expectation.is_standalone):
        yield from _find_lone_token(scan, "secret" in topics, expectation.is_answered)


def _find_announced(scan: Scan, is_customer: bool) -> Iterator[Span]:
    for cue in scan.cues:
        if "password" not in cue.topics:
            continue
        start = skip_links(scan, cue.end)
        token = _TOKEN.match(scan.folded, start, start + MAX_VALUE_LENGTH)
        # Outside the Latin script, a word in Latin letters stands out without any copula.
        stands_out = token and token[0].isascii() and not scan.folded[cue.start].isascii()
        is_changed = scan.folded[cue.end : start] == " to "
        is_stated = stands_out or is_changed or has_copula(scan.folded, cue.end, start)
        is_assigned = (
            ":" in scan.folded[cue.end : start] and " " not in scan.folded[start : start + 80]
        )
        if token and is_stated and (is_assigned or (is_customer and _is_rare(scan, token))):
            yield Span(start, _find_passphrase_end(scan, token), "password")
        yield from _find_shaped(scan, max(0, cue.start - _CUE_DISTANCE), cue.end + _CUE_DISTANCE)


def _find_in_answer(scan: Scan, expectation: Expectation) -> Iterator[Span]:
    yield from _find_shaped(scan, 0, len(scan.folded))
    start = skip_links(scan, 0)
    words = list(read_words(scan, start))
    if not words or not expectation.is_asked or words[0].folded in tuple(expectation.menu_keys):
        return
    if scan.get_cues(start, start + 1) and len(words) > 1:  # "my password is", "order 17"
        return
    control_count = sum(word.is_control for word in words)
    rare_count = sum(word.is_rare for word in words)
    is_mostly_rare = rare_count > control_count and 3 * rare_count >= len(words)
    has_number = not control_count and has_digit(scan.folded) and not scan.cues
    has_links = any(scan.is_linked(word.start, word.end) for word in words)
    is_word_list = len(words) in (3, 4) and not (control_count or has_links or scan.cues)
    is_phrase = (is_mostly_rare or has_number or is_word_list) and len(
        words
    ) <= _MAX_PASSPHRASE_WORDS
    if is_phrase or (len(words) == 1 and not control_count):
        rest = scan.folded[start : start + MAX_VALUE_LENGTH].partition(BLANK)[0]
        yield Span(start, start + len(rest.rstrip(" .\n")), "password")
    elif words[0].is_rare and not words[0].starts_sentence:  # "it is X, thank you"
        yield Span(words[0].start, words[0].end, "password")
    elif len(words) > 1 and words[-1].is_rare and scan.is_linked(words[-2].start, words[-1].start):
        yield Span(words[-1].start, words[-1].end, "password")
    if expectation.awaits("password") and "?" not in scan.folded:
        yield from _find_in_sentence(scan, words)


def _find_in_sentence(scan: Scan, words: list[Word]) -> Iterator[Span]:
    """Any word of a reply may be the password, unless the reply refuses or asks for something."""
    is_refusal = any(word.is_control and word.folded != "i" for word in words)
    if is_refusal or len(words) > 2 * _MAX_PASSPHRASE_WORDS:
        return
    if scan.cues:
        for word in words:
            if word.is_rare and word.folded.isascii() and word.folded.isalpha():
                yield Span(word.start, word.end, "password")
    else:
        yield Span(words[0].start, words[-1].end, "password")


def find_unprompted_word(scan: Scan, has_gap: bool) -> Iterator[Span]:
    """A lone word whose question may be on its way, unless it is "agent", however it is typed.

    A common word counts only where a turn is known to be missing.
    """
    if _LONE_WORD.fullmatch(scan.folded) and not scan.cues:
        [word] = read_words(scan, 0)
        is_candidate = not word.is_control if has_gap else word.is_rare and word.folded.isascii()
        if is_candidate and not word.resembles_control:
            yield Span(word.start, word.end, "password")


def _find_lone_token(scan: Scan, is_code_asked: bool, is_unprompted: bool) -> Iterator[Span]:
    """A message that is one token shaped like a password or code, whatever was asked."""
    if len(scan.folded) > _CUE_DISTANCE:
        return
    token = _TOKEN.match(scan.folded, skip_links(scan, 0))
    if not token or not scan.is_linked(token.end(), len(scan.folded)):
        return
    text = scan.text[token.start() : token.end()]
    if is_code_asked:
        if _ASCII_CODE.fullmatch(text) and _is_rare(scan, token):
            yield Span(*token.span(), "digits")
    elif _is_shaped(token[0]) and any(map(str.isdecimal, text)) and len(text) >= 6:
        is_reference = text.isupper() and (not is_unprompted or not text.isalnum())
        if not is_reference and text[0] not in "/{#":  # a button's payload
            yield Span(*token.span(), "password")


def _find_shaped(scan: Scan, start: int, end: int) -> Iterator[Span]:
    for token in _TOKEN.finditer(scan.folded, start, end + MAX_VALUE_LENGTH):
        is_whole = token.start() > start or not start
        is_json_key = scan.folded.startswith('":', token.end())
        if token.start() < end and is_whole and not is_json_key and _is_shaped(token[0]):
            cues = scan.get_cues(*token.span())
            is_joined = cues and scan.folded[cues[0].end : cues[0].end + 1] in (":", "=")
            yield Span(cues[0].end + 1 if is_joined else token.start(), token.end(), "password")


def _find_passphrase_end(scan: Scan, token: re.Match[str]) -> int:
    end = token.end()
    for word in read_words(scan, end):
        if scan.folded[end : word.start] != " " or not word.is_rare:
            break
        end = word.end
    return end


def _is_strong(token: str) -> bool:
    """Both cases, a digit and a symbol, which no product name or reference has."""
    return len(token) <= _CUE_DISTANCE and bool(_STRONG_PASSWORD.fullmatch(token))


def _is_shaped(token: str) -> bool:
    is_mixed = len(token) >= 5 and _LETTER_WITH_SYMBOL.match(token)
    return bool(is_mixed) and not _NOT_A_PASSWORD.fullmatch(token)


def _is_rare(scan: Scan, token: re.Match[str]) -> bool:
    return any(word.is_rare for word in read_words(scan, token.start(), len(token[0])))
