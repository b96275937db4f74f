import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

import dosevox as dv
from dosevox.ntcp.estimation import fit_pipeline
from dosevox.ntcp.fitting.logistic import Logistic
from dosevox.ntcp.pipeline import Training, prepare
from dosevox.ntcp.resampling.cross_validation import cross_validate
from dosevox.ntcp.resampling.folds import stratified_folds
from dosevox.ntcp.resampling.learner import PipelineLearner
from dosevox.ntcp.selection.boosting import BoostedTrees
from dosevox.ntcp.selection.combat import ComBat
from dosevox.ntcp.selection.radiomics_steps import PearsonScreen
from dosevox.ntcp.selection.reproducibility import intraclass_correlation
from dosevox.ntcp.selection.smote import Smote


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("peer", [GradientBoostingClassifier, GradientBoostingRegressor])
def test_importances_match_scikit_learn(peer, rng):
    x = rng.normal(size=(3000, 8)).round(1)
    y = x[:, 0] - x[:, 1] * x[:, 2] + 0.5 * x[:, 3] + rng.logistic(size=3000)
    y = 1.0 * (y > 1) if peer is GradientBoostingClassifier else y
    # Deeper trees reach nodes of a few rows, where several columns split equally well.
    depth = 2 if peer is GradientBoostingClassifier else 3
    expected = peer(n_estimators=20, max_depth=depth, random_state=0).fit(x, y).feature_importances_
    assert BoostedTrees(trees=20, depth=depth).importance(x, y) == pytest.approx(expected, abs=1e-9)


def test_trees_keep_only_columns_that_were_of_use(rng):
    y = np.arange(40) % 2
    x = np.column_stack([np.ones(40), y + 0.1 * rng.random(40), np.zeros(40)])
    assert BoostedTrees()(Training.of(x, y), rng).names == ("x1",)


def test_icc_matches_the_analysis_of_variance(rng):
    truth = rng.normal(size=(12, 1))
    ratings = truth + rng.normal(size=(12, 2)) * 0.5 + [0, 0.7]
    patients, raters = 2 * ratings.mean(axis=1).var(ddof=1), 12 * ratings.mean(axis=0).var(ddof=1)
    error = (24 * ratings.var() - 11 * patients - raters) / 11
    expected = (patients - error) / (patients + error + 2 * (raters - error) / 12)
    padded = np.vstack([ratings, [5, np.nan]])
    assert intraclass_correlation(padded[:, :1], padded[:, 1:]) == pytest.approx(expected)


def test_the_icc_filter_joins_by_id_and_sees_training_patients_only(rng):
    table = pd.DataFrame(rng.normal(size=(40, 4)), columns=["stable", "noisy", "half", "age"])
    table.insert(0, "patient_id", [f"{i:03}" for i in range(40)])
    second = table.drop(columns="age").assign(noisy=rng.normal(size=40))
    second.loc[20:, "half"] *= -1
    step = dv.radiomics_steps(table, second_contours=second.iloc[:2:-1])[0]
    training = Training.of(table.iloc[:, 1:], np.arange(40) % 2, table.columns[1:])
    assert step(training, rng).names == ("stable", "age")
    assert step(training.take(np.arange(20)), rng).names == ("stable", "half", "age")
    with pytest.raises(dv.DosevoxError, match="another table"):
        step(Training.of(table.iloc[::-1, 1:], training.y, table.columns[1:]), rng)
    with pytest.raises(dv.DosevoxError, match="shares 0 patients"):
        dv.radiomics_steps(table, second_contours=second.assign(patient_id="x" + second.patient_id))


def test_the_correlation_filter_keeps_the_better_of_a_pair(rng):
    signal, noise, other = rng.normal(size=(3, 400))
    x = np.column_stack([signal + 0.7 * noise, -signal, other, other + 1.5 * noise])
    assert PearsonScreen()(Training.of(x, signal > 0), rng).names == ("x1", "x2", "x3")


def test_combat_matches_neurocombat(rng):
    i, j, centre = np.arange(18)[:, None], np.arange(5), np.arange(18) % 7 % 3
    x = np.sin(i * (j + 1.5)) * (1 + centre[:, None] * (j % 2)) + centre[:, None] * j + 10 * j
    expected = [  # The first patient of each centre, from neuroCombat 0.2.12.
        [-0.07099, 10.75921, 21.74401, 31.50606, 43.11706],
        [1.32817, 11.47804, 20.75363, 31.87123, 42.67997],
        [0.02351, 9.34776, 22.42811, 33.12115, 42.7339],
    ]
    training = Training.of(x, centre % 2, centres=centre)
    with_copies = ComBat()(training.take(np.r_[0:18, 4, 4, 7]), rng)
    assert with_copies.x[:3] == pytest.approx(np.array(expected), abs=1e-5)
    assert with_copies.recipe.apply(x, centre) == pytest.approx(with_copies.x[:18])
    assert with_copies.recipe.apply(x, centre + 7) == pytest.approx(x)
    assert ComBat(("X1",))(training, rng).x[:, 1] == pytest.approx(x[:, 1])


def test_smote_draws_between_different_patients_of_the_rarer_class(rng):
    x = np.column_stack([np.arange(30.0), 2 * np.arange(30.0), np.arange(30) % 2])
    training = Training.of(x, np.arange(30) < 3, factors=[-1, -1, 0])
    grown = Smote(neighbours=2)(training.take(np.r_[0:30, 0, 0, 0]), rng)
    made = grown.x[33:]
    assert grown.y.mean() == 0.5
    assert made[:, 1] == pytest.approx(2 * made[:, 0])
    assert ((made[:, 0] > 0) & (made[:, 0] < 2) & (made[:, 0] % 1 != 0)).all()
    assert set(made[:, 2]) <= {0, 1}


def test_risks_stay_calibrated_after_smote(rng):
    x = rng.normal(size=(4000, 2))
    risk = expit(-2.5 + x[:, 0])
    fitted = fit_pipeline([Smote()], Logistic(), Training.of(x, rng.random(4000) < risk), rng)
    assert expit(fitted.linear_predictor(x)).mean() == pytest.approx(risk.mean(), abs=0.01)


def test_named_candidates_always_stay(rng):
    x = rng.normal(size=(80, 30))
    x[:, 1] = x[:, 0] + 0.01 * x[:, 1]
    training = Training.of(x, x[:, 0] > 0)
    assert prepare(dv.radiomics_steps(always=["x7"], most=1), training, rng).names[1:] == ("x7",)
    with pytest.raises(dv.DosevoxError, match="no candidate"):
        prepare(dv.radiomics_steps(always=["age"]), training, rng)


@pytest.mark.slow
def test_on_noise_the_validated_auc_averages_one_half(rng):
    aucs, y = [], np.arange(165) < 46
    for seed in range(24):
        x = rng.normal(size=(165, 1130))
        x[rng.random(x.shape) < 0.01] = np.nan
        whole = Training.of(x, y, centres=rng.integers(4, size=165))
        learner = PipelineLearner(
            lambda *_, whole=whole: whole, dv.radiomics_steps(combat=True), Logistic()
        )
        aucs.append(
            cross_validate(
                learner, Logistic(), whole.outcome, stratified_folds(y, seed=seed), seed=seed
            ).score
        )
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.035)
