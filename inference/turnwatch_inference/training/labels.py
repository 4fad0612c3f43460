"""What each head should say at each turn, and the loss for saying otherwise."""

from collections.abc import Iterator, Sequence

from torch import Tensor
from torch.nn import functional

from turnwatch_core.dialogs import Dialog
from turnwatch_inference.model.heads import (
    BINARY,
    NPS_CENTRE,
    NPS_SCALE,
    OUTCOMES,
    SATISFACTIONS,
    SENTIMENTS,
)

# Head, turn, value (for a head with classes, the class's index) and weight.
Label = tuple[str, int, float, float]


def iterate_labels(
    dialog: Dialog, categories: Sequence[str], rates_every_turn: bool = False
) -> Iterator[Label]:
    """Without `rates_every_turn`, ratings label only the last turn, as in the papers."""
    yield from _iterate_dialog_labels(dialog, categories, rates_every_turn)
    yield from _iterate_turn_labels(dialog)


def compute_loss(head: str, logits: Tensor, targets: Tensor) -> Tensor:
    """For each row. Targets are probabilities, or the scaled NPS."""
    if head in BINARY:
        return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")[:, 0]
    if head == "nps":
        return (logits - targets).square()[:, 0]
    return functional.cross_entropy(logits, targets, reduction="none")


def _iterate_dialog_labels(
    dialog: Dialog, categories: Sequence[str], rates_every_turn: bool
) -> Iterator[Label]:
    labels, failed, last = dialog.labels, dialog.failed, len(dialog.turns) - 1
    category = categories.index(labels.category) if labels.category in categories else None
    for turn, marks in enumerate(dialog.turn_labels):
        if rates_every_turn or turn == last:
            if labels.satisfaction is not None:
                yield "satisfaction", turn, SATISFACTIONS.index(labels.satisfaction), 1
            if labels.nps is not None:
                yield "nps", turn, (labels.nps - NPS_CENTRE) / NPS_SCALE, 1
        if failed is not None:
            yield "failure", turn, failed or (marks.handoff or 0) >= 0.5, 1
        if labels.outcome is not None:
            yield "outcome", turn, OUTCOMES.index(labels.outcome), 1
        if category is not None:
            yield "category", turn, category, 0.5 / (last + 1) + 0.5 * (turn == last)


def _iterate_turn_labels(dialog: Dialog) -> Iterator[Label]:
    last_status = None
    for index, (turn, marks) in enumerate(zip(dialog.turns, dialog.turn_labels, strict=True)):
        if marks.handoff is not None:
            yield "handoff", index, marks.handoff, 1
        if turn.text and marks.handoff is not None:
            yield "alarming", index, marks.handoff, 1
        if turn.text and turn.role == "user":
            if marks.sentiment is not None:
                yield "sentiment", index, SENTIMENTS.index(marks.sentiment), 1
            # Files mark the requests only, so other judged turns are the counter-examples.
            if marks.asks_for_human is not None or marks.handoff is not None:
                yield "asks_for_human", index, bool(marks.asks_for_human), 1
        elif turn.text and (status := turn.status or last_status):
            yield "misunderstood", index, status != "ok", 1
        last_status = turn.status if turn.role == "user" else None
