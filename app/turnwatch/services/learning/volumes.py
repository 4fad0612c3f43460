"""How a promotion would change the number of handoffs, and the thresholds that prevent that.

A `risk_threshold` is on one model's scale, but what it sets is a budget: a share of the dialogs.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from turnwatch_core.dialogs import Dialog
from turnwatch_core.records import ThresholdMapping, map_threshold
from turnwatch_core.scoring import Scorer
from turnwatch_core.settings import Policies
from turnwatch_inference.engine.predicting import predict_dialogs

MIN_DIALOGS = 100
_DEFAULT_BUDGET = 0.01  # the share of dialogs, for a threshold that flags none


class Volume(Struct):
    threshold: float
    share: float  # of the dialogs, whose risk reaches it


class VolumeChange(Struct):
    configured: float | None  # a `risk_threshold` of the policy; None: each model's own
    dialogs: int
    serving: Volume
    unadjusted: Volume  # the candidate, with `configured` read on its own scale
    candidate: Volume


class _Peaks(NamedTuple):
    serving: NDArray[np.float64]
    candidate: NDArray[np.float64]


def forecast_volumes(
    dialogs: Sequence[Dialog],
    policy: Policies,
    serving: Scorer,
    mappings: Sequence[ThresholdMapping],
    candidate: Scorer,
) -> list[VolumeChange]:
    """One for each distinct threshold in `policy`; none with under `MIN_DIALOGS` dialogs."""
    if len(dialogs) < MIN_DIALOGS:
        return []
    peaks = _Peaks(_compute_peaks(serving, dialogs), _compute_peaks(candidate, dialogs))
    indices = defaultdict(list)
    for index, dialog in enumerate(dialogs):
        bot_id = next((turn.bot_id for turn in dialog.turns if turn.bot_id), None)
        queue = next((turn.queue for turn in dialog.turns if turn.queue), None)
        indices[policy.resolve(bot_id, queue).risk_threshold].append(index)
    changes = []
    for configured in dict.fromkeys([*list_configured_thresholds(policy), *indices]):
        # A threshold with little traffic of its own is mapped on all the traffic.
        own = indices[configured] if len(indices[configured]) >= MIN_DIALOGS else slice(None)
        old, new = peaks.serving[own], peaks.candidate[own]
        if configured is None:
            before = _measure_volume(old, serving.threshold)
            unadjusted = after = _measure_volume(new, candidate.threshold)
        else:
            before = _measure_volume(old, map_threshold(mappings, configured))
            unadjusted = _measure_volume(new, configured)
            after = _match_volume(new, before)
        changes.append(VolumeChange(configured, len(old), before, unadjusted, after))
    return changes


def list_configured_thresholds(policy: Policies) -> list[float]:
    policies = [policy, *policy.bots.values(), *policy.queues.values()]
    return sorted({one.risk_threshold for one in policies if one.risk_threshold is not None})


def build_mappings(changes: Sequence[VolumeChange]) -> tuple[ThresholdMapping, ...]:
    return tuple(
        ThresholdMapping(change.configured, change.candidate.threshold)
        for change in changes
        if change.configured is not None and change.configured != change.candidate.threshold
    )


def _compute_peaks(scorer: Scorer, dialogs: Sequence[Dialog]) -> NDArray[np.float64]:
    scored = predict_dialogs(scorer, dialogs)
    return np.array([max(one.risk for one in predictions) for _, predictions in scored])


def _measure_volume(peaks: NDArray[np.float64], threshold: float) -> Volume:
    return Volume(threshold, float((peaks >= threshold).mean()))


def _match_volume(peaks: NDArray[np.float64], budget: Volume) -> Volume:
    """The lowest threshold within `budget.share`. Thresholds of 0 and 1 mean always and never."""
    unchanged = _measure_volume(peaks, budget.threshold)
    share = budget.share or min(unchanged.share, _DEFAULT_BUDGET)
    if unchanged.share == share or budget.threshold in (0, 1):
        return unchanged
    descending = np.r_[np.sort(peaks)[::-1], 0]
    highest_unflagged = descending[round(share * len(peaks))]
    lowest_flagged = peaks[peaks > highest_unflagged].min(initial=1)
    return _measure_volume(peaks, round(float(highest_unflagged + lowest_flagged) / 2, 6))
