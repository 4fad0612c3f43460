"""The times in an export, however they are spelled."""

import re
import warnings
from datetime import datetime, timedelta, timezone

from dateutil import parser

from turnwatch_core.errors import InputError
from turnwatch_core.files.cells import parse_number, quote_cell
from turnwatch_core.files.layout import Layout

_NUMERIC_DATE = re.compile(r"(?<![\d:.\-/])(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?(?:\s?([ap])m)?", re.IGNORECASE)
_COMPACT_DATE = re.compile(r"(20\d{6})(\d{4}|\d{6})?")
# dateutil reads GMT+1 as POSIX does, an hour behind. JavaScript adds the zone's name in brackets.
_AROUND_OFFSET = re.compile(r"(?:GMT|UTC) ?([+-][\d:]+)(?: \(.*\))?", re.IGNORECASE)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_SERIAL_DAYS = (36_526, 73_051)  # 2000 to 2100, as a spreadsheet counts them
_EARLIEST_DATE = 1e8  # epoch seconds; anything less counts from the dialog's start
_EPOCH_UNITS = (1, 1e3, 1e6, 1e9)  # in a second: the coarsest that gives a date is meant
_LATEST_DATE = 1e11


def is_relative(seconds: float) -> bool:
    return seconds < _EARLIEST_DATE


class TimeReader:
    """Call `detect_format` on every cell first: one 13/01 decides what 01/02 means in the file."""

    def __init__(self, layout: Layout) -> None:
        self._timezone = layout.timezone
        seasons = (datetime(2025, month, 1, tzinfo=layout.timezone) for month in (1, 7))
        self._zone_names = {
            season.strftime("%Z"): timezone(season.utcoffset() or timedelta()) for season in seasons
        }
        self._configured_order = layout.day_first
        self._seen_orders: set[bool] = set()  # True for day first
        self._all_serial_days = True

    def detect_format(self, cell: str) -> None:
        if self._all_serial_days:
            self._all_serial_days = _SERIAL_DAYS[0] <= (parse_number(cell) or 0) < _SERIAL_DAYS[1]
        if (date := _NUMERIC_DATE.search(cell)) and max(int(date[1]), int(date[3])) > 12:
            self._seen_orders.add(int(date[1]) > 12)

    def parse_seconds(self, cell: str) -> float:
        """Epoch seconds, or seconds from some start for a bare number or time of day."""
        try:
            value = parse_number(cell)
            if value is not None and self._all_serial_days:
                parsed = _SPREADSHEET_EPOCH + timedelta(seconds=round(value * 86_400, 3))
            elif compact := _COMPACT_DATE.fullmatch(cell):
                parsed = datetime.fromisoformat(f"{compact[1]}T{compact[2] or '00'}")
            elif value is not None:
                return value / min(unit for unit in _EPOCH_UNITS if value / unit < _LATEST_DATE)
            elif clock := _CLOCK.fullmatch(cell):
                return _to_seconds_of_day(clock)
            else:
                parsed = self._parse_datetime(cell)
            return parsed.replace(tzinfo=parsed.tzinfo or self._timezone).timestamp()
        except InputError:
            raise
        except parser.UnknownTimezoneWarning:
            raise InputError(
                f"cannot read {quote_cell(cell)} as a time; say which zone that is, as in "
                "--layout timezone=Europe/Berlin"
            ) from None
        except (ValueError, ArithmeticError):
            raise InputError(
                f"cannot read {quote_cell(cell)} as a time; write it like 2027-01-02 09:30:00+01:00"
            ) from None

    def _parse_datetime(self, cell: str) -> datetime:
        cell = _NUMERIC_DATE.sub(self._format_iso_date, _AROUND_OFFSET.sub(r"\1", cell))
        date, _, time = cell.partition(" ")
        try:
            if time[-1:] in "mM" and (clock := _CLOCK.fullmatch(time)):  # spares slow dateutil
                return datetime.fromisoformat(date) + timedelta(seconds=_to_seconds_of_day(clock))
            return datetime.fromisoformat(cell)
        except ValueError:
            # Left alone, dateutil reads "CET" as no zone and fills a missing year with today's.
            with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
                parsed = parser.parse(cell, default=datetime.min, tzinfos=self._zone_names)
            if parsed.year == datetime.min.year:
                raise
            return parsed

    def _format_iso_date(self, date: re.Match[str]) -> str:
        first, second, year = int(date[1]), int(date[3]), date[4]
        day, month = (first, second) if self._is_day_first(date) else (second, first)
        return f"{year if len(year) == 4 else '20' + year}-{month:02}-{day:02}"

    def _is_day_first(self, date: re.Match[str]) -> bool:
        if self._configured_order is not None:
            return self._configured_order
        if len(self._seen_orders) == 1:
            return True in self._seen_orders
        if not self._seen_orders and (date[2] == "." or int(date[1]) == int(date[3])):
            return True
        raise InputError(
            f"{date[0]} could have the day or the month first; "
            "add --layout dates=day-first or --layout dates=month-first"
        )


def _to_seconds_of_day(clock: re.Match[str]) -> float:
    hours = int(clock[1])
    if clock[4]:
        hours = hours % 12 + 12 * (clock[4].lower() == "p")
    return hours * 3600 + int(clock[2]) * 60 + (parse_number(clock[3] or "0") or 0)
