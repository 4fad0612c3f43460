"""Recorded dialogs through the same step as live ones."""

from collections.abc import Iterable, Iterator

from turnwatch_core.dialogs import Dialog
from turnwatch_core.messages import Entry, StepInput
from turnwatch_core.scoring import Scorer
from turnwatch_core.settings import Settings
from turnwatch_streams.machine import Output
from turnwatch_streams.step import DialogStep

_TURNS_PER_BATCH = 8192


def run_offline(dialogs: Iterable[Dialog], scorer: Scorer, settings: Settings) -> Iterator[Output]:
    """The step's output, batch by batch and in the dialogs' order, at flat memory."""
    for events in _group_into_batches(dialogs):
        yield DialogStep(scorer, settings).apply([Entry(0, 0.0, events)])


def _group_into_batches(dialogs: Iterable[Dialog]) -> Iterator[list[StepInput]]:
    events: list[StepInput] = []
    for dialog in dialogs:
        events += dialog.to_events()
        if len(events) >= _TURNS_PER_BATCH:
            yield events
            events = []
    if events:
        yield events
