"""JSON files in Turnwatch's own format, whose records are whole dialogs or single events."""

from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from turnwatch_core.dialogs import Dialog, Handling, parse_handling
from turnwatch_core.errors import InputError
from turnwatch_core.events import Labels, Turn, parse_event, validate
from turnwatch_core.files.builder import (
    DialogBuilder,
    DialogPart,
    TurnEntry,
    assemble_dialogs,
    parse_turn_labels,
)
from turnwatch_core.files.json_records import Record, read_records
from turnwatch_core.files.layout import Layout
from turnwatch_core.files.nested_text import extract_text
from turnwatch_core.files.report import FileReport
from turnwatch_core.files.vocabulary import (
    EVENT_FIELDS,
    HEADINGS,
    ROLES,
    WORDS,
    get_field,
    normalise_word,
)

_NOT_INHERITED = {"turns", "labels", "turn_id", "timestamp", "offset", "text", "type", "tool_calls"}
_KNOWN_FIELDS = {*EVENT_FIELDS, *_NOT_INHERITED, *Handling.__struct_fields__, "escalated"}
_FOREIGN_FIELDS = ("role", "user_text")
_MAX_REPORTED_FIELDS = 1000


def is_native(sample: Sequence[Record], layout: Layout) -> bool:
    """False if the records have their own words for dialogs or speakers. Errors do not count."""
    if "dialog_id" not in sample[0].fields or "messages" in sample[0].fields:
        return False
    for _, _, fields in sample:
        turns = fields.get("turns", [fields])
        for turn in turns if isinstance(turns, list) else ():
            if isinstance(turn, dict) and _is_foreign_turn(turn, layout):
                return False
    return True


def _is_foreign_turn(fields: dict[str, Any], layout: Layout) -> bool:
    if "role" not in fields:
        names = fields.keys() - _KNOWN_FIELDS
        return layout.columns.get("role") in names or any(
            get_field(name) in _FOREIGN_FIELDS for name in names
        )
    word = normalise_word(str(fields["role"]))
    is_known = word in WORDS["role"] or word in layout.speakers or word in ("system", "human")
    return is_known and fields["role"] not in ROLES


def read_native(text: TextIO, layout: Layout, report: FileReport) -> Iterator[Dialog]:
    has_dialogs = "turns" in next(read_records(text)).fields
    records = (_note_fields(record, layout, report) for record in read_records(text))
    if has_dialogs:
        return _read_dialogs(records)
    last_lines = {str(fields.get("dialog_id")): line for line, _, fields in read_records(text)}
    return assemble_dialogs(map(_parse_event_part, records), last_lines)


def _note_fields(record: Record, layout: Layout, report: FileReport) -> Record:
    """Add the record's fields to `report`, and move text that has another name to `text`."""
    turns, columns = record.fields.get("turns"), report.columns
    for fields in [record.fields, *(turns if isinstance(turns, list) else ())]:
        if not isinstance(fields, dict):
            continue
        if not fields.keys() <= columns.keys() and len(columns) < _MAX_REPORTED_FIELDS:
            for name in fields:
                columns.setdefault(name, name if name in _KNOWN_FIELDS else "")
        if "text" not in fields and "turns" not in fields:
            for name in fields:
                if name == layout.columns.get("text") or HEADINGS.get(name.lower()) == "text":
                    fields["text"], columns[name] = extract_text(fields[name]), "text"
                    break
    return record


def _read_dialogs(records: Iterator[Record]) -> Iterator[Dialog]:
    seen: dict[tuple[str | None, str], str] = {}
    for _, location, fields in records:
        try:
            if dialog := parse_dialog(fields):
                first = seen.setdefault((dialog.turns[0].bot_id, dialog.dialog_id), location)
                if first != location:
                    raise InputError(f"the same `dialog_id` as {first}")
        except InputError as error:
            raise InputError(f"{location}: {error}") from None
        if dialog:
            yield dialog


def parse_dialog(fields: dict[str, Any]) -> Dialog | None:
    """One line of a dialog file, masked; None if it has no turns."""
    if not isinstance(fields.get("turns"), list):
        raise InputError("field `turns`: expected a list")
    if fields.get("dialog_id") is None:
        raise InputError("field `dialog_id` is missing")
    inherited = {name: value for name, value in fields.items() if name not in _NOT_INHERITED}
    entries = []
    for index, turn_fields in enumerate(fields["turns"]):
        try:
            entries.append(_parse_turn(inherited, turn_fields))
        except InputError as error:
            raise InputError(f"turn {index}: {error}") from None
    labels = fields.get("labels") or {}
    if isinstance(labels, dict) and type(labels.get("agent_id")) is int:
        labels["agent_id"] = str(labels["agent_id"])
    if not (entries := [entry for entry in entries if entry.turn.final]):
        return None
    builder = DialogBuilder(entries[0].turn.dialog_id, entries, validate(labels, Labels))
    dialog = builder.build_dialog()
    dialog.handling = parse_handling(fields)
    return dialog


def _parse_turn(inherited: dict[str, Any], turn_fields: object) -> TurnEntry:
    if not isinstance(turn_fields, dict):
        raise InputError("expected an object")
    fields = inherited | turn_fields
    fields["dialog_id"], fields["type"] = inherited["dialog_id"], "turn"
    has_offset = fields.get("timestamp") is None
    if has_offset:
        fields["timestamp"] = turn_fields.get("offset")
    try:
        turn = parse_event(fields)
    except InputError as error:
        if has_offset and "`timestamp`" in str(error):
            raise InputError("field `offset`: expected seconds from the dialog's start") from None
        raise
    assert isinstance(turn, Turn)
    return TurnEntry(turn, parse_turn_labels(turn_fields.get("labels")))


def _parse_event_part(record: Record) -> DialogPart:
    line, location, fields = record
    try:
        if "turns" in fields:
            raise InputError("a whole dialog, in a file that began with single events")
        event = parse_event(fields)
        entries = []
        if isinstance(event, Turn):
            entries.append(TurnEntry(event, parse_turn_labels(fields.get("labels"))))
    except InputError as error:
        raise InputError(f"{location}: {error}") from None
    labels = event if isinstance(event, Labels) else None
    return DialogPart(line, event.dialog_id, entries, labels, event.bot_id)
