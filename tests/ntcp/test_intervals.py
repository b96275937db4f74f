"""The limits of one patient's prediction."""

import numpy as np
import pytest
import statsmodels.api as sm

import dosevox as dv
from tests.ntcp.cohorts import clinical, every_outcome

NAMES = ["dose_gy", "age"]


def test_logistic_and_linear_limits_are_those_of_statsmodels():
    table = every_outcome()
    x = sm.add_constant(table[NAMES].astype(float))
    ours = dv.fit_logistic(table, outcome="y", predictors=NAMES, firth=False)
    theirs = sm.GLM(table.y, x, sm.families.Binomial()).fit(tol=1e-12).get_prediction(x)
    assert pytest.approx(theirs.conf_int(), abs=1e-6) == ours.interval(table).T
    ours = dv.fit_linear(table, outcome="scale", predictors=NAMES)
    theirs = sm.OLS(table.scale, x).fit().get_prediction(x)
    assert pytest.approx(theirs.conf_int()) == ours.interval(table).T


def test_cox_and_ordinal_limits_hold_the_true_risk():
    patient, held = {"dose_gy": 45.0}, []
    for seed in range(60):
        table = every_outcome(120, seed)
        cox = dv.fit_cox(table, time="months", event="died", predictors=["dose_gy"])
        ordinal = dv.fit_ordinal(table, outcome="grade", predictors=["dose_gy"])
        truths = -np.expm1(-12 * np.exp(0.04 * 45) / 80), 1 / (1 + np.exp(3 - 0.08 * 45))
        limits = cox.interval(patient, horizon=12), ordinal.interval(patient, grade=2)
        held.append([low < truth < high for truth, (low, high) in zip(truths, limits, strict=True)])
    assert np.mean(held, axis=0) == pytest.approx([0.94, 0.94], abs=0.06)


def test_draws_agree_with_the_limits_and_survive_the_file(tmp_path):
    table = clinical()
    dv.fit_logistic(table, outcome="y", predictors=[*NAMES, "stage"]).save(tmp_path / "m.json")
    model = dv.load_model(tmp_path / "m.json")
    drawn = np.percentile(model.draws(table), [2.5, 97.5], axis=0)
    assert drawn == pytest.approx(model.interval(table), abs=0.04)


def test_a_published_model_has_no_limits():
    patient = {"oesophagus_Dmean": 30, "concurrent_chemotherapy": 1}
    assert np.isnan(dv.load_model("huang_2012").interval(patient)).all()
