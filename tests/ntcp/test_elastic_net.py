import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from dosevox.regression.penalty_path import elastic_net_path


@pytest.mark.parametrize("name", ["birthwt", "dvh105"])
def test_path_and_cross_validation_match_glmnet(reference, name):
    table = pd.read_csv(reference / f"{name}.csv")
    stored = json.loads((reference / f"{name}.json").read_text())
    x, y, r = table[stored["predictors"]].to_numpy(float), table.y.to_numpy(), stored["glmnet"]
    whole = elastic_net_path(x, y, table.foldid, stop_early=False)
    grid = r["cv_default"]["lambda"]
    assert whole.penalties[: len(grid)] == pytest.approx(grid, rel=1e-9)

    cv = r["cv_tight"]
    path = elastic_net_path(x, y, table.foldid, penalties=len(cv["lambda"]), stop_early=False)
    assert path.deviance == pytest.approx(cv["cvm"], abs=1e-5)
    assert path.deviance_se == pytest.approx(cv["cvsd"], abs=1e-5)
    assert (path.best, path.within_one_se) == (cv["index0_min"], cv["index0_1se"])
    assert np.count_nonzero(path.coefficients[:, 1:], axis=1).tolist() == cv["nzero"]
    assert path.coefficients[path.best] == pytest.approx(cv["coef_min"], abs=1e-5)
    assert path.coefficients[path.within_one_se] == pytest.approx(cv["coef_1se"], abs=1e-5)
    eta = path.coefficients[:, :1] + path.coefficients[:, 1:] @ x.T
    loss = (np.logaddexp(0, eta) - y * eta).sum(axis=1)
    for point in r["path_tight"]:
        assert path.coefficients[point["index0"]] == pytest.approx(point["coef"], abs=1e-5)
        assert 1 - loss[point["index0"]] / loss[0] == pytest.approx(point["dev_ratio"], abs=1e-6)
    assert elastic_net_path(x, y, table.foldid).best == cv["index0_min"]


@given(st.integers(0, 10_000), st.sampled_from([3, 25, 90]), st.sampled_from([0.1, 0.5, 1.0]))
def test_every_solution_meets_the_optimality_conditions(seed, columns, alpha):
    rng = np.random.default_rng(seed)
    x = np.exp(rng.normal(size=(40, columns)) + rng.normal(size=(40, 1)))
    x[:, 1] = x[:, 0]
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = (np.argsort(np.argsort(x[:, 0] + rng.normal(size=40) * (seed % 3))) >= 28) * 1.0
    path = elastic_net_path(x, y, np.arange(40) % 5, alpha=alpha, stop_early=False)
    for penalty, (intercept, *slopes) in zip(path.penalties, path.coefficients, strict=True):
        residual = (y - expit(intercept + x @ slopes)) / 40
        pull = residual @ x - penalty * (1 - alpha) * np.array(slopes)
        assert abs(residual.sum()) < 1e-8
        assert np.abs(pull).max() < penalty * alpha + 1e-8
        assert np.abs(pull * np.sign(slopes) - penalty * alpha)[np.nonzero(slopes)].sum() < 1e-7


def test_counted_copies_equal_repeated_rows():
    rng = np.random.default_rng(0)
    x, copies, folds = rng.normal(size=(50, 8)), rng.integers(1, 4, 50), np.arange(50) % 5
    y = (x[:, 0] + rng.normal(size=50) > 0) * 1.0
    counted = elastic_net_path(x, y, folds, copies=copies)
    repeated = elastic_net_path(*(np.repeat(a, copies, axis=0) for a in (x, y, folds)))
    assert counted.deviance == pytest.approx(repeated.deviance, abs=1e-6)
    assert counted.coefficients == pytest.approx(repeated.coefficients, abs=1e-7)
