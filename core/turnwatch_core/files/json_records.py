"""The records of a JSON file: one object a line, or one array of them."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, TextIO

from turnwatch_core.errors import InputError
from turnwatch_core.events import decode_json
from turnwatch_core.files.vocabulary import HEADINGS, get_field, normalise_word

MAX_RECORD_LENGTH = 64 * 2**20

# Under which an API's response lists its records.
_LIST_KEYS = ("activities", "calls", "conversations", "data", "dialogs", "logs", "results")


class Record(NamedTuple):
    number: int
    location: str  # for error messages
    fields: dict[str, Any]


def read_records(text: TextIO) -> Iterator[Record]:
    """From the start of the file."""
    text.seek(0)
    started = False
    for number, line in enumerate(iter(partial(text.readline, MAX_RECORD_LENGTH + 1), ""), 1):
        if line.isspace():
            continue
        if not started:
            started = True
            if (items := _read_document(line, text, f"line {number}")) is not None:
                for index, item in enumerate(items):
                    yield _build_record(index, f"item {index}", item)
                return
        location = f"line {number}"
        yield _build_record(number, location, _decode_record(line, location))


def _read_document(line: str, text: TextIO, location: str) -> list[Any] | None:
    """The records of a file that is one JSON value. None if `line` is a record itself."""
    is_document = line.lstrip().startswith("[") or line.rstrip().endswith(("{", "[", ","))
    if not is_document and _find_listed_records(_decode_record(line, location)) is None:
        return None
    document = _decode_record(line + text.read(MAX_RECORD_LENGTH), "the file")
    if not isinstance(document, list):
        return _find_listed_records(document) or [document]
    is_one_history = all(
        isinstance(item, dict) and "role" in item and not _has_dialog_id(item) for item in document
    )
    return [{"messages": document}] if document and is_one_history else document


def _find_listed_records(document: object) -> list[Any] | None:
    if isinstance(document, dict) and "id" not in document and not _has_dialog_id(document):
        for key in _LIST_KEYS:
            items = document.get(key)
            if items and isinstance(items, list) and not _is_message(items[0]):
                return items
    return None


def _is_message(item: object) -> bool:
    """Of a record's own transcript, which says nothing of the dialog."""
    names = (
        {HEADINGS.get(normalise_word(name)) for name in item}
        if isinstance(item, dict)
        else {"role"}
    )
    return "role" in names and "dialog_id" not in names


def _has_dialog_id(fields: dict[str, Any]) -> bool:
    return "dialog_id" in map(get_field, fields)


def _decode_record(json: str, location: str) -> Any:
    try:
        if len(json) > MAX_RECORD_LENGTH:
            raise InputError(f"over {MAX_RECORD_LENGTH >> 20} MB; write one dialog or event a line")
        return decode_json(json)
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


def _build_record(number: int, location: str, fields: object) -> Record:
    if not isinstance(fields, dict):
        raise InputError(f"{location}: expected a JSON object")
    return Record(number, location, fields)
