"""LLM bots send their whole history with each reply. The window says which turns are new."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import cast

from msgspec.structs import replace

from turnwatch_core.connectors.history import select_new_turns
from turnwatch_core.events import Turn
from turnwatch_core.messages import StepInput
from turnwatch_core.shortening import shorten_text
from turnwatch_streams.step import seen
from turnwatch_streams.step.identity import compute_digest
from turnwatch_streams.step.state import Window


def drop_repeated_history(
    inputs: Iterable[StepInput], find_window: Callable[[Turn], Window | None]
) -> Iterator[StepInput]:
    """Lazy: each history is compared with the window as the inputs before it have left it."""
    for key, group in groupby(inputs, _get_history_key):
        if key is None:
            yield from group
        else:
            history = cast(list[Turn], list(group))
            window = find_window(history[0])
            yield from select_new_turns(_list_known(window, history) if window else [], history)


def _list_known(window: Window, history: Sequence[Turn]) -> list[Turn]:
    if window.turns:
        return _restore_shortened(window.turns, history)
    # A closed episode has dropped its turns, but their digests identify those in `history`.
    by_digest = {compute_digest(turn): turn for turn in history}
    digests = seen.list_digests(window.seen)
    if by_digest.keys().isdisjoint(digests.values()):
        return []
    unmatched = replace(history[0], role="agent", text=None)
    return [
        replace(by_digest.get(digest, unmatched), turn_id=id_hash.hex())
        for id_hash, digest in digests.items()
    ]


def _restore_shortened(known: Sequence[Turn], history: Sequence[Turn]) -> list[Turn]:
    """A full window keeps only the ends of a long text, which would match nothing."""
    texts = {shorten_text(turn.text): turn.text for turn in history if turn.text}
    return [replace(turn, text=texts.get(turn.text or "", turn.text)) for turn in known]


def _get_history_key(item: StepInput) -> tuple[str, str | None, float] | None:
    """The turns of one history are adjacent, and share their arrival stamp."""
    if isinstance(item, Turn) and item.resent:
        return item.dialog_id, item.bot_id, item.arrival
    return None
