"""Numbering a dialog's masked values."""

from turnwatch_core.placeholders import PLACEHOLDER

_MAX_REMEMBERED_VALUES = 32
_MAX_VALUE_LENGTH = 200


class MaskedValues:
    """One dialog's latest masked values. They exist only here, in memory.

    An ordinal is a count, so it shows which values are equal and nothing else about them.
    """

    __slots__ = ("_counts", "ordinals")

    def __init__(self) -> None:
        self.ordinals: dict[tuple[str, str], int] = {}  # by kind and value
        self._counts: dict[str, int] = {}

    def get_placeholder(self, kind: str, value: str) -> str:
        key = kind, value[:_MAX_VALUE_LENGTH]
        if key not in self.ordinals:
            self.ordinals[key] = self._counts[kind] = self._counts.get(kind, 0) + 1
        ordinal = self.ordinals[key]
        if len(self.ordinals) > _MAX_REMEMBERED_VALUES:
            del self.ordinals[next(iter(self.ordinals))]
        return f"[{kind}]" if ordinal == 1 else f"[{kind} {ordinal}]"

    def reserve_ordinals(self, text: str) -> None:
        """Keep new values from getting the ordinals in `text`, which was masked elsewhere."""
        for kind, ordinal in PLACEHOLDER.findall(text):
            self._counts[kind] = max(self._counts.get(kind, 0), int(ordinal or 1))

    def get_values(self, *kinds: str) -> list[str]:
        return [value for kind, value in self.ordinals if kind in kinds]

    def has_latest_values(self, *kinds: str) -> bool:
        """False if another process masked the latest value of one of `kinds`."""
        held = {(kind, ordinal) for (kind, _), ordinal in self.ordinals.items()}
        return all((kind, self._counts[kind]) in held for kind in kinds if kind in self._counts)

    def has_kind(self, kind: str) -> bool:
        return kind in self._counts
