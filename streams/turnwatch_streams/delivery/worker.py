"""Sends the coordinator's pending deliveries, apart from all scoring, and reports each outcome."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

import httpx
import tenacity

from turnwatch_core.errors import UnavailableError, UndeliverableError
from turnwatch_core.messages import CoordinatorInput, Delivered
from turnwatch_streams.coordinator.state import Deliverable, Delivery
from turnwatch_streams.delivery.pool import ClientPool
from turnwatch_streams.runtime.scheduling import get_last_error, retry_until_available

log = logging.getLogger(__name__)

_ATTEMPT_TIMEOUT_SECONDS = 90  # for all of its requests, however slowly their answers arrive
_LOG_INTERVAL_SECONDS = 1
_FIRST_RETRY_SECONDS = 0.5
_MAX_RETRY_SECONDS = 30


class Destination(Protocol):
    @property
    def name(self) -> str: ...

    def accepts(self, record: Deliverable) -> bool: ...

    async def send(self, http: httpx.AsyncClient, delivery_id: str, record: Deliverable) -> None:
        """Any exception is retried, so this must be safe to repeat for one `delivery_id`."""


class DeliveryWorker:
    def __init__(
        self,
        destinations: Sequence[Destination],
        report: Callable[[Sequence[CoordinatorInput]], Awaitable[None]],
    ) -> None:
        self._senders = [_Sender(destination) for destination in destinations]
        self._report = report
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def sync_tasks(self, deliveries: Mapping[str, Delivery]) -> None:
        """Start the new deliveries, in order, and cancel those that are no longer pending."""
        # Oldest first: a task at the head of a pool's queue leaves it in constant time.
        for delivery_id in [key for key in self._tasks if key not in deliveries]:
            self._tasks.pop(delivery_id).cancel()
        for delivery_id, delivery in deliveries.items():
            if delivery_id not in self._tasks:
                self._tasks[delivery_id] = asyncio.create_task(self._deliver(delivery_id, delivery))

    async def aclose(self) -> None:
        self.sync_tasks({})
        for sender in self._senders:
            await sender.pool.aclose()

    async def _deliver(self, delivery_id: str, delivery: Delivery) -> None:
        sends = [
            sender.send(delivery.message_id or delivery_id, delivery)
            for sender in self._senders
            if sender.destination.accepts(delivery.record)
        ]
        if errors := [error for error in await asyncio.gather(*sends) if error]:
            description = "; ".join(error.description for error in errors)
            is_permanent = all(error.is_permanent for error in errors)
            report = Delivered(delivery_id, "failed", description, is_permanent)
        else:
            report = Delivered(delivery_id, "delivered" if sends else "none")
        await retry_until_available(lambda: self._report([report]))


class _Failure(NamedTuple):
    description: str
    is_permanent: bool


class _Sender:
    """One destination with its own connection pool, so that a slow one delays no other."""

    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self.pool = ClientPool()
        self._next_log_at = 0.0
        self._order_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def send(self, delivery_id: str, delivery: Delivery) -> _Failure | None:
        """Returns None once sent, or else the last error."""
        async with self._order_locks.setdefault(delivery.ordering_key, asyncio.Lock()):
            try:
                await self._send_until_expiry(delivery_id, delivery)
            except Exception as error:
                self._log_error(delivery_id, error)
                description = f"{self.destination.name}: {_describe_error(error)}"
                return _Failure(description, is_permanent=not _is_retryable(error))
        return None

    async def _send_until_expiry(self, delivery_id: str, delivery: Delivery) -> None:
        async for attempt in tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(_is_retryable),
            wait=_get_retry_delay,
            stop=tenacity.stop_before_delay(delivery.expires_at - time.time()),
            before_sleep=lambda state: self._log_error(delivery_id, get_last_error(state)),
            reraise=True,
        ):
            if time.time() >= delivery.expires_at:
                raise UnavailableError("expired before it could be sent")
            # A queued attempt does not expire: a long queue would only report failures and requeue.
            async with self.pool.acquire_client() as http:
                with attempt:
                    async with asyncio.timeout(_ATTEMPT_TIMEOUT_SECONDS):
                        await self.destination.send(http, delivery_id, delivery.record)

    def _log_error(self, delivery_id: str, error: BaseException) -> None:
        if (now := time.monotonic()) >= self._next_log_at:
            self._next_log_at, name = now + _LOG_INTERVAL_SECONDS, self.destination.name
            log.warning("Delivery %s to %s: %s", delivery_id, name, _describe_error(error))


def _is_retryable(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code != httpx.codes.GONE
    return isinstance(error, Exception) and not isinstance(error, UndeliverableError)


def _get_retry_delay(state: tenacity.RetryCallState) -> float:
    backoff = tenacity.wait_exponential(_FIRST_RETRY_SECONDS, max=_MAX_RETRY_SECONDS)
    delay = backoff(state) * random.uniform(0.5, 1)
    if isinstance(error := get_last_error(state), httpx.HTTPStatusError):
        return max(delay, _parse_retry_after(error.response.headers.get("retry-after", "")))
    return delay


def _parse_retry_after(header: str) -> float:
    """Seconds to wait, from a number of seconds or an HTTP date. 0 if it is neither."""
    if header.isdecimal():
        return float(header)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return 0


def _describe_error(error: BaseException) -> str:
    """Without a library's own message, which may hold a URL or a token."""
    if isinstance(error, httpx.HTTPStatusError):
        return f"answered {error.response.status_code}"
    return str(error) if isinstance(error, UnavailableError) else type(error).__name__
