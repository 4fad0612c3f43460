"""Bots repeat their templates, so each distinct utterance is read and encoded once."""

from collections import OrderedDict
from collections.abc import Callable, Sequence

from turnwatch_inference.features.utterances import Content, Utterance

ReadUtterances = Callable[[Sequence[Content]], list[Utterance]]


class UtteranceCache:
    """Evicts the least recently used. Keys are hashes of the contents, so no text is kept."""

    def __init__(self, read_utterances: ReadUtterances, capacity: int) -> None:
        self.read_uncached, self._capacity = read_utterances, capacity
        self._utterances: OrderedDict[int, Utterance] = OrderedDict()

    def read(self, contents: Sequence[Content]) -> list[Utterance]:
        cached, keys = self._utterances, list(map(hash, contents))
        missing = {key: one for key, one in zip(keys, contents, strict=True) if key not in cached}
        if missing:
            cached.update(zip(missing, self.read_uncached(list(missing.values())), strict=True))
        for key in keys:
            cached.move_to_end(key)
        utterances = [cached[key] for key in keys]
        while len(cached) > self._capacity:
            cached.popitem(last=False)
        return utterances

    def clear(self) -> None:
        self._utterances.clear()
