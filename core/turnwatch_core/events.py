"""The events that bots send, and their validation."""

import math
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from turnwatch_core.errors import InputError
from turnwatch_core.tool_calls import MAX_TOOL_CALLS, ToolCall, normalize_tool_call

MAX_TEXT_LENGTH = 32_000
MAX_EVENTS_PER_REQUEST = 10_000
INGRESS_STAMPS = ("arrival", "ordinal", "stamps")  # not the sender's to set
PLACEHOLDER_DIALOG_ID = "default"  # what Rasa calls every sender that has no id
_YEAR_2100 = 4_102_444_800

Id = Annotated[str, Meta(min_length=1, max_length=256, pattern=r"^[^\x00-\x1f\x7f]*$(?!\n)")]
Name = Annotated[str, Meta(max_length=256)]
Probability = Annotated[float, Meta(ge=0, le=1)]
EpochSeconds = Annotated[float, Meta(ge=0, le=_YEAR_2100)]

Role = Literal["user", "bot", "agent"]
Channel = Literal["chat", "ivr"]
Modality = Literal["text", "speech", "dtmf"]
Outcome = Literal["not_solved", "partially_solved", "solved"]
Satisfaction = Literal["unsatisfied", "met", "satisfied"]
Sentiment = Literal["negative", "neutral", "positive"]
Verdict = Literal["right_call", "false_alarm"]
# `review` and `sample` are people too: the review queue's chosen and random dialogs.
LabelSource = Literal["person", "review", "sample", "system", "judge"]
LABEL_SOURCE_RANKS: dict[str | None, int] = {"judge": -2, "system": -1}  # a person's is 0


class TurnStamps(Struct, omit_defaults=True, gc=False):
    """What ingress tells the step about a turn. The step removes them, so they are not stored."""

    return_address: str | None = None  # the sender's `dialog_id`, encrypted, if it was hashed
    request_digest: int | None = None  # of the dialog's turns in its request, if it had no id
    stored_episode: int | None = None  # in which storage already has this turn


class Turn(Struct, tag="turn", omit_defaults=True, gc=False):
    """One message or utterance. An absent field means unknown, never zero."""

    dialog_id: Id
    role: Role
    text: Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)] | None = None
    turn_id: Id = ""
    timestamp: EpochSeconds | None = None
    channel: Channel = "chat"
    bot_id: Name | None = None
    bot_version: Name | None = None
    queue: Name | None = None
    customer_id: Name | None = None
    agent_id: Name | None = None
    language: Name | None = None
    status: Literal["ok", "no_match", "no_input", "error"] | None = None
    asr_confidence: Probability | None = None
    intent: Name | None = None
    intent_confidence: Probability | None = None
    barge_in: bool | None = None
    duration: Annotated[float, Meta(ge=0, le=86_400)] | None = None
    modality: Modality | None = None
    expected_modality: Modality | None = None
    grammar: Name | None = None
    help_request: bool | None = None
    operator_request: bool | None = None
    activity: Name | None = None
    activity_type: (
        Literal["question", "announcement", "confirmation", "reprompt", "wait"] | None
    ) = None
    history: bool | None = None  # stored and scored, but never handed off
    resent: bool | None = None  # part of a whole history, which may repeat earlier turns
    arrival: float = 0.0
    tool_calls: tuple[ToolCall, ...] = ()  # those made since the previous turn
    revision: Annotated[int, Meta(ge=0, lt=2**32)] = 0  # a higher one replaces the turn
    final: bool = True  # False: a partial transcript, which is neither scored nor kept
    stamps: TurnStamps | None = None

    @property
    def time(self) -> float:
        return self.arrival if self.timestamp is None else self.timestamp


class Assignment(Struct, tag="assignment", omit_defaults=True):
    """The platform says who has the dialog: an agent or, with no `agent_id`, the bot."""

    dialog_id: Id
    agent_id: Id | None = None
    timestamp: EpochSeconds | None = None
    arrival: float = 0.0
    escalated: bool = False  # a person has it, though the platform names no `agent_id`
    bot_id: Name | None = None
    may_be_echo: bool = False  # of a handoff's own offer to an agent, which is then no pickup


class Labels(Struct, omit_defaults=True, kw_only=True):
    """What is known about how a dialog went."""

    outcome: Outcome | None = None
    satisfaction: Satisfaction | None = None
    nps: Annotated[float, Meta(ge=0, le=10)] | None = None
    category: Name | None = None
    agent_id: Name | None = None
    verdict: Verdict | None = None
    label_source: LabelSource | None = None  # of `outcome` and `satisfaction`; None is a person

    @property
    def failed(self) -> bool | None:
        if self.outcome is None and self.satisfaction is None:
            return None
        return self.outcome == "not_solved" or self.satisfaction == "unsatisfied"

    def merge_newer(self, newer: "Labels") -> "Labels":
        """These labels, overwritten by those that `newer` has, unless its source ranks lower."""
        merged = {}
        for name in Labels.__struct_fields__:
            value = getattr(newer, name)
            merged[name] = getattr(self, name) if value is None else value
        rank, newer_rank = (
            -math.inf if labels.failed is None else LABEL_SOURCE_RANKS.get(labels.label_source, 0)
            for labels in (self, newer)
        )
        winner = newer if newer_rank >= rank else self
        merged["label_source"] = None if winner.failed is None else winner.label_source
        if newer_rank != rank:
            merged |= {"outcome": winner.outcome, "satisfaction": winner.satisfaction}
        return Labels(**merged)


class Feedback(Labels, tag="feedback", kw_only=True):
    """Labels for a dialog, at any time during or after it."""

    dialog_id: Id
    timestamp: EpochSeconds | None = None
    arrival: float = 0.0
    ordinal: int = 0  # its index among the events that arrived with it
    bot_id: Name | None = None


class End(Feedback, tag="end", kw_only=True):
    """The dialog is over."""


Event = Turn | End | Feedback | Assignment

_EVENT_TYPES: dict[str, type[Event]] = {
    "turn": Turn,
    "end": End,
    "feedback": Feedback,
    "assignment": Assignment,
}
_ID_FIELDS = ("dialog_id", "turn_id", "customer_id", "agent_id", "bot_id", "bot_version")
_T = TypeVar("_T")


def decode_json(body: bytes | str) -> Any:
    try:
        return msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"not valid JSON: {error}") from None
    except RecursionError:
        raise InputError("JSON is nested too deeply") from None


def validate(fields: object, struct_type: type[_T]) -> _T:
    """`fields` as a `struct_type`, or an error that names the field."""
    try:
        return msgspec.convert(fields, struct_type)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
        if problem.startswith("Invalid enum value"):  # the value may be personal data
            choices = _format_choices(struct_type, path.rstrip("`"))
            problem = f"expected one of {choices or 'the listed values'}"
        raise InputError(f"field `{path}: {problem}" if path else problem) from None


def parse_event(fields: object) -> Event:
    if not isinstance(fields, dict):
        raise InputError("an event must be a JSON object")
    fields = {name: value for name, value in fields.items() if value is not None}
    tag = fields.get("type", "turn")
    if not isinstance(tag, str) or tag not in _EVENT_TYPES:
        raise InputError(f"field `type`: expected one of {', '.join(_EVENT_TYPES)}")
    if tag in ("end", "feedback") and isinstance(labels := fields.get("labels"), dict):
        fields = labels | fields  # nested, as in a dialog file
    for name in _ID_FIELDS:
        if type(fields.get(name)) is int:
            fields[name] = str(fields[name])
    if isinstance(timestamp := fields.get("timestamp"), str):
        fields["timestamp"] = _parse_epoch_seconds(timestamp)
    elif isinstance(timestamp, int | float) and timestamp > _YEAR_2100:
        raise InputError("field `timestamp`: expected epoch seconds; this looks like milliseconds")
    if isinstance(tool_calls := fields.get("tool_calls"), list | tuple):
        fields["tool_calls"] = [normalize_tool_call(call) for call in tool_calls[-MAX_TOOL_CALLS:]]
    for name in INGRESS_STAMPS:
        fields.pop(name, None)
    event: Event = validate(fields, _EVENT_TYPES[tag])
    return event


def parse_events(body: bytes) -> list[Event]:
    return parse_items(body, parse_event)


def parse_items(body: bytes, parse: Callable[[object], _T]) -> list[_T]:
    """One item or an array of them. One bad item refuses them all."""
    document = decode_json(body)
    items = document if isinstance(document, list) else [document]
    if len(items) > MAX_EVENTS_PER_REQUEST:
        raise InputError(f"more than {MAX_EVENTS_PER_REQUEST} events at once")
    parsed = []
    for index, item in enumerate(items):
        try:
            parsed.append(parse(item))
        except InputError as error:
            raise InputError(f"item {index}: {error}") from None
    return parsed


def _parse_epoch_seconds(text: str) -> float:
    try:
        return msgspec.convert(text, Annotated[datetime, Meta(tz=True)]).timestamp()  # type: ignore[no-any-return]
    except msgspec.ValidationError:
        raise InputError(
            "field `timestamp`: expected epoch seconds, or RFC 3339 with an offset "
            "such as 2027-01-02T09:30:00Z"
        ) from None


def _format_choices(struct_type: type, field_name: str) -> str:
    for field in getattr(msgspec.inspect.type_info(struct_type), "fields", ()):
        if field.name == field_name:
            options = getattr(field.type, "types", [field.type])
            return ", ".join(value for option in options for value in getattr(option, "values", ()))
    return ""
