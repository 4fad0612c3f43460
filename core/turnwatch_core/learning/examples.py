"""Training examples for the online learner, from closed dialogs.

Risk is the chance that a dialog fails unless someone steps in. A live policy steps in on just
the risky ones, so their labels say how a human did, and leaving them out keeps only the easy
ones. They therefore become examples without an outcome, which the learner imputes.
"""

import hashlib

from msgspec import Struct

from turnwatch_core.failure import has_bot_failed, is_censored
from turnwatch_core.learning.calibration import Features
from turnwatch_core.learning.trace import Snapshot
from turnwatch_core.messages import Summary
from turnwatch_core.vectors import FeatureSpace


class TrainingExample(Struct):
    dialog_hash: str
    episode: int
    bot_id: str  # empty for dialogs that name no bot
    model_version: str
    samples: list[Features]
    snapshots: list[Snapshot]  # none if an earlier release scored the dialog
    space: FeatureSpace | None
    failed: bool | None  # None: censored, and without a verdict
    # False for a verdict alone: supervisors judge only alarms, which biases the failure rate.
    is_fair: bool
    is_live: bool = False
    is_flagged: bool = False
    learner_risk: float | None = None  # at the last forecast, if a learner made it

    @property
    def is_censored(self) -> bool:
        return self.is_live and self.is_flagged

    @property
    def is_observed(self) -> bool:
        """Whether its outcome is evidence by which to compare two predictors."""
        return self.is_fair and not self.is_censored


def build_training_example(summary: Summary) -> TrainingExample | None:
    status, labels, trace = summary.status, summary.labels, summary.trace
    if trace.model_version is None or not trace.samples:
        return None
    failed = None if is_censored(status) else has_bot_failed(labels, intervened=status.intervened)
    is_fair = failed is not None or is_censored(status)
    if failed is None and labels.verdict:
        failed = labels.verdict == "right_call"
    if failed is None and not is_fair:
        return None
    return TrainingExample(
        hash_dialog_id(status.dialog_id),
        status.episode,
        status.bot_id or "",
        trace.model_version,
        trace.samples,
        trace.snapshots,
        trace.space,
        failed,
        is_fair,
        is_live=status.mode == "live",
        is_flagged=status.flagged,
        learner_risk=trace.learner_risk,
    )


def hash_dialog_id(dialog_id: str) -> str:
    return hashlib.blake2b(dialog_id.encode(), digest_size=8).hexdigest()
