"""Tables with one row per turn, or per exchange of two turns."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from turnwatch_core.dialogs import Dialog, TurnLabels
from turnwatch_core.errors import InputError
from turnwatch_core.events import Labels, Turn, validate
from turnwatch_core.files.builder import DialogPart, TurnEntry, assemble_dialogs, parse_turn_labels
from turnwatch_core.files.cells import build_cell_reader, is_missing
from turnwatch_core.files.columns import ColumnSurvey
from turnwatch_core.files.header import Header, Row
from turnwatch_core.files.layout import Layout
from turnwatch_core.files.nested_text import decode_text_cell
from turnwatch_core.files.report import FileReport
from turnwatch_core.files.times import TimeReader
from turnwatch_core.files.tool_rows import convert_tool_row
from turnwatch_core.files.vocabulary import NON_TURN_KINDS, normalise_word

_TIME_FIELDS = ("date", "timestamp", "offset", "bot_timestamp")
_TURN_LABELS = frozenset(TurnLabels.__struct_fields__)
_DIALOG_LABELS = frozenset(Labels.__struct_fields__)
# In an exchange, the reply shares these with the question. The rest describe the question.
_SHARED_FIELDS = {"dialog_id", "channel", "bot_id", "bot_version", "queue", "language"}
_REPLY_FIELDS = {"activity", "activity_type", "tool_calls"}
_TOTAL = re.compile(r"\W*(?:grand |sub-?)?(?:totals?|sum(?:me)?|gesamt)\b[\s\d:(),.]*", re.I)


def read_rows(
    rows: Callable[[], Iterator[Row]],
    header: Header,
    layout: Layout,
    report: FileReport,
    row_name: str = "row",
) -> Iterator[Dialog]:
    """A first pass learns where each dialog ends, who speaks and how dates are written."""
    survey, clock = ColumnSurvey(header, layout), _RowClock(header, layout)
    last_lines = {}
    for line, cells in read_body_rows(rows(), header):
        last_lines[cells[header.columns["dialog_id"]].strip()] = line
        survey.add_row(cells)
        clock.detect_format(cells)
    survey.finish(report)
    reader = _RowReader(header, survey, clock, row_name)
    return assemble_dialogs(
        (reader.read(*row) for row in read_body_rows(rows(), header)), last_lines
    )


def read_body_rows(rows: Iterator[Row], header: Header) -> Iterator[Row]:
    """The rows under the header, at its width, without blank rows, totals and repeated headers."""
    width = len(header.cells)
    for line, cells in rows:
        first_cell = next(filter(str.strip, cells), None)
        if line <= header.line or cells == header.cells or first_cell is None:
            continue
        if len(cells) > width and "".join(cells[width:]).strip():
            raise InputError(
                f"row {line} has {len(cells)} cells and the header {width}; "
                "text that holds the delimiter needs quotation marks"
            )
        cells = cells + [""] * (width - len(cells))
        if not (_TOTAL.fullmatch(first_cell) and _has_no_speaker(cells, header)):
            yield line, cells


def _has_no_speaker(cells: list[str], header: Header) -> bool:
    indices = [header.columns[field] for field in ("role", "bot_text") if field in header.columns]
    speaker = cells[indices[0]] if indices else ""
    return bool(_TOTAL.fullmatch(speaker)) or not any(map(str.isalpha, speaker))


class _RowClock:
    """The date and the time of day may have a column each."""

    def __init__(self, header: Header, layout: Layout) -> None:
        self._times = TimeReader(layout)
        columns = header.columns
        self.columns = {
            "timestamp": [columns[field] for field in ("date", "timestamp") if field in columns]
        }
        if "offset" in columns and "timestamp" not in columns:
            self.columns["timestamp"] = [columns["offset"]]
        if "bot_timestamp" in columns and self.columns["timestamp"]:
            self.columns["bot_timestamp"] = [
                *self.columns["timestamp"][:-1],
                columns["bot_timestamp"],
            ]

    def detect_format(self, cells: list[str]) -> None:
        if time := self._get_text(cells, "timestamp"):
            self._times.detect_format(time)

    def parse_seconds(self, cells: list[str], field: str) -> float | None:
        time = self._get_text(cells, field)
        return self._times.parse_seconds(time) if time else None

    def _get_text(self, cells: list[str], field: str) -> str:
        parts = [cells[index].strip() for index in self.columns[field]]
        if len(parts) == 2 and len(parts[1]) > len("12:00:00.000000"):  # it has its own date
            del parts[0]
        return " ".join(part for part in parts if part and not is_missing(part))


class _RowReader:
    def __init__(
        self, header: Header, survey: ColumnSurvey, clock: _RowClock, row_name: str
    ) -> None:
        self._headings, self._survey, self._clock = header.cells, survey, clock
        self._row_name = row_name
        self._readers = [
            (field, index, build_cell_reader(field, survey.speakers))
            for field, index in survey.columns.items()
            if field not in _TIME_FIELDS
        ]
        self._required_columns = {
            field: survey.columns[field]
            for field in ("dialog_id", "role")
            if field in survey.columns
        }
        self._defaults = survey.constants | (
            {"role": "skip"} if "" in survey.speakers and "role" in survey.columns else {}
        )
        self._is_prompt_first = header.is_prompt_first

    def read(self, line: int, cells: list[str]) -> DialogPart:
        try:
            fields = self._read_fields(cells)
            if stars := fields.get("csat"):
                fields.setdefault("satisfaction", stars)
            labels = None if _DIALOG_LABELS.isdisjoint(fields) else validate(fields, Labels)
            turns = [fields] if "role" in fields else self._split_exchange(fields)
            entries = [_build_entry(turn) for turn in turns if self._is_turn(turn)]
        except InputError as error:
            raise InputError(f"{self._row_name} {line}: {error}") from None
        return DialogPart(line, fields["dialog_id"], entries, labels, fields.get("bot_id"))

    def _read_fields(self, cells: list[str]) -> dict[str, Any]:
        fields: dict[str, Any] = dict(self._defaults)
        try:
            for field, index, read in self._readers:
                if (cell := cells[index].strip()) and (value := read(cell)) is not None:
                    fields[field] = value
            for field, index in self._required_columns.items():  # noqa: B007
                if field not in fields and (field == "dialog_id" or not _is_hidden(fields)):
                    raise InputError("the cell is empty")
            for field, indices in self._clock.columns.items():
                if indices:
                    index = indices[-1]
                    fields[field] = self._clock.parse_seconds(cells, field)
        except InputError as error:
            raise InputError(f"column {self._headings[index]!r}: {error}") from None
        for field, scale in self._survey.scales.items():
            if field in fields:
                fields[field] /= scale
        return fields

    def _split_exchange(self, fields: dict[str, Any]) -> list[dict[str, Any]]:
        time = fields.get("timestamp")
        position = fields.get("position", time)  # a stable sort then keeps each pair in order
        question = {name: value for name, value in fields.items() if name not in _REPLY_FIELDS}
        reply = {name: fields[name] for name in fields.keys() & (_SHARED_FIELDS | _REPLY_FIELDS)}
        question["role"], reply["role"] = "user", "bot"
        question["text"] = decode_text_cell(fields.get("user_text", ""), "user")
        reply["text"] = decode_text_cell(fields.get("bot_text", ""), "bot")
        reply["timestamp"] = fields.get("bot_timestamp") or time
        turns = [reply, question] if self._is_prompt_first else [question, reply]
        return [
            turn | {"position": position}
            for turn in turns
            if turn["text"] or turn.get("tool_calls") or turn.get("status") == "no_input"
        ]

    def _is_turn(self, fields: dict[str, Any]) -> bool:
        """Helpdesks log an assignment or a tag as an agent's row with no text."""
        is_empty = "text" in self._survey.columns and "text" not in fields
        is_action = is_empty and fields.get("role") == "agent"
        return not (fields["role"] == "skip" or is_action or _is_hidden(fields, is_empty))


def _is_hidden(fields: dict[str, Any], is_empty: bool = False) -> bool:
    """Whether the customer never saw this row."""
    kind = normalise_word(fields["kind"]) if "kind" in fields else ""
    is_action = is_empty and kind.endswith(("assignment", "close", "closed", "open", "snoozed"))
    is_private = fields.get("private") or fields.get("public") is False
    return is_private or is_action or kind in NON_TURN_KINDS


def _build_entry(fields: dict[str, Any]) -> TurnEntry:
    if is_tool_row := fields["role"] == "tool":
        fields = convert_tool_row(fields)
    labels = parse_turn_labels(None if _TURN_LABELS.isdisjoint(fields) else fields)
    return TurnEntry(validate(fields, Turn), labels, fields.get("position"), is_tool_row)
