"""Putting a dialog together from turns that were read one by one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import NamedTuple

from turnwatch_core.connectors.history import select_new_turns
from turnwatch_core.dialogs import Dialog, TurnLabels
from turnwatch_core.errors import InputError
from turnwatch_core.events import Labels, Turn, validate
from turnwatch_core.files.cells import quote_cell
from turnwatch_core.files.times import is_relative
from turnwatch_core.files.tool_rows import merge_tool_calls
from turnwatch_core.files.vocabulary import ROLES
from turnwatch_core.redaction import mask_dialog, mask_labels
from turnwatch_core.unwrapping import unwrap_turn

_UNLABELLED = TurnLabels()
_HALF_A_DAY = 43_200
_MIN_LOST_ROLE_CHANGES = 3  # one late turn can account for two


class TurnEntry(NamedTuple):
    turn: Turn
    labels: TurnLabels
    position: float | None = None  # the file's own numbering
    is_tool_row: bool = False


class DialogPart(NamedTuple):
    """What one row or event adds to its dialog."""

    line: int
    dialog_id: str
    entries: Sequence[TurnEntry] = ()
    labels: Labels | None = None
    bot_id: str | None = None


def parse_turn_labels(fields: object) -> TurnLabels:
    return validate(fields, TurnLabels) if fields else _UNLABELLED


@dataclass
class DialogBuilder:
    dialog_id: str
    entries: list[TurnEntry] = field(default_factory=list)
    labels: Labels = field(default_factory=Labels)
    bot_id: str | None = None

    def add_part(self, part: DialogPart) -> None:
        entries = [entry for entry in part.entries if entry.turn.final]
        if entries and entries[0].turn.resent:  # a log of requests repeats the history in each
            history = [entry.turn for entry in entries]
            new_turns = select_new_turns([entry.turn for entry in self.entries], history)
            entries = entries[len(entries) - len(new_turns) :]
            for entry in entries:
                entry.turn.turn_id = ""
        self.entries += entries
        if part.labels:
            self.labels = self.labels.merge_newer(part.labels)

    def sort(self) -> None:
        """For rows and events, which come in any order: by their numbering, or else by time."""
        if all(entry.position is not None for entry in self.entries):
            self.entries.sort(key=lambda entry: (entry.position, entry.turn.timestamp or 0))
            return
        times = [entry.turn.timestamp for entry in self.entries if entry.turn.timestamp is not None]
        if not times:
            return
        if times[0] > times[-1] and all(a >= b for a, b in pairwise(times)):
            self.entries.reverse()  # newest first; a sort alone would leave ties backwards
        self._fill_times()
        passes_midnight = is_relative(times[0]) and max(times) - min(times) > _HALF_A_DAY
        by_time = sorted(self.entries, key=lambda entry: entry.turn.time)
        if not (passes_midnight or _has_clock_offset(self.entries, by_time)):
            self.entries = by_time

    def build_dialog(self) -> Dialog:
        """Masked. From here on the order of the entries overrides times that go backwards."""
        self._merge_tool_rows()
        self._assign_turn_ids()
        self._fill_times()
        turns = [entry.turn for entry in self.entries]
        for turn in turns:
            unwrap_turn(turn)
        mask_dialog(turns)
        mask_labels(self.labels)
        first = turns[0].timestamp
        if first is not None:
            if len({is_relative(turn.time) for turn in turns}) > 1:
                raise InputError(f"dialog {quote_cell(self.dialog_id)} mixes dates with offsets")
            for earlier, turn in pairwise(turns):
                turn.timestamp = max(earlier.time, turn.time)
        return Dialog(
            self.dialog_id,
            turns,
            [entry.labels for entry in self.entries],
            self.labels,
            relative_time=first is not None and is_relative(first),
        )

    def _merge_tool_rows(self) -> None:
        """As in a connector, a call goes on the reply that follows it."""
        merged = self.entries[:1]
        for earlier, later in pairwise(self.entries):
            has_tool_row = earlier.is_tool_row or later.is_tool_row
            if has_tool_row and earlier.turn.role == later.turn.role and not earlier.turn.text:
                merge_tool_calls(merged.pop().turn, later.turn)
            merged.append(later)
        self.entries = merged

    def _fill_times(self) -> None:
        """A turn without a time stays behind the one before it."""
        turns = [entry.turn for entry in self.entries]
        time = next((turn.timestamp for turn in turns if turn.timestamp is not None), None)
        for turn in turns:
            turn.timestamp = time = time if turn.timestamp is None else turn.timestamp

    def _assign_turn_ids(self) -> None:
        """Drop repeats and superseded revisions, and give the other turns distinct ids.

        Exports often number the exchange, so one id on two different messages is two turns.
        """
        used_ids = {entry.turn.turn_id for entry in self.entries}
        by_id: dict[str, TurnEntry] = {}
        for index, entry in enumerate(self.entries):
            turn, same = entry.turn, by_id.get(entry.turn.turn_id)
            turn.resent = None
            if same and same.turn.revision != turn.revision:
                by_id[turn.turn_id] = max(same, entry, key=lambda entry: entry.turn.revision)
                continue
            if same and (same.turn.role, same.turn.text) == (turn.role, turn.text):
                continue
            if same or not turn.turn_id:
                generated_id = str(index)
                while generated_id in used_ids:
                    generated_id += "'"
                by_id[generated_id] = entry
                turn.turn_id = generated_id
            else:
                by_id[turn.turn_id] = entry
        self.entries = list(by_id.values())


def _has_clock_offset(entries: list[TurnEntry], by_time: list[TurnEntry]) -> bool:
    """Each side's turns are in order, and sorting would undo their alternation."""

    def count_role_changes(entries: list[TurnEntry]) -> int:
        return sum(a.turn.role != b.turn.role for a, b in pairwise(entries))

    if count_role_changes(entries) < count_role_changes(by_time) + _MIN_LOST_ROLE_CHANGES:
        return False
    times = ([entry.turn.time for entry in entries if entry.turn.role == role] for role in ROLES)
    return all(role_times == sorted(role_times) for role_times in times)


def assemble_dialogs(parts: Iterable[DialogPart], last_lines: dict[str, int]) -> Iterator[Dialog]:
    """Each dialog as soon as its last line has passed.

    Only dialogs that are still interleaved with others are held in memory.
    """
    builders: defaultdict[str, list[DialogBuilder]] = defaultdict(list)  # one for each bot
    for (line, dialog_id), group in groupby(parts, lambda part: (part.line, part.dialog_id)):
        if dialog_id not in last_lines:
            raise InputError("the file changed while it was being read")
        for part in group:
            _select_builder(builders[dialog_id], part).add_part(part)
        if line == last_lines[dialog_id]:
            for builder in builders.pop(dialog_id):
                if builder.entries:
                    builder.sort()
                    yield builder.build_dialog()


def _select_builder(builders: list[DialogBuilder], part: DialogPart) -> DialogBuilder:
    """Two bots can share a `dialog_id`. A part that names no bot joins the latest one."""
    for builder in reversed(builders):
        if part.bot_id is None or builder.bot_id in (None, part.bot_id):
            builder.bot_id = builder.bot_id or part.bot_id
            return builder
    builders.append(DialogBuilder(part.dialog_id, bot_id=part.bot_id))
    return builders[-1]
