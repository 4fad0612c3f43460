"""Online logistic regression, by river's Newton step, from raw scores to a calibrated risk."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray
from river import optim
from scipy.special import expit

Doubles = NDArray[np.float64]

# For each term: its weight before any label, and how far that may move, as a standard deviation.
PRIORS = {"model": (0.4, 0.25), "ridge": (0.8, 0.3), "turn": (0.0, 0.2), "intercept": (0.0, 0.5)}
# However wrong the labels are, visible trouble goes on raising the risk.
_MIN_WEIGHTS = {"model": 0.2, "ridge": 0.0}


def fit_stacker(terms: Doubles, offset: float, targets: Doubles) -> tuple[Doubles, Doubles]:
    """The final weights, and each dialog's logits from before it was learnt.

    `terms` is `[dialogs, turns, PRIORS]`, and `offset` is added to every logit.
    """
    means, deviations = np.array(list(PRIORS.values())).T
    minimums = np.array([_MIN_WEIGHTS.get(name, -np.inf) for name in PRIORS])
    # river's step starts from an identity covariance, so it works in units of `deviations`.
    newton, weights = optim.Newton(lr=1, eps=1), means
    shifts: dict[Hashable, float] = dict.fromkeys(PRIORS, 0.0)
    logits = np.empty(terms.shape[:2])
    for index, turns in enumerate(terms):
        logits[index] = turns @ weights + offset
        # One step for the whole dialog, whose turns share a single outcome.
        gradient = (expit(logits[index]) - targets[index]) @ turns * deviations / len(turns)
        newton.step(shifts, dict(zip(PRIORS, gradient.tolist(), strict=True)))
        weights = np.maximum(means + deviations * list(shifts.values()), minimums)
    return weights, logits
