"""Whether a learner beats the model, on dialogs that it predicted without having learnt them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from turnwatch_inference.online.stacking import Doubles

_MIN_DIALOGS, _MIN_DIALOGS_PER_CLASS = 50, 5
_TAKEOVER_LIKELIHOOD_RATIO = 10  # against the base rate
# In standard errors.
_TAKEOVER_MARGIN, _INVERSION_MARGIN, _AUC_TOLERANCE = 1.0, 1.0, 1.0


class Comparison(NamedTuple):
    """The logits are `[dialogs, turns]`, with each dialog's last turn first."""

    model_logits: Doubles
    learner_logits: Doubles
    failed: NDArray[np.bool]

    def select(self, indices: NDArray[np.intp]) -> "Comparison":
        return Comparison(
            self.model_logits[indices], self.learner_logits[indices], self.failed[indices]
        )

    def compute_losses(self) -> tuple[Doubles, Doubles]:
        """Each dialog's log loss: the model's, and the learner's."""
        signs = np.where(self.failed, -1, 1)[:, None]
        return (
            np.logaddexp(0, signs * self.model_logits).mean(1),
            np.logaddexp(0, signs * self.learner_logits).mean(1),
        )

    def compute_gain(self) -> float:
        """By how many standard errors the learner's log loss is lower."""
        gains = np.subtract(*self.compute_losses())
        return float(gains.sum() / (np.linalg.norm(gains) or 1))

    def find_obstacle(self, *, is_active: bool) -> str | None:
        """Why the learner may not score. Taking over needs more evidence than going on."""
        failed_count, good_count = int(self.failed.sum()), int((~self.failed).sum())
        if len(self.failed) < _MIN_DIALOGS:
            return f"it needs {_MIN_DIALOGS} labelled dialogs"
        if min(failed_count, good_count) < _MIN_DIALOGS_PER_CLASS:
            return f"it needs {_MIN_DIALOGS_PER_CLASS} failed and as many good dialogs"
        model_auc, learner_auc = map(self._compute_auc, (self.model_logits, self.learner_logits))
        auc_error = math.sqrt((len(self.failed) + 1) / (12 * failed_count * good_count))
        # Inverted labels can be learnt as well as true ones, so a lower loss proves nothing.
        if model_auc < 0.5 - _INVERSION_MARGIN * auc_error:
            return "the labels call troubled dialogs good, and may be inverted"
        if self.compute_gain() <= (0 if is_active else _TAKEOVER_MARGIN):
            return "its log loss is not clearly lower"
        # With random labels, the base rate beats the model's loss and ranks nothing.
        min_ratio = 1 if is_active else _TAKEOVER_LIKELIHOOD_RATIO
        if self._compute_log_likelihood_ratio() <= math.log(min_ratio):
            return "it predicts no better than the failure rate"
        if learner_auc < model_auc - _AUC_TOLERANCE * auc_error:
            return "it ranks dialogs worse than the model"
        return None

    def _compute_log_likelihood_ratio(self) -> float:
        """Of the outcomes: under the learner's last risks, against the best constant risk."""
        rate, signs = self.failed.mean(), np.where(self.failed, -1, 1)
        constant_losses = -np.log(np.where(self.failed, rate, 1 - rate))
        return float((constant_losses - np.logaddexp(0, signs * self.learner_logits[:, 0])).sum())

    def _compute_auc(self, logits: Doubles) -> float:
        ranks = rankdata(logits[:, 0])
        return float((ranks[self.failed].mean() - ranks[~self.failed].mean()) / len(ranks) + 0.5)
