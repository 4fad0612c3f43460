"""Dialogs together with a model's predictions."""

from collections.abc import Iterable
from typing import NamedTuple

from turnwatch_core.dialogs import Dialog
from turnwatch_core.scoring import Prediction, Scorer
from turnwatch_inference.engine.predicting import predict_dialogs


class ScoredDialog(NamedTuple):
    """A dialog of at least one turn, and a prediction for each."""

    dialog: Dialog
    predictions: list[Prediction]

    @property
    def risks(self) -> list[float]:
        return [prediction.risk for prediction in self.predictions]

    @property
    def risk_targets(self) -> list[bool]:
        """Every turn of a failed dialog is at risk, and so is any turn labelled for handoff."""
        failed = bool(self.dialog.failed)
        return [failed or (label.handoff or 0) >= 0.5 for label in self.dialog.turn_labels]

    def find_alarm(self, threshold: float) -> int | None:
        """The position of the first turn whose risk reaches `threshold`."""
        return next((index for index, risk in enumerate(self.risks) if risk >= threshold), None)


def score_all(scorer: Scorer, dialogs: Iterable[Dialog]) -> list[ScoredDialog]:
    non_empty = (dialog for dialog in dialogs if dialog.turns)
    return [ScoredDialog(*pair) for pair in predict_dialogs(scorer, non_empty)]
