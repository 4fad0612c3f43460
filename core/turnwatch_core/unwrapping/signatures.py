"""Removing an e-mail signature: the sign-off, and the name, title and contact lines below it."""

import re

from turnwatch_core.unwrapping import phrases
from turnwatch_core.unwrapping.footers import strip_inline_disclaimer

_MAX_SIGNATURE_LINES = 16
_MAX_LINE_LENGTH = 200
_MAX_FIELD_WORDS = 8
_MAX_NAME_WORDS = 4
# Placeholders match too, so that masked text is classified like its original.
_CONTACT = re.compile(
    r"\[(?:phone|email)\]|(?<!\S)\S+@\S+|(?:https?://|www\.)\S+|[+(]?\d(?:[ ().-]{0,2}\d){8,}"
)
_FIELD_SEPARATOR = re.compile(r"[|,•·/]| - ")
_WORD = re.compile(r"[^\W\d_][\w'.-]*")
_CASELESS_NAME = re.compile(
    r"[\u0600-\u06ff\u0900-\u097f]+(?: [\u0600-\u06ff\u0900-\u097f]+){0,2}"  # Arabic, Devanagari
    r"|[\u3040-\u30ff\u4e00-\u9fff]{1,3}\s?[\u3040-\u30ff\u4e00-\u9fff]{1,3}"  # kana, Han
)


def remove_signatures(lines: list[str]) -> list[str]:
    """Only recognised lines are removed, so a request or postscript below a signature is kept."""
    indexes = [index for index, line in enumerate(lines) if line.strip()]
    content = [lines[index].strip() for index in indexes]
    removed: set[int] = set()
    start = 0
    while start < len(content) - 1:
        signature, start = _match_signature(content, start)
        removed.update(indexes[position] for position in signature if position > 0)
    return [line for index, line in enumerate(lines) if index not in removed]


def _match_signature(lines: list[str], start: int) -> tuple[list[int], int]:
    """The indexes of a signature that begins at `start`, and the next index to examine."""
    line = lines[start]
    sign_off = phrases.SIGN_OFF.match(line)
    if sign_off and (sign_off.end() == len(line) or _is_name(line[sign_off.end() :])):
        details, end = _find_details(lines, start + 1)
        if not sign_off["thanks"] or (start > 0 and line.endswith(",")):
            return [start, *details] if details else [], end
        # A bare "Thanks" is part of the message, and so may be a name or an address below it.
        has_title = any(_has_job_or_company(lines[index]) for index in details[1:])
        return details if has_title else [], end
    if start > 0 and _is_name_above_title(lines, start):
        details, end = _find_details(lines, start)
        has_contact = any(_CONTACT.search(lines[index]) for index in details)
        return details if has_contact else [], end
    return [], start + 1


def _find_details(lines: list[str], start: int) -> tuple[list[int], int]:
    """The name, title and contact lines before the next sentence, and that sentence's index."""
    details = []
    end = min(len(lines), start + _MAX_SIGNATURE_LINES)
    for index in range(start, end):
        line = strip_inline_disclaimer(lines[index])
        if not line or phrases.SIGN_OFF.fullmatch(line) or phrases.HORIZONTAL_RULE.fullmatch(line):
            start += index == start  # the name is still to come
            details.append(index)
        elif _is_sentence(line):
            return details, index
        elif _is_detail(line) or (index == start and _is_name(line)):
            details.append(index)
    return details, end


def _is_name_above_title(lines: list[str], index: int) -> bool:
    return (
        not lines[index - 1].endswith(":")
        and _is_name(lines[index])
        and _has_job_or_company(lines[index + 1])
    )


def _is_sentence(line: str) -> bool:
    if len(line) > _MAX_LINE_LENGTH:
        return True
    text = _CONTACT.sub("", line).lower()
    return bool(phrases.FIRST_PERSON.search(text) or phrases.REQUEST_TERM.search(text))


def _is_detail(line: str) -> bool:
    text, contact_count = _CONTACT.subn("", line)
    if any(len(field.split()) > _MAX_FIELD_WORDS for field in _FIELD_SEPARATOR.split(text)):
        return False
    if contact_count and len(_WORD.findall(text)) <= _MAX_NAME_WORDS:
        return True
    return _is_title_case(text) or _has_job_or_company(text)


def _has_job_or_company(text: str) -> bool:
    return phrases.JOB_OR_COMPANY.search(text.lower()) is not None


def _is_name(text: str) -> bool:
    if len(text.split()) > _MAX_NAME_WORDS or len(text) > _MAX_LINE_LENGTH:
        return False
    return bool(_is_title_case(text) or _CASELESS_NAME.fullmatch(text)) and not _is_sentence(text)


def _is_title_case(text: str) -> bool:
    words = [word for word in _WORD.findall(text) if word not in phrases.PARTICLES]
    return bool(words) and not text.isupper() and all(word[0].isupper() for word in words)
