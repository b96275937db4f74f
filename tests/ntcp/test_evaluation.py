import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dosevox import DosevoxError
from dosevox.ntcp.metrics.evaluation import evaluate
from dosevox.ntcp.metrics.roc import auc, compare_aucs, roc_curve

VAL_PROB = {
    "Dxy": "dxy",
    "R2": "nagelkerke_r2",
    "D": "discrimination",
    "D:Chi-sq": "discrimination_chi2",
    "D:p": "discrimination_p",
    "U": "unreliability",
    "U:Chi-sq": "unreliability_chi2",
    "U:p": "unreliability_p",
    "Q": "quality",
    "Emax": "error_max",
    "E90": "error_90",
    "Eavg": "error_mean",
    "S:z": "spiegelhalter_z",
    "S:p": "spiegelhalter_p",
}


def close(expected):
    return pytest.approx(expected, abs=1e-8)


@pytest.fixture(params=["birthwt", "dvh105"])
def scores(reference, request):
    expected = json.loads((reference / f"{request.param}.json").read_text())["scores"]
    return pd.read_csv(reference / f"{request.param}.csv"), expected


@pytest.mark.parametrize("column", ["p1", "p2", "p3"])
def test_scores_match_r(scores, column):
    table, r = scores[0], scores[1][column]
    result = evaluate(table.y, table[column])
    assert result.auc == close(r["roc"]["auc"])
    assert result.auc_variance == close(r["roc"]["delong_var"])
    assert result.auc_ci == close(r["roc"]["delong_ci95"])
    assert result.brier == close(r["val_prob"]["Brier"])
    for name in "threshold sensitivity specificity ppv npv accuracy tp fp tn fn".split():  # noqa: SIM905
        assert getattr(result.youden, name) == close(r["roc"]["youden"][0][name])

    test, groups, expected = result.hosmer_lemeshow, result.groups, r["hosmer_lemeshow"]
    assert (test.statistic, test.p) == close((expected["statistic"], expected["p"]))
    assert test.degrees_of_freedom == expected["df"]
    assert groups.edges == close(expected["breaks"])
    assert groups.patients == close(expected["n"])
    assert groups.events == close(expected["observed"])
    assert groups.expected == close(expected["expected"])

    line, large = result.line, r["calibration_in_the_large"]
    assert result.calibration_slope == close(r["recalibration"]["slope"])
    assert result.calibration_intercept == close(r["recalibration"]["intercept"])
    assert [line.intercept_se, line.slope_se] == pytest.approx(r["recalibration"]["se"], abs=1e-6)
    assert result.calibration_in_the_large == close(large["intercept"])
    assert line.in_the_large_se == pytest.approx(large["se"], abs=1e-6)

    calls, benefit = result.classify(r["net_benefit"]["threshold"]), r["net_benefit"]
    assert (calls.tp.tolist(), calls.fp.tolist()) == (benefit["tp"], benefit["fp"])
    assert calls.net_benefit == close(benefit["model"])
    assert calls.net_benefit_treat_all == close(benefit["treat_all"])

    indices = result.indices()
    assert {theirs: indices[ours] for theirs, ours in VAL_PROB.items()} == close(
        {theirs: r["val_prob"][theirs] for theirs in VAL_PROB}
    )
    assert [indices["rho"], indices["rho_p"]] == close([r["spearman"]["rho"], r["spearman"]["p"]])


def test_comparisons_match_proc(scores):
    table, r = scores
    paired, expected = compare_aucs(table.y, table.p1, table.p2), r["delong_paired"]
    assert [paired.z, paired.p] == close([expected["z"], expected["p"]])
    assert paired.interval == close(expected["diff_ci95"])
    one, two = table[table.cohort == 1], table[table.cohort == 2]
    apart = compare_aucs(one.y, one.p1, two.p1, second_observed=two.y)
    found = [apart.z, apart.degrees_of_freedom, apart.p_student, apart.p]
    assert found == close([r["delong_unpaired"][key] for key in ("D", "df", "p", "p_normal")])


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=30))
def test_auc_counts_pairs_and_is_the_area_under_the_curve(rows):
    y, score = np.array([(0, 2), (1, 3), *rows]).T
    pairs = np.sign(score[y == 1, None] - score[y == 0]).mean() / 2 + 0.5
    curve = roc_curve(y, score)
    assert auc(y, score) == pytest.approx(pairs)
    assert np.trapezoid(curve.true_positive_rate, curve.false_positive_rate) == pytest.approx(pairs)


@pytest.mark.parametrize("risk", [[0.3] * 6, [0, 0, 0, 1, 1, 1], [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]])
def test_constant_and_perfect_risks_have_no_slope(risk):
    result = evaluate([0, 0, 0, 1, 1, 1], risk)
    assert np.isnan(result.calibration_slope)
    assert result.auc == (0.5 if risk[0] == risk[-1] else 1)
    json.dumps(result.summary(), allow_nan=False)


@pytest.mark.parametrize(
    ("observed", "predicted", "message"),
    [
        ([0, 1], [10, 80], "percentages"),
        ([0, 1], [0.1, np.nan], "missing"),
        ([0, 1], [0.1], "one of each"),
        ([1, 1], [0.1, 0.2], "Every patient"),
        ([1, 2], [0.1, 0.2], "Code an event"),
    ],
)
def test_bad_input_is_named(observed, predicted, message):
    with pytest.raises(DosevoxError, match=message):
        evaluate(observed, predicted)


def test_outcomes_may_be_words_as_in_a_fit():
    risks = [0.1, 0.4, 0.35, 0.8]
    assert evaluate(pd.Series(["no", "No ", "YES", "yes"]), risks).auc == 0.75
    for unknown in ("maybe", None, pd.NA):
        with pytest.raises(DosevoxError, match="The outcome holds"):
            evaluate(["no", "no", unknown, "yes"], risks)
