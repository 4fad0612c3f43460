"""The turns that a dialog has had, as fixed-size entries in a `bytearray`, oldest first."""

import hashlib
import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from turnwatch_core.events import MAX_EVENTS_PER_REQUEST

MAX_SEEN_TURNS = MAX_EVENTS_PER_REQUEST  # so that any request can be sent twice
UNKNOWN_DIGEST = 0  # of an erased turn, or one from an earlier format: it matches any text
NO_POSITION = -1

_HASH_BYTES = 8
_ENTRY = struct.Struct(f"<{_HASH_BYTES}sIIIi")


class SeenTurn(NamedTuple):
    digest: int  # of its role and text
    revision: int
    episode: int
    position: int


def add_entry(seen: bytearray, turn_id: str, entry: SeenTurn) -> None:
    seen += _ENTRY.pack(_hash_id(turn_id), *entry)
    del seen[: -MAX_SEEN_TURNS * _ENTRY.size]


def find_entries(seen: bytearray, turn_id: str) -> list[SeenTurn]:
    """Newest first: one for each revision, and for each episode that used the id."""
    return [_read_entry(seen, offset) for offset in _find_offsets(seen, turn_id)]


def list_digests(seen: bytearray) -> dict[bytes, int]:
    """Each turn's latest digest, by the hash of its id, in the order of first arrival."""
    return {id_hash: digest for id_hash, digest, *_ in _ENTRY.iter_unpack(seen)}


def get_arrival_rank(seen: bytearray, turn_id: str) -> int:
    return next(_find_offsets(seen, turn_id), -1)


def set_position(seen: bytearray, turn_id: str, position: int) -> None:
    if (offset := next(_find_offsets(seen, turn_id), None)) is not None:
        entry = _read_entry(seen, offset)._replace(position=position)
        _ENTRY.pack_into(seen, offset, _hash_id(turn_id), *entry)


def remove_digests(seen: bytearray) -> bytearray:
    """A digest could confirm a guess at a text."""
    entries = (
        _ENTRY.pack(id_hash, UNKNOWN_DIGEST, *rest)
        for id_hash, _, *rest in _ENTRY.iter_unpack(seen)
    )
    return bytearray().join(entries)


def _find_offsets(seen: bytearray, turn_id: str) -> Iterator[int]:
    id_hash, offset = _hash_id(turn_id), len(seen)
    while (offset := seen.rfind(id_hash, 0, offset)) >= 0:
        if offset % _ENTRY.size == 0:
            yield offset


def _read_entry(seen: bytearray, offset: int) -> SeenTurn:
    return SeenTurn(*_ENTRY.unpack_from(seen, offset)[1:])


@lru_cache(maxsize=1024)  # each turn's id is hashed at least twice
def _hash_id(turn_id: str) -> bytes:
    return hashlib.blake2b(turn_id.encode(errors="replace"), digest_size=_HASH_BYTES).digest()
