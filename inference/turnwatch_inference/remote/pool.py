"""Runs the inference worker in several processes, since one interpreter cannot keep a GPU busy.

The parent only accepts connections. It passes each to the process that has the fewest.
"""

import gc
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable
from ctypes import c_int64
from multiprocessing.connection import wait

from turnwatch_core.errors import UnavailableError
from turnwatch_inference.remote.server import InferenceServer, accept_connections

_CONTEXT = multiprocessing.get_context("spawn")  # CUDA does not survive a fork

CreateServer = Callable[[], InferenceServer]


class _ServerProcess:
    def __init__(self, create_server: CreateServer) -> None:
        self._channel, child_channel = socket.socketpair()
        self._sent_count = 0
        self._closed_count = _CONTEXT.RawValue(c_int64)  # only the child writes it
        arguments = create_server, child_channel, self._closed_count, gc.get_threshold()
        self.process = _CONTEXT.Process(target=_run_server, args=arguments, daemon=True)
        with child_channel:
            self.process.start()

    def count_connections(self) -> int:
        return self._sent_count - self._closed_count.value

    def send_connection(self, sock: socket.socket) -> None:
        with sock:
            socket.send_fds(self._channel, [b"\0"], [sock.fileno()])
        self._sent_count += 1


def run_server_pool(
    listener: socket.socket, create_server: CreateServer, process_count: int
) -> None:
    """Until a process exits: the device may be in an unknown state, so all must restart."""
    servers = [_ServerProcess(create_server) for _ in range(process_count)]

    def dispatch_connection(sock: socket.socket) -> None:
        min(servers, key=_ServerProcess.count_connections).send_connection(sock)

    arguments = listener, dispatch_connection
    threading.Thread(target=accept_connections, args=arguments, daemon=True).start()
    ready = wait([server.process.sentinel for server in servers])
    exited = next(server.process for server in servers if server.process.sentinel in ready)
    exited.join()
    raise UnavailableError(f"inference process {exited.pid} exited with code {exited.exitcode}")


def _run_server(
    create_server: CreateServer,
    channel: socket.socket,
    closed_count: c_int64,
    gc_thresholds: tuple[int, int, int],
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too
    server, count_lock = create_server(), threading.Lock()
    gc.freeze()
    gc.set_threshold(*gc_thresholds)

    def serve_connection(descriptor: int) -> None:
        try:
            server.serve_connection(socket.socket(fileno=descriptor))
        finally:
            with count_lock:
                closed_count.value += 1

    def receive_connections() -> None:
        try:
            while descriptors := socket.recv_fds(channel, 1, 1)[1]:
                threading.Thread(target=serve_connection, args=descriptors, daemon=True).start()
        finally:  # the parent has exited, or this process can take no more connections
            os._exit(1)

    threading.Thread(target=receive_connections, daemon=True).start()
    server.run_batches()
