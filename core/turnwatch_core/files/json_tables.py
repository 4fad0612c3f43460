"""JSON of no known platform, read as a table whose headings are its keys."""

from collections.abc import Iterator
from functools import partial
from typing import Any, TextIO

import msgspec

from turnwatch_core.dialogs import Dialog
from turnwatch_core.errors import InputError
from turnwatch_core.files.header import Row, build_missing_header_error, find_header
from turnwatch_core.files.json_records import Record, read_records
from turnwatch_core.files.layout import Layout
from turnwatch_core.files.nested_text import extract_text
from turnwatch_core.files.report import FileReport
from turnwatch_core.files.rows import read_rows
from turnwatch_core.files.vocabulary import get_field

_TURN_LISTS = (
    *("turns", "messages", "transcript", "utterances", "history", "events"),
    *("conversation", "conversations", "dialog", "dialogue"),
)
_TURN_FIELDS = {"role", "text", "user_text", "bot_text", "timestamp", "date", "turn_id", "kind"}
_MAX_DEPTH = 3
_MAX_HEADINGS = 1000


def read_json_table(text: TextIO, layout: Layout, report: FileReport) -> Iterator[Dialog]:
    headings: dict[str, None] = {}
    for _, cells in _read_cells(text, layout):
        headings |= dict.fromkeys(cells)
        if len(headings) > _MAX_HEADINGS:
            raise InputError(f"its records have over {_MAX_HEADINGS} different fields")
    heading_row = (-1, list(headings))
    if not (header := find_header(iter([heading_row]), layout)):
        raise build_missing_header_error([iter([heading_row])], layout)
    rows = partial(_read_rows, text, header.cells, layout)
    return read_rows(rows, header, layout, report, row_name="record")


def _read_rows(text: TextIO, headings: list[str], layout: Layout) -> Iterator[Row]:
    for number, cells in _read_cells(text, layout):
        yield number, [cells.get(heading, "") for heading in headings]


def _read_cells(text: TextIO, layout: Layout) -> Iterator[tuple[int, dict[str, str]]]:
    """A record is one row or, if it lists turns, one row for each."""
    for record in read_records(text):
        fields = record.fields
        key = next((key for key in _TURN_LISTS if _is_object_list(fields.get(key))), None)
        if key is None:
            yield record.number, _flatten_fields(fields)
            continue
        turns = fields.pop(key)
        shared = _get_dialog_cells(record, layout)
        for turn in turns:
            yield record.number, shared | _flatten_fields(turn)


def _get_dialog_cells(record: Record, layout: Layout) -> dict[str, str]:
    """A dialog's own time or text is not that of its turns."""
    cells = {
        f"{name} (of the dialog)" if get_field(name) in _TURN_FIELDS else name: cell
        for name, cell in _flatten_fields(record.fields).items()
    }
    if "dialog_id" not in layout.columns and "dialog_id" not in map(get_field, cells):
        cells["dialog_id"] = cells.pop("id", "") or record.location.replace(" ", "-")
    return cells


def _is_object_list(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _flatten_fields(fields: dict[str, Any], prefix: str = "", depth: int = 1) -> dict[str, str]:
    """Nested keys are joined by dots, as in `author.type`."""
    cells: dict[str, str] = {}
    for key, value in fields.items():
        name = prefix + key
        field = get_field(name)
        if isinstance(value, dict) and depth < _MAX_DEPTH:
            cells |= _flatten_fields(value, "" if name == "labels" else f"{name}.", depth + 1)
        if isinstance(value, str):
            cells[name] = value
        elif field == "text" and isinstance(value, dict | list):
            cells[name] = extract_text(value) or ""
        elif field in ("user_text", "bot_text") or not isinstance(value, dict):
            cells[name] = "" if value is None else msgspec.json.encode(value).decode()
    return cells
