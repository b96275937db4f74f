import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import tfce as peer
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dosevox as dv
from dosevox.inference.design import build_design
from dosevox.inference.methods import METHODS, PERMUTED_METHODS
from dosevox.inference.null import null_maxima
from dosevox.inference.options import InferenceOptions
from dosevox.inference.permutations import plan_shuffles
from dosevox.inference.phantom import lung_cohort
from dosevox.inference.prepared import prepare
from dosevox.inference.result import conclude
from tests.inference.twins import as_map, plain_clusters, plain_t, shuffled_rows, smooth_cohort

SIGNS = {"two-sided": (1, -1), "greater": (1,), "less": (-1,)}


@pytest.mark.parametrize("alternative", SIGNS)
def test_t_and_uncorrected_match_scipy(alternative):
    doses, mask, y = smooth_cohort()
    doses[y == 1, :200] *= 2
    test = dv.permutation_test(doses, y, mask=mask, methods="uncorrected", alternative=alternative)
    expected = stats.ttest_ind(
        *(doses[y == k].astype(float) for k in (1, 0)), alternative=alternative
    )
    np.testing.assert_allclose(test.t[mask], expected.statistic, atol=2e-5)
    np.testing.assert_allclose(test["uncorrected"].p[mask], expected.pvalue, rtol=1e-4)
    assert np.isnan(test.t[~mask]).all()
    assert test["uncorrected"].global_p is None


@pytest.mark.parametrize("alternative", SIGNS)
def test_fdr_adjusts_each_voxels_permutation_p(alternative):
    doses, mask, y = smooth_cohort()
    doses[y == 1, :200] *= 2
    rows = shuffled_rows(len(y), 199)
    test = dv.permutation_test(
        doses, y, mask=mask, methods="fdr", alternative=alternative, permutations=rows
    )
    exact = doses.astype(float)
    t = np.array([stats.ttest_ind(exact[row == 1], exact[row == 0])[0] for row in (y, *y[rows])])
    sizes = np.max([sign * t for sign in SIGNS[alternative]], axis=0)
    adjusted = stats.false_discovery_control((sizes >= sizes[0] - 1e-9).mean(axis=0))
    np.testing.assert_allclose(test["fdr"].p[mask], adjusted, rtol=0.01)
    assert test["fdr"].global_p == pytest.approx(adjusted.min())


def test_continuous_t_with_covariates_and_strata_matches_statsmodels():
    doses, mask, _ = smooth_cohort(40)
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"age": rng.normal(60, 9, 40), "site": rng.choice(list("abc"), 40)})
    centre = rng.choice(["X", "Y"], 40)
    y = 0.3 * table["age"] + doses[:, 5] + rng.normal(size=40)
    test = dv.permutation_test(doses, y, mask=mask, covariates=table, strata=centre, methods="fdr")
    x = pd.get_dummies(table.assign(centre=centre), drop_first=True).to_numpy(float)
    for voxel in (0, 5, 300):
        fit = sm.OLS(y.to_numpy(), sm.add_constant(np.column_stack([x, doses[:, voxel]]))).fit()
        assert test.t[mask][voxel] == pytest.approx(fit.tvalues[-1], rel=1e-4)


@pytest.mark.parametrize("alternative", SIGNS)
@pytest.mark.parametrize(
    "design", ["few events", "most events", "continuous", "covariates", "partial"]
)
def test_null_maxima_match_plain_maps(design, alternative):
    doses, mask, y = smooth_cohort(24, (5, 6, 17))
    rng = np.random.default_rng(2)
    covariates, nuisance = None, np.ones((24, 1))
    y = {"few events": y, "most events": 1 - y}.get(design, rng.normal(size=24))
    if design in ("covariates", "partial"):
        covariates = np.column_stack([rng.normal(size=24), np.arange(24) < 2])
        nuisance = np.column_stack([nuisance, covariates])
    if design == "partial":
        doses[:2, :90] = doses[5, 50:200] = doses[7, 150::3] = np.nan
    rows = shuffled_rows(24, 7)
    test = dv.permutation_test(
        doses,
        y,
        mask=mask,
        covariates=covariates,
        permutations=rows,
        methods=PERMUTED_METHODS,
        alternative=alternative,
        min_coverage=0.8,
        cluster_p=0.05,
    )
    np.testing.assert_allclose(test.t[mask], plain_t(doses, y, nuisance), atol=2e-5)
    residuals = y - nuisance @ np.linalg.lstsq(nuisance, y)[0]
    floor = stats.t.isf(0.05 / len(SIGNS[alternative]), 23 - nuisance.shape[1])
    for b, row in enumerate(rows):
        t = as_map(plain_t(doses, residuals[row], nuisance), mask)
        scores = t, peer.tfce(t, connectivity=6), *plain_clusters(t, floor)
        for method, score in zip(PERMUTED_METHODS, scores, strict=True):
            expected = max((sign * score[mask]).max() for sign in SIGNS[alternative])
            assert test[method].null_max[b] == pytest.approx(expected, rel=3e-5, abs=1e-5)


@pytest.mark.parametrize("alternative", SIGNS)
@pytest.mark.parametrize("events", [3, 4])
def test_small_cases_match_brute_force(events, alternative):
    doses, mask, _ = smooth_cohort(8, (4, 4, 5))
    y = np.arange(8) < events
    doses[y, :20] += 15
    test = dv.permutation_test(doses, y, mask=mask, alternative=alternative)
    groups = [np.isin(np.arange(8), c) for c in itertools.combinations(range(8), events)]
    assert test.enumerated
    assert test.permutations == len(groups)
    ts = [stats.ttest_ind(doses[g].astype(float), doses[~g].astype(float))[0] for g in groups]
    enhanced = [peer.tfce(as_map(t, mask), connectivity=6)[mask] for t in ts]
    for method, scores in (("max_t", np.array(ts)), ("tfce", np.array(enhanced))):
        sizes = np.max([sign * scores for sign in SIGNS[alternative]], axis=0)
        null = sizes.max(axis=1)
        p = (null[:, None] >= sizes[0] - 1e-9).mean(axis=0)
        np.testing.assert_allclose(np.sort(test[method].null_max), np.sort(null), rtol=1e-4)
        np.testing.assert_allclose(test[method].p[mask], p)
        assert test[method].global_p_interval == (p.min(), p.min())


def test_p_threshold_interval_and_regions():
    doses, mask, y = smooth_cohort(45)
    doses[y == 1, :60] *= 3
    doses[y == 0, -60:] *= 4
    test = dv.permutation_test(doses, y, mask=mask, methods=METHODS, permutations=399)
    for method in PERMUTED_METHODS:
        found = test[method]
        size = abs(found.score[mask])
        beaten = (found.null_max[:, None] >= size).sum(axis=0)
        np.testing.assert_allclose(found.p[mask], (beaten + 1) / 400)
        assert found.global_p == np.nanmin(found.p)
        interval = stats.binomtest(int(beaten.min()), 399).proportion_ci()
        assert found.global_p_interval == pytest.approx(tuple(interval))
        assert np.array_equal((found.region | found.region_less)[mask], size > found.threshold)
    for found in test.values():
        assert found.region[mask][:60].mean() > 0.3 > found.region[mask][-60:].mean()
        assert found.region_less[mask][-60:].mean() > 0.3 > found.region_less[mask][:60].mean()
    assert list(test.null_table()) == list(PERMUTED_METHODS)
    assert "global p = 0.0025" in repr(test)
    greater = dv.permutation_test(doses, y, mask=mask, alternative="greater", permutations=99)
    assert not greater["tfce"].region_less.any()


@given(
    seed=st.integers(0, 1000),
    voxels=st.sampled_from([40, 3000, 40_000]),
    noise=st.sampled_from([0, 0.02, 5]),
    rounded=st.booleans(),
    patients=st.sampled_from([25, 131]),
    cut=st.booleans(),
    design=st.sampled_from(["binary", "strata", "continuous", "covariate"]),
    alternative=st.sampled_from(list(SIGNS)),
)
def test_screened_maximum_is_the_full_maps(
    seed, voxels, noise, rounded, patients, cut, design, alternative
):
    rng = np.random.default_rng(seed)
    doses, mask = lung_cohort(patients, voxels * 25 // patients, seed=seed)
    doses *= 1 + noise * rng.standard_normal(doses.shape, np.float32)
    for row in rng.choice(patients, 4 * cut):
        doses[row, rng.integers(doses.shape[1] // 4, doses.shape[1]) :] = np.nan
    keywords = {
        "doses": np.round(doses / 10) if rounded else doses,
        "outcome": rng.normal(size=patients) if design == "continuous" else np.arange(patients) < 9,
        "mask": mask,
        "strata": np.arange(patients) % 2 if design == "strata" else None,
        "covariates": doses[:, 0] + rng.normal(size=patients) if design == "covariate" else None,
        "alternative": alternative,
        "permutations": 100,
    }
    screened = dv.permutation_test(methods="max_t", **keywords)
    whole = dv.permutation_test(methods=["max_t", "cluster_extent"], **keywords)
    assert np.array_equal(screened["max_t"].null_max, whole["max_t"].null_max)


@pytest.mark.parametrize("methods", [["max_t"], METHODS])
def test_bits_depend_neither_on_threads_nor_on_blocks(methods):
    doses, mask = lung_cohort(90, 50_000)
    rng = np.random.default_rng(0)
    y, age = rng.random(90) < 0.3, rng.normal(size=90)
    keywords = {"mask": mask, "covariates": age, "methods": methods, "permutations": 270}
    one = dv.permutation_test(doses, y, n_jobs=1, **keywords)
    three = dv.permutation_test(doses, y, n_jobs=3, **keywords)

    design, options = build_design(y, covariates=age), InferenceOptions(methods)
    shuffles = pickle.loads(pickle.dumps(plan_shuffles(design, 270)))
    prepared = prepare(doses, design, mask=mask)
    ranges = itertools.pairwise([0, 1, 8, 250, 263, 270])
    blocks = [null_maxima(prepared, shuffles, options, *block) for block in ranges]
    null = {method: np.concatenate([block[method] for block in blocks]) for method in blocks[0]}
    for other in (three, conclude(prepared, shuffles, options, null)):
        for method in methods:
            for part in ("score", "p", "null_max"):
                np.testing.assert_equal(getattr(other[method], part), getattr(one[method], part))


def test_every_form_of_the_doses_gives_the_same_bits(tmp_path):
    doses, mask, y = smooth_cohort()
    rows = np.random.default_rng(0).integers(0, 30, 30)
    np.save(tmp_path / "doses.npy", doses)
    stored = np.load(tmp_path / "doses.npy", mmap_mode="r")
    whole = np.full((30, *mask.shape), np.nan, np.float32)
    whole[:, mask] = doses[rows]
    forms = [
        (stored, rows),
        (whole, None),
        (whole.astype(float), None),
        (np.asfortranarray(whole), None),
        (list(whole), None),
        (np.asfortranarray(doses), rows),
    ]
    expected = dv.permutation_test(doses[rows], y[rows], mask=mask, permutations=30)
    for form, chosen in forms:
        before = np.copy(form)
        test = dv.permutation_test(form, y[rows], mask=mask * 7, rows=chosen, permutations=30)
        np.testing.assert_equal(test.t, expected.t)
        np.testing.assert_equal(test["tfce"].null_max, expected["tfce"].null_max)
        np.testing.assert_equal(np.asarray(form), before)
    prepared = prepare(stored, build_design(y[rows]), mask=mask, rows=rows)
    assert np.shares_memory(prepared.matrix.doses, stored)


@pytest.mark.parametrize("methods", [["max_t"], ["max_t", "tfce"]])
def test_constant_and_uncovered_voxels_are_left_out_and_counted(methods):
    doses, mask, y = smooth_cohort()
    doses[:, :5], doses[:, 5:9], doses[3, 20:27], doses[:, 30] = 0, 60.1, np.nan, np.nan
    keywords = {"methods": methods, "permutations": 40, "min_coverage": 1}
    test = dv.permutation_test(doses, y, mask=mask, **keywords)
    assert (test.constant_voxels, test.uncovered_voxels) == (9, 8)
    assert test.tested_voxels == mask.sum() - 17 == np.isfinite(test.t).sum()
    assert test.coverage[mask][[0, 20, 30]] == pytest.approx([1, 29 / 30, 0])
    rest = dv.permutation_test(doses[:, test.tested[mask]], y, mask=test.tested, **keywords)
    for method in methods:
        np.testing.assert_equal(test[method].null_max, rest[method].null_max)
        np.testing.assert_equal(test[method].p, rest[method].p)


def test_partial_coverage_tests_each_voxel_on_its_own_patients():
    doses, mask, y = smooth_cohort()
    doses[:6, :100] = doses[6, :10] = np.nan
    doses[6:, 50] = 7
    test = dv.permutation_test(doses, y, mask=mask, min_coverage=0.8, methods="uncorrected")
    assert (test.constant_voxels, test.uncovered_voxels) == (1, 10)
    kept = doses[:, test.tested[mask]].astype(float)
    expected = stats.ttest_ind(kept[y == 1], kept[y == 0], nan_policy="omit")
    np.testing.assert_allclose(test.t[test.tested], expected.statistic, atol=2e-5)
    np.testing.assert_allclose(test["uncorrected"].p[test.tested], expected.pvalue, rtol=1e-4)


def test_a_large_offset_and_a_perfect_fit_stay_accurate():
    doses, mask, y = smooth_cohort()
    doses = 70 + doses / 1000
    doses[:, 0] = 60 * y
    test = dv.permutation_test(doses, y, mask=mask, permutations=99)
    np.testing.assert_allclose(test.t[mask][1:], plain_t(doses[:, 1:], y), atol=2e-5)
    assert 1000 < test.t[mask][0] < np.inf
    assert test["max_t"].p[mask][0] == test["tfce"].p[mask][0] == 0.01
    for found in test.values():  # Its rounding does not blunt the other voxels' p.
        beaten = (found.null_max[:, None] >= abs(found.score[mask])).sum(axis=0)
        np.testing.assert_allclose(found.p[mask], (beaten + 1) / 100)


def test_a_table_of_nullable_doses_is_read_with_its_gaps():
    doses, y = np.random.default_rng(0).integers(1, 60, (20, 6)), np.arange(20) % 2
    table = pd.DataFrame(doses).astype("Int64")
    table.iloc[3, 5] = pd.NA
    t = dv.permutation_test(table, y, mask=np.ones(6, bool), permutations=20, min_coverage=1).t
    expected = stats.ttest_ind(doses[y == 1], doses[y == 0]).statistic
    np.testing.assert_allclose(t, [*expected[:5], np.nan], atol=1e-5)
