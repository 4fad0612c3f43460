"""Ridge regression that also gives the weights without each example, in closed form."""

from itertools import accumulate, pairwise

import numpy as np
from scipy.linalg import inv

from turnwatch_core.vectors import Floats

_STD_FLOOR = 0.1  # keeps a rare event's column from being blown up


def compute_column_scales(
    rows: Floats, block_widths: tuple[int, ...], block_variance: float
) -> Floats:
    """Factors that give every block the same total variance, whatever its width and units."""
    deviations = rows.std(0)
    scales: Floats = 1 / (deviations + _STD_FLOOR)
    for start, end in pairwise(accumulate(block_widths, initial=0)):
        variance = np.square(deviations[start:end] * scales[start:end]).sum()
        scales[start:end] *= np.sqrt(block_variance / (variance + 1))
    return scales


def fit_ridge(rows: Floats, targets: Floats, noise_variances: Floats) -> tuple[Floats, Floats]:
    """The weights, and for each example the weights that are fitted to all the others."""
    inverse = inv(rows @ rows.T + np.diag(noise_variances), check_finite=False)
    influences = inverse @ rows
    weights = targets @ influences
    held_out_errors = inverse @ targets / inverse.diagonal()
    return weights, weights - held_out_errors[:, None] * influences
