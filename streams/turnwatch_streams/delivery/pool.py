"""Bounds on the attempts to one destination: how many run at once, and how often one starts."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx

MAX_CONCURRENT_ATTEMPTS = 200
_START_INTERVAL_SECONDS = 0.002  # leaves the event loop to the API during a burst
_MAX_IDLE_CLIENTS = 16
_REQUEST_TIMEOUT_SECONDS = 30


class ClientPool:
    """One client for each attempt: httpx's own pool costs connections times waiting requests."""

    def __init__(self) -> None:
        self._ssl_context = httpx.create_ssl_context()
        self._idle_clients: list[httpx.AsyncClient] = []
        self._semaphore = asyncio.Semaphore(MAX_CONCURRENT_ATTEMPTS)
        self._start_lock = asyncio.Lock()
        self._next_start_at = 0.0

    @asynccontextmanager
    async def acquire_client(self) -> AsyncIterator[httpx.AsyncClient]:
        """Callers are served in order."""
        async with self._semaphore:
            async with self._start_lock:
                await asyncio.sleep(self._next_start_at - time.monotonic())
                self._next_start_at = time.monotonic() + _START_INTERVAL_SECONDS
            client = self._idle_clients.pop() if self._idle_clients else self._build_client()
            try:
                yield client
            finally:
                if len(self._idle_clients) < _MAX_IDLE_CLIENTS:
                    self._idle_clients.append(client)
                else:
                    await client.aclose()

    async def aclose(self) -> None:
        while self._idle_clients:
            await self._idle_clients.pop().aclose()

    def _build_client(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(verify=self._ssl_context, timeout=_REQUEST_TIMEOUT_SECONDS)
