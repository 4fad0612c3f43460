"""Keeping censored dialogs at the same share among a bot's examples as in its live traffic.

They are often labelled more or less often than other dialogs, or never. A wrong share would bias
both the learnt risk and the thresholds, so they are sampled without regard to their labels.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from turnwatch_core.learning.examples import TrainingExample

_DECAY = 0.998  # per dialog
_TOLERANCE = 2  # censored examples


class LiveTraffic(Struct, array_like=True):
    """Decayed counts of one bot's closed live dialogs, labelled or not."""

    censored_count: float = 0.0
    uncensored_count: float = 0.0

    @property
    def censoring_odds(self) -> float:
        return self.censored_count / max(self.uncensored_count, 1)

    def add_dialog(self, *, is_censored: bool) -> None:
        self.censored_count = _DECAY * self.censored_count + is_censored
        self.uncensored_count = _DECAY * self.uncensored_count + (not is_censored)

    def needs_censored(self, examples: Iterable[TrainingExample]) -> bool:
        censored_count, uncensored_count = _count_live(examples)
        return censored_count < self.censoring_odds * uncensored_count + _TOLERANCE


def balance_examples(
    examples: Sequence[TrainingExample], traffic: Mapping[str, LiveTraffic]
) -> list[TrainingExample]:
    """Drops each bot's oldest of the over-represented kind. A surplus verdict is kept as unfair."""
    by_bot = defaultdict(list)
    for example in examples:
        by_bot[example.bot_id].append(example)
    surpluses = {}  # by bot and `is_censored`
    for bot_id in by_bot.keys() & traffic.keys():
        censored_count, uncensored_count = _count_live(by_bot[bot_id])
        if odds := traffic[bot_id].censoring_odds:
            surpluses[bot_id, True] = censored_count - odds * uncensored_count - _TOLERANCE
            surpluses[bot_id, False] = uncensored_count - (censored_count + _TOLERANCE) / odds
    balanced = []
    for example in examples:
        key = example.bot_id, example.is_censored
        if not (example.is_live and example.is_fair) or surpluses.get(key, 0) < 1:
            balanced.append(example)
            continue
        surpluses[key] -= 1
        if example.is_censored and example.failed is not None:
            balanced.append(replace(example, is_fair=False))
    return balanced


def _count_live(examples: Iterable[TrainingExample]) -> tuple[int, int]:
    """The numbers of censored and of uncensored live examples."""
    is_censored = [one.is_censored for one in examples if one.is_live and one.is_fair]
    return sum(is_censored), len(is_censored) - sum(is_censored)
