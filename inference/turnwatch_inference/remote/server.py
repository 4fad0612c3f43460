"""The inference worker: a thread for each client, and one for the device."""

import logging
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from pathlib import Path
from weakref import WeakValueDictionary

from msgspec import DecodeError

from turnwatch_core.errors import InputError
from turnwatch_core.scoring import Scorer
from turnwatch_inference.remote import protocol
from turnwatch_inference.remote.batcher import Batcher
from turnwatch_inference.remote.session import Session

log = logging.getLogger(__name__)
_HANDSHAKE_TIMEOUT_SECONDS = 5
_ACCEPT_RETRY_SECONDS = 0.5


def accept_connections(
    listener: socket.socket, dispatch_connection: Callable[[socket.socket], None]
) -> None:
    """Until `listener` is closed. Running out of descriptors or threads is transient."""
    while listener.fileno() >= 0:
        try:
            dispatch_connection(listener.accept()[0])
        except (OSError, RuntimeError) as error:
            log.warning("Cannot accept a connection: %r", error)
            time.sleep(_ACCEPT_RETRY_SECONDS)


class InferenceServer:
    def __init__(
        self,
        load: Callable[[Path], Scorer],
        token: str,
        deadline_seconds: float = 0.002,
        max_windows: int = 200_000,
    ) -> None:
        self._load, self._token, self._max_windows = load, token.encode(), max_windows
        self._batcher = Batcher(deadline_seconds)
        # A model leaves the device with its last client.
        self._models: WeakValueDictionary[str, Scorer] = WeakValueDictionary()
        self._load_lock = threading.Lock()

    def run(self, listener: socket.socket) -> None:
        def start_thread(sock: socket.socket) -> None:
            threading.Thread(target=self.serve_connection, args=[sock], daemon=True).start()

        arguments = listener, start_thread
        threading.Thread(target=accept_connections, args=arguments, daemon=True).start()
        self.run_batches()

    def run_batches(self) -> None:
        self._batcher.run()

    def serve_connection(self, sock: socket.socket) -> None:
        """Until the client disconnects. Another thread must be in `run_batches`."""
        with suppress(OSError, EOFError), sock, protocol.open_connection(sock) as connection:
            try:
                protocol.set_timeout(sock, _HANDSHAKE_TIMEOUT_SECONDS)
                deliver_challenge(connection, self._token)
                answer_challenge(connection, self._token)
                protocol.set_timeout(sock, 0)
                self._serve_requests(connection)
            except AuthenticationError:
                log.warning("Refused a client with the wrong token")
            except (InputError, DecodeError) as error:  # or the client would send it again
                connection.send_bytes(protocol.encode(protocol.Refused(str(error))))

    def _serve_requests(self, connection: Connection) -> None:
        while not (scorer := self._ensure_model(protocol.decode_hello(connection.recv_bytes()))):
            connection.send_bytes(protocol.encode(protocol.SendModel()))
        connection.send_bytes(protocol.encode(protocol.Welcome(scorer.threshold)))
        with closing(Session(scorer, self._batcher, self._max_windows)) as session:
            while True:
                message = protocol.decode_score(connection.recv_bytes())
                connection.send_bytes(protocol.encode(session.score(message)))

    def _ensure_model(self, hello: protocol.Hello) -> Scorer | None:
        with self._load_lock:
            scorer = self._models.get(hello.version)
            if scorer is None and hello.files:
                scorer = self._models[hello.version] = self._load_from_files(hello.files)
            return scorer

    def _load_from_files(self, files: dict[str, bytes]) -> Scorer:
        with tempfile.TemporaryDirectory() as temporary_directory:
            directory = Path(temporary_directory).resolve()
            for name, content in files.items():
                path = (directory / name).resolve()
                if directory not in path.parents:
                    raise InputError(f"the file {name} lies outside the model directory")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            return self._load(directory)
