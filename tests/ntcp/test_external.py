import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import dosevox as dv
from dosevox.clinical.outcome import read_outcome
from dosevox.ntcp.metrics.ranking import rank_score_within
from dosevox.ntcp.models.logistic import LogisticModel
from tests.ntcp.cohorts import clinical

IDENTITY = LogisticModel(
    predictors=[{"name": "s", "range": (-20, 20)}],
    terms={"intercept": {"estimate": 0}, "s": {"estimate": 1}},
    outcome="y",
)


@pytest.fixture(scope="module")
def model():
    return dv.fit_logistic(clinical(), outcome="y", predictors=["dose_gy", "chemo", "stage"])


def site_files(model, table, sites):
    return [
        dv.validate_model(model, rows, bootstraps=0).site_file(str(name))
        for name, rows in table.groupby(sites)
    ]


def test_validation_and_recalibration(model):
    table = clinical(1500, seed=1)
    wrong = model.recalibrated(-1, 2)
    found = dv.validate_model(wrong, table, bootstraps=300)
    (scenario,) = found.scenarios.values()
    assert found.auc == pytest.approx(roc_auc_score(table.y, model.predict(table)))
    assert scenario.auc_bootstrap[1:] == pytest.approx(found.evaluation.auc_ci, abs=0.005)
    slope = dv.evaluate(table.y, model.predict(table)).calibration_slope
    assert found.evaluation.calibration_slope == pytest.approx(slope / 2)
    again = dv.evaluate(table.y, found.recalibrated.predict(table))
    assert [again.calibration_intercept, again.calibration_slope] == pytest.approx([0, 1], abs=1e-7)
    assert again.auc == pytest.approx(found.auc)


def test_scenarios_equal_tables_filled_by_hand(model):
    table = clinical(300, seed=2)
    regression = {"mean": 10, "coefficients": {"age": 0.3, "centre[B]": 5}}
    scenarios = {
        "none": {"chemo": "no"},
        "all": {"chemo": True},
        "random": {"chemo": {"shares": {"yes": 0.3, "no": 0.7}}},
    }
    lacking = table.drop(columns="chemo").assign(dose_gy=table.dose_gy.where(table.index >= 100))
    found = dv.validate_model(
        model, lacking, assume={"dose_gy": regression}, scenarios=scenarios, bootstraps=50
    )
    dose = lacking.dose_gy.fillna(10 + 0.3 * table.age + 5 * (table.centre == "B"))
    none, everyone = (
        model.predict(table.assign(dose_gy=dose, chemo=word)) for word in ("no", "yes")
    )
    assert found.scenarios["none"].evaluation.predicted == pytest.approx(none)
    assert found.scenarios["all"].evaluation.predicted == pytest.approx(everyone)
    drawn = np.isclose(found.scenarios["random"].evaluation.predicted, everyone)
    assert drawn.mean() == pytest.approx(0.3, abs=0.08)
    assert found.scenarios["all"].p_against_first == 1
    assert found.scenarios["none"].assumptions == (
        "dose_gy set to 10 + 0.3 · age + 5 · centre[B], where missing",
        "chemo set to no",
    )


def test_a_constant_assumption_keeps_the_ranking_with_its_ties():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(40, 60, (300, 2)), columns=["age", "fev1"])
    table = table.assign(who_ps=1, mean_lung_dose=10, y=rng.random(300) < 0.3)
    scenarios = {word: {"current_smoker": word} for word in ("no", "yes")}
    found = dv.validate_model("dyspnoea_m1", table, outcome="y", scenarios=scenarios, bootstraps=0)
    for scenario in found.scenarios.values():
        expected = roc_auc_score(table.y, table.age - table.fev1)
        assert scenario.evaluation.auc == pytest.approx(expected, abs=1e-12)


def test_all_who_are_left_out_are_listed(model):
    table = clinical().astype({"y": float})
    table.loc[0, "y"], table.loc[1, "stage"] = np.nan, None
    found = dv.validate_model(model, table, refused={"X": "registration failed"}, bootstraps=0)
    assert found.excluded == {
        "X": "registration failed",
        "P000": "no value of y",
        "P001": "stage is missing",
    }
    assert found.site_file("A").excluded == "fewer than 5"


@pytest.mark.parametrize(
    ("assume", "message"),
    [
        ({}, "state an assumption"),
        ({"chemotherapy": "no"}, "no predictor"),
        ({"chemo": "maybe"}, "unknown category"),
        ({"chemo": {"shares": {"yes": 30, "no": 70}}}, "add up to 1"),
        ({"chemo": {"value": "no", "mean": 1}}, "one of"),
    ],
)
def test_bad_assumptions_are_refused(model, assume, message):
    with pytest.raises(dv.DosevoxError, match=message):
        dv.validate_model(model, clinical().drop(columns="chemo"), assume=assume)


@given(
    st.integers(0, 10_000),
    st.sampled_from([40, 100, 700]),
    st.sampled_from(["normal", "skewed", "tied", "shifted"]),
)
@example(40, 700, "tied")
def test_three_sites_give_the_central_results(seed, size, shape):
    rng, site = np.random.default_rng(seed), np.repeat([0, 1, 2], size)
    z = rng.normal(size=site.size)
    s = {
        "normal": 1.5 * z,
        "skewed": np.exp(0.7 * z) - 1.5,
        "tied": z.round(),
        "shifted": z + site - 1,
    }[shape]
    table = pd.DataFrame({"s": s, "y": rng.random(site.size) < expit(0.7 * s - 0.2)})
    pooled, central = (
        dv.pool_sites(site_files(IDENTITY, table, site)),
        dv.evaluate(table.y, expit(s)),
    )
    exact = pooled.exact
    assert (exact["patients"], exact["events"]) == (len(table), table.y.sum())
    assert exact["brier"] == pytest.approx(central.brier, rel=1e-12)
    assert exact["observed_over_expected"] == pytest.approx(
        table.y.sum() / expit(s).sum(), rel=1e-12
    )
    assert exact["auc_within_site"] == pytest.approx(
        rank_score_within(read_outcome(central.observed), s, site), rel=1e-12
    )
    for name, (value, least, most) in pooled.bounded.items():
        assert least - 1e-9 <= getattr(central, name) <= most + 1e-9
        assert value == pytest.approx(getattr(central, name), abs=0.05)
        assert size == 40 or most - least < {100: 0.1, 700: 0.03}[size]
    for name in ("sensitivity", "specificity", "net_benefit"):
        truth, bounds = getattr(central.classify(), name), pooled.thresholds[name]
        assert (bounds["least"] - 1e-9 <= truth).all() and (truth <= bounds["most"] + 1e-9).all()


def test_a_sites_file_holds_no_rows_or_small_cells_and_passes_through_unchanged(model, tmp_path):
    table, paths, own = clinical(300, seed=4), [], {}
    for name, rows in table.groupby("centre"):
        found = dv.validate_model(model, rows, bootstraps=20)
        paths.append(tmp_path / f"{name}.json")
        found.site_file(name).save(paths[-1])
        own[name], text = found.scenarios["as given"].figures(), paths[-1].read_text()
        content = json.loads(text)
        groups = content["with_event"] + content["without_event"]
        assert min(group["patients"] for group in groups) >= 5
        assert "P0" not in text and len(text) < 6000
        shared = np.array([list(group.values()) for group in groups]).ravel()
        assert np.abs(shared[:, None] - logit(model.predict(rows))).min() > 1e-9
    pooled = dv.pool_sites(paths).summary()["sites"]
    assert {name: site["scenarios"]["as given"] for name, site in pooled.items()} == own


def test_what_must_not_be_shared_or_pooled_is_refused(model, tmp_path):
    table = clinical(300, seed=4)
    few = pd.concat([table[table.y == 0], table[table.y == 1][:4]])
    with pytest.raises(dv.DosevoxError, match="fewer than 5"):
        dv.validate_model(model, few, bootstraps=0).site_file("A")
    first, second, _ = site_files(model, table, "centre")
    with pytest.raises(dv.DosevoxError, match="same patients"):
        dv.pool_sites([first, first.model_copy(update={"site": "Z"})])
    with pytest.raises(dv.DosevoxError, match="different models"):
        dv.pool_sites([second, site_files(model.recalibrated(0.1), table, "centre")[0]])
    first.model_copy(update={"with_event": first.with_event[1:]}).save(tmp_path / "cut.json")
    with pytest.raises(dv.DosevoxError, match=r"cut\.json.*add up"):
        dv.pool_sites([tmp_path / "cut.json"])
