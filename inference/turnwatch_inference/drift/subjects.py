"""New and growing subjects: groups of recent dialogs whose share of the traffic has risen."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from turnwatch_core.vectors import Floats, pack_floats, unpack_floats
from turnwatch_inference.drift.cycles import GetTotal, Hour, HourlyHistory
from turnwatch_inference.drift.findings import (
    Finding,
    Indices,
    build_observation,
    detect_drift,
    has_recovered,
    select_examples,
)
from turnwatch_inference.drift.fingerprints import get_prefix, unpack_fingerprints
from turnwatch_inference.drift.signals import Signal
from turnwatch_inference.drift.window import Table, Values
from turnwatch_inference.meaning.grouping import group_by_meaning, normalize_rows

_SIGNAL = Signal("subject", "share of a subject", 0.03)
_GROUPED_DIALOGS = 300
_MIN_GROUP_SIZE = 8
# A subject's boundary lies this far from its typical member towards the typical other dialog.
_RADIUS = 0.25
_MAX_OVERLAP = 0.2
_MIN_GROWTH = 2
_NEW_GROWTH = 10
_MAX_SUBJECTS = 5
_MAX_KEPT_SUBJECTS = 20


class Region(Struct):
    """The dialogs whose fingerprints are within `min_similarity` of `centre`."""

    centre: bytes  # packed floats
    min_similarity: float
    prefix: bytes  # of its encoder's fingerprints

    def contains(self, vectors: Floats) -> Values:
        return (self.compute_similarities(vectors) >= self.min_similarity).astype(float)

    def compute_similarities(self, vectors: Floats) -> Values:
        return (vectors @ unpack_floats(self.centre)).astype(float)

    def compute_column(self, fingerprints: Sequence[bytes | None]) -> Values:
        """1 inside, 0 outside, and NaN without a comparable fingerprint."""
        indices, vectors = unpack_fingerprints(fingerprints, self.prefix)
        column = np.full(len(fingerprints), np.nan)
        column[indices] = self.contains(vectors)
        return column


class Subject(Struct):
    region: Region
    finding: Finding
    is_accepted: bool = False  # it has lasted, and is kept only so that it is not found again

    @property
    def is_new(self) -> bool:
        return self.finding.after >= _NEW_GROWTH * self.finding.before


def update_subjects(subjects: list[Subject], table: Table, history: HourlyHistory) -> list[Subject]:
    """`subjects` without those that have faded, and with any that have appeared."""
    fingerprints = [row.fingerprint for row in table.rows]
    active = [
        subject
        for subject in subjects
        if not has_recovered(subject.finding, table, subject.region.compute_column(fingerprints))
    ]
    latest = next(filter(None, reversed(fingerprints[table.first_recent_index :])), None)
    if latest is None:
        return active
    indices, vectors = unpack_fingerprints(fingerprints, get_prefix(latest))
    recent = vectors[indices >= table.first_recent_index][-_GROUPED_DIALOGS:]
    for region in _propose_regions(recent, get_prefix(latest)):
        if sum(not subject.is_accepted for subject in active) >= _MAX_SUBJECTS:
            break
        column = np.full(len(fingerprints), np.nan)
        column[indices] = region.contains(vectors)
        if (finding := detect_drift(table, _SIGNAL, column)) is None:
            continue
        subject = Subject(region, finding)
        if (
            finding.after >= _MIN_GROWTH * finding.before
            and not _overlaps_any(active, recent[region.contains(recent) > 0])
            and _is_change(subject, table, column, history)
        ):
            finding.examples = _select_examples(region, table, indices, vectors, finding.start)
            active.append(subject)
    return active[-_MAX_KEPT_SUBJECTS:]


def _propose_regions(vectors: Floats, prefix: bytes) -> Iterator[Region]:
    for group in group_by_meaning(vectors, _MIN_GROUP_SIZE):
        members, others = vectors[group.members], np.delete(vectors, group.members, axis=0)
        total = members.sum(0)
        # Leave one out, or the members would be nearer to the centre than other dialogs like them.
        inside = np.median((members * normalize_rows(total - members)).sum(1))
        centre = normalize_rows(total)
        outside = np.median(others @ centre) if len(others) else 0
        yield Region(pack_floats(centre), float(inside - _RADIUS * (inside - outside)), prefix)


def _select_examples(
    region: Region, table: Table, indices: Indices, vectors: Floats, start: int
) -> list[str]:
    """The most typical dialogs since the change. `vectors` belong to the rows at `indices`."""
    is_after = table.sequences[indices] >= start
    return select_examples(
        table.rows, indices[is_after], region.compute_similarities(vectors[is_after])
    )


def _overlaps_any(subjects: list[Subject], members: Floats) -> bool:
    return any(subject.region.contains(members).mean() > _MAX_OVERLAP for subject in subjects)


def _is_change(subject: Subject, table: Table, column: Values, history: HourlyHistory) -> bool:
    observed = build_observation(subject.finding, table, column)
    if subject.is_new:  # the baseline has ruled out most cycles, which an hour's sample could not
        observed = observed._replace(min_change=0.75 * subject.finding.after, min_z_score=0)
    return history.classify(observed, _build_total_getter(subject.region)) == "change"


def _build_total_getter(region: Region) -> GetTotal:
    def get_total(hour: Hour) -> tuple[float, float]:
        _, vectors = unpack_fingerprints(list(hour.fingerprints.values()), region.prefix)
        return len(vectors), float(region.contains(vectors).sum())

    return get_total
