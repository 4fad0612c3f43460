"""A `Scorer` whose model runs in the inference worker."""

import logging
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from pathlib import Path

import tenacity

from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.scoring import CacheKey, Prediction, ScoreRequest
from turnwatch_inference.manifest import read_manifest
from turnwatch_inference.remote import protocol
from turnwatch_inference.remote.protocol import Continuation, Hello, Score

log = logging.getLogger(__name__)
_STARTUP_TIMEOUT_SECONDS = 600
_STARTUP_RETRY_SECONDS = 0.2
_CONNECT_TIMEOUT_SECONDS = 5
_RESPONSE_TIMEOUT_SECONDS = 120  # the worker may have to load and compile a model first


class RemoteScorer:
    """It uploads its own model, so a promotion or a restarted worker needs nothing more."""

    def __init__(self, address: tuple[str, int], token: str, directory: Path) -> None:
        """Waits for the worker, which may be starting at the same time."""
        self.version = read_manifest(directory).version
        self._address, self._token, self._directory = address, token.encode(), directory
        self._connection: Connection | None = None
        self._has_logged_outage = False
        self._sent_spans: dict[CacheKey, tuple[int, int]] = {}  # the turns that the worker has
        self._stale_keys: list[CacheKey] = []
        for attempt in tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(UnavailableError),
            stop=tenacity.stop_after_delay(_STARTUP_TIMEOUT_SECONDS),
            wait=tenacity.wait_fixed(_STARTUP_RETRY_SECONDS),
            reraise=True,
        ):
            with attempt, self._disconnect_on_error():
                self._connect()

    def score(self, requests: Sequence[ScoreRequest]) -> list[list[Prediction]]:
        """Raises UnavailableError without retrying: only the caller knows how long it can wait."""
        with self._disconnect_on_error():
            if self._connection is None:
                self._connect()
            results = self._send_requests(requests)
            if missed := [request for request in requests if request.key not in results]:
                results |= self._send_requests(missed)
        return [results[request.key] for request in requests]

    def forget(self, keys: Iterable[CacheKey]) -> None:
        self._stale_keys += [key for key in keys if self._sent_spans.pop(key, None)]

    def _send_requests(self, requests: Sequence[ScoreRequest]) -> dict[CacheKey, list[Prediction]]:
        """The predictions for all but the dialogs that the worker has evicted."""
        windows: list[ScoreRequest] = []
        continuing: list[ScoreRequest] = []
        for request in requests:
            is_known = self._sent_spans.pop(request.key, None) == (request.start, request.first_new)
            (continuing if is_known else windows).append(request)
        continuations = [
            Continuation(request.key, request.turns[request.first_new - request.start :])
            for request in continuing
        ]
        response = self._send_message(Score(windows, continuations, self._stale_keys))
        assert isinstance(response, protocol.Scored)
        self._stale_keys = []
        results = {}
        for request, predictions in zip(windows + continuing, response.predictions, strict=True):
            if predictions is not None:
                results[request.key] = predictions
                self._sent_spans[request.key] = request.start, request.start + len(request.turns)
        return results

    @contextmanager
    def _disconnect_on_error(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError) as error:
            self._disconnect()
            host, port = self._address
            problem = f"the inference worker at {host}:{port} does not answer ({error!r})"
            if not self._has_logged_outage:
                log.warning("%s", problem)
                self._has_logged_outage = True
            raise UnavailableError(problem) from error
        except InputError:  # after a refusal, the worker closes the connection
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        """A new connection starts with no state at the worker, so nothing is counted twice."""
        if self._connection is not None:
            self._connection.close()
        self._connection = None
        self._sent_spans.clear()

    def _connect(self) -> None:
        with socket.create_connection(self._address, _CONNECT_TIMEOUT_SECONDS) as sock:
            self._connection = protocol.open_connection(sock)
            protocol.set_timeout(sock, _RESPONSE_TIMEOUT_SECONDS)
        try:
            answer_challenge(self._connection, self._token)
            deliver_challenge(self._connection, self._token)
        except AuthenticationError:
            raise InputError("the inference worker has another TURNWATCH_API_TOKEN") from None
        response = self._send_message(Hello(self.version))
        if isinstance(response, protocol.SendModel):
            paths = (path for path in self._directory.rglob("*") if path.is_file())
            files = {str(path.relative_to(self._directory)): path.read_bytes() for path in paths}
            response = self._send_message(Hello(self.version, files))
        assert isinstance(response, protocol.Welcome)
        self.threshold, self._has_logged_outage = response.threshold, False

    def _send_message(self, message: protocol.Request) -> protocol.Response:
        assert self._connection is not None
        self._connection.send_bytes(protocol.encode(message))
        response: protocol.Response = protocol.decode_response(self._connection.recv_bytes())
        if isinstance(response, protocol.Refused):
            raise InputError(f"the inference worker refused {self._directory}: {response.reason}")
        return response
