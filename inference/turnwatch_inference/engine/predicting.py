"""Scores recorded dialogs through any scorer."""

from collections.abc import Iterable, Iterator

from turnwatch_core.dialogs import Dialog
from turnwatch_core.scoring import Prediction, Scorer, ScoreRequest
from turnwatch_core.tallies import Tallies

_BATCH_TURNS = 8192


def predict_dialogs(
    scorer: Scorer, dialogs: Iterable[Dialog]
) -> Iterator[tuple[Dialog, list[Prediction]]]:
    """Each dialog with a prediction for each of its turns, in order and at flat memory."""
    for batch in _split_into_batches(dialogs):
        # No live dialog has an empty id, and ids in a file may repeat.
        requests = [
            ScoreRequest(("", index, 0), 0, Tallies(), dialog.turns, 0)
            for index, dialog in enumerate(batch)
        ]
        predictions = scorer.score(requests)
        scorer.forget(request.key for request in requests)
        yield from zip(batch, predictions, strict=True)


def _split_into_batches(dialogs: Iterable[Dialog]) -> Iterator[list[Dialog]]:
    batch, turns = [], 0
    for dialog in dialogs:
        batch.append(dialog)
        turns += len(dialog.turns)
        if turns >= _BATCH_TURNS:
            yield batch
            batch, turns = [], 0
    if batch:
        yield batch
