"""Finds the option that a key chose in a menu, so that `0` is read as "0 for an operator"."""

import re
import unicodedata

_MAX_MENU_LENGTH = 1000
_MAX_ANSWER_LENGTH = 8
_ANSWER = re.compile(r"\W*(\d)\W*")
# A digit by itself: not part of a price, a time, a range or a longer number.
_KEY = re.compile(r"(?<![0-9A-Za-z$£€])(?<![0-9][.,:/-])[0-9](?![0-9A-Za-z%]|[.,:/-][0-9])")
_SENTENCE_END = re.compile(r"[.!?]\s+|[\n;\u3002\u0964]")
_FIRST_ITEM = re.compile(r"(?:^|[\n:?.!]\s*)1[.)]\s")
_CLAUSE_END = re.compile("[,\u3001\u060c]")
_NUMBERED_ITEM = re.compile(r"(?<!\w)(?=\d[.)]\s)")


def find_menu_option(menu: str | None, answer: str | None) -> str | None:
    """The part of `menu` that names the key in `answer`, if that is a single digit."""
    if not (menu and answer and len(answer) <= _MAX_ANSWER_LENGTH):
        return None
    if not (pressed := _ANSWER.fullmatch(answer)):
        return None
    key = str(int(pressed[1]))
    menu = unicodedata.normalize("NFKC", menu[-_MAX_MENU_LENGTH:])
    options = [option for part in _split_items(menu) for option in _split_options(part)]
    return next((option.strip() for option in options if key in _KEY.findall(option)), None)


def _split_items(menu: str) -> list[str]:
    """The items of a numbered list, or else sentences."""
    if _FIRST_ITEM.search(menu):
        return [item.split("\n")[0] for item in _NUMBERED_ITEM.split(menu)]
    return _SENTENCE_END.split(menu)


def _split_options(sentence: str) -> list[str]:
    """One part for each key, whether keys come before their options or after them."""
    keys = list(_KEY.finditer(sentence))
    if len(keys) < 2:
        return [sentence]
    clauses = _CLAUSE_END.split(sentence)
    if len(clauses) == len(keys) and all(map(_KEY.search, clauses)):
        return clauses
    ends_with_key = not sentence[keys[-1].end() :].strip(" .!?")
    cuts = [key.end() for key in keys[:-1]] if ends_with_key else [key.start() for key in keys[1:]]
    return [sentence[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
