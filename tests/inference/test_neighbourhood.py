import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import dosevox as dv
from dosevox.inference.methods import PERMUTED_METHODS
from dosevox.inference.neighbourhood import Neighbourhood
from tests.inference.twins import shuffled_rows


def plain_labels(region, around):
    """Compare every cell with every other."""
    cells = np.argwhere(region)
    apart = abs(cells[:, None] - cells)
    apart = np.where(around.periodic, np.minimum(apart, region.shape - apart), apart)
    steps = {6: 1, 18: 2, 26: 3}[around.connectivity]
    touching = (apart.max(axis=2) <= 1) & (apart.sum(axis=2) <= steps)
    for row in itertools.compress((0, len(region) - 1), around.poles):
        touching |= np.outer(cells[:, 0] == row, cells[:, 0] == row)
    return connected_components(touching)[1]


def plain_tfce(values, around):
    scores = np.zeros(values.shape)
    for sign in (1, -1):
        signed, lower = sign * np.nan_to_num(values).astype(float), 0.0
        for height in np.unique(signed[signed > 0]):
            labels = plain_labels(region := signed >= height, around)
            areas = np.bincount(labels, around.sizes[region])[labels]
            scores[region] += sign * areas**0.5 * (height**3 - lower**3) / 3
            lower = height
    return scores


@settings(max_examples=60)
@given(
    shape=st.sampled_from([(9,), (5, 6), (1, 7), (2, 2), (3, 4, 3), (4, 1, 5)]),
    connectivity=st.sampled_from([6, 18, 26]),
    seed=st.integers(0, 1000),
)
def test_scores_and_labels_match_the_plain_twin(shape, connectivity, seed):
    rng = np.random.default_rng(seed)
    values = np.round(rng.normal(size=shape), 1).astype(np.float32)
    values[rng.random(shape) < 0.15] = np.nan
    periodic, poles = tuple(rng.random(len(shape)) < 0.6), tuple(rng.random(2) < 0.4)
    around = Neighbourhood(connectivity, periodic, poles, rng.uniform(0.1, 2, shape))
    keywords = {"periodic": periodic, "poles": poles, "cell_sizes": around.sizes}
    scores = dv.tfce(values, connectivity=connectivity, **keywords)
    np.testing.assert_allclose(np.nan_to_num(scores), plain_tfce(values, around), atol=1e-9)
    if (region := values > 0).any():
        (labels, count), expected = around.label(region), plain_labels(region, around)
        assert count == len(set(zip(labels[region], expected, strict=True))) == expected.max() + 1


def wall(seed=0):
    """A patch that lies across the seam."""
    rng = np.random.default_rng(seed)
    doses, y = rng.normal(30, 3, (30, 8, 12)), np.arange(30) % 2
    doses[:, 2:5, [-2, -1, 0, 1]] += 9 * y[:, None, None]
    return doses, y, rng.uniform(0.5, 1.5, (8, 12))


def test_turning_the_seam_changes_no_score():
    doses, y, areas = wall()
    keywords = {"mask": areas > 0, "methods": PERMUTED_METHODS, "cluster_p": 0.05}
    keywords |= {"periodic": (False, True), "poles": (True, False)}
    keywords["permutations"] = shuffled_rows(30, 40)
    test = dv.permutation_test(doses, y, cell_sizes=areas, **keywords)
    turned = dv.permutation_test(
        np.roll(doses, 5, 2), y, cell_sizes=np.roll(areas, 5, 1), **keywords
    )
    for method in PERMUTED_METHODS:
        np.testing.assert_allclose(turned[method].score, np.roll(test[method].score, 5, 1), 1e-10)
        np.testing.assert_allclose(turned[method].null_max, test[method].null_max, 1e-10)
    cluster = test["cluster_extent"].region
    assert cluster[2:5, [-2, -1, 0, 1]].all()
    assert test["cluster_extent"].observed_max == pytest.approx(areas[cluster].sum())
    floor = test.options.cluster_floor(28)
    assert test["cluster_mass"].observed_max == pytest.approx(
        ((test.t - floor) * areas)[cluster].sum()
    )


def test_the_cluster_table_joins_across_the_seam():
    doses, y, _ = wall()
    grid = dv.Grid.aligned((8, 12, 1), (1, 1, 1))
    keywords = {"mask": np.ones(grid.shape, bool), "methods": "max_t", "permutations": 99}
    for wraps, sizes in ((False, [6, 6]), (True, [12])):
        test = dv.permutation_test(doses[..., None], y, periodic=(False, wraps, False), **keywords)
        assert dv.cluster_table(test, grid)["voxels"].tolist() == sizes


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"periodic": (True,)}, "each axis"),
        ({"periodic": True}, "each axis"),
        ({"periodic": (0, 2)}, "True or False"),
        ({"poles": True}, "first row"),
        ({"cell_sizes": np.ones(3)}, "shape"),
        ({"cell_sizes": np.zeros((2, 3))}, "size that is 0"),
    ],
)
def test_bad_input(keywords, message):
    with pytest.raises(dv.DosevoxError, match=message):
        dv.tfce(np.ones((2, 3)), **keywords)
