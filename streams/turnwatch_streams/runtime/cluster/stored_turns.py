"""The forwarder's look-up of old turns in storage, which must not hold up live customers."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy

from turnwatch_core.errors import UnavailableError
from turnwatch_core.events import Turn

log = logging.getLogger(__name__)

_RETRY_SECONDS = 30


class StoredTurnLookup:
    """`stamp_stored_turns` marks the turns that storage has. Without an answer, all are new."""

    def __init__(
        self, stamp_stored_turns: Callable[[Sequence[Turn]], None], timeout_seconds: float = 5
    ) -> None:
        self._stamp_stored_turns = stamp_stored_turns
        self._timeout_seconds = timeout_seconds
        self._executor = ThreadPoolExecutor(1)
        self._retry_at = 0.0

    def stamp_turns(self, turns: Sequence[Turn]) -> None:
        if time.monotonic() < self._retry_at:
            return
        copies = list(map(copy, turns))  # a look-up that times out goes on running
        lookup = self._executor.submit(self._stamp_stored_turns, copies)
        try:
            lookup.result(self._timeout_seconds)
        except (TimeoutError, UnavailableError) as error:
            lookup.cancel()
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            log.warning(
                "Old turns are not looked up in storage for %d s: %r", _RETRY_SECONDS, error
            )
        else:
            for turn, stamped in zip(turns, copies, strict=True):
                turn.stamps = stamped.stamps
