"""Dose-response curves, against closed forms, peers and known truths."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit

import dosevox as dv
from tests.ntcp.cohorts import every_outcome

TABLE = every_outcome(300)
KINDS = {
    "binary": {"outcome": "y"},
    "ordinal": {"outcome": "grade", "ordinal": True, "grade": 2},
    "survival": {"outcome": "died", "time": "months", "horizon": 12},
}


def test_the_figures_are_the_closed_forms():
    options = {"outcome": "y", "dose": "dose_gy", "covariates": ["chemo"], "at": {"Chemo": "yes"}}
    found = dv.dose_response(TABLE, **options)
    model = dv.fit_logistic(TABLE, outcome="y", predictors=["dose_gy", "chemo"])
    a, b, c = model.coefficients.estimate
    assert found.d50.dose == pytest.approx(-(a + c) / b, rel=1e-5)
    assert found.gamma50.value == pytest.approx(-(a + c) / 4, rel=1e-4)
    assert found.gamma50.lower < found.gamma50.value < found.gamma50.upper
    _, dose, lower, upper, _ = found.constraint(0.2)
    assert dose == pytest.approx((logit(0.2) - a - c) / b, rel=1e-4)
    limits = model.interval(found.fitted.rows([upper, lower]))
    assert limits.diagonal() == pytest.approx([0.2, 0.2], abs=1e-5)
    crude = dv.fit_logistic(TABLE, outcome="y", predictors=["dose_gy"])
    expected = [each.odds_ratios.loc["dose_gy"].to_numpy() for each in (crude, model)]
    assert found.ratios.loc[["crude", "adjusted"]].to_numpy() == pytest.approx(np.array(expected))
    seen = found.observed
    assert seen.patients.min() >= 10 and seen.risk @ seen.patients == pytest.approx(TABLE.y.sum())
    from_model = dv.dose_response(model, at={"chemo": "yes"})
    assert from_model.d50[:4] == pytest.approx(found.d50[:4], rel=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_is_extrapolated(kind, tmp_path):
    found = dv.dose_response(TABLE, dose="dose_gy", risks=[0.001, 0.4, 0.999], **KINDS[kind])
    low, inside, high = found.constraints.itertuples()
    assert np.isnan([low.dose, high.dose]).all() and "lowest" in low.remark
    assert inside.lower < inside.dose < inside.upper
    assert TABLE.dose_gy.min() <= found.curve.dose.min()
    assert found.curve.dose.max() <= TABLE.dose_gy.max()
    stored = dv.DoseResponse.from_summary(found.summary())
    assert stored.constraint(0.4) == found.constraint(0.4)


def test_the_spline_check_is_a_likelihood_ratio_test_that_finds_a_bend():
    from dosevox.clinical.terms import spline_basis, spline_knots

    doses, rng = TABLE.dose_gy.to_numpy(), np.random.default_rng(1)
    bent = TABLE.assign(y=rng.random(300) < expit(np.maximum(doses - 42, 0) / 2 - 1.5))
    found = dv.dose_response(bent, outcome="y", dose="dose_gy")
    x = sm.add_constant(spline_basis(doses, spline_knots(doses, 4)))
    gain = sm.Logit(bent.y, x).fit(disp=0).llf - sm.Logit(bent.y, x[:, :2]).fit(disp=0).llf
    assert found.shape_p == pytest.approx(np.exp(-gain), rel=1e-4) and found.shape_p < 0.001


def test_a_falling_risk_gives_no_constraint():
    found = dv.dose_response(TABLE.assign(y=1 - TABLE.y), outcome="y", dose="dose_gy")
    assert np.isnan(found.d50.dose) and "does not rise" in found.d50.remark


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"sex": "male"}}, "no covariate"),
        ({"covariates": ["age"], "at": {"age": 900}}, "far outside"),
        ({"risks": [20]}, "share"),
        ({"horizon": 3}, "time to event"),
        ({"dose": "stage"}, "categories"),
        ({"outcome": None}, "outcome's column"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(dv.DosevoxError, match=message):
        dv.dose_response(TABLE, **{"outcome": "y", "dose": "dose_gy"} | options)
