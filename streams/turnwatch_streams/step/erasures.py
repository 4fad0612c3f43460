"""What is kept of each erased dialog for good, so that its old turns are never stored again."""

import hashlib

from msgspec import Struct
from msgspec.structs import asdict

from turnwatch_core.events import Event, Turn
from turnwatch_core.formats import Format
from turnwatch_core.messages import Erase, StepInput

TOMBSTONE_PREFIX = "\terased "  # no dialog id holds a control character
_MAX_OFFSET_SECONDS = 10**8  # a smaller timestamp counts from the start of its dialog
_MAX_COUNTER_LENGTH = 8  # a shorter turn id may be used again by a later conversation
_RETRY_SECONDS = 3600  # for this long, a turn with such an id and no date is an erased one
_MAX_EARLIER = 7  # for a replay that starts before the checkpoint


class Erasure(Struct):
    erased_at: float
    turn_hashes: set[int]
    has_resumed: bool = False  # a new turn has come since
    spared_bots: list[str] = []  # their dialogs with this id were never erased
    offset: int = -1
    resumed_offset: int = -1


class Tombstone(Erasure):
    """A dialog's latest erasure, which includes the earlier ones."""

    earlier: list[Erasure] = []  # oldest first


TOMBSTONE: Format[Tombstone] = Format("an erased dialog's tombstone", Tombstone, version=1)


def hash_turn_id(turn_id: str) -> int:
    digest = hashlib.blake2b(turn_id.encode(errors="replace"), digest_size=6).digest()
    return int.from_bytes(digest)


def is_erased_by_date(event: Event, erased_at: float) -> bool:
    """Dated before the erasure, or undated history: an export may have other turn ids."""
    if _is_dated(event):
        return (event.timestamp or 0) < erased_at
    return isinstance(event, Turn) and bool(event.history)


class Tombstones:
    def __init__(self) -> None:
        self._erasures: dict[str, list[Erasure]] = {}  # by key, oldest first
        self._restored: set[str] = set()  # keys that no input has used since
        self._changed: set[str] = set()

    def restore(self, key: str, stored: bytes) -> None:
        tombstone = TOMBSTONE.decode(stored)
        fields = (getattr(tombstone, name) for name in Erasure.__struct_fields__)
        self._erasures[key] = [*tombstone.earlier, Erasure(*fields)]
        self._restored.add(key)

    def collect_changes(self) -> dict[str, bytes]:
        keys, self._changed = self._changed, set()
        return {key: _encode_tombstone(self._erasures[key]) for key in keys}

    def admit_input(self, item: StepInput, offset: int) -> bool:
        """False of an event that was erased. It also records each erasure."""
        if isinstance(item, Erase):
            self._add_erasure(item, offset)
        elif self._erasures and isinstance(item, Event):
            return self._admit_event(item, offset)
        return True

    def _find_latest(self, key: str, offset: int) -> Erasure | None:
        """Restored state may be ahead of `offset`. That part is undone: the replay repeats it."""
        erasures = self._erasures.get(key, [])
        if key in self._restored:
            self._restored.remove(key)
            erasures[:] = [erasure for erasure in erasures if erasure.offset < offset]
            if erasures and erasures[-1].resumed_offset >= offset:
                erasures[-1].has_resumed = False
        return erasures[-1] if erasures else None

    def _add_erasure(self, command: Erase, offset: int) -> None:
        key = _get_key(command.dialog_id)
        earlier = self._find_latest(key, offset) or Erasure(0, set(), False, list(command.spared))
        erasure = Erasure(
            max(earlier.erased_at, command.arrival),
            earlier.turn_hashes | set(command.turn_hashes),
            has_resumed=bool(command.spared),
            spared_bots=[bot_id for bot_id in earlier.spared_bots if bot_id in command.spared],
            offset=offset,
        )
        self._erasures[key] = [*self._erasures.get(key, [])[-_MAX_EARLIER:], erasure]
        self._changed.add(key)

    def _admit_event(self, event: Event, offset: int) -> bool:
        """False if the event belongs to what was erased."""
        erasure = self._find_latest(key := _get_key(event.dialog_id), offset)
        if erasure is None or event.bot_id in erasure.spared_bots:
            return True
        if is_erased_by_date(event, erasure.erased_at):
            return False
        if not isinstance(event, Turn):
            return erasure.has_resumed
        # A replay dates a file's turns anew if they have no date of their own.
        may_be_retry = not _is_dated(event) and event.arrival < erasure.erased_at + _RETRY_SECONDS
        is_new_conversation = not (event.history or may_be_retry)
        may_reuse_id = is_new_conversation and len(event.turn_id) <= _MAX_COUNTER_LENGTH
        if hash_turn_id(event.turn_id) in erasure.turn_hashes and not may_reuse_id:
            return False
        if not erasure.has_resumed:
            erasure.has_resumed, erasure.resumed_offset = True, offset
            self._changed.add(key)
        return True


def _is_dated(event: Event) -> bool:
    return (event.timestamp or 0) > _MAX_OFFSET_SECONDS


def _encode_tombstone(erasures: list[Erasure]) -> bytes:
    return TOMBSTONE.encode(Tombstone(**asdict(erasures[-1]), earlier=erasures[:-1]))


def _get_key(dialog_id: str) -> str:
    return TOMBSTONE_PREFIX + hashlib.sha256(dialog_id.encode(errors="replace")).hexdigest()[:32]
