"""Masking the fields of an event other than a turn's text. Ids are left to `ids.py`."""

import re
from functools import lru_cache

from msgspec.structs import replace

from turnwatch_core.events import Labels, Turn
from turnwatch_core.placeholders import PLACEHOLDER
from turnwatch_core.redaction.lexicon import fold_text
from turnwatch_core.redaction.scan import Scan
from turnwatch_core.redaction.text import NO_QUESTION, MaskingRules, mask_scan, mask_text
from turnwatch_core.redaction.values import MaskedValues
from turnwatch_core.tool_calls import MAX_ARGUMENTS_LENGTH, MAX_ERROR_LENGTH

_MAX_NAME_LENGTH = 256
_KINDS_BY_TOPIC = {
    "password": "password",
    "card": "card",
    "secret": "digits",
    "birth_date": "born",
    "address": "address",
    "bare_address": "address",
    "name": "name",
    "phone": "phone",
}
_SECRET_KEYS = {"code": "digits", "token": "password", "secret": "password"}
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")
# A pattern and not a parser, since long arguments arrive cut off.
_JSON_MEMBER = re.compile(r'"(\w{1,64}+)" ?: ?("(?:[^"\\]|\\.)*+"?|-?[\d.]++)')


def mask_labels(labels: Labels) -> None:
    labels.category = labels.category and _mask_name(labels.category)


def mask_fields(turn: Turn, values: MaskedValues, rules: MaskingRules) -> None:
    turn.intent = turn.intent and _mask_name(turn.intent)
    turn.activity = turn.activity and _mask_name(turn.activity)
    turn.grammar = turn.grammar and _mask_name(turn.grammar)
    turn.language = turn.language and _mask_name(turn.language)
    if turn.tool_calls:
        turn.tool_calls = tuple(
            replace(
                call,
                name=_mask_name(call.name),
                arguments=_mask_json(call.arguments, values, rules, MAX_ARGUMENTS_LENGTH),
                error=_mask_json(call.error, values, rules, MAX_ERROR_LENGTH),
            )
            for call in turn.tool_calls
        )


@lru_cache(maxsize=4096)  # a bot has few names, and repeats them
def _mask_name(name: str) -> str:
    return mask_text(name)[:_MAX_NAME_LENGTH]


def _mask_json(
    text: str | None, values: MaskedValues, rules: MaskingRules, max_length: int
) -> str | None:
    """By the names of its members, then by what the dialog has masked, then as any text."""
    if not text:
        return text

    def mask_member(match: re.Match[str]) -> str:
        kind, value = _get_key_kind(match[1]), match[2].strip('"')
        if kind is None or kind in rules.kept_kinds or not value or PLACEHOLDER.fullmatch(value):
            return match[0]
        return f'"{match[1]}":"{values.get_placeholder(kind, fold_text(value))}"'

    scan = Scan(_JSON_MEMBER.sub(mask_member, text))
    return mask_scan(scan, NO_QUESTION, values, rules, is_customer=True)[:max_length]


@lru_cache(maxsize=4096)
def _get_key_kind(key: str) -> str | None:
    topics = Scan(_CAMEL_CASE.sub(" ", key)).topics
    kinds = (kind for topic, kind in _KINDS_BY_TOPIC.items() if topic in topics)
    return next(kinds, _SECRET_KEYS.get(key.lower()))
