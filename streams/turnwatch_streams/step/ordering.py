"""Where a turn goes in its window: by its timestamp, unless the roles' clocks disagree.

A result is the window's new tail: the turns from the first position that changes.
"""

from collections.abc import Sequence
from itertools import pairwise

from turnwatch_core.events import Turn
from turnwatch_streams.step import seen
from turnwatch_streams.step.clocks import is_dated_before
from turnwatch_streams.step.state import Window

_COMPARED_TURNS = 16
_MIN_INVERSIONS = 2


def place_turn(window: Window, turn: Turn) -> list[Turn] | None:
    """None if it belongs too far back. Sets `has_clock_offset` on finding one."""
    displaced = window.turns[_find_index(window, turn) :]
    if not displaced:
        return [turn]
    if not window.has_clock_offset:
        recent = window.turns[-_COMPARED_TURNS:]
        arrived = sorted(recent, key=lambda each: seen.get_arrival_rank(window.seen, each.turn_id))
        if _shows_clock_offset([*arrived, turn]):
            window.has_clock_offset = True
            moved = _drop_common_prefix(arrived, recent)
            return [*moved, turn] if window.can_rescore(moved) else [turn]
    return [turn, *displaced] if window.can_rescore(displaced) else None


def place_revision(window: Window, turn: Turn) -> list[Turn] | None:
    """None if the turn that it replaces is too far back."""
    for index in reversed(range(len(window.turns))):
        if window.turns[index].turn_id == turn.turn_id:
            following = window.turns[index + 1 :]
            return [turn, *following] if window.can_rescore(following) else None
    return None


def _find_index(window: Window, turn: Turn) -> int:
    found = len(window.turns)
    for index in reversed(range(found)):
        other = window.turns[index]
        if window.has_clock_offset and other.role != turn.role:
            continue
        if not is_dated_before(turn, other.time, other.arrival):
            break
        found = index
    return found


def _shows_clock_offset(arrived: Sequence[Turn]) -> bool:
    """Whether one role's turns keep being dated before the turns that they answer.

    A delay differs: it also disorders a role's own turns, or makes the roles alternate less.
    """
    inversions = [
        (earlier.role, later.role)
        for earlier, later in pairwise(arrived)
        if later.time < earlier.time
    ]
    roles = arrived[-2].role, arrived[-1].role
    if inversions.count(roles) < _MIN_INVERSIONS or roles[::-1] in inversions:
        return False
    by_time = sorted(arrived, key=lambda turn: turn.time)
    if sorted(arrived, key=_get_role) != sorted(by_time, key=_get_role):
        return False
    return _count_role_changes(arrived) >= _count_role_changes(by_time)


def _get_role(turn: Turn) -> str:
    return turn.role


def _count_role_changes(turns: Sequence[Turn]) -> int:
    return sum(earlier.role != later.role for earlier, later in pairwise(turns))


def _drop_common_prefix(turns: list[Turn], others: list[Turn]) -> list[Turn]:
    differences = (index for index, turn in enumerate(turns) if turn is not others[index])
    return turns[next(differences, len(turns)) :]
