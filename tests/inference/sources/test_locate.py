import numpy as np
import pytest
from scipy import ndimage

import dosevox as dv

SHAPE = (20, 12, 12)
GRID = dv.Grid.aligned(SHAPE, 5.0)
MASK = np.ones(SHAPE, bool)
HERE, THERE = (4, 6, 6), (15, 5, 6)


def ball(centre, radius=2.1):
    return radius >= np.linalg.norm(np.indices(SHAPE).T - centre, axis=-1).T


def standard(values):
    return (values - values.mean()) / values.std()


def mean_in(doses, region):
    return standard(doses[:, region].mean(axis=1))


@pytest.fixture(scope="module")
def doses():
    rng = np.random.default_rng(0)
    field = ndimage.gaussian_filter(rng.normal(size=(120, *SHAPE)), (0, 2, 2, 2), mode="wrap")
    return (40 + 8 * field / field.std() + rng.normal(0, 3, (120, 1, 1, 1))).astype(np.float32)


@pytest.fixture
def rng():
    return np.random.default_rng(2)


def locate(doses, outcome, **given):
    return dv.locate_sources(doses, outcome, **{"mask": MASK, "grid": GRID, "n_jobs": 1} | given)


def outcome_of(kind, effect, rng):
    latent = effect + rng.logistic(size=len(effect))
    time = rng.exponential(np.exp(-effect))
    return {
        "binary": {"outcome": latent > 0},
        "continuous": {"outcome": latent},
        "ordinal": {"outcome": np.digitize(latent, [-2, 0, 2]), "ordinal": True},
        "survival": {"outcome": time < 2, "time": np.minimum(time, 2)},
    }[kind]


@pytest.mark.parametrize("kind", ["binary", "continuous", "ordinal", "survival"])
def test_one_source_is_found_with_its_effect(doses, rng, kind):
    truth = ball(HERE)
    found = locate(doses, **outcome_of(kind, 2 * mean_in(doses, truth), rng))
    (source,) = found.sources
    assert source.p < 0.01
    assert source.credible_set[HERE]
    assert source.credible_cc == pytest.approx(source.credible_set.sum() * GRID.voxel_cc)
    assert source.credible_cc < 30
    assert 2 * (source.region & truth).sum() / (source.region.sum() + truth.sum()) > 0.45
    assert source.structures.empty
    assert found.probability[HERE] > 0.6
    assert found.probability[THERE] < 0.01
    per_gy = 2 / doses[:, truth].mean(axis=1).std()
    assert found.weights.sum() == pytest.approx(per_gy, rel=0.35)


def test_two_sources_of_opposite_sign_come_strongest_first(doses, rng):
    outcome = mean_in(doses, ball(HERE)) - 1.6 * mean_in(doses, ball(THERE)) + rng.normal(size=120)
    first, second = locate(doses, outcome).sources
    assert first.credible_set[THERE]
    assert second.credible_set[HERE]
    assert first.slope < 0 < second.slope
    for alternative, centre in (("greater", HERE), ("less", THERE)):
        found = locate(doses, outcome, alternative=alternative)
        assert found.sources[0].region[centre]
        assert (found.weights * (1 if alternative == "greater" else -1) >= 0).all()


def test_a_whole_structure_is_told_from_a_part_of_it(doses, rng):
    organs = {"left": np.indices(SHAPE)[0] < 9, "right": np.indices(SHAPE)[0] > 11}
    noise = rng.normal(size=120)
    (whole,) = locate(doses, 2 * mean_in(doses, organs["left"]) + noise, structures=organs).sources
    assert whole.structures["left"] > 0.9
    assert (whole.region == organs["left"]).all()
    assert whole.shares == pytest.approx(organs["left"] / organs["left"].sum())
    (part,) = locate(doses, 2 * mean_in(doses, ball(HERE)) + noise, structures=organs).sources
    assert part.structures.sum() < 0.05


def test_a_source_that_is_no_ellipsoid_is_not_split_in_two(doses, rng):
    bent = np.zeros(SHAPE, bool)
    bent[3:9, 3:5, 4:8] = bent[3:5, 3:9, 4:8] = True
    (source,) = locate(doses, 5 * mean_in(doses, bent) + rng.normal(size=120)).sources
    assert source.region[bent].mean() > 0.5


def test_a_confounder_is_no_source_once_it_is_adjusted_for(doses, rng):
    stage = mean_in(doses, ball(HERE)) + rng.normal(0, 0.7, 120)
    outcome = 2 * stage + rng.logistic(size=120) > 0
    assert locate(doses, outcome).sources
    found = locate(doses, outcome, covariates={"stage": stage}, strata=np.arange(120) % 3)
    assert found.sources == []
    assert found.probability.shape == found.weights.shape == SHAPE
    assert not found.probability.any()
    assert not found.weights.any()


def test_partial_coverage_and_threads_change_little_and_nothing(doses, rng):
    outcome = 2 * mean_in(doses, ball(HERE)) + rng.normal(size=120)
    cut = doses.copy()
    cut[:10, :6], cut[:60, -2:] = np.nan, np.nan
    one, three = (locate(cut, outcome, min_coverage=0.9, n_jobs=jobs) for jobs in (1, 3))
    assert one.sources[0].credible_set[HERE]
    assert not one.tested[-2:].any()
    assert np.isfinite(one.weights).all()
    np.testing.assert_array_equal(one.weights, three.weights)
    np.testing.assert_array_equal(one.probability, three.probability)


def test_a_higher_level_gives_a_larger_set(doses, rng):
    outcome = mean_in(doses, ball(HERE)) + rng.normal(size=120)
    half, most = (locate(doses, outcome, level=x).sources[0].credible_set for x in (0.5, 0.99))
    assert most[half].all()
    assert half.sum() < most.sum() / 3


def test_a_source_across_a_sheets_seam_is_one(rng):
    field = ndimage.gaussian_filter(rng.normal(size=(100, 20, 30)), (0, 1.5, 1.5), mode="wrap")
    outcome = 2 * standard(field[:, 8:13, [28, 29, 0, 1, 2]].mean(axis=(1, 2)))
    (source,) = dv.locate_sources(
        field,
        outcome + rng.normal(size=100),
        mask=np.ones((20, 30), bool),
        grid=dv.Grid.aligned((20, 30, 1), 3.0),
        periodic=(False, True),
    ).sources
    assert source.region[10, [29, 0, 1]].all()
    assert source.places == 1
    assert not source.touches_edge


def test_a_source_at_the_edge_says_so(doses, rng):
    outcome = 2 * mean_in(doses, ball((0, 6, 6))) + rng.normal(size=120)
    mask = np.indices(SHAPE)[0] < 12
    assert locate(doses, outcome, mask=mask).sources[0].touches_edge


@pytest.mark.parametrize("voxels", [1, 2, 7])
def test_a_mask_of_a_few_voxels(doses, rng, voxels):
    mask = np.zeros(SHAPE, bool)
    mask[3 : 3 + voxels, 6, 6] = True
    outcome = 2 * standard(doses[:, 3, 6, 6]) + rng.normal(size=120)
    (source,) = locate(doses, outcome, mask=mask).sources
    assert source.credible_set[3, 6, 6]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"grid": dv.Grid.aligned((20, 12, 13), 5.0)}, "does not fit the grid"),
        ({"grid": 5.0}, "The grid is a float"),
        ({"structures": {"heart": ~MASK}}, "'heart' is empty"),
        ({"structures": {"heart": MASK[1:]}}, "'heart' has shape"),
        ({"structures": {"heart": ball(THERE)}, "mask": ball(HERE)}, "'heart' is untested"),
        ({"structures": [MASK]}, "The structures are a list"),
        ({"outcome": np.arange(120) < 3}, "too few events.*3 of the 120"),
        ({"outcome": np.arange(120) > 1}, "2 of the 120 patients are free of the event"),
        ({"level": 95}, "level is 95"),
        ({"alternative": "up"}, "alternative"),
    ],
)
def test_bad_input_names_its_cause(doses, given, words):
    with pytest.raises(dv.DosevoxError, match=words):
        locate(doses, **{"outcome": np.arange(120) % 2} | given)
