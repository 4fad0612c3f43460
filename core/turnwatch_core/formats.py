"""The versioned encoding of log entries and checkpointed state."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

from turnwatch_core.errors import InputError

Migration = Callable[[Any], Any]  # one version's JSON data to the next version's

_T = TypeVar("_T")
# How msgspec reports a tag, or a value of a Literal, that the type does not list.
_UNKNOWN_VALUE = re.compile(r"Invalid (?:enum )?value .*?(?: - at (`[^`]*`))?", re.DOTALL)


class NewerFormatError(InputError):
    """A later release wrote the data. It is valid, so it must not be skipped or overwritten."""


class _Envelope(Struct):
    format: int
    data: Raw


class Format(Generic[_T]):
    """JSON in the form `{"format": N, "data": ...}`.

    `migrations[0]` converts version 1 to version 2, and so on up to `version`.
    """

    def __init__(
        self, name: str, data_type: Any, version: int, migrations: Sequence[Migration] = ()
    ) -> None:
        if len(migrations) != version - 1:
            raise ValueError(
                f"{name}: version={version} needs {version - 1} migrations, got {len(migrations)}"
            )
        self.name = name
        self.data_type = data_type
        self.version = version
        self._migrations = migrations
        self._decoder: msgspec.json.Decoder[_T] = msgspec.json.Decoder(data_type)

    def encode(self, value: _T) -> bytes:
        return msgspec.json.encode({"format": self.version, "data": value})

    def decode(self, stored: bytes) -> _T:
        """Raises NewerFormatError, or msgspec.DecodeError for data that no release wrote."""
        envelope = msgspec.json.decode(stored, type=_Envelope)
        try:
            return self._decoder.decode(self._migrate(envelope))
        except msgspec.ValidationError as error:
            if unknown := _UNKNOWN_VALUE.fullmatch(str(error)):
                raise NewerFormatError(
                    f"{self.name} has a value at {unknown[1] or '`$`'} that this release does "
                    "not know: upgrade Turnwatch"
                ) from None
            raise

    def _migrate(self, envelope: _Envelope) -> bytes | Raw:
        if envelope.format == self.version:
            return envelope.data
        if envelope.format > self.version:
            raise NewerFormatError(
                f"{self.name} has format {envelope.format} and this release reads up to "
                f"{self.version}: upgrade Turnwatch"
            )
        if envelope.format < 1:
            raise msgspec.DecodeError(f"{self.name} has the invalid format {envelope.format}")
        data = msgspec.json.decode(envelope.data)
        for migration in self._migrations[envelope.format - 1 :]:
            data = migration(data)
        return msgspec.json.encode(data)


def split_batch(stored: bytes) -> list[bytes]:
    """An encoded list as encoded lists of one item each, without decoding the items."""
    envelope = msgspec.json.decode(stored, type=_Envelope)
    items = msgspec.json.decode(envelope.data, type=list[Raw])
    return [msgspec.json.encode({"format": envelope.format, "data": [item]}) for item in items]
