import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dosevox as dv
from dosevox.ntcp.metrics.roc import auc
from dosevox.ntcp.pipeline import Training, prepare
from dosevox.ntcp.resampling.folds import stratified_folds
from dosevox.ntcp.selection.forward import ForwardSelection, _forward
from dosevox.ntcp.steps import Impute, SpearmanScreen, Standardise, unit_ranks
from dosevox.regression.logistic import logistic_regression
from dosevox.regression.penalised import feature_rows

RNG = np.random.default_rng


@given(st.integers(0, 1000), st.integers(2, 30), st.integers(2, 12))
def test_folds_are_stratified_and_keep_copies_together(seed, events, folds):
    y = np.arange(60) < events
    rows = np.append(np.arange(60), RNG(seed).integers(60, size=40))
    dealt = stratified_folds(y[rows], folds, seed=seed, groups=rows)
    assert (dealt == dealt[rows]).all()
    assert dealt.max() + 1 == min(folds, events)
    for kind in (y, ~y):
        counts = np.bincount(dealt[:60][kind], minlength=dealt.max() + 1)
        assert counts.min() >= 1 and np.ptp(counts) <= 1


def test_held_out_rows_get_the_training_rows_treatment():
    nan = np.nan
    x = np.array([[1, 0, 1, 7], [3, 0, 1, 7], [8, 1, 0, 7], [nan, nan, nan, 7], [100, 1, 0, 9]])
    training = Training.of(x, [0, 1, 0, 1, 0], factors=[-1, 0, 0, -1]).take(np.arange(4))
    assert Impute()(training, RNG(0)).x[3].tolist() == [3, 0, 1, 7]
    prepared = prepare([Impute(), Standardise()], training, RNG(0))
    treated, first = prepared.recipe.apply(x), np.array([1, 3, 8, 3])
    assert prepared.names == ("x0", "x1", "x2")
    assert treated[:4] == pytest.approx(prepared.x)
    assert treated[4, 0] == pytest.approx((100 - first.mean()) / first.std(ddof=1))


def test_the_screen_keeps_the_stronger_of_a_correlated_pair():
    rng = RNG(1)
    x = rng.normal(size=(300, 3)).round(1)
    x[:, 0] = np.exp(x[:, 1] + 0.4 * x[:, 0])
    y = x[:, 1] > 0
    assert unit_ranks(x).T @ unit_ranks(x) == pytest.approx(stats.spearmanr(x).statistic)
    assert SpearmanScreen()(Training.of(x, y), rng).names == ("x1", "x2")
    assert SpearmanScreen(0.99)(Training.of(x, y), rng).names == ("x0", "x1", "x2")


def test_the_screen_of_many_columns_equals_a_plain_one():
    rng = RNG(2)
    x = rng.normal(size=(80, 300)).repeat(2, axis=1) + 0.4 * rng.normal(size=(80, 600))
    y = rng.random(80)
    rho, kept = np.abs(stats.spearmanr(x, y).statistic), []
    for column in np.argsort(-rho[-1, :-1].round(12), kind="stable"):
        if (rho[column, kept].round(12) <= 0.85).all():
            kept.append(column)
    assert SpearmanScreen()(Training.of(x, y), rng).recipe.columns.tolist() == sorted(kept)


@pytest.mark.parametrize("seed", range(4))
def test_forward_selection_matches_a_plain_one_by_score_tests(seed):
    rng = RNG(seed)
    x = rng.normal(size=(400, 7)) + rng.normal(size=(400, 1))
    y = (x[:, :3] @ [1, -0.7, 0.4] + rng.logistic(size=400) > 0) * 1.0
    weights = np.bincount(rng.integers(400, size=400), minlength=400)
    rows, chosen, aucs = np.repeat(np.arange(400), weights), [], []
    for _ in range(3):
        risk = logistic_regression(x[rows][:, chosen], y[rows]).fitted

        def score(column, risk=risk):
            design = np.column_stack([np.ones(400), x[rows][:, [*chosen, column]]])
            gradient = (y[rows] - risk) @ design
            return gradient @ np.linalg.solve((design.T * risk * (1 - risk)) @ design, gradient)

        chosen.append(max(set(range(7)) - set(chosen), key=score))
        slopes = logistic_regression(x[rows][:, chosen], y[rows]).coefficients[1:]
        aucs.append(auc(y[weights == 0], x[weights == 0][:, chosen] @ slopes))
    entered, found = _forward(
        feature_rows(x), y, weights[None].astype(float), 3, np.zeros(x.shape[1] + 1, bool)
    )
    assert entered[0].tolist() == chosen
    assert found[0] == pytest.approx(aucs, abs=1e-3)


def test_forward_selection_finds_the_true_order_and_model():
    rng = RNG(5)
    x = rng.normal(size=(400, 8))
    training = Training.of(x, 1.5 * x[:, 2] - x[:, 5] + rng.logistic(size=400) > 0)
    selected = ForwardSelection()(training, rng)
    found = selected.notes["forward"]
    assert (selected.names, found["order"]) == (("x2", "x5"), 2)
    assert found["models"][0] == {"predictors": ["x2", "x5"], "share": pytest.approx(1, abs=0.05)}
    assert len(ForwardSelection(order=4)(training, rng).names) == 4


@pytest.mark.parametrize(
    ("counts", "test", "p"),
    [
        ([[63, 25], [14, 3]], "Fisher", 0.5501),
        ([[53, 35], [11, 6]], "χ²", 0.7290),
        ([[24, 64], [10, 7]], "χ²", 0.0109),
    ],
)
def test_baseline_categories_give_the_oesophagitis_papers_p(counts, test, p):
    sizes = np.ravel(counts)
    table = {"y": np.repeat([0, 0, 1, 1], sizes), "kind": np.repeat(list("abab"), sizes)}
    row = dv.baseline_table(table, outcome="y", columns=["kind"]).iloc[0]
    assert (row.test, round(row.p, 4)) == (test, p)
    assert row.event == f"{counts[1][0]} ({counts[1][0] / 17:.1%})"


def test_baseline_numbers_get_the_test_that_their_shape_allows():
    normal, y = stats.norm.ppf(np.arange(1, 41) / 41), np.repeat([0, 1], 40)
    table = pd.DataFrame(
        {"y": y, "alike": [*normal, *normal + 0.5], "wide": [*normal, *3 * normal + 1]}
    )
    table["skewed"] = np.exp(2 * table.alike)
    found = dv.baseline_table(table, outcome="y", columns=["alike", "wide", "skewed"])
    first, second = table[y == 0], table[y == 1]
    assert found.test.tolist() == ["t", "Welch's t", "Mann-Whitney"]
    assert found.p.tolist() == pytest.approx(
        [
            stats.ttest_ind(first.alike, second.alike).pvalue,
            stats.ttest_ind(first.wide, second.wide, equal_var=False).pvalue,
            stats.mannwhitneyu(first.skewed, second.skewed).pvalue,
        ]
    )


def test_fishers_test_of_three_categories_matches_enumeration():
    sizes = [5, 1, 3, 0, 4, 2]
    table = {"y": np.repeat([0, 0, 0, 1, 1, 1], sizes), "kind": np.repeat(list("abcabc"), sizes)}
    null = stats.multivariate_hypergeom([5, 5, 5], 6)
    chances = np.array(
        [null.pmf([a, b, 6 - a - b]) for a in range(6) for b in range(min(6, 7 - a))]
    )
    exact = chances[chances <= null.pmf([0, 4, 2]) * (1 + 1e-9)].sum()
    assert dv.baseline_table(table, outcome="y", columns=["kind"]).p[0] == pytest.approx(
        exact, abs=0.008
    )
