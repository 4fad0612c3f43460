"""What a runtime supplies to a `LogRunner`: a log and a checkpoint store.

Every offset here is that of the next entry to read. A method that fails for a transient cause
raises UnavailableError.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from turnwatch_core.messages import Entry, InputT
from turnwatch_streams.machine import Output

Changes = Mapping[str, bytes | None]  # None deletes a key


class Checkpoint(NamedTuple):
    offset: int
    state: Mapping[str, bytes]


class Log(Protocol[InputT]):
    """A durable, partitioned log, and the way out for what its entries produce."""

    async def run(self) -> None:
        """The log's own background work, until cancelled."""

    async def append_inputs(self, partition: int, inputs: Sequence[InputT]) -> None:
        """Return once the inputs are durable."""

    async def get_watermark(self) -> float:
        """The time before which no accepted input is still on its way to the log."""

    async def start_reading(self, offsets: Mapping[int, int]) -> dict[int, range]:
        """Read these partitions from these offsets. Returns each one's backlog of offsets."""

    def stop_reading(self) -> None:
        """Also discards the entries that are buffered but not yet read."""

    async def wait_for_entries(self) -> None: ...

    def read_batch(self) -> dict[int, list[Entry[InputT]]]:
        """The buffered entries, by partition: each offset once, in order."""

    async def enqueue_outputs(self, outputs: Mapping[int, Output]) -> None:
        """Complete the batch that was read last. Its outputs need not be durable yet."""

    async def flush_outputs(self) -> None:
        """Return once every output enqueued so far is durable."""

    async def commit_offset(self, partition: int, offset: int) -> None:
        """Declare that the entries before `offset` will never be read again."""


class CheckpointStore(Protocol):
    async def load_checkpoint(self, partition: int) -> Checkpoint:
        """The latest one. Without any, offset 0 and no state."""

    async def save_checkpoint(self, partition: int, offset: int, changes: Changes) -> None:
        """Durably, and entirely or not at all. `changes` are those since the last checkpoint."""

    def is_snapshot_due(self, partition: int) -> bool:
        """Whether to save a checkpoint even if the offset has not moved."""

    async def is_current(self, partition: int) -> bool:
        """False if another process has saved a later checkpoint."""

    async def release_partition(self, partition: int) -> None:
        """Free what is held in memory for a partition that another process now owns."""
