"""What a first pass over a table learns about its columns."""

from turnwatch_core.errors import InputError
from turnwatch_core.files.cells import build_cell_reader, is_missing, quote_cell
from turnwatch_core.files.header import Header
from turnwatch_core.files.layout import Layout
from turnwatch_core.files.report import FileReport
from turnwatch_core.files.speakers import resolve_speakers
from turnwatch_core.files.vocabulary import CALL_HEADINGS, TEXT_FIELDS, normalise_word

_CALL_SPEAKERS = {"caller", "ivr"}
_CALL_MODALITIES = {"speech", "voice", "dtmf", "keypad"}
_REQUIRED_FIELDS = {"dialog_id", "role", *TEXT_FIELDS}
_TIME_FIELDS = {"timestamp", "bot_timestamp", "offset"}
# Platforms use these headings for their own purposes, such as a message's delivery status.
_COMMON_FIELDS = {"status", "channel", "sentiment"}
_MAX_WORDS = 1000
_MAX_NAME_LENGTH = 256


class ColumnSurvey:
    """Call `add_row` for every row, then `finish`."""

    def __init__(self, header: Header, layout: Layout) -> None:
        self.columns = dict(header.columns)
        self.speakers: dict[str, str] = {}
        self.constants: dict[str, object] = {}  # fields that hold for every row
        self.scales: dict[str, float] = {}
        self._header, self._layout = header, layout
        self._words: dict[str, set[str]] = {"role": set(), "modality": set()}
        self._max_confidence = 0.0
        self._notes: list[str] = []
        self._loose_fields = header.loose_fields - _REQUIRED_FIELDS - _TIME_FIELDS
        self._unproven_fields = (_COMMON_FIELDS & self.columns.keys()) - layout.columns.keys()
        self._probes = {
            field: build_cell_reader(field, {})
            for field in self._loose_fields | self._unproven_fields
        }

    def add_row(self, cells: list[str]) -> None:
        for field, words in self._words.items():
            if field in self.columns and len(words) < _MAX_WORDS:
                words.add(cells[self.columns[field]])
        for field in (self._loose_fields | self._unproven_fields) & self.columns.keys():
            cell = cells[self.columns[field]].strip()
            if not cell or is_missing(cell):
                continue
            if self._is_valid(field, cell):
                self._unproven_fields.discard(field)
            elif field in self._loose_fields:
                heading = self._header.cells[self.columns.pop(field)]
                self._notes.append(
                    f"{quote_cell(heading)} is not read as {field}, because of {quote_cell(cell)}."
                )

    def finish(self, report: FileReport) -> None:
        for field in self._unproven_fields:
            self.columns.pop(field, None)
        words = {field: set(map(normalise_word, cells)) for field, cells in self._words.items()}
        self.speakers = resolve_speakers(words["role"], self._layout, report)
        report.notes += self._notes
        is_call = self._layout.channel == "ivr"
        if self._layout.channel is None and (evidence := self._find_call_evidence(words)):
            is_call = True
            if "channel" not in self.columns:
                self.constants["channel"] = "ivr"
                report.notes.append(
                    f"Read as phone calls, because of {evidence!r}. If not, use --channel chat."
                )
        if (index := self.columns.pop("confidence", None)) is not None:
            field = "asr_confidence" if is_call else "intent_confidence"
            if self.columns.setdefault(field, index) == index and self._max_confidence > 1:
                self.scales[field] = 100
        fields = {index: field for field, index in reversed(self.columns.items())}
        report.columns = {
            heading.strip(): fields.get(index, "")
            for index, heading in enumerate(self._header.cells)
            if heading.strip()
        }

    def _is_valid(self, field: str, cell: str) -> bool:
        try:
            value = self._probes[field](cell)
        except InputError:
            return False
        if field == "confidence" and isinstance(value, float):
            self._max_confidence = max(self._max_confidence, value)
            return 0 <= value <= 100
        return len(cell) <= _MAX_NAME_LENGTH

    def _find_call_evidence(self, words: dict[str, set[str]]) -> str | None:
        headings = [cell for cell in self._header.cells if normalise_word(cell) in CALL_HEADINGS]
        values = (words["role"] & _CALL_SPEAKERS) | (words["modality"] & _CALL_MODALITIES)
        return next(iter([*headings, *sorted(values)]), None)
