"""Recorded dialogs as live traffic."""

import time
from collections import deque
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from turnwatch_core.dialogs import Dialog
from turnwatch_core.events import Event, Turn

_MAX_BATCH_EVENTS = 500
_BATCHES_PER_SECOND = 10


def interleave_dialogs(
    dialogs: Iterable[Dialog], concurrency: int, *, ends: bool, is_live: bool = True
) -> Iterator[Event]:
    """A turn of each open dialog in rotation; when one is over, the next begins."""
    waiting = (iter(_to_events(dialog, ends, is_live)) for dialog in dialogs)
    active: deque[Iterator[Event]] = deque()
    while True:
        if len(active) < concurrency and (starting := next(waiting, None)):
            active.appendleft(starting)
        if not active:
            return
        dialog_events = active.popleft()
        if event := next(dialog_events, None):
            yield event
            active.append(dialog_events)


def mark_as_history(events: Iterable[Event]) -> Iterator[Event]:
    return (replace(event, history=True) if isinstance(event, Turn) else event for event in events)


def pace_batches(events: Iterable[Event], per_second: float) -> Iterator[list[Event]]:
    """Batches, each when it is due. At a rate of 0, as fast as they are taken."""
    size = min(per_second / _BATCHES_PER_SECOND or _MAX_BATCH_EVENTS, _MAX_BATCH_EVENTS)
    batch: list[Event] = []
    due = time.monotonic()
    for event in events:
        batch.append(event)
        if len(batch) >= size:
            yield batch
            if per_second:
                due = max(due + len(batch) / per_second, time.monotonic())
                time.sleep(max(0, due - time.monotonic()))
            batch = []
    if batch:
        yield batch


def _to_events(dialog: Dialog, ends: bool, is_live: bool) -> list[Event]:
    if dialog.relative_time and is_live:  # history that is sent again must have the same times
        start = int(time.time())
        for turn in dialog.turns:
            if turn.timestamp is not None:
                turn.timestamp += start
    events = [event for event in dialog.to_events() if ends or isinstance(event, Turn)]
    bot_id = next(filter(None, (turn.bot_id for turn in dialog.turns)), None)
    for event in events:  # another bot's dialog may have the same id
        event.bot_id = bot_id
    return events
