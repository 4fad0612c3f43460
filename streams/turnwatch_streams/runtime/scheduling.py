"""When work runs: retries, periodic tasks and the pacing of batches."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import tenacity

from turnwatch_core.errors import UnavailableError

log = logging.getLogger(__name__)
_T = TypeVar("_T")
_FIRST_RETRY_SECONDS = 0.1
_MAX_RETRY_SECONDS = 5


async def retry_until_available(operation: Callable[[], Awaitable[_T]]) -> _T:
    """For work that may not be dropped. Only UnavailableError is retried, without a limit."""

    async def run_operation() -> _T:  # tenacity awaits only what a coroutine function returns
        return await operation()

    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(UnavailableError),
        wait=tenacity.wait_exponential(_FIRST_RETRY_SECONDS, max=_MAX_RETRY_SECONDS),
        before_sleep=_log_retry,
    )
    return await retrying(run_operation)


def get_last_error(state: tenacity.RetryCallState) -> BaseException:
    """What the attempt that is about to be retried raised."""
    error = state.outcome.exception() if state.outcome else None
    assert error is not None
    return error


def _log_retry(state: tenacity.RetryCallState) -> None:
    log.warning("%s; trying again in %.1f s", get_last_error(state), state.upcoming_sleep)


async def run_periodically(interval_seconds: float, task: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(interval_seconds)
        try:
            await task()
        except UnavailableError as error:  # a rebalance or an outage: the next round may pass
            log.warning("%s", error)


async def wait_for_next_batch(
    started_at: float, request_count: int, interval_seconds: float
) -> None:
    """Otherwise any steady load keeps a core busy with batches of one or two requests.

    A single request suggests a single caller, whom waiting would only slow down.
    """
    if request_count > 1:
        await asyncio.sleep(started_at + interval_seconds - time.monotonic())
