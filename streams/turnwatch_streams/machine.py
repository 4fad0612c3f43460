"""The shape that the dialog step and the coordinator share, so that one runner drives both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from turnwatch_core.formats import Format
from turnwatch_core.messages import CoordinatorInput, Entry, InputT, Signal, StepInput
from turnwatch_core.records import Record

STEP_LOG: Format[list[StepInput]] = Format("the dialog log", list[StepInput], version=1)
COORDINATOR_LOG: Format[list[CoordinatorInput]] = Format(
    "the coordinator's log", list[CoordinatorInput], version=1
)


@dataclass(slots=True)
class Output:
    records: list[Record] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)  # for the coordinator's log
    broadcasts: list[StepInput] = field(default_factory=list)  # for every dialog log
    pickup_seconds: list[float] = field(default_factory=list)  # for the metrics


class Machine(Protocol[InputT]):
    """A fold over a log, with no I/O and no clock.

    `apply` skips the entries that restored state already reflects.
    """

    @property
    def next_tick_at(self) -> float:
        """The earliest time at which a tick could change anything."""

    def restore(self, state: Mapping[str, bytes]) -> None: ...

    def apply(self, entries: Sequence[Entry[InputT]]) -> Output: ...

    def collect_changes(self) -> dict[str, bytes | None]:
        """The state changed since the last call. None deletes a key."""
