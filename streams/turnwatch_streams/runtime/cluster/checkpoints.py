"""A partition's state as entries of a Faust table.

A checkpoint is one compressed value, cut into pieces, and counts only if all of them are there.
Checkpoints form chains: a snapshot, then changes. Whoever takes a partition over begins a new
chain, and no key is ever written twice. So a crash cannot leave half a checkpoint, and a frozen
worker that wakes cannot overwrite its successor's: the chain that reaches furthest wins.
"""

import time
from collections import defaultdict
from collections.abc import Mapping, MutableMapping
from typing import NamedTuple

import cramjam
import msgspec
from msgspec import Struct

from turnwatch_core.formats import Format
from turnwatch_streams.runtime.backend import Changes

Table = MutableMapping[bytes, bytes]

_PIECE_BYTES = 900_000
_SNAPSHOT_INTERVAL_SECONDS = 600  # so that erased text also leaves an idle changelog
_CHANGES = msgspec.msgpack.Decoder(dict[str, bytes | None])


class Chain(NamedTuple):
    offset: int  # of its snapshot
    created_ns: int


class _Piece(Struct, frozen=True, order=True):
    partition: int
    chain: Chain
    link: int
    offset: int  # the first one that this checkpoint does not reflect
    index: int
    count: int


_KEY: Format[_Piece] = Format("the changelog", _Piece, version=1)


class ChainHead(NamedTuple):
    """How far a chain reaches."""

    offset: int
    chain: Chain


class PendingCheckpoint(NamedTuple):
    """A checkpoint yet to be stored: first all its pieces, and only then the deletions."""

    head: ChainHead
    pieces: dict[bytes, bytes]
    obsolete: list[bytes]


class PartitionCheckpoints:
    """Begins at the table's best checkpoint for the partition."""

    def __init__(self, table: Table, partition: int) -> None:
        self._table = table
        self._partition = partition
        self.head, self._links = _find_best_chain(self._read_pieces())
        self._is_own_chain = False

    @property
    def is_snapshot_due(self) -> bool:
        return (
            self.head.offset > 0
            and time.time() > self.head.chain.created_ns / 1e9 + _SNAPSHOT_INTERVAL_SECONDS
        )

    def is_current(self) -> bool:
        """False if another worker has stored a later checkpoint."""
        return _find_best_chain(self._read_pieces())[0] == self.head

    def read_state(self, changes: Changes | None = None) -> dict[str, bytes]:
        merged: dict[str, bytes | None] = {}
        for link in self._links:
            merged |= _CHANGES.decode(cramjam.zstd.decompress(link))
        merged |= changes or {}
        return {key: value for key, value in merged.items() if value is not None}

    def prepare_checkpoint(self, offset: int, changes: Changes) -> PendingCheckpoint:
        sizes = [len(link) for link in self._links]
        if self._is_own_chain and sum(sizes[1:]) <= 2 * sizes[0] and not self.is_snapshot_due:
            chain, link, obsolete = self.head.chain, len(sizes), []
        else:
            chain, link, changes = Chain(offset, time.time_ns()), 0, self.read_state(changes)
            obsolete = [_KEY.encode(piece) for piece in self._read_pieces() if piece.chain < chain]
        value = bytes(cramjam.zstd.compress(msgspec.msgpack.encode(changes), level=1))
        parts = [
            value[start : start + _PIECE_BYTES] for start in range(0, len(value), _PIECE_BYTES)
        ]
        pieces = {
            _KEY.encode(_Piece(self._partition, chain, link, offset, index, len(parts))): part
            for index, part in enumerate(parts)
        }
        return PendingCheckpoint(ChainHead(offset, chain), pieces, obsolete)

    def mark_stored(self, pending: PendingCheckpoint) -> None:
        if pending.head.chain != self.head.chain:
            self._links = []
        self._links.append(b"".join(pending.pieces.values()))
        self.head, self._is_own_chain = pending.head, True
        self._table.update(pending.pieces)
        for key in pending.obsolete:
            self._table.pop(key, None)

    def release_memory(self) -> None:
        """Free the memory of a partition that has gone to another worker."""
        for piece in self._read_pieces():
            del self._table[_KEY.encode(piece)]

    def _read_pieces(self) -> dict[_Piece, bytes]:
        pieces = ((_KEY.decode(key), value) for key, value in list(self._table.items()))
        return {piece: value for piece, value in pieces if piece.partition == self._partition}


def _find_best_chain(pieces: Mapping[_Piece, bytes]) -> tuple[ChainHead, list[bytes]]:
    found: dict[tuple[Chain, int], list[_Piece]] = defaultdict(list)
    for piece in sorted(pieces):
        found[piece.chain, piece.link].append(piece)
    best, best_links = ChainHead(0, Chain(0, 0)), []
    for chain in {chain for chain, _ in found}:
        links: list[list[_Piece]] = []
        while (link := found.get((chain, len(links)))) and len(link) == link[0].count:
            links.append(link)
        if links and (head := ChainHead(links[-1][0].offset, chain)) > best:
            best, best_links = head, links
    return best, [b"".join(pieces[piece] for piece in link) for link in best_links]
