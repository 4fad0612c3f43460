"""A Rasa event broker that posts to Turnwatch, for deployments without Kafka.

It runs in Rasa's process, and needs only what Rasa installs.
"""

import queue
import threading
import time
from typing import Any

import requests
import structlog
from rasa.core.brokers.broker import EventBroker
from rasa.utils.endpoints import EndpointConfig

log = structlog.get_logger(__name__)

_MAX_QUEUED_EVENTS = 100_000
_TIMEOUT_SECONDS = 10
_RETRY_SECONDS = 2


class TurnwatchBroker(EventBroker):
    """A thread sends in order and retries, so the bot never waits for Turnwatch."""

    def __init__(self, url: str, token: str) -> None:
        self._url = f"{url.rstrip('/')}/v1/connectors/rasa"
        self._session = requests.Session()
        self._session.headers["authorization"] = f"Bearer {token}"
        self._events: queue.Queue[dict[str, Any]] = queue.Queue(_MAX_QUEUED_EVENTS)
        self._thread: threading.Thread | None = None

    @classmethod
    async def from_endpoint_config(cls, config: EndpointConfig, *_: object) -> "TurnwatchBroker":
        return cls(config.url, config.token)

    def publish(self, event: dict[str, Any]) -> None:
        if not (self._thread and self._thread.is_alive()):  # Rasa may fork after it creates this
            self._thread = threading.Thread(target=self._send_events, daemon=True)
            self._thread.start()
        try:
            self._events.put_nowait(event)
        except queue.Full:
            log.error("turnwatch.event_dropped", cause="the queue is full")

    def _send_events(self) -> None:
        while True:
            event = self._events.get()
            while not self._post_event(event):
                time.sleep(_RETRY_SECONDS)

    def _post_event(self, event: dict[str, Any]) -> bool:
        """False if it is worth sending again."""
        try:
            response = self._session.post(self._url, json=event, timeout=_TIMEOUT_SECONDS)
        except (requests.ConnectionError, requests.Timeout) as error:
            log.warning("turnwatch.unreachable", cause=type(error).__name__)
            return False
        except (requests.RequestException, TypeError) as error:
            log.error("turnwatch.event_dropped", cause=type(error).__name__)
            return True
        if not response.ok:
            log.warning("turnwatch.refused", status=response.status_code, cause=response.text)
        return response.status_code < 500 and response.status_code != 429
