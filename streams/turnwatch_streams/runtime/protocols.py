"""What a gateway needs from its runtime."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Protocol, TypeVar

from turnwatch_core.messages import CoordinatorInput, DialogInput
from turnwatch_core.records import Record

Listener = Callable[[Sequence[Record]], None]
_R = TypeVar("_R")


class Feed:
    """The pipeline's records as they appear. Listeners run on the event loop and must be quick."""

    def __init__(self) -> None:
        self._listeners: list[Listener] = []

    @property
    def has_listeners(self) -> bool:
        return bool(self._listeners)

    @contextmanager
    def subscribe(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    @contextmanager
    def collect_records(
        self, record_type: type[_R], predicate: Callable[[_R], bool]
    ) -> Iterator[asyncio.Queue[_R]]:
        """The records that match `predicate`, among those published from now on."""
        matches: asyncio.Queue[_R] = asyncio.Queue()

        def collect(records: Sequence[Record]) -> None:
            for record in records:
                if isinstance(record, record_type) and predicate(record):
                    matches.put_nowait(record)

        with self.subscribe(collect):
            yield matches

    def publish(self, records: Sequence[Record]) -> None:
        for listener in self._listeners:
            listener(records)


class Runtime(Protocol):
    @property
    def feed(self) -> Feed: ...

    @property
    def settings_feed(self) -> Feed:
        """At least every `SectionRevision`. Unlike `feed`, it is cheap to follow all the time."""

    def running(self) -> AbstractAsyncContextManager[None]:
        """Start, and stop on leaving. If a part fails, the block is cancelled and raises."""

    async def submit(self, inputs: Sequence[DialogInput]) -> None:
        """Return once the inputs are durable, or raise UnavailableError."""

    async def submit_to_coordinator(self, inputs: Sequence[CoordinatorInput]) -> None:
        """The same, for the coordinator's log."""

    async def wait_until_stored(self) -> None:
        """Return once the step's records for every input accepted so far are in storage.

        It waits through any outage, so the caller sets a timeout.
        """

    def get_lag(self) -> float:
        """Seconds for which the oldest accepted input has waited to be processed."""

    def get_problems(self) -> list[str]:
        """Why it is not making progress; empty when it is."""
