"""From what a cell says to the value of a field."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import lru_cache

from turnwatch_core.errors import InputError
from turnwatch_core.events import decode_json
from turnwatch_core.files.vocabulary import TEXT_FIELDS, WORDS, normalise_word
from turnwatch_core.ratings import convert_stars_to_satisfaction
from turnwatch_core.redaction import mask_text
from turnwatch_core.tool_calls import MAX_TOOL_CALLS, normalize_tool_call

_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"}
_BOOLEANS = dict.fromkeys(("1", "true", "t", "yes", "y"), True) | dict.fromkeys(
    ("0", "false", "f", "no", "n"), False
)
_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d{1,3})?)\s?(%?)")
_ROUNDED_ID = re.compile(r"\d[.,]\d+[eE]\+\d\d")


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def quote_cell(cell: str) -> str:
    """A cell as an error message may show it."""
    return repr(mask_text(cell)[:40])


def build_cell_reader(field: str, speakers: Mapping[str, str]) -> Callable[[str], object]:
    """Reads this field's non-empty cells. None means that the cell says "unknown"."""
    if field in TEXT_FIELDS:
        return str
    read = _READERS.get(field, str)
    if field == "role":
        return lru_cache(256)(lambda cell: _parse_role(cell, speakers))
    if field in WORDS:
        read = lru_cache(256)(lambda cell: _parse_enum_value(cell, field))
    return lambda cell: None if is_missing(cell) else read(cell)


def parse_number(cell: str) -> float | None:
    """With a decimal point or comma, or as a percentage. None if it is no number."""
    match = _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell))
    return match and float(match[1].replace(",", ".")) / (100 if match[2] else 1)


def _parse_required_number(cell: str) -> float:
    if (value := parse_number(cell)) is None:
        raise InputError(f"{quote_cell(cell)} is not a number")
    return value


def _parse_flag(cell: str) -> bool:
    if (flag := _BOOLEANS.get(cell.lower().removesuffix(".0"))) is None:
        raise InputError(f"{quote_cell(cell)} is neither yes nor no")
    return flag


def _parse_probability(cell: str) -> float:
    return (
        float(_BOOLEANS[cell.lower()])
        if cell.lower() in _BOOLEANS
        else _parse_required_number(cell)
    )


def _parse_id(cell: str) -> str:
    if _ROUNDED_ID.fullmatch(cell):
        raise InputError(f"a spreadsheet has rounded this id to {cell}; export the column as text")
    return cell


def _parse_enum_value(cell: str, field: str) -> str:
    words = WORDS[field]
    if (word := words.get(normalise_word(cell))) is None:
        raise InputError(
            f"{quote_cell(cell)} is not one of {', '.join(dict.fromkeys(words.values()))}. "
            f"If the column means something else, leave it out with --layout {field}="
        )
    return word


def _parse_tool_calls(cell: str) -> list[object]:
    calls = decode_json(cell)
    if not isinstance(calls, list):
        raise InputError("expected a JSON array of tool calls")
    return [normalize_tool_call(call) for call in calls[-MAX_TOOL_CALLS:]]


def _parse_role(cell: str, speakers: Mapping[str, str]) -> str:
    if role := speakers.get(normalise_word(cell)):
        return role
    name = quote_cell(cell)
    raise InputError(
        f"who is {name}? Say so with --layout user={name}, bot={name} or agent={name} "
        f"(a person), or leave such rows out with skip={name}"
    )


_READERS: dict[str, Callable[[str], object]] = {
    "dialog_id": _parse_id,
    "turn_id": _parse_id,
    "tool_calls": _parse_tool_calls,
    "handoff": _parse_probability,
    "csat": lambda cell: convert_stars_to_satisfaction(_parse_required_number(cell)),
    **dict.fromkeys(
        ("barge_in", "help_request", "operator_request", "asks_for_human", "private", "public"),
        _parse_flag,
    ),
    **dict.fromkeys(
        ("asr_confidence", "intent_confidence", "duration", "nps", "position", "confidence"),
        _parse_required_number,
    ),
}
