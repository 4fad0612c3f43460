"""Change-point detection on one signal, and attribution to a bot version, topic or prompt."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray
from river.drift import ADWIN

from turnwatch_inference.drift.cycles import Observation
from turnwatch_inference.drift.signals import PROMPT_SIGNAL_NAMES, TOPIC_PREFIX, Signal
from turnwatch_inference.drift.window import RECENT_SIZE, Row, Table, Values

Indices = NDArray[np.intp]

_MIN_DIALOGS_BEFORE = 100
_MIN_DIALOGS_AFTER = 60
_MIN_EFFECT_SIZE = 0.3  # in standard deviations between dialogs
_MIN_Z_SCORE = 5.5  # high, because 100,000 dialogs are tested some 100,000 times
_START_LOG_LIKELIHOOD = 4  # the change points within this of the best one are plausible too
_ADWIN_DELTA = 1e-4
_RECOVERY_DIALOG_COUNT = 300
_EXAMPLE_COUNT = 5
# A change is attributed to a group that has this share of it, and this multiple of the group's
# share of the traffic.
_MIN_CHANGE_SHARE = 0.7
_MIN_LIFT = 1.5


class Shift(NamedTuple):
    start: int  # the index of the first value after the change point
    latest_start: int  # the upper confidence bound of `start`
    before: float
    after: float
    min_change: float
    z_score: float


class Finding(Struct):
    signal: Signal
    model: str | None  # set if `signal.from_model`
    since: float  # when a dialog took place by which the change had almost surely happened
    start: int  # the `sequence` of the first row after the change point
    found: int  # the `sequence` of the latest row at detection
    before: float
    after: float
    dialogs: int
    min_change: float = field(name="least_change")
    z_score: float = field(name="strength")
    bot_version: str | None
    topic: str | None
    prompt: str | None
    examples: list[str]
    observed_at: float | None = None  # when that dialog was observed
    is_carried: bool = False  # over to a model that has not learnt from the changed traffic

    @property
    def cause(self) -> str | None:
        """The signal's, if it has moved the way that implicates it."""
        is_adverse = self.signal.adverse_direction * (self.after - self.before) >= 0
        return self.signal.cause if is_adverse else None

    def get_age(self, now: float) -> float:
        return now - (self.observed_at or self.since)


def detect_drift(table: Table, signal: Signal, column: Values) -> Finding | None:
    """The most significant shift, in all the traffic or in one bot version's."""
    candidates = []
    for version, indices in _iter_series(table, column):
        first_recent_index = int(indices.searchsorted(table.first_recent_index))
        if shift := find_shift(column[indices], first_recent_index, signal.min_change):
            candidates.append((shift, version, indices))
    if not candidates:
        return None
    # A release that replaced all others ties with the whole traffic, and is the better answer.
    shift, version, indices = max(
        candidates, key=lambda candidate: (candidate[0].z_score, candidate[1] is not None)
    )
    before, after = indices[: shift.start], indices[shift.start :]
    if version is not None and not _is_version_specific(table, column, shift, version, after[0]):
        version = None
    is_topic, has_prompt = signal.name.startswith(TOPIC_PREFIX), signal.name in PROMPT_SIGNAL_NAMES
    return Finding(
        signal=signal,
        model=table.model if signal.from_model else None,
        since=table.rows[indices[shift.latest_start]].time,
        observed_at=table.rows[indices[shift.latest_start]].observed_at,
        start=table.rows[after[0]].sequence,
        found=table.rows[-1].sequence,
        before=shift.before,
        after=shift.after,
        dialogs=len(after),
        min_change=shift.min_change,
        z_score=shift.z_score,
        bot_version=version,
        topic=None if is_topic else _find_dominant_group(table.topics, column, before, after),
        prompt=_find_dominant_prompt(table.rows, before, after) if has_prompt else None,
        examples=select_examples(table.rows, after, column[after] * (shift.after - shift.before)),
    )


def build_observation(finding: Finding, table: Table, column: Values) -> Observation:
    mask = _select_changed_rows(finding, table, column)
    values, hours = column[mask], np.array([row.hour for row in table.rows])[mask]
    return Observation(
        hours={
            int(hour): (int((hours == hour).sum()), float(values[hours == hour].sum()))
            for hour in np.unique(hours)
        },
        direction=math.copysign(1, finding.after - finding.before),
        variance=max(float(values.var()), float(np.nanvar(column))),
        min_change=finding.min_change,
    )


def correct_since(
    finding: Finding, table: Table, column: Values, get_expected: Callable[[int], float | None]
) -> None:
    """A change that follows a cycle's peak is dated to the start of that peak, until this runs."""
    indices = np.flatnonzero(_select_changed_rows(finding, table, column))
    hours = [table.rows[index].hour for index in indices]
    means = {hour: mean for hour in set(hours) if (mean := get_expected(hour)) is not None}
    residuals = column[indices] - [means.get(hour, finding.before) for hour in hours]
    if means and (variance := residuals.var()):
        sums = residuals[::-1].cumsum()
        squares = (sums**2 / np.arange(1, len(sums) + 1))[::-1]
        row = table.rows[indices[_find_latest_plausible(squares / variance)]]
        if row.time > finding.since:
            finding.since, finding.observed_at = row.time, row.observed_at


def has_recovered(finding: Finding, table: Table, column: Values) -> bool:
    """The signal is within `min_change / 2` of `before`, or the affected traffic has stopped."""
    mask = ~np.isnan(column)
    if finding.bot_version is not None:
        mask &= table.versions == finding.bot_version
    if not mask[-_RECOVERY_DIALOG_COUNT:].any():
        return True
    after_detection = table.sequences > finding.found
    latest = np.flatnonzero(mask & after_detection)[-_RECOVERY_DIALOG_COUNT:]
    if len(latest) < _RECOVERY_DIALOG_COUNT and after_detection.sum() < RECENT_SIZE:
        return False
    direction = np.sign(finding.after - finding.before)
    return bool((column[latest].mean() - finding.before) * direction < finding.min_change / 2)


def find_shift(values: Values, min_start: int, min_change: float) -> Shift | None:
    """The likeliest change of mean at or after `min_start`. `values` must all be finite."""
    count = len(values)
    # Late starts are searched too: left out, a recent change would be dated too early.
    starts = np.arange(max(min_start, _MIN_DIALOGS_BEFORE), count)
    if len(starts) < _MIN_DIALOGS_AFTER or not (std := float(values.std())):
        return None
    sums = values.cumsum()
    before = sums[starts - 1] / starts
    after = (sums[-1] - sums[starts - 1]) / (count - starts)
    z_scores = np.abs(after - before) * np.sqrt(starts * (count - starts) / count) / std
    best = z_scores.argmax()
    start, z_score = int(starts[best]), float(z_scores[best])
    min_change = max(min_change, _MIN_EFFECT_SIZE * std)
    if z_score < _MIN_Z_SCORE or abs(after[best] - before[best]) < min_change:
        return None
    if count - start < _MIN_DIALOGS_AFTER:
        return None
    scaled = (values - values.mean()) / std
    if z_score < _compute_critical_z(scaled, count - start) or not _run_adwin(scaled, start):
        return None
    variance = max(scaled[:start].var(), scaled[start:].var())
    latest_start = int(starts[_find_latest_plausible(z_scores**2 / (variance or 1))])
    return Shift(start, latest_start, float(before[best]), float(after[best]), min_change, z_score)


def _find_latest_plausible(squared_z_scores: Values) -> int:
    cutoff = squared_z_scores.max() - 2 * _START_LOG_LIKELIHOOD
    return int(np.flatnonzero(squared_z_scores >= cutoff)[-1])


def _select_changed_rows(finding: Finding, table: Table, column: Values) -> NDArray[np.bool_]:
    mask: NDArray[np.bool_] = ~np.isnan(column) & (table.sequences >= finding.start)
    if finding.bot_version is not None:
        mask &= table.versions == finding.bot_version
    return mask


def _compute_critical_z(scaled: Values, dialog_count: int) -> float:
    """Raised for skew (Cornish-Fisher): a few rare events can dominate a small sample's mean."""
    skew = abs(float((scaled**3).mean()))
    return _MIN_Z_SCORE + skew * (_MIN_Z_SCORE**2 - 1) / (6 * math.sqrt(dialog_count))


def _run_adwin(values: Values, start: int) -> bool:
    """Whether it detects drift from `start` on. It is rerun: its state cannot be stored safely."""
    detector = ADWIN(_ADWIN_DELTA, clock=8, max_buckets=16)
    for index, value in enumerate(values.tolist()):
        detector.update(value)
        if detector.drift_detected and index >= start:
            return True
    return False


def _iter_series(table: Table, column: Values) -> Iterator[tuple[str | None, Indices]]:
    has_value = ~np.isnan(column)
    yield None, np.flatnonzero(has_value)
    for version, mask in table.version_masks.items():
        indices = np.flatnonzero(has_value & mask)
        if len(indices) >= _MIN_DIALOGS_AFTER:
            yield version, indices
            # A new release has no baseline, so it is compared with the rows before it.
            if indices[0] >= max(_MIN_DIALOGS_BEFORE, table.first_recent_index):
                yield version, np.r_[np.flatnonzero(has_value[: indices[0]]), indices]


def _is_version_specific(
    table: Table, column: Values, shift: Shift, version: str, start: int
) -> bool:
    """Whether the other versions are unaffected, or `version` has replaced them."""
    others = ~np.isnan(column) & ~table.version_masks[version]
    earlier, later = column[:start][others[:start]], column[start:][others[start:]]
    if not (len(earlier) and len(later)):
        return bool(len(earlier))
    return bool((later.mean() - earlier.mean()) / (shift.after - shift.before) < 0.5)


def _find_dominant_group(
    groups: NDArray[Any], column: Values, before: Indices, after: Indices
) -> str | None:
    """The group that accounts for most of the change, if one does."""
    excess = column - column[before].mean()
    for group, count in Counter(groups[after]).most_common(10):
        group_excess = excess * (groups == group)
        share = (group_excess[after].mean() - group_excess[before].mean()) / excess[after].mean()
        if group and share >= max(_MIN_CHANGE_SHARE, _MIN_LIFT * count / len(after)):
            return str(group)
    return None


def _find_dominant_prompt(rows: list[Row], before: Indices, after: Indices) -> str | None:
    """The prompt that most of the excess errors follow, if there is one."""
    old_counts, new_counts = (
        Counter(prompt for index in indices for prompt in rows[index].failed_prompts)
        for indices in (before, after)
    )
    excess = {
        prompt: count - old_counts[prompt] * len(after) / len(before)
        for prompt, count in new_counts.items()
    }
    total = new_counts.total() - old_counts.total() * len(after) / len(before)
    prompt = max(excess, key=excess.__getitem__, default=None)
    return prompt if prompt and total > 0 and excess[prompt] >= _MIN_CHANGE_SHARE * total else None


def select_examples(rows: list[Row], after: Indices, scores: Values) -> list[str]:
    dialog_ids = (rows[index].dialog_id for index in after[scores.argsort(kind="stable")[::-1]])
    return list(filter(None, dialog_ids))[:_EXAMPLE_COUNT]
