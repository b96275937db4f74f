import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from scipy.stats import permutation_test
from statsmodels.miscmodels.ordinal_model import OrderedModel

import dosevox as dv
from dosevox.clinical.outcome import read_outcome
from dosevox.inference.design import build_design
from dosevox.inference.sources.draws import SourceDraws
from dosevox.regression.adjusted_effect import adjusted_effect
from dosevox.study.analysis.search import Search
from dosevox.study.cohort.outcomes import OutcomeRows
from dosevox.study.doses.matrix import write_matrix
from dosevox.study.execution.cache import Cache
from dosevox.study.replication.hypothesis import Hypothesis, one_sided_p
from dosevox.study.replication.verdict import each_source, hypothesis_dose
from dosevox.study.settings.stages import AnalysisSettings

SETTINGS = AnalysisSettings(permutations=2000)


@pytest.mark.parametrize("sign", [1, -1])
def test_p_is_the_exact_one_sided_permutation_p(sign):
    event = np.arange(12) < 5
    dose = sign * (np.random.default_rng(0).normal(size=12) + event)
    exact = permutation_test(
        (dose[event], dose[~event]), lambda a, b: a.mean() - b.mean(), alternative="greater"
    )
    assert one_sided_p(dose, build_design(1 * event), SETTINGS) == pytest.approx(exact.pvalue)


def test_a_dose_that_only_follows_another_adds_nothing_to_it():
    cause, noise, error = np.random.default_rng(1).normal(size=(3, 200))
    design, proxy = build_design(cause + error), cause + 0.5 * noise
    assert one_sided_p(proxy, design, SETTINGS) < 0.001
    assert one_sided_p(proxy, design, SETTINGS, [cause]) > 0.05
    assert one_sided_p(proxy, design, SETTINGS, [proxy]) == 1


def four_voxels(doses, outcome, folder):
    ids, cache = [str(row) for row in range(len(doses))], Cache(folder)
    mask, grid = np.ones((4, 1, 1), bool), dv.Grid.aligned((4, 1, 1), 5.0)
    matrix = write_matrix(cache, ids, doses.astype(np.float32), mask, grid)
    patients = OutcomeRows("score", read_outcome(outcome), pd.DataFrame(index=ids), {})
    return Search(matrix, patients, SETTINGS, cache)


def test_unknown_dose_is_not_zero_and_too_much_of_it_gives_no_dose(tmp_path):
    doses = np.array([[10, 20, 30, 99], [10, np.nan, 30, 99], [10, 20, np.nan, 99]])
    weights = np.reshape([1.0, 1, 3, 0], (4, 1, 1))
    found = hypothesis_dose(four_voxels(doses, [0, 1, 1], tmp_path), weights)
    np.testing.assert_allclose(found, [24, 25, np.nan])


def test_of_several_sources_each_is_tested_in_its_own_direction(tmp_path):
    rng = np.random.default_rng(3)
    doses = rng.normal(30, 3, (150, 4)) + rng.normal(0, 3, (150, 1))
    search = four_voxels(doses, doses[:, 0] - doses[:, 2] + rng.normal(size=150), tmp_path)
    members, ones = np.packbits(np.eye(4, dtype=bool)[:3, None], axis=-1), np.ones((3, 1))
    draws = SourceDraws(search.matrix.mask, members, np.ones(4), ones, 30 * ones)
    sources = [{"slope_per_gy": slope, "direction": "", "centre_mm": []} for slope in (1, 1, -1)]
    hypothesis = Hypothesis(dv.StudyResult({"sources": sources}), True, draws=draws)
    assert [each["p"] < 0.01 for each in each_source(hypothesis, search)] == [True, False, True]


@pytest.mark.parametrize("kind", ["binary", "continuous", "survival", "ordinal"])
def test_the_adjusted_effect_is_that_of_statsmodels(kind):
    rng = np.random.default_rng(2)
    age, dose = rng.normal(size=80), rng.gamma(9, 3, 80)
    latent, x = age + 0.1 * (dose - 27) + rng.logistic(size=80), np.c_[age, dose]
    event, grade, time = 1 * (latent > 0), np.digitize(latent, [-1, 1]), np.exp(-latent)
    seen = rng.binomial(1, 0.7, 80)
    ones = sm.add_constant(x)
    outcome, keywords, peer = {
        "binary": (event, {}, lambda: sm.Logit(event, ones)),
        "continuous": (latent, {}, lambda: sm.OLS(latent, ones)),
        "survival": (seen, {"time": time}, lambda: sm.PHReg(time, x, seen)),
        "ordinal": (grade, {"ordinal": True}, lambda: OrderedModel(grade, x, distr="logit")),
    }[kind]
    found = adjusted_effect(build_design(outcome, covariates={"age": age}, **keywords), dose)
    model, values = peer(), np.array(list(found.values()))
    if kind == "continuous":
        fit = model.fit()
        np.testing.assert_allclose(values, [fit.params[2], *fit.conf_int()[2]], rtol=1e-4)
        return
    fit, term = model.fit(method="newton", disp=0), 2 if kind == "binary" else 1

    def deviance(held):
        rest = np.delete(fit.params, term)
        return 2 * minimize(lambda b: -model.loglike(np.insert(b, term, held)), rest).fun

    rises = [deviance(held) + 2 * model.loglike(fit.params) for held in np.log(values)]
    np.testing.assert_allclose(rises, [0, 3.8415, 3.8415], atol=2e-3)
