"""Groups failed dialogs by what their customers said, each as a region that History can list."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from turnwatch_core.vectors import Floats
from turnwatch_inference.meaning.grouping import group_by_meaning
from turnwatch_storage.insights import FailedSubject
from turnwatch_storage.subject_regions import SubjectRegion

SAMPLE_SIZE = 2000
_MAX_GROUPS = 8
_MIN_GROUP_SIZE = 3
_MAX_EXAMPLES = 20


class ProposedGroup(NamedTuple):
    region: SubjectRegion
    example_keys: list[tuple[int, str]]  # episode and dialog id, the most typical first


def iter_groups(sample: Sequence[FailedSubject]) -> Iterator[ProposedGroup]:
    """Only the vectors of the sample's most common encoder can be compared, and are grouped."""
    encoder_ids = [subject.encoder_id for subject in sample]
    encoder_id = max(sorted(set(encoder_ids)), key=encoder_ids.count, default="")
    subjects = [subject for subject in sample if subject.encoder_id == encoder_id]
    vectors = np.array([subject.vector for subject in subjects], np.float32)
    for group in group_by_meaning(vectors, _MIN_GROUP_SIZE)[:_MAX_GROUPS]:
        direction = _find_direction(vectors, group.members)
        projections = vectors @ direction
        min_projection = _fit_boundary(projections, group.members)
        inside = group.members[projections[group.members] >= min_projection]
        yield ProposedGroup(
            SubjectRegion(encoder_id, direction.tobytes(), min_projection),
            [subjects[index][:2] for index in inside[:_MAX_EXAMPLES]],
        )


def _find_direction(vectors: Floats, members: NDArray[np.intp]) -> NDArray[np.int8]:
    """From the mean of all vectors to that of the members, or from 0 if all are members."""
    direction = vectors[members].mean(0) - (vectors.mean(0) if len(members) < len(vectors) else 0)
    scaled: NDArray[np.int8] = np.rint(127 * direction / (abs(direction).max() or 1)).astype(
        np.int8
    )
    return scaled


def _fit_boundary(projections: Floats, members: NDArray[np.intp]) -> float:
    """The projection above which the vectors best match `members`, by F1."""
    order = np.argsort(-projections, kind="stable")
    member_counts = np.isin(order, members).cumsum()
    last = int(np.argmax(member_counts / (np.arange(1, len(order) + 1) + len(members))))
    lowest = float(projections[order[last]])
    # The margin is wider than the rounding by which ClickHouse's projection can differ.
    margin = 0.01
    below = projections[projections < lowest - 2 * margin]
    return (lowest + float(below.max())) / 2 if len(below) else lowest - margin
