import numpy as np
import pytest

from turnwatch_inference.meaning.grouping import group_by_meaning


@pytest.mark.parametrize(("width", "offset", "scale"), [(64, 0, 1), (384, 10, 1), (128, 0, 30)])
def test_groups_are_found_in_any_space_and_past_the_clustered_sample(width, offset, scale):
    rng = np.random.default_rng(0)
    sizes = [1000, 900, 800, 700, 40] if scale > 1 else [60, 50, 40, 30, 3]
    labels = rng.permutation(np.repeat(range(5), sizes))
    vectors = rng.normal(size=(5, width))[labels] + rng.normal(0, 0.5, (len(labels), width))
    groups = group_by_meaning((vectors * scale + offset).astype(np.float32))
    assert [len(group.members) for group in groups] == [size for size in sizes if size >= 5]
    assert all(len(set(labels[group.members])) == 1 for group in groups)


def test_equal_vectors_form_one_group_and_too_few_form_none():
    [group] = group_by_meaning(np.full((9, 8), 0.5, np.float32))
    assert len(group.members) == 9
    assert group_by_meaning(np.ones((1, 8), np.float32), min_size=1) == []
