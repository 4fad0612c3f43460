"""The bound on a step's memory, for input that nothing upstream could refuse."""

import math

from turnwatch_core.scoring import CacheKey
from turnwatch_streams.step.table import DialogTable, EpisodeSummary

_CHARACTERS_PER_DIALOG = 12_000  # on average, over all open dialogs
_MIN_CHARACTERS = 16_000_000
_REMEMBERED_PER_DIALOG = 5
_MIN_REMEMBERED = 20_000
_TARGET_SHARE = 0.95  # of a limit. A scan frees more than it must, so that scans are rare


class Capacity:
    """Unlimited until a runtime sets `max_open_dialogs`."""

    def __init__(self) -> None:
        self.max_open_dialogs = math.inf
        self.closed_count = 0  # of the episodes that it has selected
        self._characters = math.inf  # an upper bound, which each scan makes exact
        # What the last scan could not free, so that the next entry does not scan again.
        self._excess_dialogs = self._excess_characters = 0.0

    @property
    def _max_characters(self) -> float:
        return max(_MIN_CHARACTERS, self.max_open_dialogs * _CHARACTERS_PER_DIALOG)

    def count_text(self, text: str | None) -> None:
        self._characters += len(text or "")

    def is_scan_due(self, open_count: int) -> bool:
        return (
            open_count > self.max_open_dialogs + self._excess_dialogs
            or self._characters > self._max_characters + self._excess_characters
        )

    def select_episodes_to_close(self, dialogs: DialogTable) -> list[CacheKey]:
        """The idlest, but none whose customer waits for a person."""
        episodes = [
            episode
            for _, summaries in dialogs.iter_summaries()
            for episode in summaries
            if episode.closed_at == math.inf
        ]
        excess_dialogs = len(episodes) - self.max_open_dialogs * _TARGET_SHARE
        self._characters = sum(episode.character_count for episode in episodes)
        target_characters, selected = self._max_characters * _TARGET_SHARE, []
        for episode in sorted(episodes, key=_get_idle_rank):
            if excess_dialogs <= 0 and self._characters <= target_characters:
                break
            if not episode.is_waiting:
                selected.append(episode.key)
                excess_dialogs -= 1
                self._characters -= episode.character_count
        self._excess_dialogs = max(0, excess_dialogs)
        self._excess_characters = max(0, self._characters - target_characters)
        self.closed_count += len(selected)
        return selected

    def select_dialogs_to_forget(self, dialogs: DialogTable, open_count: int) -> list[str]:
        """The ids of those that closed first."""
        limit = max(_MIN_REMEMBERED, self.max_open_dialogs * _REMEMBERED_PER_DIALOG)
        if (closed_count := len(dialogs) - open_count) <= limit:
            return []
        closed = sorted(
            (max(episode.closed_at for episode in summaries), key)
            for key, summaries in dialogs.iter_summaries()
        )
        return [key for _, key in closed[: closed_count - int(limit * _TARGET_SHARE)]]


def _get_idle_rank(episode: EpisodeSummary) -> tuple[float, CacheKey]:
    return episode.last_arrival, episode.key
