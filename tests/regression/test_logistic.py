import json

import numpy as np
import pandas as pd
import pytest
from firthmodels import FirthLogisticRegression
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit

from dosevox import DosevoxError
from dosevox.regression.logistic import Likelihood, independent_columns, logistic_regression
from dosevox.regression.logistic_profile import profile


def case(reference, name, block):
    table = pd.read_csv(reference / f"{name}.csv")
    r = json.loads((reference / f"{name}.json").read_text())[block]
    x = table[r["terms"][1:]]
    return ((x - x.mean()) / x.std() if name == "dvh105" else x).to_numpy(float), table.y, r


def cohort(seed, patients=60):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(patients, 3))
    return x, (rng.random(patients) < expit(x[:, 0] - 0.5)) * 1.0


@pytest.mark.parametrize("name", ["birthwt", "dvh105"])
def test_plain_fit_matches_glm(reference, name):
    x, y, r = case(reference, name, "glm")
    result = profile(x, y, firth=False)
    fit = result.fit
    assert fit.coefficients == pytest.approx(r["coef"], abs=1e-7)
    assert fit.standard_errors == pytest.approx(r["se"], abs=1e-6)
    assert result.p == pytest.approx(r["p_wald"], abs=1e-6)
    assert fit.fitted == pytest.approx(r["fitted"], abs=1e-7)
    assert fit.log_likelihood == pytest.approx(r["loglik"], abs=1e-9)
    assert 2 * (len(r["coef"]) - fit.log_likelihood) == pytest.approx(r["aic"])
    assert -2 * logistic_regression(None, y).log_likelihood == pytest.approx(r["null_deviance"])


@pytest.mark.parametrize(
    ("name", "block"),
    [
        ("birthwt", "logistf"),
        ("dvh105", "logistf"),
        ("dvh105", "logistf_on_selected"),
        ("separated", "logistf"),
        ("separated", "logistf_dose_only"),
    ],
)
def test_firth_matches_logistf(reference, name, block):
    x, y, r = case(reference, name, block)
    result = profile(x, y, firth=True)
    fit = result.fit
    assert fit.coefficients == pytest.approx(r["coef"], abs=1e-6)
    assert fit.standard_errors == pytest.approx(r["se"], abs=1e-5)
    assert fit.fitted == pytest.approx(r["fitted"], abs=1e-6)
    assert fit.log_likelihood == pytest.approx(r["penalized_loglik"], abs=1e-8)
    assert result.lower == pytest.approx(r.get("ci_lower_checked", r["ci_lower"]), abs=1e-5)
    assert result.upper == pytest.approx(r.get("ci_upper_checked", r["ci_upper"]), abs=1e-5)
    assert result.p == pytest.approx(r["p_plr"], rel=1e-5)
    design = np.column_stack([np.ones(len(y)), x])
    fisher = (design.T * fit.fitted * (1 - fit.fitted)) @ design
    assert np.linalg.inv(fisher).diagonal() ** 0.5 == pytest.approx(r["se_plain_fisher"], abs=1e-5)
    likelihood = Likelihood(design, y.to_numpy(float), firth=True)
    null, _ = likelihood.maximise(np.zeros(design.shape[1]), free=slice(1))
    assert null.value == pytest.approx(r["penalized_loglik_null"], abs=1e-8)


def test_firth_on_a_two_by_two_table_adds_a_half_to_each_cell():
    x, y = np.repeat([0, 0, 1, 1], [9, 3, 0, 7]), np.repeat([0, 1, 0, 1], [9, 3, 0, 7])
    expected = np.log([3.5 / 9.5, 7.5 / 0.5 * 9.5 / 3.5])
    assert logistic_regression(x, y, firth=True).coefficients == pytest.approx(expected)
    assert logistic_regression(x, y).separated


def test_complete_separation_is_diagnosed(reference):
    table = pd.read_csv(reference / "separated.csv")
    fit = logistic_regression(table[["dose", "chemo"]], table.y)
    assert fit.separated
    assert fit.fitted == pytest.approx(table.y, abs=1e-8)


@pytest.mark.parametrize("patients", [40, 900])
@pytest.mark.slow  # The peer compiles its kernels.
def test_firth_matches_firthmodels(patients):
    x, y = cohort(1, patients)
    peer = FirthLogisticRegression().fit(x, y)
    ours = logistic_regression(x, y, firth=True).coefficients
    assert ours == pytest.approx([peer.intercept_, *peer.coef_], abs=1e-4)


def test_plain_limits_lower_the_likelihood_by_half_the_critical_value():
    x, y = cohort(2)
    result, design = profile(x, y, firth=False), np.column_stack([np.ones(len(y)), x])

    def loss(others, term, value):
        eta = design @ np.insert(others, term, value)
        return (np.logaddexp(0, eta) - y * eta).sum()

    for term in range(4):
        for value in (result.lower[term], result.upper[term]):
            least = minimize(loss, np.zeros(3), args=(term, value)).fun
            assert least + result.fit.log_likelihood == pytest.approx(3.841459 / 2, abs=1e-5)


@given(st.integers(0, 1000), st.booleans())
def test_units_change_nothing_else(seed, firth):
    x, y = cohort(seed)
    scale = np.array([1e4, 1e-5, 1])
    one = logistic_regression(x, y, firth=firth)
    two = logistic_regression((x + 1000) * scale, y, firth=firth)
    assert two.coefficients[1:] * scale == pytest.approx(one.coefficients[1:], abs=1e-7)
    assert two.fitted == pytest.approx(one.fitted, abs=1e-7)


def test_dependent_columns_are_found():
    x, y = cohort(3)
    wide = np.column_stack([x[:, 0], np.full(60, 0.1), x[:, 1], x[:, 0] - x[:, 1] + 3, x[:, 2]])
    assert independent_columns(wide).tolist() == [0, 2, 4]
    with pytest.raises(DosevoxError, match="constant"):
        logistic_regression(wide, y)


@pytest.mark.parametrize("y", [[0, 0, 0], [0, 1, 2], [0, 1, np.nan], ["a", "b", "a"]])
def test_bad_outcomes_are_refused(y):
    with pytest.raises(DosevoxError):
        logistic_regression([1, 2, 3], y)
