"""Recorded dialogs as live traffic."""

from collections.abc import Iterable, Iterator
from itertools import count, cycle
from pathlib import Path
from random import Random

from msgspec.structs import replace

from turnwatch_core.events import End, Event, Turn
from turnwatch_core.files import read_dialogs
from turnwatch_core.scoring import ScoreRequest
from turnwatch_core.tallies import Tallies

CORPORA = ("star", "uss-mwoz", "uss-sgd", "dstc2")

Dialogs = list[list[Turn]]
Calls = list[list[ScoreRequest]]


def load_dialogs(data: Path) -> Dialogs:
    corpus_paths = (path for corpus in CORPORA for path in data.glob(f"{corpus}/*.gz"))
    paths = [data] if data.is_file() else corpus_paths
    dialogs = [
        dialog.turns for path in sorted(paths) for dialog in read_dialogs(path) if dialog.turns
    ]
    Random(0).shuffle(dialogs)
    return dialogs


def assign_dialog_ids(dialogs: Dialogs) -> Iterator[list[Turn]]:
    """Each under an id of its own, without end: they repeat only once all have been used."""
    for number, turns in zip(count(), cycle(dialogs)):
        yield [
            replace(turn, dialog_id=f"d{number}", turn_id=f"t{position}", timestamp=None)
            for position, turn in enumerate(turns)
        ]


class TrafficGenerator:
    """Events of `open_count` dialogs, round-robin. When one ends, the next takes its slot."""

    def __init__(self, dialogs: Dialogs, open_count: int) -> None:
        self._dialogs = assign_dialog_ids(dialogs)
        self._slots = [self._take_next_dialog() for _ in range(open_count)]

    def build_initial_events(self) -> list[Event]:
        """Advances each dialog to a random turn, as in steady-state traffic."""
        rng = Random(0)
        return [slot.pop() for slot in self._slots for _ in range(rng.randint(1, len(slot) - 1))]

    def __iter__(self) -> Iterator[Event]:
        for slot in cycle(self._slots):
            if len(slot) == 1:
                yield slot.pop()
                slot += self._take_next_dialog()
            yield slot.pop()

    def _take_next_dialog(self) -> list[Event]:
        """Last event first."""
        turns = next(self._dialogs)
        return [End(dialog_id=turns[0].dialog_id), *reversed(turns)]


def live_calls(dialogs: Dialogs, batch: int) -> Calls:
    """`batch` dialogs at a time, each with one new turn."""
    calls = []
    for position in range(max(map(len, dialogs))):
        due = [
            ScoreRequest((str(index), 0, 0), 0, Tallies(), turns[: position + 1], position)
            for index, turns in enumerate(dialogs)
            if position < len(turns)
        ]
        calls += [due[start : start + batch] for start in range(0, len(due), batch)]
    return calls


def create_steady_calls(dialogs: Iterable[list[Turn]], batch_size: int, turn_count: int) -> Calls:
    """Full batches of one new turn for each dialog. When a dialog ends, the next replaces it."""
    numbered = enumerate(cycle(dialogs))

    def generate_requests() -> Iterator[ScoreRequest]:
        for index, turns in numbered:
            for position in range(len(turns)):
                yield ScoreRequest(
                    (str(index), 0, 0), 0, Tallies(), turns[: position + 1], position
                )

    sources = [generate_requests() for _ in range(batch_size)]
    return [list(map(next, sources)) for _ in range(turn_count // batch_size)]


def count_turns(events: list[Event]) -> int:
    return sum(isinstance(event, Turn) for event in events)
