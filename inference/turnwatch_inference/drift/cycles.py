"""Hourly totals of the last two weeks, which tell a daily or weekly cycle from a change."""

import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Literal, NamedTuple

from msgspec import Struct

from turnwatch_inference.drift.signals import TOPIC_PREFIX, Signal
from turnwatch_inference.drift.window import Row

Verdict = Literal["cycle", "change", "unknown"]
Total = tuple[float, float]  # the count and the sum of one signal's values
GetTotal = Callable[["Hour"], Total]

_WEEK_HOURS = 168
_MAX_HOURS = 2 * _WEEK_HOURS
_SAMPLED_HOURS = _WEEK_HOURS + 26  # older ones lose their fingerprints
_SAMPLE_SIZE = 24  # fingerprints an hour
_OFFSET_HOURS = (0, -1, 1)  # for daylight saving time, and for cycles that turn within an hour
# Friday noon to Monday noon in UTC, in hours from the epoch's Thursday: a weekend somewhere.
_WEEKEND_HOURS = range(36, 108)
_MIN_COVERAGE = 0.5  # of the dialogs, which must have a reference hour
_MIN_CYCLE_HOURS = 3  # a history that is shorter holds no cycle
_MIN_Z_SCORE = 3.5


class Hour(Struct, array_like=True):
    totals: dict[str, tuple[int, float]] = {}  # count and sum, by `_get_key`
    fingerprints: dict[int, bytes] = {}  # of the dialogs with the lowest `id_hash`


class Observation(NamedTuple):
    """The dialogs after a change point."""

    hours: Mapping[int, Total]
    direction: float
    variance: float  # of one dialog's value
    min_change: float
    min_z_score: float = _MIN_Z_SCORE

    def select_latest(self, dialog_count: int) -> "Observation":
        """The fewest latest hours that hold `dialog_count` dialogs."""
        hours: dict[int, Total] = {}
        for hour in sorted(self.hours, reverse=True):
            if sum(count for count, _ in hours.values()) < dialog_count:
                hours[hour] = self.hours[hour]
        return self._replace(hours=hours)


class HourlyHistory(Struct):
    hours: dict[int, Hour] = {}  # by hours since the epoch, in the order of their first dialogs

    def add_row(self, row: Row, signals: Sequence[Signal]) -> None:
        hour = self.hours.get(row.hour) or self._add_hour(row.hour)
        values = {
            _get_key(signal.name, row.model if signal.from_model else None): value
            for signal, value in zip(signals, row.values, strict=False)
        }
        if row.topic:
            names = TOPIC_PREFIX, TOPIC_PREFIX + row.topic
            values |= {_get_key(name, row.model): 1 for name in names}
        for key, value in values.items():
            if value is not None:
                count, total = hour.totals.get(key, (0, 0))
                hour.totals[key] = count + 1, round(total + value, 3)
        if row.fingerprint:
            hour.fingerprints[row.id_hash] = row.fingerprint
            if len(hour.fingerprints) > _SAMPLE_SIZE:
                del hour.fingerprints[max(hour.fingerprints)]

    def erase_dialog(self, id_hash: int) -> None:
        for hour in self.hours.values():
            hour.fingerprints.pop(id_hash, None)

    def classify(self, observed: Observation, get_total: GetTotal) -> Verdict:
        """`cycle` if the same hours of last week, or of the last weekdays, were much the same."""
        totals = {index: get_total(hour) for index, hour in self.hours.items()}
        totals = {index: total for index, total in totals.items() if total[0]}
        if not totals or max(observed.hours) - min(observed.hours) >= _WEEK_HOURS:
            return "change"
        has_reference = False
        for matches in _match_hours(observed.hours, totals):
            has_reference = True
            count = sum(now[0] for now, _ in matches)
            excess = sum(now[1] - now[0] * then[1] / then[0] for now, then in matches) / count
            weight = sum(now[0] + now[0] ** 2 / then[0] for now, then in matches) / count**2
            noise = observed.min_z_score * math.sqrt(observed.variance * weight)
            if excess * observed.direction < max(observed.min_change, noise):
                return "cycle"
        is_first_week = min(observed.hours) - min(totals) <= _WEEK_HOURS
        could_be_cycle = is_first_week and max(totals) - min(totals) >= _MIN_CYCLE_HOURS
        return "unknown" if could_be_cycle and not has_reference else "change"

    def get_expected_mean(self, hour: int, get_total: GetTotal) -> float | None:
        """That of the same hour last week, or else on the last weekdays."""
        for indices in _list_weekly_hours(hour), _list_weekday_hours(hour):
            earlier = [get_total(self.hours[index]) for index in indices if index in self.hours]
            count, total = _add_totals([(0, 0), *earlier])
            if count:
                return total / count
        return None

    def _add_hour(self, index: int) -> Hour:
        self.hours = dict([*self.hours.items()][-_MAX_HOURS:]) | {index: Hour()}
        for hour in [*self.hours.values()][:-_SAMPLED_HOURS]:
            hour.fingerprints.clear()
        return self.hours[index]


def build_total_getter(signal: Signal, model: str | None) -> GetTotal:
    model = model if signal.from_model else None
    key = _get_key(signal.name, model)
    count_key = _get_key(TOPIC_PREFIX, model) if signal.name.startswith(TOPIC_PREFIX) else key
    return lambda hour: (hour.totals.get(count_key, (0, 0))[0], hour.totals.get(key, (0, 0))[1])


def _match_hours(
    observed: Mapping[int, Total], totals: Mapping[int, Total]
) -> Iterator[list[tuple[Total, Total]]]:
    """For each way of finding comparable earlier hours: pairs of observed and earlier totals."""
    first_hour, count = min(observed), _add_totals(observed.values())[0]
    for list_hours, offset in product((_list_weekly_hours, _list_weekday_hours), _OFFSET_HOURS):
        by_references = defaultdict(list)
        for hour, total in observed.items():
            earlier = (index + offset for index in list_hours(hour))
            if references := tuple(one for one in earlier if one in totals and one < first_hour):
                by_references[references].append(total)
        matches = [
            (_add_totals(matched), _add_totals(totals[index] for index in references))
            for references, matched in by_references.items()
        ]
        if sum(now[0] for now, _ in matches) >= _MIN_COVERAGE * count:
            yield matches


def _add_totals(totals: Iterable[Total]) -> Total:
    counts, sums = zip(*totals, strict=True)
    return sum(counts), sum(sums)


def _list_weekly_hours(hour: int) -> list[int]:
    return [hour - _WEEK_HOURS]


def _list_weekday_hours(hour: int) -> list[int]:
    days = range(hour, hour - _WEEK_HOURS, -24)
    weekdays = [index for index in days if index % _WEEK_HOURS not in _WEEKEND_HOURS]
    return weekdays[1:] if hour in weekdays else []


def _get_key(name: str, model: str | None) -> str:
    """Values from different models cannot be compared."""
    return f"{zlib.crc32(model.encode()) & 0xFFFF:x} {name}" if model else name
