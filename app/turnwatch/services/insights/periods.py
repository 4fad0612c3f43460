"""A report's period, the one before it, and their buckets, by the calendar of a time zone."""

import math
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Literal, Self
from zoneinfo import ZoneInfo

from msgspec import Struct

from turnwatch_core.errors import InputError

MAX_DAYS = 366
_MAX_HOURLY_DAYS = 2
_MAX_DAILY_DAYS = 92
_DAY = timedelta(days=1)
_YEAR_2000, _YEAR_2100 = 946_684_800, 4_102_444_800

BucketSize = Literal["hour", "day", "week"]


class Period(Struct, frozen=True):
    since: float
    until: float  # exclusive
    time_zone: str = "UTC"

    def to_datetime(self, epoch_seconds: float) -> datetime:
        return datetime.fromtimestamp(epoch_seconds, ZoneInfo(self.time_zone))

    def count_days(self) -> int:
        """Rounded up. A day on which the clocks change is one day."""
        return max(
            1, math.ceil((self.to_datetime(self.until) - self.to_datetime(self.since)) / _DAY)
        )

    def get_previous(self) -> Self:
        """The same times of day, as many days earlier as this period is long."""
        since, until = (
            (self.to_datetime(bound) - self.count_days() * _DAY).timestamp()
            for bound in (self.since, self.until)
        )
        return type(self)(since, min(max(since, until), self.since), self.time_zone)

    def get_bucket_size(self) -> BucketSize:
        if self.count_days() <= _MAX_HOURLY_DAYS:
            return "hour"
        return "day" if self.count_days() <= _MAX_DAILY_DAYS else "week"

    def list_buckets(self, size: BucketSize) -> list[Self]:
        """The first and the last may be partial."""
        start = self.to_datetime(self.since).replace(minute=0, second=0, microsecond=0)
        if size == "hour":
            edges = [start.timestamp() + 3600 * hour for hour in range(25 * self.count_days() + 2)]
        else:
            days = range(0, self.count_days() + 2, 1 if size == "day" else 7)
            edges = [(start.replace(hour=0) + day * _DAY).timestamp() for day in days]
        edges = [self.since, *(at for at in edges if self.since < at < self.until), self.until]
        return [type(self)(since, until, self.time_zone) for since, until in pairwise(edges)]


def load_time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"the time zone {name!r} is not an IANA name, like Asia/Tokyo") from None


def build_period(since: float, until: float, time_zone: str = "UTC") -> Period:
    """`since` and `until` are rounded up to whole seconds."""
    load_time_zone(time_zone)
    if not _YEAR_2000 <= since < until <= _YEAR_2100:
        raise InputError("`since` must be before `until`, and both in the years 2000 to 2099")
    period = Period(math.ceil(since), math.ceil(until), time_zone)
    if period.count_days() > MAX_DAYS:
        raise InputError(f"from `since` to `until` is over {MAX_DAYS} days")
    return period
