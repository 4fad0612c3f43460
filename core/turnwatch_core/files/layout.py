"""What a file cannot say about itself."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from turnwatch_core.errors import InputError
from turnwatch_core.events import Channel
from turnwatch_core.files.vocabulary import FIELDS, ROLES, normalise_word

_DATE_ORDERS = {"day-first": True, "month-first": False}


@dataclass
class Layout:
    columns: dict[str, str] = field(default_factory=dict)  # field to heading; "" to ignore it
    speakers: dict[str, str] = field(default_factory=dict)  # the file's word to a role or "skip"
    day_first: bool | None = None
    timezone: tzinfo = UTC
    encoding: str | None = None
    sheet: str | None = None
    channel: Channel | None = None  # of every turn, whatever the file says

    @classmethod
    def parse(cls, settings: Iterable[str]) -> "Layout":
        """From `KEY=VALUE` strings.

        >>> Layout.parse(["text=Body", "user=Kunde"]).speakers
        {'kunde': 'user'}
        """
        layout = cls()
        for setting in settings:
            key, equals, value = (part.strip() for part in setting.partition("="))
            try:
                if not equals:
                    raise InputError("expected KEY=VALUE, as in text=Message")
                layout._apply_setting(key.lower(), value)
            except InputError as error:
                raise InputError(f"--layout {setting}: {error}") from None
        return layout

    def _apply_setting(self, key: str, value: str) -> None:
        if key in FIELDS:
            self.columns[key] = value
        elif key in (*ROLES, "skip"):
            self.speakers |= {normalise_word(word): key for word in value.split(",")}
        elif key == "dates":
            if value not in _DATE_ORDERS:
                raise InputError("expected day-first or month-first")
            self.day_first = _DATE_ORDERS[value]
        elif key == "timezone":
            try:
                self.timezone = ZoneInfo(value)
            except (ZoneInfoNotFoundError, ValueError, OSError):
                raise InputError("expected a zone such as Europe/Berlin") from None
        elif key == "encoding":
            try:
                io.TextIOWrapper(io.BytesIO(), value)
            except LookupError:
                raise InputError("expected an encoding such as cp1252") from None
            self.encoding = value
        elif key == "sheet":
            self.sheet = value
        else:
            keys = [*FIELDS, *ROLES, "skip", "dates", "timezone", "encoding", "sheet"]
            raise InputError(f"the keys are {', '.join(keys)}")
