"""What timestamps and numbered turn ids show about the order of two turns."""

import re
from functools import lru_cache
from typing import Protocol

_COUNTER = re.compile(r"(\D{0,16})(\d{1,3})")


class Ordered(Protocol):
    @property
    def turn_id(self) -> str: ...
    @property
    def timestamp(self) -> float | None: ...


def is_before(first: Ordered, second: Ordered) -> bool:
    """False also where nothing shows the order."""
    if first.timestamp is not None and second.timestamp is not None:
        return first.timestamp < second.timestamp
    return (_count_steps(first.turn_id, second.turn_id) or 0) > 0


def has_gap(previous_id: str | None, turn_id: str) -> bool:
    """Whether a turn is missing before `turn_id`. `previous_id` is None if no turn is known."""
    if previous_id is None:
        counter = _COUNTER.fullmatch(turn_id)
        return counter is not None and int(counter[2]) > 1
    return _count_steps(previous_id, turn_id) not in (None, 0, 1)


@lru_cache(maxsize=1024)  # counters repeat in every dialog
def _count_steps(first_id: str, second_id: str) -> int | None:
    """How far `second_id` is after `first_id`, if both come from one small counter."""
    first, second = _COUNTER.fullmatch(first_id), _COUNTER.fullmatch(second_id)
    return int(second[2]) - int(first[2]) if first and second and first[1] == second[1] else None
