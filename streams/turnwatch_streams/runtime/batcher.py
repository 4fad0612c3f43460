"""Group commit: appends that arrive during one write share the next."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

import msgspec

from turnwatch_core.errors import OverloadedError, UnavailableError
from turnwatch_streams.runtime.scheduling import wait_for_next_batch

_T = TypeVar("_T")
_Request = tuple[Sequence[_T], asyncio.Future[None]]

# Of inputs that are accepted or being stored, and still in memory.
MAX_BACKLOG = 50_000
MAX_BACKLOG_BYTES = 64 * 2**20


def check_backlog(input_count: int, byte_count: int) -> None:
    if input_count >= MAX_BACKLOG or byte_count >= MAX_BACKLOG_BYTES:
        raise OverloadedError(
            f"input backlog is full: {input_count} of {MAX_BACKLOG} inputs, "
            f"{byte_count} of {MAX_BACKLOG_BYTES} bytes"
        )


def measure_bytes(items: Sequence[object]) -> int:
    return len(msgspec.json.encode(items))


class AppendBatcher(Generic[_T]):
    def __init__(
        self, write: Callable[[list[_T]], Awaitable[None]], interval_seconds: float = 0
    ) -> None:
        self.pending_count = self.pending_bytes = 0  # of items waiting or being written
        self._write = write
        self._interval_seconds = interval_seconds
        self._requests: list[_Request[_T]] = []
        self._has_requests = asyncio.Event()

    async def append(self, items: Sequence[_T]) -> None:
        """Return once the items are written, or raise the write's UnavailableError."""
        written = asyncio.get_running_loop().create_future()
        self._requests.append((items, written))
        self.pending_count += len(items)
        self.pending_bytes += measure_bytes(items)
        self._has_requests.set()
        await written  # if the caller is cancelled, its items are still written

    async def run(self) -> None:
        while await self._has_requests.wait():
            self._has_requests.clear()
            started_at = time.monotonic()
            requests, self._requests = self._requests, []
            batch_bytes = self.pending_bytes
            batch = [item for items, _ in requests for item in items]
            try:
                await self._write(batch)
            except UnavailableError as error:
                for written in _list_awaited(requests):
                    written.set_exception(error)
            else:
                for written in _list_awaited(requests):
                    written.set_result(None)
            self.pending_count -= len(batch)
            self.pending_bytes -= batch_bytes
            await wait_for_next_batch(started_at, len(requests), self._interval_seconds)


def _list_awaited(requests: list[_Request[_T]]) -> list[asyncio.Future[None]]:
    return [written for _, written in requests if not written.cancelled()]
