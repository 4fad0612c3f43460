"""The inference worker's cache of one client's dialog windows."""

import uuid
from collections import OrderedDict

from turnwatch_core.scoring import CacheKey, Scorer, ScoreRequest
from turnwatch_inference.remote.batcher import Batcher
from turnwatch_inference.remote.protocol import Continuation, Score, Scored


class Session:
    """Keys are private to it: during a rebalance, two clients may hold the same dialog."""

    def __init__(self, scorer: Scorer, batcher: Batcher, max_windows: int) -> None:
        self._scorer, self._batcher, self._max_windows = scorer, batcher, max_windows
        self._prefix = uuid.uuid4().hex
        self._windows: OrderedDict[CacheKey, ScoreRequest] = OrderedDict()
        batcher.sessions.add(self)

    def score(self, message: Score) -> Scored:
        evicted = [self._windows.pop(key) for key in message.forget if key in self._windows]
        windows = [
            *map(self._store_window, message.windows),
            *map(self._extend_window, message.continuations),
        ]
        while len(self._windows) > self._max_windows:
            evicted.append(self._windows.popitem(last=False)[1])
        cached = [window for window in windows if window]
        scored = iter(
            self._batcher.score(self._scorer, cached, [request.key for request in evicted])
        )
        return Scored([next(scored) if window else None for window in windows])

    def close(self) -> None:
        self._batcher.sessions.remove(self)
        self._batcher.score(self._scorer, [], [window.key for window in self._windows.values()])

    def _store_window(self, window: ScoreRequest) -> ScoreRequest:
        dialog_id, episode, ordering = window.key
        self._windows[window.key] = window
        self._windows.move_to_end(window.key)
        window.key = self._prefix + dialog_id, episode, ordering
        return window

    def _extend_window(self, continuation: Continuation) -> ScoreRequest | None:
        window = self._windows.get(continuation.key)
        if window:
            self._windows.move_to_end(continuation.key)
            window.first_new = window.start + len(window.turns)
            window.turns += continuation.turns
        return window
