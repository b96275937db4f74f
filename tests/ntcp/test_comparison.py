import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics

import dosevox as dv
from dosevox.ntcp.comparison.result import expected_calibration_error

HORIZON = {"outcome": "dead", "time": "months", "horizon": 24}
MODELS = {"PET": ["pet_*"], "Combined": ["pet_*", "mtv"], "Clinical": ["mtv", "stage"]}


def cohort(patients, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(patients, 25))).add_prefix("pet_")
    table["mtv"], table["stage"] = rng.normal(50, 10, patients), rng.choice(list("ABC"), patients)
    death = rng.exponential(30 * np.exp(-1.2 * table.pet_3 - (table.mtv - 50) / 20))
    end, centre = rng.uniform(10, 120, patients), rng.integers(2, size=patients)
    table.insert(0, "patient_id", [str(i) for i in range(patients)])
    return table.assign(months=np.minimum(death, end), dead=1 * (death < end), centre=centre)


@pytest.fixture(scope="module")
def found():
    cohorts = {"training": cohort(250, 0), "external": cohort(120, 1)}
    return dv.compare_models(cohorts, MODELS, validation_share=0.4, n_jobs=1, **HORIZON)


def test_the_table_matches_scikit_learn(found):
    assert list(found.cohorts) == ["training", "validation", "external"]
    external = cohort(120, 1).query("dead == 1 or months >= 24")
    y = (external.dead == 1) & (external.months <= 24)
    for row in found.table.query("cohort == 'external'").itertuples():
        risk = found.models[row.model].predict(external)
        called = risk >= found.table.query("model == @row.model").threshold.iloc[0]
        assert row.patients == len(external) < 120
        assert row.auc == pytest.approx(metrics.roc_auc_score(y, risk))
        assert row.brier == pytest.approx(metrics.brier_score_loss(y, risk))
        expected = metrics.precision_recall_fscore_support(y, called, average="binary")[:3]
        assert (row.precision, row.recall, row.f1) == pytest.approx(expected)
        everyone = cohort(120, 1)
        high = found.models[row.model].predict(everyone) >= row.threshold
        assert row.log_rank_p == pytest.approx(dv.log_rank(everyone.months, everyone.dead, high).p)


def test_no_apparent_figure_stands_alone(found):
    training = found.table.query("cohort == 'training'")
    assert training.apparent.all() and training.auc_validated.notna().all()
    assert set(found.delong.cohort) == {"validation", "external"}
    assert len(found.delong) == 6


def test_models_hold_what_was_asked_for(found):
    assert {"pet_3", "mtv"} <= set(found.models["Combined"].terms)
    assert list(found.models["Clinical"].terms) == ["intercept", "mtv", "stage[A]", "stage[B]"]
    assert found.shap["PET"].importance.index[0] == "pet_3"
    assert found.models["PET"].patients == found.table.patients[0] < 150


def test_a_pattern_never_matches_the_outcome():
    table = cohort(80, 2).drop(columns="centre")
    model = dv.compare_models(table, {"all": ["*"]}, **HORIZON).developments["all"]
    assert not {"dead", "months", "patient_id"} & set(model.selection_frequency.index)


def test_combat_and_second_contours_reach_the_saved_model(tmp_path):
    table = cohort(200, 3).assign(pet_3=lambda t: t.pet_3 + 6 * t.centre)
    second = table.assign(pet_4=0.0).iloc[::2]
    options = {"centre": "centre", "second_contours": second, "validation_share": 0.4, **HORIZON}
    plain, harmonised = (
        dv.compare_models(table, {"PET": ["pet_*"]}, combat=on, most=2, **options)
        for on in (False, True)
    )
    assert harmonised.developments["PET"].selection["not_reproducible"] == 1
    assert harmonised.table.auc[1] > plain.table.auc[1] + 0.05
    harmonised.models["PET"].save(tmp_path / "m.json")
    risks = harmonised.predictions.set_index("patient_id").risk_PET[table.patient_id]
    assert dv.load_model(tmp_path / "m.json").predict(table) == pytest.approx(risks.to_numpy())


def test_shap_values_are_shapleys(found):
    model, table = found.models["Clinical"], cohort(6, 4)
    background, names = cohort(15, 5), ["mtv", "stage"]
    shap = dv.shap_values(model, table, background=background)

    def worth(row, known):
        return model.linear_predictor(background.assign(**table.loc[row, list(known)])).mean()

    for row, name in itertools.product(range(6), names):
        orders = [order[: order.index(name)] for order in itertools.permutations(names)]
        gains = sum(worth(row, [*known, name]) - worth(row, known) for known in orders)
        assert shap.values.loc[row, name] == pytest.approx(gains / math.factorial(2))
    assert expit(shap.base + shap.values.sum(axis=1)).tolist() == pytest.approx(
        model.predict(table)
    )
    assert len(shap.plot().collections) == 2


def test_expected_calibration_error():
    assert expected_calibration_error([0, 1, 1, 1], [0.21, 0.29, 0.9, 1.0]) == pytest.approx(0.15)


def test_ready_made_models_are_applied_unchanged():
    cox = dv.fit_cox(cohort(150, 6), time="months", event="dead", predictors=["pet_3", "log(mtv)"])
    table = cohort(80, 7)
    table.loc[0, "mtv"] = np.nan
    with pytest.warns(UserWarning, match="no value"):
        result = dv.compare_models(table, {"Cox": cox, "PET": ["pet_3"]}, **HORIZON)
    assert result.predictions.risk_Cox[1:].tolist() == pytest.approx(
        cox.predict(table[1:], horizon=24)
    )
    assert result.predictions.excluded[0]
    assert result.table.patients.nunique() == 1


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (cohort(60, 0)[40:], {}, "share patients"),
        (cohort(60, 1).assign(mtv=lambda t: 1000 * t.mtv), {}, "cohort 'other'.*far outside"),
        (cohort(60, 1).drop(columns="mtv"), {}, "cohort 'other'.*mtv"),
        (cohort(60, 1), {"horizon": 2000}, "horizon and its unit"),
        (cohort(60, 1), {"horizon": None}, "go together"),
    ],
)
def test_bad_input_is_named(other, options, message):
    with pytest.raises(dv.DosevoxError, match=message):
        dv.compare_models({"a": cohort(60, 0), "other": other}, {"m": ["mtv"]}, **HORIZON | options)


def test_the_command(command, found, tmp_path):
    cohort(250, 0).to_csv(tmp_path / "training.csv", index=False)
    cohort(120, 1).to_csv(tmp_path / "b.csv", index=False)
    found.models["Clinical"].save(tmp_path / "old.json")
    line = "model compare training.csv external=b.csv --outcome dead --time months --horizon 24"
    line += " --validation-share 0.4 --model Combined=pet_*,mtv --model old.json"
    assert "censored before the horizon" in command(*line.split(), cwd=tmp_path).stderr
    written = pd.read_csv(tmp_path / "comparison/comparison.csv")
    for name, twin in [("Combined", "Combined"), ("old", "Clinical")]:
        expected = found.table.auc[found.table.model == twin].tolist()
        assert written.auc[written.model == name].tolist() == pytest.approx(expected)
    assert (tmp_path / "comparison/figures/shap_combined.svg").exists()
    assert "DeLong" in (tmp_path / "comparison/report.html").read_text()
