"""Bots repeat their prompts, so what follows from a text alone is computed once."""

from collections.abc import Callable
from typing import Generic, TypeVar

_T = TypeVar("_T")
_MAX_ENTRIES = 8192
_MAX_TEXT_LENGTH = 500  # bounds the size of a result


class TextMemo(Generic[_T]):
    """Safe to share between threads. Keys are hashes, and no result may hold part of its text."""

    def __init__(self) -> None:
        self._results: dict[int, _T] = {}

    def get_or_compute(self, text: str, compute: Callable[..., _T], argument: object) -> _T:
        """`compute(argument)`, which must depend on `text` alone and must not be None."""
        if len(text) > _MAX_TEXT_LENGTH:
            return compute(argument)
        if (result := self._results.get(key := hash(text))) is None:
            if len(self._results) >= _MAX_ENTRIES:
                self._results.clear()
            result = self._results[key] = compute(argument)
        return result
