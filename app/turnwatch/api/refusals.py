"""The latest requests from bots that this gateway refused, for whoever is connecting one."""

import time

from fastapi import Request
from msgspec import Struct

_INGEST_PATHS = ("/v1/events", "/v1/route", "/v1/connectors/", "/v1/traces", "/v1/logs")
_MAX_REFUSALS = 10
_MAX_DETAIL_LENGTH = 300
_RETENTION_SECONDS = 3600


class Refusal(Struct):
    path: str  # the route's template, since a connector's path can hold a token
    status: int
    detail: str
    count: int = 0
    at: float = 0.0  # of the latest


class RefusalLog:
    def __init__(self) -> None:
        self._refusals: dict[tuple[str, int, str], Refusal] = {}

    def record_refusal(self, request: Request, status: int, detail: str) -> None:
        route = request.scope.get("route")
        if route is None or not route.path.startswith(_INGEST_PATHS):
            return
        key = route.path, status, detail[:_MAX_DETAIL_LENGTH]
        refusal = self._refusals[key] = self._refusals.pop(key, Refusal(*key))
        refusal.count, refusal.at = refusal.count + 1, time.time()
        if len(self._refusals) > _MAX_REFUSALS:
            del self._refusals[next(iter(self._refusals))]

    def list_refusals(self) -> list[Refusal]:
        """The newest first."""
        since = time.time() - _RETENTION_SECONDS
        return [refusal for refusal in reversed(self._refusals.values()) if refusal.at > since]
