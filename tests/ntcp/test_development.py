import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import dosevox as dv
from dosevox.clinical.outcome import read_outcome
from dosevox.ntcp.development.develop import develop_on_folds
from dosevox.ntcp.elastic_net import ElasticNet
from dosevox.ntcp.estimation import fit_pipeline
from dosevox.ntcp.fitting.logistic import Logistic
from dosevox.ntcp.metrics.ranking import rank_score_within
from dosevox.ntcp.pipeline import Training
from dosevox.ntcp.resampling.folds import centre_folds, stratified_folds, training_rows
from dosevox.ntcp.resampling.learner import Split
from dosevox.ntcp.selection.forward import ForwardSelection
from dosevox.ntcp.steps import Impute, SpearmanScreen, Standardise
from dosevox.regression.logistic import logistic_regression
from tests.ntcp.cohorts import clinical, noise

CANDIDATES = ["dose_gy", "age", "chemo", "stage", "noise0", "noise1", "noise2"]


def develop(table, **options):
    return dv.develop_model(
        table, **{"outcome": "y", "candidates": CANDIDATES, "bootstraps": 20, **options}
    )


def test_nested_bootstrap_matches_r(reference):
    table = pd.read_csv(reference / "dvh105_missing.csv")
    r = json.loads((reference / "dvh105_missing.json").read_text())
    drawn = pd.read_csv(reference / "dvh105_resamples.csv").groupby("resample")
    splits = [Split(rows.row0.to_numpy(), rows.foldid.to_numpy()) for _, rows in drawn]
    steps = [Impute(), Standardise(), ElasticNet(penalties=40, stop_early=False, refit=True)]
    names = r["predictors"]
    found = develop(
        table, candidates=names, selection=steps, bootstraps=splits, inner_folds=table.foldid
    )
    summary = r["summary"]
    assert [p.name for p in found.model.predictors] == r["apparent"]["selected"]
    assert found.auc_apparent == pytest.approx(r["apparent"]["auc_train"], abs=1e-9)
    assert found.apparent.brier == pytest.approx(r["apparent"]["brier_train"], abs=1e-7)
    assert found.auc_corrected == pytest.approx(summary["auc_optimism_corrected"], abs=1e-9)
    assert found.auc_out_of_bag == pytest.approx(summary["auc_oob_mean"], abs=1e-9)
    assert found.corrected("brier").value == pytest.approx(
        summary["brier_optimism_corrected"], abs=1e-7
    )
    assert found.out_of_bag("brier").value == pytest.approx(summary["brier_oob_mean"], abs=1e-7)
    assert found.selection_frequency.to_dict() == pytest.approx(summary["selection_frequency"])
    for part, suffix in {"training": "train", "original": "original", "out_of_bag": "oob"}.items():
        for measure in ("auc", "brier"):
            expected = [resample[f"{measure}_{suffix}"] for resample in r["resamples"]]
            assert getattr(found.bootstrap, part)[measure] == pytest.approx(expected, abs=1e-7)

    whole = Training.of(table[names], table.y, names)
    everyone = Split(np.arange(len(table)), table.foldid.to_numpy())
    for split, expected in zip([everyone, *splits], [r["apparent"], *r["resamples"]], strict=True):
        fitted = fit_pipeline(steps, Logistic(), whole.take(*split), np.random.default_rng(0))
        path = fitted.training.notes["elastic_net"]
        assert list(fitted.training.names) == expected["selected"]
        assert path["chosen"] == expected["index0_min"]
        penalties = path["penalties"][[0, path["chosen"]]]
        assert penalties == pytest.approx([expected["lambda_max"], expected["lambda_min"]])
        gap = np.diff(np.sort(path["deviance"]))[0]
        assert gap == pytest.approx(expected["cvm_gap_to_runner_up"], abs=1e-5)
        fit = logistic_regression(fitted.training.x, fitted.training.y, firth=True)
        assert np.hstack(fitted.estimates[:2]) == pytest.approx(expected["firth_coef"], abs=1e-5)
        assert fit.log_likelihood == pytest.approx(expected["firth_penalized_loglik"], abs=1e-7)


def best_column(table):
    """A search that looks at the outcome, as the search for a region does."""
    x, y = table.drop(columns="y").to_numpy(), table.y.to_numpy()
    return lambda rows: {"found": x[:, ((y[rows] - y[rows].mean()) @ x[rows]).argmax()]}


@pytest.mark.parametrize("way", ["elastic_net", "forward", "none", "search"])
def test_validated_aucs_average_a_half_on_noise(way):
    aucs = []
    for seed in range(30):
        table = noise(seed)
        options = {"candidates": list(table)[:-1], "selection": way}
        if way == "search":
            options = {"candidates": [], "selection": "none", "features": best_column(table)}
        if way == "forward":
            options["selection"] = [Standardise(), SpearmanScreen(), ForwardSelection(30)]
        found = develop(table, bootstraps=8, seed=seed, n_jobs=1, **options)
        aucs.append([found.auc_out_of_bag, found.auc_cross_validated, found.auc_apparent])
    mean, error = np.mean(aucs, axis=0), np.std(aucs, axis=0, ddof=1) / np.sqrt(len(aucs))
    assert (np.abs(mean - 0.5)[:2] < 3 * error[:2]).all()
    assert mean[2] > 0.55


@pytest.mark.parametrize("selection", ["elastic_net", "forward"])
def test_the_true_predictors_are_found_on_any_number_of_threads(selection):
    table = clinical(400)
    one, two = (develop(table, selection=selection, centre="centre", n_jobs=n) for n in (1, 2))
    assert one.summary() == two.summary()
    assert {"dose_gy", "chemo[yes]", "stage[III]"} <= set(one.model.terms)
    assert one.selection_frequency["dose_gy"] == 1
    fresh = clinical(5000, seed=1)
    truth = roc_auc_score(fresh.y, one.model.predict(fresh))
    for validated in (one.auc_validated, one.auc_within_centre, one.auc_leave_centre_out):
        assert validated == pytest.approx(truth, abs=0.06)
    assert "P0" not in json.dumps(one.summary(), allow_nan=False)


def test_the_saved_model_repeats_the_pipeline_with_its_imputation(tmp_path):
    table = clinical()
    table.loc[:9, "dose_gy"], table.loc[5:14, "stage"] = np.nan, None
    found = develop(table, selection="none")
    found.model.save(tmp_path / "model.json")
    model = dv.load_model(tmp_path / "model.json")
    with pytest.warns(UserWarning, match="P000: dose_gy is imputed"):
        assert model.predict(table) == pytest.approx(found.apparent.predicted)
    assert model.terms["dose_gy"].fill == pytest.approx(table.dose_gy.median())
    assert model.terms["age"].fill is None
    assert model.performance["auc_validated"] == found.auc_out_of_bag


def test_constant_and_duplicate_candidates_are_noted_and_change_nothing():
    table = clinical().assign(fixed=2.5, copy=lambda t: t.dose_gy, blank=np.nan, word="a")
    found = develop(
        table, candidates=[*CANDIDATES, "fixed", "copy", "blank", "word"], selection="none"
    )
    assert found.model.terms == develop(table, selection="none").model.terms
    assert "'fixed', 'blank', 'word'" in found.notes[0] and "copy = dose_gy" in found.notes[1]


def test_resamples_that_fail_are_counted():
    table = clinical(30).assign(y=[1] * 3 + [0] * 27)
    found = develop(table, bootstraps=100)
    assert found.failed_resamples + len(found.bootstrap.selected) == 100
    assert len(found.bootstrap.failures) == 2
    assert found.summary()["bootstrap"]["failures"]["The resample holds one outcome only."] > 0


def test_patients_without_an_outcome_are_listed_and_never_reach_the_search():
    table, seen = clinical().astype({"y": float}), set()
    table.loc[[3, 7], "y"] = np.nan

    def search(rows):
        seen.update(rows)
        return {"found": table.dose_gy}

    with pytest.warns(UserWarning, match="P003: no value of y"):
        found = develop(table, candidates=["age"], features=search, selection="none")
    assert list(found.excluded) == ["P003", "P007"]
    assert seen == set(range(200)) - {3, 7}
    known = table.dropna()
    same = develop(
        known, candidates=["age"], features=lambda _: {"found": known.dose_gy}, selection="none"
    )
    assert found.performance() == same.performance()


def test_each_fold_is_scored_on_its_own_features_and_no_region_scores_a_half():
    table = clinical()
    y, dose, folds = table.y.to_numpy(), table.dose_gy.to_numpy(), stratified_folds(table.y, 3)
    made = [dose, np.full(200, np.nan), -dose]
    expected = [
        roc_auc_score(y[folds == 0], dose[folds == 0]),
        0.5,
        roc_auc_score(y[folds == 2], dose[folds == 2]),
    ]
    given = {"folds": folds, "fold_features": [{"region": values} for values in made]}
    found = develop_on_folds(
        table.assign(region=np.nan)[["region"]],
        read_outcome(y),
        centres=table.centre.to_numpy(),
        **given,
    )
    assert found.cross_validation.fold_scores == pytest.approx(expected)
    assert found.auc_validated == pytest.approx(np.mean(expected))
    assert found.cross_validation.folds_with_predictor == 2
    assert not found.model.predictors and found.auc_leave_centre_out is None
    json.dumps(found.summary(), allow_nan=False)


def test_centres_features_follow_the_callers_numbering():
    table = clinical().assign(centre=lambda t: t.centre.map({"A": 2, "B": 10, "C": 1}))
    made = [{"dose_gy": table.dose_gy if n == 1 else np.full(200, np.nan)} for n in range(3)]
    found = develop_on_folds(
        table[["dose_gy"]],
        read_outcome(table.y),
        folds=np.arange(200) % 2,
        centres=table.centre.to_numpy(),
        centre_features=made,
    )
    here = table.drop(training_rows(centre_folds(table.centre))[1])
    centres = found.summary()["centres"]
    assert dict(zip(centres["labels"], centres["fold_aucs"], strict=True)) == pytest.approx(
        {1: 0.5, 2: roc_auc_score(here.y, here.dose_gy), 10: 0.5}
    )


def test_centres_that_cannot_be_left_out_cost_only_that_auc():
    found = develop(clinical().assign(centre=lambda t: t.y), centre="centre", bootstraps=0)
    assert found.auc_leave_centre_out is None and found.auc_within_centre is None
    assert "no leave-one-centre-out AUC" in found.notes[0]


def test_a_score_that_only_tells_centres_apart_has_no_auc_within_them():
    centre, y = np.repeat([0, 1], 10), np.repeat([0, 1, 0, 1], [9, 1, 1, 9])
    assert rank_score_within(read_outcome(y), centre, centre) == 0.5
    assert rank_score_within(read_outcome(y), centre, np.zeros(20)) == pytest.approx(0.9)


def test_a_model_without_selection_loads_no_compiler():
    script = (
        "import sys, dosevox as dv\n"
        "table = {'x': range(20), 'y': [0, 1] * 10}\n"
        "dv.develop_model(table, outcome='y', candidates=['x'], selection='none', bootstraps=2)\n"
        "sys.exit(bool({'numba', 'scipy.stats', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selection": "lasso"}, "no selection 'lasso'"),
        ({"candidates": ["dose_gy", "y"]}, "among the predictors"),
        ({"candidates": ["patient_id"]}, "different words"),
        ({"candidates": ["dose"]}, "Did you mean 'dose_gy'"),
        ({"candidates": []}, "0 candidates"),
        ({"outcome": "age", "candidates": ["dose_gy"]}, "needs an event"),
        ({"bootstraps": -1}, "bootstraps"),
        ({"folds": 1}, "folds"),
        ({"bootstrap": 5}, "not an option"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(dv.DosevoxError, match=message):
        develop(clinical(), **options)
