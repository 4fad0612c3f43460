"""Cuts a dialog where the model's state restarts."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

from turnwatch_core.events import Turn
from turnwatch_core.scoring import CONTEXT, ScoreRequest, context_start
from turnwatch_core.tallies import Tallies


class Context(NamedTuple):
    """Turns that are read together. Those before `first_scored` only warm the state."""

    start: int
    before: Tallies
    turns: list[Turn]
    first_scored: int

    @property
    def end(self) -> int:
        return self.start + len(self.turns)


def split_into_contexts(request: ScoreRequest) -> Iterator[Context]:
    turns, offset = request.turns, request.start
    position, tallied, before = request.first_new, offset, request.before
    while position < offset + len(turns):
        start = context_start(position)
        if start > tallied:
            before = copy(before)
            for turn in turns[tallied - offset : start - offset]:
                before.add(turn)
            tallied = start
        yield Context(start, before, turns[start - offset : start - offset + CONTEXT], position)
        position = start + CONTEXT
