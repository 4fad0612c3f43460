"""Groups sentence vectors by meaning, whatever their width and scale."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage

from turnwatch_core.vectors import Floats

_MAX_CLUSTERED_VECTORS = 2000  # linkage is quadratic, so further vectors join the nearest group
# Groups merge while their mean cosine distance is below this. Vectors are centred first, so
# that two unrelated ones are at a distance near 1 under any encoder.
_MAX_DISTANCE = 0.7


class Group(NamedTuple):
    members: NDArray[np.intp]  # indices of vectors, the most typical first


def group_by_meaning(vectors: Floats, min_size: int = 5) -> list[Group]:
    """The groups of at least `min_size` rows of `vectors`, largest first. Deterministic."""
    if len(vectors) < max(min_size, 2):
        return []
    centred = normalize_rows(vectors - vectors.mean(0))
    sample = np.linspace(0, len(vectors) - 1, min(len(vectors), _MAX_CLUSTERED_VECTORS), dtype=int)
    distances = 1 - (centred[sample] @ centred[sample].T)[np.triu_indices(len(sample), 1)]
    if not vectors.std(0).any():
        distances[:] = 0
    sample_labels = fcluster(linkage(distances.clip(0), "average"), _MAX_DISTANCE, "distance") - 1
    means = np.array(
        [centred[sample[sample_labels == label]].mean(0) for label in np.unique(sample_labels)]
    )
    similarities = centred @ means.T
    labels = np.where(similarities.max(1) > 1 - _MAX_DISTANCE, similarities.argmax(1), -1)
    labels[sample] = sample_labels
    groups = []
    for label in range(len(means)):
        members = np.flatnonzero(labels == label)
        if len(members) >= min_size:
            groups.append(Group(members[np.argsort(-similarities[members, label], kind="stable")]))
    return sorted(groups, key=lambda group: -len(group.members))


def normalize_rows(vectors: Floats) -> Floats:
    normalized: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-6)
    return normalized
