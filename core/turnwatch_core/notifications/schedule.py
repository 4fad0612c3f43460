"""When a digest is due, and which days it covers."""

from datetime import date, datetime, time, timedelta
from typing import get_args
from zoneinfo import ZoneInfo

from msgspec import Struct

from turnwatch_core.notifications.targets import DigestSchedule, Weekday

_DAY_SECONDS = 86_400
_PERIOD_DAYS = {"daily": 1, "weekly": 7}
_MAX_DAYS = 28


class DigestPeriod(Struct, tag="digest_period", frozen=True):
    """From midnight to midnight in `time_zone`."""

    since: float
    until: float
    time_zone: str


def get_due_period(
    schedule: DigestSchedule, now: float, covered_until: float | None = None
) -> DigestPeriod | None:
    """The period of the latest digest that is due, extended over any that downtime skipped.

    None if an earlier digest, which ended at `covered_until`, has covered it.
    """
    zone, period_days = ZoneInfo(schedule.time_zone), _PERIOD_DAYS[schedule.period]
    due_date = _get_due_date(schedule, now, zone)
    until, day_count = _get_timestamp(due_date, time.min, zone), period_days
    if covered_until is not None:
        # Rounded, as daylight saving or a change of `time_zone` moves midnight by hours.
        uncovered_days = round((until - covered_until) / _DAY_SECONDS)
        if uncovered_days < 1:
            return None
        day_count = min(max(uncovered_days, period_days), _MAX_DAYS)
    since = _get_timestamp(due_date - timedelta(day_count), time.min, zone)
    return DigestPeriod(since, until, schedule.time_zone)


def _get_due_date(schedule: DigestSchedule, now: float, zone: ZoneInfo) -> date:
    day = datetime.fromtimestamp(now, zone).date()
    if now < _get_timestamp(day, time.fromisoformat(schedule.time), zone):
        day -= timedelta(1)
    if schedule.period == "weekly":
        day -= timedelta((day.weekday() - get_args(Weekday).index(schedule.weekday)) % 7)
    return day


def _get_timestamp(day: date, local_time: time, zone: ZoneInfo) -> float:
    return datetime.combine(day, local_time, zone).timestamp()
