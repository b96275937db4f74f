import numpy as np
import pytest
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import dosevox as dv
from dosevox.regression.logistic import logistic_regression
from dosevox.regression.ordinal import grade_risks, ordinal_regression

RNG = np.random.default_rng(0)
X = RNG.normal([60, 2], [10, 1], (120, 2))
GRADES = np.digitize(X @ [0.08, -0.6] + RNG.logistic(size=120), [3, 4.2, 5.5])


def peer(x, grades):
    return OrderedModel(grades, x, distr="logit").fit(method="newton", maxiter=100, disp=False)


def test_the_fit_agrees_with_statsmodels():
    fit, expected = ordinal_regression(X, GRADES), peer(X, GRADES)
    np.testing.assert_allclose(fit.coefficients, expected.params[:2], rtol=1e-6)
    np.testing.assert_allclose(fit.standard_errors, expected.bse[:2], rtol=1e-3)
    np.testing.assert_allclose(fit.covariance[0, 0], expected.bse[2] ** 2, rtol=1e-3)
    np.testing.assert_allclose(fit.log_likelihood, expected.llf, rtol=1e-10)
    risks = grade_risks(fit.intercepts, fit.linear_predictor)
    np.testing.assert_allclose(risks, expected.predict(X), atol=1e-7)
    np.testing.assert_allclose(fit.residuals @ X, 0, atol=1e-5)


def test_two_grades_are_a_logistic_regression():
    fit, expected = ordinal_regression(X, GRADES > 1), logistic_regression(X, GRADES > 1)
    np.testing.assert_allclose(np.r_[fit.intercepts, fit.coefficients], expected.coefficients)
    np.testing.assert_allclose(fit.covariance, expected.covariance, rtol=1e-6)


def test_without_predictors_the_residuals_are_midranks():
    expected = (2 * stats.rankdata(GRADES) - 1) / len(GRADES) - 1
    np.testing.assert_allclose(ordinal_regression(None, GRADES**3).residuals, expected)


def test_an_offset_holds_a_coefficient():
    full = ordinal_regression(X, GRADES)
    held = ordinal_regression(X[:, 1], GRADES, offset=X[:, 0] * full.coefficients[0])
    np.testing.assert_allclose(held.intercepts, full.intercepts, rtol=1e-6)
    np.testing.assert_allclose(held.linear_predictor, full.linear_predictor, rtol=1e-6)


def test_a_ridge_keeps_a_separated_fit_finite():
    x = GRADES + X[:, 1] / 100
    assert ordinal_regression(x, GRADES).separated
    fit = ordinal_regression(x, GRADES, ridge=2)
    assert not fit.separated
    assert fit.residuals @ x == pytest.approx(2 * fit.coefficients[0] * x.var())


def test_effect_maps_agree_with_statsmodels_also_where_dose_is_unknown():
    rng = np.random.default_rng(1)
    doses = rng.gamma(4, 5, (120, 3)) + 2 * GRADES[:, None]
    doses[:20, 1] = doses[GRADES == 2, 2] = np.nan
    centre = np.arange(120) % 2
    design = {"covariates": X, "strata": centre, "ordinal": True, "min_coverage": 0.5}
    ratios = dv.dose_effects(doses, GRADES, mask=np.ones(3), **design)["odds_ratio"]
    for dose, ratio, tolerance in zip(doses.T, ratios, (1e-6, 1e-6, 1e-4), strict=True):
        known = ~np.isnan(dose)
        expected = peer(np.column_stack([dose, X, centre])[known], GRADES[known]).params[0]
        assert ratio == pytest.approx(np.exp(expected), rel=tolerance)


def test_the_voxel_test_correlates_dose_with_ranks():
    test = dv.permutation_test(X, GRADES, mask=np.ones(2), ordinal=True, permutations=99)
    r = np.array([stats.pearsonr(x, stats.rankdata(GRADES))[0] for x in X.T])
    assert test.kind == "ordinal"
    np.testing.assert_allclose(test.t, r * np.sqrt(118 / (1 - r * r)), rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outcome": np.where(GRADES == 2, 3, GRADES)}, "No patient has grade 2"),
        ({"outcome": np.ones(120)}, "only one value"),
        ({"outcome": X[:, 0]}, "120 different values"),
        ({"outcome": np.array(["none", "mild", "bad", "worse"])[GRADES]}, "numbers"),
        ({"time": X[:, 0]}, "cannot be ordinal and have a time"),
        ({"continuous": True}, "more than one of"),
    ],
)
def test_bad_grades_name_their_cause(change, message):
    with pytest.raises(dv.DosevoxError, match=message):
        dv.permutation_test(X, **{"outcome": GRADES, **change}, mask=np.ones(2), ordinal=True)
