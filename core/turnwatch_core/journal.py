"""The durable half of the embedded runtime."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol


class LogRow(NamedTuple):
    offset: int
    at: float
    payload: bytes


class Journal(Protocol):
    """One log with its checkpoint. Writes return once durable, or raise UnavailableError."""

    def append(self, row: LogRow) -> None: ...

    def read_rows(self) -> list[LogRow]: ...

    def trim_log(self, offset: int) -> None:
        """Delete the rows up to and including `offset`."""

    def save_checkpoint(self, offset: int, changes: Mapping[str, bytes | None]) -> None:
        """Store the state of the log up to and including `offset`. None deletes a key."""

    def load_checkpoint(self) -> tuple[int, dict[str, bytes]]:
        """The latest checkpoint's offset and state. Without one, the offset is -1."""

    def open_checkpoint(self) -> tuple[int, Mapping[str, bytes]]:
        """As `load_checkpoint`, but reads values on demand, so none may be saved meanwhile."""
