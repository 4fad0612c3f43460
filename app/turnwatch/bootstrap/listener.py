"""Opens the socket that a server listens on."""

import socket

from turnwatch_core.errors import InputError


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port}: {error.strerror}; try another --port"
        ) from None
