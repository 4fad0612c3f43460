"""Aligning a resent history with the turns that its dialog already has. Both must be masked."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from turnwatch_core.events import Turn
from turnwatch_core.placeholders import strip_ordinals

Utterance = tuple[str, str]  # role and text

_COMPARED_TURNS = 256
_MIN_WINDOW_TURNS = 32


class _Run(NamedTuple):
    """Consecutive turns that both sides have, and where each side's run ends."""

    length: int
    stored_end: int
    history_end: int


def select_new_turns(known: Sequence[Turn], history: Sequence[Turn]) -> list[Turn]:
    """The turns of `history` that follow the `known` ones.

    Messages have no ids, so each gets a hash of its text and of the id before it.
    """
    utterances = [_get_utterance(turn) for turn in known]
    routed = [strip_ordinals(turn.text) for turn in known if _is_routed(turn) and turn.text]
    anchor, first_new = find_overlap(
        utterances, [_find_question(turn, routed, utterances) for turn in history]
    )
    turn_id = history[0].turn_id if anchor is None else known[anchor].turn_id
    new_turns = list(history[first_new:])
    # A routed question that the history rewrites beyond recognition is still its next question.
    is_unmatched = anchor is not None and anchor < len(known) - 1
    if (is_unmatched or (known and not first_new)) and _is_routed(known[-1]):
        turn_id = known[-1].turn_id
        if new_turns and new_turns[0].role == "user":
            del new_turns[0]
    for index, turn in enumerate(new_turns):
        content = f"{turn_id} {turn.role}\n{turn.text or ''}".encode(errors="replace")
        turn_id = "t" + hashlib.sha256(content).hexdigest()[:24]
        new_turns[index] = replace(turn, turn_id=turn_id)
    return new_turns


def _get_utterance(turn: Turn) -> Utterance:
    return turn.role, strip_ordinals(turn.text or "")  # they shift when a history is trimmed


def _is_routed(turn: Turn) -> bool:
    return turn.role == "user" and not turn.resent


def _find_question(turn: Turn, routed: Sequence[str], known: Sequence[Utterance]) -> Utterance:
    """The `routed` question that a prompt wraps in retrieved context, or else the turn itself."""
    role, text = utterance = _get_utterance(turn)
    if role != "user" or utterance in known:
        return utterance
    return role, max((question for question in routed if question in text), key=len, default=text)


def find_overlap(
    stored: Sequence[Utterance], history: Sequence[Utterance]
) -> tuple[int | None, int]:
    """The stored turn that the history goes on from, and the history's first turn after it."""
    if not stored:
        return None, 0
    if list(history) == list(stored[: len(history)]):  # a retry
        return None, len(history)
    skipped = max(0, len(stored) - _COMPARED_TURNS)
    recent = stored[skipped:]

    def get_rank(run: _Run) -> tuple[bool, int, int, int]:
        # A dialog in a loop has many matches. One that ends at the last stored turn ranks first;
        # after a summary or a regenerated reply there is none, so the longest and latest does.
        joins = run.stored_end == len(recent) and run.length in (run.stored_end, run.history_end)
        # A window has dropped its first turns, so in a long loop the first match is too early.
        is_long = run.length >= _MIN_WINDOW_TURNS
        return joins, run.length, run.stored_end, run.history_end if is_long else -run.history_end

    # A last reply that merely equals an earlier one is no evidence for the question before it.
    runs = (
        run
        for run in _find_runs(recent, history)
        if run.history_end < len(history) or run.length > 1 or len(history) == 1
    )
    best = max(runs, key=get_rank, default=_Run(0, len(recent), 0))
    return skipped + best.stored_end - 1, best.history_end


def _find_runs(stored: Sequence[Utterance], history: Sequence[Utterance]) -> Iterator[_Run]:
    """Each run that cannot be made longer."""
    ends = defaultdict(list)
    for end, utterance in enumerate(stored, 1):
        ends[utterance].append(end)
    lengths: dict[int, int] = {}
    for index, message in enumerate([*history, ("", "")]):
        longer = {end: lengths.pop(end - 1, 0) + 1 for end in ends.get(message, ())}
        yield from (_Run(length, end, index) for end, length in lengths.items())
        lengths = longer
