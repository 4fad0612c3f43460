"""The target of each example: its outcome or, where a handoff hid that, an estimate."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from turnwatch_core.learning.examples import TrainingExample
from turnwatch_inference.censoring import fit_censoring_offset
from turnwatch_inference.online.stacking import Doubles


def impute_targets(examples: Sequence[TrainingExample]) -> Doubles:
    """The estimate is the risk that was served at the handoff, corrected if it was the model's.

    With the model's risk alone, a learner would forget each failure that only it can predict.
    """
    targets = np.array(
        [one.learner_risk if one.failed is None else one.failed for one in examples], float
    )
    indices_by_version: dict[str, list[int]] = defaultdict(list)
    for index in np.flatnonzero(np.isnan(targets)).tolist():
        indices_by_version[examples[index].model_version].append(index)
    for version, indices in indices_by_version.items():
        known = [one for one in examples if one.is_observed and one.model_version == version]
        offset = fit_censoring_offset(
            np.array([max(snapshot.model_logit for snapshot in one.snapshots) for one in known]),
            np.array([one.failed for one in known], bool),
            np.array([one.is_flagged for one in known], bool),
        )
        logits = np.array([examples[index].snapshots[0].model_logit for index in indices])
        targets[indices] = expit(logits + offset)
    return targets
