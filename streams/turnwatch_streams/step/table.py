"""The dialogs by id. The least recently used are packed: serialized and compressed.

Packing changes no output. It saves memory, and leaves the garbage collector less to traverse.
"""

import math
from collections import OrderedDict
from collections.abc import Container, Iterator, MutableMapping
from itertools import chain
from typing import Protocol

import cramjam
import msgspec
from msgspec import Struct

from turnwatch_core.scoring import CacheKey
from turnwatch_streams.step.state import DialogState, Episode

MAX_UNPACKED_DIALOGS = 6000  # in one process

_DECODER = msgspec.msgpack.Decoder(DialogState)


class BlobStore(Protocol):
    """Holds the packed dialogs. A `dict` will do: they need not outlive the process."""

    def __setitem__(self, key: str, value: bytes, /) -> None: ...

    def pop(self, key: str, /) -> bytes: ...


class EpisodeSummary(Struct, gc=False):
    """What a scan over all dialogs reads, so that it unpacks none."""

    key: CacheKey
    last_arrival: float
    closed_at: float  # infinite while it is open
    character_count: int
    is_waiting: bool  # for a person, also before the coordinator has answered the request

    @classmethod
    def from_episode(cls, episode: Episode) -> "EpisodeSummary":
        window, decision = episode.window, episode.decision
        is_requested = decision.stage == "requested" and decision.is_need_live
        return cls(
            window.key,
            window.last_arrival,
            math.inf if window.closed_at is None else window.closed_at,
            sum(len(turn.text or "") for turn in window.turns),
            decision.wait_until is not None or (is_requested and decision.renew_at is None),
        )


class DialogTable(MutableMapping[str, DialogState]):
    """A lookup unpacks the dialog. It stays the same object until `pack_excess_dialogs`."""

    def __init__(self, blobs: BlobStore) -> None:
        self.max_unpacked_count = MAX_UNPACKED_DIALOGS
        self._blobs = blobs
        self._unpacked: OrderedDict[str, DialogState] = OrderedDict()  # least recently used first
        self._packed: dict[str, tuple[EpisodeSummary, ...]] = {}

    def __getitem__(self, dialog_id: str) -> DialogState:
        if dialog_id in self._packed:
            packed = self._blobs.pop(dialog_id)
            self._unpacked[dialog_id] = _DECODER.decode(cramjam.zstd.decompress(packed))
            del self._packed[dialog_id]  # last, since another thread may test for membership
        self._unpacked.move_to_end(dialog_id)
        return self._unpacked[dialog_id]

    def __setitem__(self, dialog_id: str, dialog: DialogState) -> None:
        self.pop(dialog_id, None)
        self._unpacked[dialog_id] = dialog

    def __delitem__(self, dialog_id: str) -> None:
        if self._packed.pop(dialog_id, None) is None:
            del self._unpacked[dialog_id]
        else:
            self._blobs.pop(dialog_id)

    def __contains__(self, dialog_id: object) -> bool:
        return dialog_id in self._packed or dialog_id in self._unpacked

    def __iter__(self) -> Iterator[str]:
        return iter([*self._packed, *self._unpacked])

    def __len__(self) -> int:
        return len(self._packed) + len(self._unpacked)

    def is_packed(self, dialog_id: str) -> bool:
        return dialog_id in self._packed

    def iter_summaries(self) -> Iterator[tuple[str, tuple[EpisodeSummary, ...]]]:
        """Each dialog's id and episodes."""
        unpacked = ((key, _summarize_dialog(dialog)) for key, dialog in self._unpacked.items())
        return chain(self._packed.items(), unpacked)

    def pack_excess_dialogs(self, unsaved_ids: Container[str] = ()) -> None:
        """Stops at one of `unsaved_ids`, which the next checkpoint would unpack again."""
        while len(self._unpacked) > self.max_unpacked_count:
            dialog_id, dialog = next(iter(self._unpacked.items()))
            if dialog_id in unsaved_ids:
                return
            packed = cramjam.zstd.compress(msgspec.msgpack.encode(dialog), level=1)
            self._blobs[dialog_id] = bytes(packed)
            self._packed[dialog_id] = _summarize_dialog(dialog)
            del self._unpacked[dialog_id]


def _summarize_dialog(dialog: DialogState) -> tuple[EpisodeSummary, ...]:
    return tuple(map(EpisodeSummary.from_episode, dialog.episodes))
