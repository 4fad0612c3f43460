"""Two simulated weeks of ended dialogs, so that no screen is empty when the demo starts."""

import random
from collections.abc import Iterator, Sequence

import msgspec

from turnwatch.demo.scripts import AGENT_SCRIPT, RESCUED_LABELS, build_turns
from turnwatch_core.dialogs import Dialog
from turnwatch_core.events import Turn

_AGE_RANGE_SECONDS = (600, 14 * 86_400)
_PLAYS_PER_SCRIPT = 6
_UNLABELLED_INTERVAL = 3  # these are left for the review queue
_RESCUE_CHANCE = 0.6  # of a failing dialog
_SECONDS_PER_TURN = (4.0, 20.0)


def iter_past_dialogs(scripts: Sequence[Dialog], now: float) -> Iterator[list[object]]:
    """The events of each dialog, the newest first. As history, they page nobody."""
    rng = random.Random(0)
    plays = [one for _ in range(_PLAYS_PER_SCRIPT) for one in rng.sample(scripts, len(scripts))]
    ages = sorted(rng.uniform(*_AGE_RANGE_SECONDS) for _ in plays)
    for number, (script, age_seconds) in enumerate(zip(plays, ages, strict=True), 1):
        dialog_id, timestamp = f"simulated-past-{number:04}", now - age_seconds
        turns = build_turns(script, dialog_id, rng, age_seconds)
        labels = msgspec.to_builtins(script.labels)
        if script.labels.failed and rng.random() < _RESCUE_CHANCE:
            labels |= RESCUED_LABELS
            turns += [
                Turn(dialog_id, role, text, f"rescue-{index}", agent_id="general-1")
                for index, (role, text) in enumerate(AGENT_SCRIPT)
            ]
        for turn in turns:
            timestamp += rng.uniform(*_SECONDS_PER_TURN)
            turn.timestamp, turn.history = timestamp, True
        end = {"type": "end", "dialog_id": dialog_id, "timestamp": timestamp + 1}
        yield [*turns, labels | end if number % _UNLABELLED_INTERVAL else end]
