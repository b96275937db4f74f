import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import dosevox as dv
from dosevox.clinical.outcome import Outcome, read_outcome
from dosevox.ntcp.development.develop import develop_on_folds
from dosevox.ntcp.metrics.ranking import chance_variance, rank_score
from dosevox.ntcp.resampling.folds import repeated_folds
from tests.ntcp.cohorts import clinical

SMALL = [
    Outcome("y", "binary", np.array([0.0, 0, 1, 0, 1])),
    Outcome("y", "ordinal", np.array([0.0, 2, 1, 0, 1])),
    Outcome("y", "survival", np.array([1.0, 0, 1, 1, 0]), np.array([1.0, 2, 2, 2, 5])),
]


@pytest.mark.parametrize("outcome", SMALL, ids=lambda outcome: outcome.kind)
def test_the_chance_variance_is_that_over_all_orders(outcome):
    scores = [rank_score(outcome, np.array(order)) for order in itertools.permutations(range(5))]
    assert chance_variance(outcome) == pytest.approx(np.var(scores))


def outcomes(x, rng):
    """Of each kind, with a true coefficient of 1."""
    time, censored = rng.exponential(np.exp(-x)), rng.exponential(3, x.size)
    return {
        "binary": read_outcome(rng.random(x.size) < expit(x)),
        "continuous": read_outcome(x + rng.normal(size=x.size), continuous=True),
        "ordinal": read_outcome(np.digitize(x + rng.logistic(size=x.size), [-1, 1]), ordinal=True),
        "survival": read_outcome(time < censored, time=np.minimum(time, censored)),
    }


@pytest.mark.parametrize("kind", ["binary", "continuous", "ordinal", "survival"])
def test_every_kind_gets_limits_calibration_and_a_gain(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    outcome, centres = outcomes(x, rng)[kind], rng.choice(["A", "B"], 400)
    options = {"folds": repeated_folds(outcome, 5, 2, 0), "centres": centres}
    options["time_column"] = "months" if kind == "survival" else None
    found, idle = (
        develop_on_folds(pd.DataFrame({"x": values}), outcome, **options)
        for values in (x, rng.normal(size=400))
    )
    # How often the limits hold the score in new patients is for benchmarks/model_validation.py.
    truth = rank_score(outcome, x)
    for lower, upper in (found.auc_validated_ci, found.auc_within_centre_ci):
        assert 0.5 < lower < truth < upper < lower + 0.15
    assert idle.auc_validated_ci[1] < found.auc_validated_ci[0]
    assert found.calibration_slope_validated == pytest.approx(1, abs=0.1)
    assert idle.brier_validated == pytest.approx(
        {"continuous": 1, "ordinal": 0.21}.get(kind, 0.24), abs=0.03
    )
    assert found.brier_validated < idle.brier_validated
    gain = found.cross_validation.gain_over(idle.cross_validation)
    assert 0 < gain.lower < truth - idle.auc_validated < gain.upper
    assert len(found.scores()["fold_scores"]) == 10


def test_a_searched_column_is_shrunk_and_the_mean_risk_stays_the_observed():
    table, folds = clinical(80), np.arange(80) % 2
    found = develop_on_folds(
        table[["dose_gy"]],
        read_outcome(table.y),
        folds=folds,
        fold_features=[{"dose_gy": table.dose_gy}] * 2,
    )
    plain = dv.fit_logistic(table, outcome="y", predictors=["dose_gy"]).terms["dose_gy"]
    r2 = table.dose_gy.corr(table.y) ** 2
    term, t2 = found.model.terms["dose_gy"], 78 * r2 / (1 - r2)
    assert term.estimate == pytest.approx(plain.estimate * t2**2 / (t2**2 + 12.5**2))
    assert 0 < term.lower < term.estimate < term.upper == pytest.approx(plain.upper)
    assert found.model.predict(table).mean() == pytest.approx(table.y.mean())


def test_the_default_model_has_glmnets_coefficients(reference):
    table, r = (
        pd.read_csv(reference / "dvh105.csv"),
        json.loads((reference / "dvh105.json").read_text()),
    )
    options = {"inner_folds": table.foldid, "bootstraps": 0, "repeats": 1, "allow_protective": True}
    model = dv.develop_model(table, outcome="y", candidates=r["predictors"], **options).model
    estimates = model.coefficients.estimate.reindex(["intercept", *r["predictors"]], fill_value=0)
    assert estimates.tolist() == pytest.approx(r["glmnet"]["cv_tight"]["coef_min"], abs=1e-5)


def test_doses_held_at_zero_match_glmnets_lower_limits(reference):
    """From glmnet 5.0's cv.glmnet, with lower.limits = 0 for the D, V and gEUD columns."""
    table = pd.read_csv(reference / "dvh105.csv").assign(V5=lambda t: t.V5 - 30 * t.y)
    options = {"inner_folds": table.foldid, "bootstraps": 0, "repeats": 1}
    model = dv.develop_model(table, outcome="y", candidates=list(table)[1:33], **options).model
    expected = {"intercept": -2.91062016, "gtv": 0.00478481, "V45": 0.00067011, "V50": 0.00189805}
    expected |= {"V55": 0.00613421, "volume": 0.00984692, "L26": 0.00852832, "L28": 0.11193036}
    assert model.coefficients.estimate.to_dict() == pytest.approx(
        expected | {"L30": 0.0549436}, abs=1e-6
    )


def test_only_the_exact_curves_hold_the_patients_own_times():
    table = clinical().assign(months=lambda t: 10 * np.exp(t.noise0))
    found = dv.analyse_survival(table, time="months", event="y")
    exact, coarse = (found.summary(exact_curves=e)["overall"]["curves"][0] for e in (True, False))
    assert (
        exact["time"][1:] == sorted(table.months) and len(exact["censored"]) == (table.y == 0).sum()
    )
    assert not set(coarse["time"]) & set(table.months) and not coarse["censored"]
    assert coarse["estimate"] == pytest.approx(
        dv.kaplan_meier(table.months, table.y).at(coarse["time"])
    )
