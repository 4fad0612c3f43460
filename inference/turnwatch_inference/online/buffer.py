"""The labelled dialogs that the learners are fitted to, within a bound on their number."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import islice

from msgspec import Struct

from turnwatch_core.formats import Format
from turnwatch_core.learning.examples import TrainingExample

MAX_EXAMPLES = 10_000
MAX_FIT_SIZE = 750  # dialogs; a fit takes cubic time
_RESERVED_EXAMPLES = 300  # of a busy bot, however many idle bots there are
_KEY_PREFIX = "learner example "


class _Stored(Struct):
    sequence: int
    example: TrainingExample


_EXAMPLE: Format[_Stored] = Format("a learner's example", _Stored, version=1)


class ExampleBuffer:
    """Each example has a checkpoint key of its own, so it is written once."""

    def __init__(self) -> None:
        self._examples: dict[str, _Stored] = {}  # oldest first
        self._by_bot: dict[str, dict[str, _Stored]] = defaultdict(dict)
        self._changed_keys: set[str] = set()

    def __len__(self) -> int:
        return len(self._examples)

    def restore(self, state: Mapping[str, bytes]) -> None:
        found = {key: _EXAMPLE.decode(state[key]) for key in state if key.startswith(_KEY_PREFIX)}
        for key in sorted(found, key=lambda key: found[key].sequence):
            self._examples[key] = self._by_bot[found[key].example.bot_id][key] = found[key]

    def collect_changes(self) -> dict[str, bytes | None]:
        keys, self._changed_keys = self._changed_keys, set()
        examples = self._examples
        return {key: _EXAMPLE.encode(examples[key]) if key in examples else None for key in keys}

    def add(self, example: TrainingExample, sequence: int) -> None:
        key = f"{_KEY_PREFIX}{example.dialog_hash} {example.episode}"
        if key in self._examples:
            self._remove_key(key)
        own = self._by_bot[example.bot_id]
        self._examples[key] = own[key] = _Stored(sequence, example)
        self._changed_keys.add(key)
        if len(own) > MAX_FIT_SIZE:
            self._remove_key(next(iter(own)))
        elif len(self._examples) > MAX_EXAMPLES:
            self._evict_example()

    def remove_where(self, is_removed: Callable[[TrainingExample], bool]) -> list[str]:
        """Returns the bot of each removed example."""
        keys = [key for key, stored in self._examples.items() if is_removed(stored.example)]
        return [self._remove_key(key).bot_id for key in keys]

    def count_examples(self, bot_id: str) -> int:
        return len(self._by_bot.get(bot_id, ()))

    def list_examples(self, bot_id: str) -> list[TrainingExample]:
        return [stored.example for stored in self._by_bot.get(bot_id, {}).values()]

    def select_examples(self, bot_id: str) -> list[TrainingExample]:
        """The bot's own and, while those are few, other bots' latest. Oldest first.

        All are in the feature space of the bot's latest dialog.
        """
        own = list(self._by_bot.get(bot_id, {}).values())
        if not own:
            return []
        space = max(reversed(own), key=lambda stored: stored.example.episode).example.space
        own = [stored for stored in own if stored.example.space == space]
        others = (
            stored
            for stored in reversed(self._examples.values())
            if stored.example.bot_id != bot_id and stored.example.space == space
        )
        selected = [*own, *islice(others, max(0, MAX_FIT_SIZE - 2 * len(own)))]
        return [stored.example for stored in sorted(selected, key=lambda stored: stored.sequence)]

    def _evict_example(self) -> None:
        """The largest bot's oldest or, if no bot exceeds its reserve, the oldest of all."""
        largest = max(self._by_bot.items(), key=lambda item: (len(item[1]), item[0]))[1]
        self._remove_key(
            next(iter(largest if len(largest) > _RESERVED_EXAMPLES else self._examples))
        )

    def _remove_key(self, key: str) -> TrainingExample:
        example = self._examples.pop(key).example
        del self._by_bot[example.bot_id][key]
        if not self._by_bot[example.bot_id]:
            del self._by_bot[example.bot_id]
        self._changed_keys.add(key)
        return example
