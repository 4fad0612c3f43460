"""Where each head's logits lie in a model's output."""

from typing import get_args

from turnwatch_core.events import Outcome, Satisfaction, Sentiment

OUTCOMES: tuple[str, ...] = get_args(Outcome)
SATISFACTIONS: tuple[str, ...] = get_args(Satisfaction)
SENTIMENTS: tuple[str, ...] = get_args(Sentiment)

# Cues are read from one utterance alone. `misunderstood` is a bot owning up to a failure, and
# `alarming` a turn that calls for a handoff whatever came before it.
CUES = {"sentiment": len(SENTIMENTS), "asks_for_human": 1, "misunderstood": 1, "alarming": 1}
CUE_WIDTH = sum(CUES.values())
DIALOG_HEADS = ("failure", "handoff", "satisfaction", "outcome", "nps", "category")
HEADS = (*CUES, *DIALOG_HEADS)
BINARY = frozenset({"asks_for_human", "misunderstood", "alarming", "failure", "handoff"})

NPS_CENTRE, NPS_SCALE = 6.0, 2.0


def get_head_columns(categories: int) -> dict[str, slice]:
    widths = CUES | {"satisfaction": len(SATISFACTIONS), "outcome": len(OUTCOMES)}
    widths["category"] = max(1, categories)
    columns, start = {}, 0
    for head in HEADS:
        columns[head] = slice(start, start := start + widths.get(head, 1))
    return columns


# Category comes last, so every other head's column is the same in all models.
AT = {head: columns.start for head, columns in get_head_columns(0).items()}
