"""The dialogs in memory. Each episode is open, then closed, then without turns, then forgotten.

That follows from arrival stamps. A tick only lets it happen before the dialog's next event.
"""

import heapq
import math
from collections.abc import Iterable
from typing import Literal

from turnwatch_core.events import Turn
from turnwatch_core.messages import Erase
from turnwatch_core.records import Erased
from turnwatch_core.settings import Settings
from turnwatch_streams.step import seen
from turnwatch_streams.step.capacity import Capacity
from turnwatch_streams.step.plan import DialogErased, EpisodeClosed, EpisodeKeptOpen, Plan
from turnwatch_streams.step.state import DialogState, Episode, Window
from turnwatch_streams.step.table import BlobStore, DialogTable

GRACE_SECONDS = 60  # for turns that were overtaken by the end of their dialog
# After an outage, all dialogs are due at once. The next ticks take the rest, which bounds memory.
_MAX_UNPACKED_PER_TICK = 2000


class EpisodeStore:
    """A method that takes a `plan` adds to it what `decide` must publish."""

    def __init__(self, settings: Settings, blobs: BlobStore | None = None) -> None:
        self.dialogs = DialogTable({} if blobs is None else blobs)
        self.changed: set[str] = set()
        self.open_count = 0
        self.capacity = Capacity()
        self._idle_seconds = settings.idle_seconds
        self._remember_seconds = settings.remember_seconds
        self._timers: list[tuple[float, str]] = []
        self._deadlines: dict[str, float] = {}

    @property
    def next_tick_at(self) -> float:
        return self._timers[0][0] if self._timers else math.inf

    def restore_dialog(self, dialog_id: str, dialog: DialogState) -> None:
        self.dialogs[dialog_id] = dialog
        self.open_count += sum(episode.window.closed_at is None for episode in dialog.episodes)
        self.schedule_timer(dialog_id)
        self.dialogs.pack_excess_dialogs()

    def mark_changed(self, dialog_ids: Iterable[str], offset: int) -> None:
        for dialog_id in dialog_ids:
            self.changed.add(dialog_id)
            if dialog := self.dialogs.get(dialog_id):
                dialog.offset = max(dialog.offset, offset)

    def get_episodes(self, dialog_id: str) -> list[Episode]:
        dialog = self.dialogs.get(dialog_id)
        return dialog.episodes if dialog else []

    def find_open_episode(self, dialog_id: str, number: int | None) -> Episode | None:
        found = [
            episode
            for episode in self.get_episodes(dialog_id)
            if episode.window.closed_at is None and number in (None, episode.window.episode)
        ]
        return found[0] if len(found) == 1 else None

    def open_episode(self, turn: Turn, previous: Episode | None) -> Episode:
        dialog = self.dialogs.setdefault(turn.dialog_id, DialogState())
        number = dialog.get_next_number(turn.arrival)
        episode = Episode.create(turn.dialog_id, number, turn.arrival, previous)
        dialog.episodes = [*(other for other in dialog.episodes if other is not previous), episode]
        self.open_count += 1
        return episode

    def restart_idle_time(self, window: Window, at: float) -> None:
        window.held_until = max(window.held_until, at + self._idle_seconds)

    def close_episode(
        self, plan: Plan, episode: Episode, at: float, by: Literal["end", "idle"]
    ) -> None:
        window = episode.window
        window.closed_at = at
        self.open_count -= 1
        plan.stale_cache_keys.add(window.key)
        plan.items.append(EpisodeClosed(episode, at, by, window.compute_tallies(window.length)))

    def close_idlest_episodes(self, plan: Plan, now: float) -> list[str]:
        """Returns their dialogs' ids."""
        episodes = [
            episode
            for key in self.capacity.select_episodes_to_close(self.dialogs)
            for episode in self.get_episodes(key[0])
            if episode.window.key == key
        ]
        for episode in episodes:
            self.close_episode(plan, episode, now, "idle")
            episode.window.drop_before(episode.window.length)
            self.schedule_timer(episode.window.dialog_id)
        return [episode.window.dialog_id for episode in episodes]

    def forget_excess_dialogs(self) -> list[str]:
        """Returns their ids."""
        dialog_ids = self.capacity.select_dialogs_to_forget(self.dialogs, self.open_count)
        for dialog_id in dialog_ids:
            del self.dialogs[dialog_id]
            self._deadlines.pop(dialog_id, None)
        return dialog_ids

    def erase_dialog(self, plan: Plan, command: Erase) -> None:
        """Leave only turn ids behind, so that a retried turn does not bring the text back."""
        dialog = self.dialogs.setdefault(command.dialog_id, DialogState())
        number = dialog.get_next_number(command.arrival)
        spared = [each for each in dialog.episodes if each.window.bot_id in command.spared]
        erased = [each for each in dialog.episodes if each.window.bot_id not in command.spared]
        for episode in erased:
            self.open_count -= episode.window.closed_at is None
            plan.stale_cache_keys.add(episode.window.key)
        emptied = [_create_empty_episode(command, number, episode) for episode in erased]
        dialog.episodes = spared + (emptied or [_create_empty_episode(command, number, None)])
        spared_numbers = {each.window.episode for each in spared if each.window.length}
        spared_numbers.update(*command.spared.values())
        record = Erased(command.dialog_id, number, sorted(spared_numbers))
        plan.items.append(DialogErased(record, command))

    def schedule_timer(self, dialog_id: str) -> float:
        """Returns the earliest idle deadline among the dialog's open episodes.

        A timer may fire early, and is then rescheduled: cheaper than moving it on every turn.
        """
        idle_at = math.inf
        for episode in self.get_episodes(dialog_id):
            deadline = self._get_deadline(episode.window)
            if episode.window.closed_at is None and deadline < idle_at:
                idle_at = deadline
            if deadline < self._deadlines.get(dialog_id, math.inf):
                self._deadlines[dialog_id] = deadline
                heapq.heappush(self._timers, (deadline, dialog_id))
        return idle_at

    def fire_timers(self, plan: Plan, now: float) -> list[str]:
        """Returns the ids of the dialogs that changed."""
        expired_ids, unpacked_count = [], 0
        while (
            self._timers and self._timers[0][0] <= now and unpacked_count < _MAX_UNPACKED_PER_TICK
        ):
            at, dialog_id = heapq.heappop(self._timers)
            if self._deadlines.get(dialog_id) != at:
                continue  # an earlier timer replaced it
            unpacked_count += self.dialogs.is_packed(dialog_id)
            if self.expire_dialog(plan, dialog_id, now):
                expired_ids.append(dialog_id)
            del self._deadlines[dialog_id]
            self.schedule_timer(dialog_id)
        return expired_ids

    def expire_dialog(self, plan: Plan, dialog_id: str, now: float) -> bool:
        """Apply the deadlines up to `now`. Returns whether there were any."""
        if self._deadlines.get(dialog_id, math.inf) > now:  # its timer is never late
            return False
        episodes = self.get_episodes(dialog_id)
        if all(self._get_deadline(episode.window) > now for episode in episodes):
            return False
        episodes[:] = [episode for episode in episodes if self._expire_episode(plan, episode, now)]
        if not episodes:
            del self.dialogs[dialog_id]
        return True

    def _expire_episode(self, plan: Plan, episode: Episode, now: float) -> bool:
        """Returns whether it is still remembered."""
        while (deadline := self._get_deadline(window := episode.window)) <= now:
            if window.closed_at is None:
                self._close_unless_waiting(plan, episode, deadline)
            elif window.turns:
                window.drop_before(window.length)
            else:
                return False
        return True

    def _close_unless_waiting(self, plan: Plan, episode: Episode, deadline: float) -> None:
        wait_until = episode.decision.wait_until
        if wait_until is not None and wait_until > deadline:
            # One idle period at a time: readers find open dialogs by a recent `updated_at`.
            episode.window.held_until = min(wait_until, deadline + self._idle_seconds)
            plan.items.append(EpisodeKeptOpen(episode, deadline))
        else:
            self.close_episode(plan, episode, deadline, "idle")

    def _get_deadline(self, window: Window) -> float:
        if window.closed_at is None:
            return max(window.last_arrival + self._idle_seconds, window.held_until)
        if window.turns:
            return window.closed_at + min(GRACE_SECONDS, self._remember_seconds)
        return window.closed_at + self._remember_seconds


def _create_empty_episode(command: Erase, number: int, erased: Episode | None) -> Episode:
    episode = Episode.create(command.dialog_id, number, command.arrival, erased)
    window = episode.window
    window.closed_at = command.arrival
    episode.decision.status.state = "closed"
    if erased:
        window.bot_id, window.latest_time = erased.window.bot_id, erased.window.latest_time
        window.seen = seen.remove_digests(window.seen)
    return episode
