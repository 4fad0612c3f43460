"""Most words recur, so what depends on a word alone is computed once."""

from collections.abc import Callable
from typing import TypeVar

_Value = TypeVar("_Value")

_MAX_WORD_COUNT = 50_000
_MAX_WORD_LENGTH = 24  # a longer one is a URL, or a sentence in a script without spaces


class WordCache(dict[str, _Value]):
    """Unlike `lru_cache`, it bounds the length of its keys. It is emptied when it is full."""

    def __init__(self, compute_value: Callable[[str], _Value]) -> None:
        self._compute_value = compute_value

    def __missing__(self, word: str) -> _Value:
        value = self._compute_value(word)
        if len(word) <= _MAX_WORD_LENGTH:
            if len(self) >= _MAX_WORD_COUNT:
                self.clear()
            self[word] = value
        return value
