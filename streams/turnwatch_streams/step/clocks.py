"""Senders' timestamps: comparing them, and telling a slow clock from a late delivery."""

from msgspec import Struct

from turnwatch_core.events import Assignment, Event, Role, Turn

MAX_CLOCK_ERROR_SECONDS = 120  # by which one sender may be behind another, unnoticed
YEAR_2000 = 946_684_800  # an earlier timestamp is an offset, or from a clock that was never set
_MAX_AHEAD_SECONDS = 600
_MIN_OFFSET_SECONDS = 10
_MAX_OFFSET_SECONDS = 15 * 3600  # local time sent as UTC is off by at most 14 hours
_MIN_SAMPLE_INTERVAL_SECONDS = 2
_ROUNDING_SECONDS = 1
_MAX_LAG_DRIFT = 0.25  # a backlog that drains changes its lag by far more than this a second
_LARGE_OFFSET_SECONDS = 600  # needs a third sample: history must not pass for it by chance


class RoleClock(Struct, array_like=True):
    """A run of one role's turns that arrived with about the same lag behind their timestamps."""

    lag: float
    first_arrival: float
    last_arrival: float
    sample_count: int = 1
    offset: float = 0.0  # by which the clock is taken to be slow


Clocks = dict[Role, RoleClock]


def observe_turn(clocks: Clocks, turn: Turn) -> None:
    """A backlog arrives in a burst. Turns from a slow clock arrive as far apart as their dates."""
    if turn.timestamp is None or turn.history:
        return
    lag, clock = turn.arrival - turn.timestamp, clocks.get(turn.role)
    if lag < _MIN_OFFSET_SECONDS:
        clocks.pop(turn.role, None)
    elif clock is None or not _has_same_lag(clock, lag, turn.arrival):
        offset = min(lag, clock.offset) if clock else 0.0
        clocks[turn.role] = RoleClock(lag, turn.arrival, turn.arrival, offset=offset)
    elif turn.arrival - clock.last_arrival >= _MIN_SAMPLE_INTERVAL_SECONDS:
        clock.last_arrival, clock.sample_count = turn.arrival, clock.sample_count + 1
        required_count = 3 if lag > _LARGE_OFFSET_SECONDS else 2
        if clock.sample_count >= required_count and lag <= _MAX_OFFSET_SECONDS:
            clock.offset = min(lag, clock.lag)


def get_offset(clocks: Clocks, role: Role) -> float:
    return clocks[role].offset if role in clocks else 0.0


def get_occurred_at(clocks: Clocks, event: Turn | Assignment) -> float:
    """When the event took place: never after its arrival, which offline events lack."""
    if event.timestamp is None:
        return event.arrival
    offset = get_offset(clocks, event.role) if isinstance(event, Turn) else 0.0
    return min(event.timestamp + offset, event.arrival or event.timestamp)


def is_recorded(event: Event) -> bool:
    """Whether it is history beyond doubt: marked so, or older than any slow clock explains."""
    if isinstance(event, Turn) and event.history:
        return True
    return YEAR_2000 < (event.timestamp or 0) < event.arrival - _MAX_OFFSET_SECONDS


def is_dated_before(turn: Turn, time: float, arrival: float) -> bool:
    """Whether `turn` was overtaken by an event that is dated `time` and came at `arrival`."""
    return turn.timestamp is not None and turn.timestamp < _limit_time(turn, time, arrival)


def is_dated_after(turn: Turn, time: float, arrival: float) -> bool:
    return turn.timestamp is not None and turn.timestamp > _limit_time(turn, time, arrival)


def _limit_time(turn: Turn, time: float, arrival: float) -> float:
    """An event dated far ahead of its arrival does not stay ahead of turns from a correct clock."""
    return arrival if time - arrival > _MAX_AHEAD_SECONDS >= turn.time - turn.arrival else time


def _has_same_lag(clock: RoleClock, lag: float, arrival: float) -> bool:
    tolerance = _ROUNDING_SECONDS + _MAX_LAG_DRIFT * (arrival - clock.first_arrival)
    return abs(lag - clock.lag) <= tolerance
