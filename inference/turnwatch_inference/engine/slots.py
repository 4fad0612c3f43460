"""Which dialog's state lies in which slot. No tensors here."""

from collections import OrderedDict

from msgspec import Struct

from turnwatch_core.scoring import CacheKey
from turnwatch_inference.features.contexts import Context
from turnwatch_inference.features.parameters import Tracker


class Entry(Struct, gc=False):
    slot: int
    start: int
    position: int  # of the next turn to be read
    tracker: Tracker


class Slots:
    """Hands out slots, evicting the dialog that has waited longest."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._entries: OrderedDict[CacheKey, Entry] = OrderedDict()
        self._freed: list[int] = []

    def __len__(self) -> int:
        return len(self._entries)

    def claim(self, key: CacheKey, context: Context) -> Entry:
        """The entry that stopped just before the context's new turns, or one at its start.

        It stays valid for the next `capacity - 1` claims.
        """
        entry = self._entries.pop(key, None)
        if entry is None or (entry.start, entry.position) != (context.start, context.first_scored):
            slot = entry.slot if entry else self._take_slot()
            entry = Entry(
                slot, context.start, context.start, Tracker(context.before, context.start)
            )
        self._entries[key] = entry
        return entry

    def release(self, key: CacheKey) -> None:
        if entry := self._entries.pop(key, None):
            self._freed.append(entry.slot)

    def _take_slot(self) -> int:
        if self._freed:  # before untouched slots, whose memory the system has not yet committed
            return self._freed.pop()
        if len(self._entries) < self.capacity:
            return len(self._entries)
        return self._entries.popitem(last=False)[1].slot
