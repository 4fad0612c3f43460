"""Posting in the background, in order, through outages."""

import atexit
import logging
import os
import threading
from collections import deque
from contextlib import suppress
from itertools import islice, takewhile

import httpx
import tenacity

log = logging.getLogger("turnwatch")

EVENTS_PATH = "/v1/events"
_MAX_BATCH_EVENTS = 64  # of the longest events allowed, this many still fit in a request
_MAX_QUEUED_BYTES = 32 * 2**20
_MIN_RETRY_DELAY_SECONDS = 0.1
_MAX_RETRY_DELAY_SECONDS = 5
_EXIT_TIMEOUT_SECONDS = 2
_PERMANENT_STATUSES = (400, 413, 422)


class Sender:
    """One process's connection and queue. A forked child needs a sender of its own."""

    def __init__(self, url: str, token: str) -> None:
        headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
        self.http = httpx.Client(base_url=url, headers=headers, timeout=10)
        self.pid = os.getpid()
        self.dropped = 0
        self.is_failing = False
        self._queue: deque[tuple[str, bytes]] = deque()
        self._queued_bytes = 0
        self._changed = threading.Condition()
        self._closed = self._overflowing = False
        threading.Thread(target=self._run, name="turnwatch-client", daemon=True).start()
        atexit.register(self._close_at_exit)

    def put(self, path: str, body: bytes) -> None:
        with self._changed:
            if self._closed or self._queued_bytes + len(body) > _MAX_QUEUED_BYTES:
                if not self._overflowing:
                    log.error("The Turnwatch client is full or closed; dropping new events")
                self._overflowing = True
                self.dropped += 1
                return
            self._queue.append((path, body))
            self._queued_bytes += len(body)
            self._changed.notify_all()

    def flush(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._queue, timeout)

    def close(self, timeout: float) -> None:
        atexit.unregister(self._close_at_exit)
        if not self.flush(timeout):
            log.error("%d events never reached Turnwatch", len(self._queue))
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _close_at_exit(self) -> None:
        if self.pid == os.getpid():
            self.close(_EXIT_TIMEOUT_SECONDS)

    def _run(self) -> None:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_not_result(bool),
            wait=tenacity.wait_random_exponential(
                _MIN_RETRY_DELAY_SECONDS, min=_MIN_RETRY_DELAY_SECONDS, max=_MAX_RETRY_DELAY_SECONDS
            ),
            stop=lambda _: self._closed,
        )
        with self.http, suppress(tenacity.RetryError):  # raised once closed
            while batch := self._wait_for_batch():
                retrying(self._post_batch, batch)
                self._remove(len(batch))

    def _wait_for_batch(self) -> list[tuple[str, bytes]]:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closed)
            if self._closed:
                return []
            events = takewhile(
                lambda item: item[0] == EVENTS_PATH, islice(self._queue, _MAX_BATCH_EVENTS)
            )
            return list(events) or [self._queue[0]]

    def _post_batch(self, batch: list[tuple[str, bytes]]) -> bool:
        """False if the failure is transient."""
        path, body = batch[0]
        if path == EVENTS_PATH:
            body = b"[" + b",".join(event for _, event in batch) + b"]"
        try:
            response = self.http.post(path, content=body)
        except httpx.HTTPError as error:
            problem = type(error).__name__
        else:
            problem = f"{response.status_code} {response.text[:200]}"
            is_rejected = response.status_code in _PERMANENT_STATUSES
            if is_rejected:
                log.error("Turnwatch refused %d events: %s", len(batch), problem)
                self.dropped += len(batch)
            if is_rejected or response.is_success:
                self.is_failing = False
                return True
        if not self.is_failing:
            log.warning("Turnwatch is not taking events (%s); keeping them for now", problem)
        self.is_failing = True
        return False

    def _remove(self, count: int) -> None:
        with self._changed:
            self._queued_bytes -= sum(len(self._queue.popleft()[1]) for _ in range(count))
            self._overflowing = False
            self._changed.notify_all()
