"""Applies the watch lists to customers' turns."""

from msgspec.structs import replace

from turnwatch_core.events import Turn
from turnwatch_core.messages import WatchMatch
from turnwatch_core.records import DialogStatus, WatchLists
from turnwatch_core.scoring import Prediction, ScoreFunction, Scorer
from turnwatch_core.watch_lists.definitions import WatchList
from turnwatch_core.watch_lists.matching import Matcher, build_matchers


class Watcher:
    def __init__(self) -> None:
        self._matchers: list[Matcher] = []
        self._key: tuple[int, str] | None = None

    def load(self, watch_lists: WatchLists, scorer: Scorer, score: ScoreFunction) -> None:
        """The examples are encoded again for each revision and for each model."""
        if (key := (watch_lists.revision, scorer.version)) != self._key:
            self._matchers, self._key = build_matchers(watch_lists.lists, scorer, score), key

    def find_matches(
        self, bot_id: str | None, turn: Turn, prediction: Prediction
    ) -> list[WatchList]:
        if turn.role != "user" or not turn.text:
            return []
        return [
            matcher.watch_list
            for matcher in self._matchers
            if matcher.watch_list.bot_id in (None, bot_id)
            and matcher.compute_score(turn.text, prediction.vector) >= matcher.watch_list.threshold
        ]


def request_handoff(prediction: Prediction, matches: list[WatchList]) -> Prediction:
    """A list that hands off counts as a request for a person."""
    reasons = [f"matches the watch list {one.name}" for one in matches if one.action == "handoff"]
    if not reasons:
        return prediction
    return replace(prediction, is_watched=True, reasons=reasons + prediction.reasons)


def tag_dialog(
    dialog: DialogStatus, matches: list[WatchList], *, is_history: bool
) -> list[WatchMatch]:
    """Returns the signals for alerts: one for each list and dialog, and none for history."""
    new = [watch_list for watch_list in matches if watch_list.name not in dialog.tags]
    dialog.tags = dialog.tags + [watch_list.name for watch_list in new]  # published copies share it
    return [
        WatchMatch(watch_list.name, dialog.dialog_id, dialog.episode)
        for watch_list in new
        if watch_list.action == "alert" and not is_history
    ]
