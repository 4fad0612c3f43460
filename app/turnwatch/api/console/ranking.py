"""The open dialogs, in order of their last change, so that a reader needs only a cursor."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import NamedTuple

import msgspec

from turnwatch.api.console.rows import build_row
from turnwatch_core.bot_limits import BotLimit, is_bot_allowed
from turnwatch_core.records import Attention, DialogStatus, Erased, Handoff, Record

MAX_DIALOGS = 20_000
# Storage lags the feed. For this long, a stale row cannot bring an ended dialog back.
TOMBSTONE_SECONDS = 120

_Key = tuple[str, int]  # `dialog_id` and `episode`


class Changes(msgspec.Struct, omit_defaults=True):
    reset: bool = False  # `dialogs` is the whole ranking
    dialogs: list[msgspec.Raw] = []
    gone: list[_Key] = []
    erased: list[Erased] = []


@dataclass(slots=True)
class _Entry:
    dialog: DialogStatus | None = None
    handoff: Handoff | None = None
    attention: Attention | None = None
    bot_id: str | None = None  # outlives `dialog`, to say who is told of its removal
    on_feed: bool = False  # then the feed will also bring its end
    version: int = 0
    changed_at: float = 0.0
    encoded: msgspec.Raw | None = None  # once for all readers

    @property
    def open_dialog(self) -> DialogStatus | None:
        return self.dialog if self.dialog and self.dialog.state == "open" else None


class _Erasure(NamedTuple):
    record: Erased
    version: int
    erased_at: float
    bot_ids: set[str | None]  # of the entries that it removed


class LiveRanking:
    def __init__(self) -> None:
        self._entries: dict[_Key, _Entry] = {}
        self._erasures: dict[str, list[_Erasure]] = {}  # by `dialog_id`
        self._evicted_version = 0
        self.version = 0
        self.risk_floor = 0.0  # above zero when more than `MAX_DIALOGS` are open
        self._last_turn_times: dict[str | None, float] = {}  # by `bot_id`

    def apply_records(self, records: Iterable[Record], now: float) -> None:
        has_erasures = False
        for record in records:
            if isinstance(record, DialogStatus | Handoff | Attention):
                self._merge_record(record, now, is_from_feed=True)
            elif isinstance(record, Erased):
                self.version += 1
                erasure = _Erasure(record, self.version, now, set())
                self._erasures.setdefault(record.dialog_id, []).append(erasure)
                has_erasures = True
        if has_erasures:
            for key in list(filter(self._is_erased, self._entries)):
                bot_id = self._entries[key].bot_id
                self._erasures[key[0]][-1].bot_ids.add(bot_id)
                self._entries[key] = _Entry(bot_id=bot_id)
                self._mark_changed(key, now)

    def reconcile(
        self, ranking: Sequence[DialogStatus], others: Iterable[Handoff | Attention], now: float
    ) -> None:
        """Merge what was stored before the subscription began. `ranking` is riskiest first."""
        for record in (*ranking, *others):
            self._merge_record(record, now, is_from_feed=False)
        listed = set(map(_get_key, ranking))
        floor = ranking[-1].risk if len(ranking) >= MAX_DIALOGS else 0.0
        lower, upper = sorted((self.risk_floor, floor))
        self.risk_floor = floor
        for key, entry in list(self._entries.items()):
            if entry.open_dialog is None:
                if now - entry.changed_at > TOMBSTONE_SECONDS and key not in listed:
                    self._evicted_version = max(self._evicted_version, entry.version)
                    del self._entries[key]
            elif not entry.on_feed and key not in listed:
                entry.dialog = None
                self._mark_changed(key, now)
            elif lower <= entry.open_dialog.risk < upper:
                self._mark_changed(key, now)
        listed_ids = {dialog_id for dialog_id, _ in listed}
        self._erasures = {
            dialog_id: erasures
            for dialog_id, erasures in self._erasures.items()
            if now - erasures[-1].erased_at <= TOMBSTONE_SECONDS or dialog_id in listed_ids
        }

    def get_dialog(self, dialog_id: str, episode: int) -> DialogStatus | None:
        entry = self._entries.get((dialog_id, episode))
        return entry.dialog if entry else None

    def get_last_turn_time(self, bots: BotLimit = None) -> float | None:
        times = self._last_turn_times
        bot_ids = times.keys() if bots is None else times.keys() & bots
        return max((times[bot_id] for bot_id in bot_ids), default=None)

    def iter_open_dialogs(self, bots: BotLimit = None) -> Iterator[DialogStatus]:
        return filter(None, (entry.open_dialog for entry in self._iter_entries(bots)))

    def get_changes_since(self, cursor: int | None, bots: BotLimit = None) -> Changes:
        """What changed after `version` was `cursor`. A reader too far behind gets a reset."""
        if cursor is None or cursor < self._evicted_version:
            rows = map(self._encode_row, self._iter_entries(bots))
            return Changes(reset=True, dialogs=[row for row in rows if row])
        changes = Changes()
        newest_first = reversed(self._entries.items())
        for key, entry in takewhile(lambda item: item[1].version > cursor, newest_first):
            if not is_bot_allowed(entry.bot_id, bots):
                continue
            if encoded := self._encode_row(entry):
                changes.dialogs.append(encoded)
            else:
                changes.gone.append(key)
        erasures = chain.from_iterable(self._erasures.values())
        changes.erased = [
            erasure.record
            for erasure in erasures
            if erasure.version > cursor and (bots is None or bots & erasure.bot_ids)
        ]
        return changes

    def _iter_entries(self, bots: BotLimit) -> Iterator[_Entry]:
        return (entry for entry in self._entries.values() if is_bot_allowed(entry.bot_id, bots))

    def _encode_row(self, entry: _Entry) -> msgspec.Raw | None:
        dialog = entry.open_dialog
        if not dialog or (dialog.risk < self.risk_floor and not (entry.handoff or entry.attention)):
            return None
        if entry.encoded is None:
            fields = build_row(dialog, entry.handoff, entry.attention)
            entry.encoded = msgspec.Raw(msgspec.json.encode(fields))
        return entry.encoded

    def _merge_record(
        self, record: DialogStatus | Handoff | Attention, now: float, *, is_from_feed: bool
    ) -> None:
        key = _get_key(record)
        if self._is_erased(key):
            return
        entry = self._entries.setdefault(key, _Entry())
        entry.on_feed |= is_from_feed and isinstance(record, DialogStatus)
        match record:
            case DialogStatus() if _is_newer(record, entry.dialog):
                entry.dialog, entry.bot_id = record, record.bot_id
                if record.state == "open":
                    previous = self._last_turn_times.get(record.bot_id, 0)
                    self._last_turn_times[record.bot_id] = max(previous, record.updated_at)
            case Handoff() if _is_newer(record, entry.handoff):
                entry.handoff = record
            case Attention() if _is_newer(record, entry.attention):
                entry.attention = record
            case _:
                return
        self._mark_changed(key, now)

    def _is_erased(self, key: _Key) -> bool:
        dialog_id, episode = key
        return any(erasure.record.covers(episode) for erasure in self._erasures.get(dialog_id, ()))

    def _mark_changed(self, key: _Key, now: float) -> None:
        entry = self._entries[key] = self._entries.pop(key)
        self.version += 1
        entry.version, entry.changed_at, entry.encoded = self.version, now, None


def _get_key(record: DialogStatus | Handoff | Attention) -> _Key:
    return record.dialog_id, record.episode


def _is_newer(
    record: DialogStatus | Handoff | Attention, known: DialogStatus | Handoff | Attention | None
) -> bool:
    return known is None or record.revision > known.revision
