"""Messages between the inference worker and its clients: MessagePack, after a challenge."""

import socket
import struct
from multiprocessing.connection import Connection

import msgspec
from msgspec import Struct

from turnwatch_core.events import Turn
from turnwatch_core.scoring import CacheKey, Prediction, ScoreRequest


class Hello(Struct, tag=True):
    """Names the client's model. Its files follow only if the worker asks for them."""

    version: str
    files: dict[str, bytes] = {}


class Welcome(Struct, tag=True):
    threshold: float


class SendModel(Struct, tag=True):
    pass


class Refused(Struct, tag=True):
    reason: str


class Continuation(Struct, array_like=True, gc=False):
    """The turns that follow the window last sent under this key."""

    key: CacheKey
    turns: list[Turn]


class Score(Struct, tag=True):
    """Answered in order: the windows, then the continuations."""

    windows: list[ScoreRequest]
    continuations: list[Continuation]
    forget: list[CacheKey]


class Scored(Struct, tag=True):
    predictions: list[list[Prediction] | None]  # None: a cache miss; send the window


Request = Hello | Score
Response = Welcome | SendModel | Refused | Scored

encode = msgspec.msgpack.encode
decode_hello = msgspec.msgpack.Decoder(Hello).decode
decode_score = msgspec.msgpack.Decoder(Score).decode
decode_response = msgspec.msgpack.Decoder(Response).decode


def open_connection(sock: socket.socket) -> Connection:
    """Length-prefixed messages on `sock`. Use only the methods for bytes: the others unpickle."""
    sock.setblocking(True)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    return Connection(sock.dup().detach())


def set_timeout(sock: socket.socket, seconds: int) -> None:
    """In the kernel, since a Connection reads the descriptor itself. 0 disables the timeout."""
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        sock.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", seconds, 0))
