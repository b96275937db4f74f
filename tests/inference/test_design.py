import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import dosevox as dv
from dosevox.inference.design import build_design
from dosevox.inference.permutations import plan_shuffles
from tests.inference.twins import plain_t, shuffled_rows, smooth_cohort

DOSES, MASK, Y = smooth_cohort(30, (4, 5, 6))
AGE = np.random.default_rng(0).normal(60, 10, 30)
TIME = np.random.default_rng(1).exponential(20, 30)


def changed(values, index, value):
    values = np.array(values, float)
    values[index] = value
    return values


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outcome": changed(Y, 4, np.nan)}, r"outcome are missing \(NaN\).*rows \[4\]"),
        ({"outcome": changed(AGE, 4, np.inf)}, "infinite"),
        ({"outcome": np.ones(30)}, "only one value"),
        ({"outcome": Y + 1}, "never guessed"),
        ({"outcome": np.arange(30) % 4}, "continuous=True"),
        ({"outcome": np.array(["a", "b"])[Y]}, "never guessed"),
        ({"outcome": AGE, "time": TIME}, "never guessed"),
        ({"outcome": Y[:-1]}, "doses of 30 patients, but outcomes of 29"),
        ({"outcome": np.ones((30, 2))}, "one value per patient"),
        ({"outcome": []}, "No patient"),
        ({"outcome": Y * 0, "time": TIME}, "no event"),
        ({"time": -TIME}, "negative"),
        ({"time": changed(TIME, 2, np.nan)}, "time are missing"),
        ({"time": TIME[1:]}, "shape of time"),
        ({"doses": DOSES[:, 1:]}, "shape"),
        ({"doses": DOSES.T}, "shape"),
        ({"doses": [[1, 2], [1]]}, "differ in shape"),
        ({"doses": changed(DOSES, (3, 7), np.inf)}, "infinite or huge values, first in row 3"),
        ({"doses": changed(DOSES, 3, np.nan), "min_coverage": 1}, "unknown in row 3"),
        ({"doses": np.ones_like(DOSES)}, "Every voxel is constant"),
        ({"mask": MASK & False}, "mask is empty"),
        ({"rows": np.arange(1, 31)}, "from 0 to 29"),
        (
            {"covariates": {"age": AGE, "months": 12 * AGE}},
            "collinear: 'months' follows from 'age'",
        ),
        ({"covariates": {"c": AGE > 60}, "strata": AGE > 60}, "follows from the strata"),
        ({"covariates": {"toxic": 1 - Y}}, "'toxic' equals the outcome"),
        ({"covariates": {"toxic": np.array(["no", "yes"])[Y]}}, "equals the outcome"),
        ({"covariates": {"t": TIME}, "time": TIME}, "equals the outcome's time"),
        ({"covariates": Y + AGE / 1000}, "predict the outcome perfectly"),
        ({"covariates": {"a": AGE, "b": TIME}, "outcome": AGE + TIME}, "perfectly"),
        ({"covariates": {"one": np.ones(30)}}, "'one' is constant"),
        ({"covariates": {"site": ["a"] * 30}}, "'site' is constant"),
        ({"covariates": {"age": changed(AGE, 0, np.nan)}}, "covariate 'age' are missing"),
        ({"covariates": AGE[1:]}, "covariates have shape"),
        ({"covariates": DOSES[:, :28]}, "too few"),
        ({"strata": Y}, "allow no shuffle"),
        ({"strata": np.arange(30)}, "allow no shuffle"),
        ({"strata": np.arange(30), "time": TIME}, "allow no shuffle"),
        ({"strata": np.r_[0, 0, Y[2:] + 1], "outcome": np.r_[0, 1, Y[2:]]}, "only 2 distinct"),
        ({"strata": ["a"] * 29 + [None]}, "strata are missing"),
        ({"permutations": 18}, "too few to reach the level 0.05"),
        ({"permutations": 50, "alpha": 0.01}, "at least 99"),
        ({"permutations": 10**7}, "1 to 1,000,000"),
        ({"permutations": 99.5}, "whole number"),
        ({"permutations": shuffled_rows(29, 5)}, "shape"),
        ({"permutations": np.zeros((5, 30), int)}, "not a permutation"),
        ({"permutations": shuffled_rows(30, 5), "strata": AGE > 60}, "between strata"),
        ({"seed": -1}, "seed"),
        ({"methods": ["maxt"]}, "max_t"),
        ({"methods": []}, "max_t"),
        ({"alternative": "both"}, "two-sided"),
        ({"alpha": 5}, "alpha"),
        ({"min_coverage": 80}, "share"),
        ({"n_jobs": 0}, "jobs"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    arguments = {"doses": DOSES, "outcome": Y, "mask": MASK, "permutations": 20} | change
    with pytest.raises(dv.DosevoxError, match=message):
        dv.permutation_test(**arguments)


def test_a_method_that_was_not_run_says_so():
    test = dv.permutation_test(DOSES, Y, mask=MASK, methods="fdr")
    assert "tfce" not in test
    with pytest.raises(dv.DosevoxError, match="not run"):
        test["tfce"]


def test_forms_of_one_design_agree():
    sex = np.array(["F", "M"])[np.arange(30) % 2]
    expected = build_design(Y, covariates=np.column_stack([AGE, sex == "M"]))
    frame = pd.DataFrame({"age": AGE, "sex": sex}, index=np.arange(30)[::-1])
    for outcome in (Y == 1, Y.tolist(), pd.Series(Y, dtype="Int64"), np.array(["no", "Yes"])[Y]):
        for covariates in (
            frame,
            frame.to_dict("list"),
            frame.to_numpy(),
            frame.to_numpy().tolist(),
        ):
            design = build_design(outcome, covariates=covariates)
            assert design.kind == "binary"
            np.testing.assert_allclose(design.residuals, expected.residuals)
    assert build_design(np.arange(30) % 4, continuous=True).kind == "continuous"


def test_null_residuals_take_the_outcomes_place():
    nuisance = sm.add_constant(AGE)
    logistic = sm.GLM(Y, nuisance, sm.families.Binomial()).fit().resid_response
    cox = sm.PHReg(TIME, AGE[:, None], Y).fit()
    risk = np.exp(cox.params[0] * AGE)
    steps = Y / (risk * (TIME[:, None] <= TIME)).sum(axis=1)
    martingale = Y - risk * ((TIME[:, None] >= TIME) @ steps)
    for time, residuals in ((None, logistic), (TIME, martingale)):
        test = dv.permutation_test(DOSES, Y, mask=MASK, covariates=AGE, time=time, methods="fdr")
        np.testing.assert_allclose(test.t[MASK], plain_t(DOSES, residuals, nuisance), atol=1e-5)


def test_binary_outcome_in_strata_is_a_linear_model_with_their_means():
    strata = np.arange(30) % 3
    design = build_design(Y, strata=strata)
    rows = plan_shuffles(design, 19).rows()
    test = dv.permutation_test(DOSES, Y, mask=MASK, strata=strata, permutations=19)
    expected = [abs(plain_t(DOSES, Y[row], np.eye(3)[strata])).max() for row in rows]
    np.testing.assert_allclose(test["max_t"].null_max, expected, rtol=1e-5)


def test_shuffles_stay_in_strata_and_among_like_risks():
    rng = np.random.default_rng(0)
    age, strata = rng.normal(size=112), np.arange(112) % 2
    design = build_design(rng.random(112) < stats.norm.cdf(age), covariates=age, strata=strata)
    rows = plan_shuffles(design, 300).rows()
    assert (np.sort(rows, axis=1) == np.arange(112)).all()
    assert (strata[rows] == strata).all()
    rank = stats.rankdata(age + 100 * strata)
    assert abs(rank[rows] - rank).max() == 13


def test_shuffles_are_uniform_and_follow_the_seed():
    design = build_design(Y)
    rows = plan_shuffles(design, 6000, seed=3).rows()
    assert stats.chisquare(np.bincount(rows[:, 0])).pvalue > 0.001
    assert len(np.unique(rows, axis=0)) == 6000
    assert np.array_equal(rows[240:300], plan_shuffles(design, 300, seed=3).rows(240))
    assert not np.array_equal(rows[:20], plan_shuffles(design, 20, seed=4).rows())


@pytest.mark.parametrize(
    ("outcome", "strata", "distinct"),
    [
        ([0, 1, 0, 1, 1, 0, 0, 0], None, math.comb(8, 3)),
        ([0, 1, 0, 1, 1, 0, 0, 0, 1], list("ababababb"), 4 * 10),
        ([0.5, 1.5, 1.5, 2, 7], None, 60),
    ],
)
def test_enumeration_gives_each_arrangement_once(outcome, strata, distinct):
    shuffles = plan_shuffles(build_design(outcome, strata=strata), 100)
    rows = shuffles.rows()
    assert shuffles.enumerated
    assert len(rows) == len(np.unique(np.array(outcome)[rows], axis=0)) == distinct
    assert (np.sort(rows, axis=1) == np.arange(len(outcome))).all()
    assert not plan_shuffles(shuffles.design, distinct - 1).enumerated
