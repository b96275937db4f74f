"""Two plans of one patient, by a study's models."""

import shutil

import numpy as np
import pandas as pd
import pytest

import dosevox as dv
from dosevox.study.prediction import model_anatomy
from dosevox.study.prediction.limits import limited_columns, limits_of, source_draws


@pytest.fixture
def model(finished):
    return finished.results / "models/sources.json"


@pytest.fixture
def first(finished):
    """The patient with the most dose to the planted source."""
    return finished.patient(finished.cohort.ids[np.argmax(finished.cohort.planted_dose_gy)])


@pytest.fixture
def replan(first, tmp_path):
    def write(name, factor):
        folder, dose = shutil.copytree(first, tmp_path / name), dv.read_dose(first)
        dv.Volume(np.float32(factor(dose) * dose.array), dose.grid).save(folder / "dose.nii.gz")
        return folder

    return write


def test_two_plans_on_one_ct_are_registered_once(model, first, replan, monkeypatch, tmp_path):
    calls, prepare = [], model_anatomy.anatomy_of
    monkeypatch.setattr(model_anatomy, "anatomy_of", lambda *a: calls.append(1) or prepare(*a))
    found = dv.compare_plans(model, first, versus=replan("<lower>", lambda dose: 0.8))
    assert len(calls) == 1
    row, (lower, upper) = found.table.iloc[0], found.limits
    assert row.sources_mean_dose_2 == pytest.approx(0.8 * row.sources_mean_dose_1)
    assert lower < found.difference < upper < 0 and found.can_rank
    assert row.ntcp_1_lower < row.ntcp_1 < row.ntcp_1_upper

    patient = dv.read_patient(first)
    heart = dv.dvh(patient.dose, patient.structures["heart"]).metric("Dmean")
    assert found.doses.loc["heart"].tolist() == pytest.approx([heart, 0.8 * heart, -0.2 * heart])
    assert found.doses.change_gy["sources_estimate"] < -1
    for _ in range(2):
        page = found.write_report(tmp_path / "plans.html").read_text()
    assert (
        "&lt;lower&gt;" in page and "doubt about where the source lies" in page and "heart" in page
    )
    with pytest.raises(dv.DosevoxError, match="already exists"):
        found.write_report(first / "ct.nii.gz")


def test_a_significance_region_says_that_it_cannot_rank(finished, first, replan, command, tmp_path):
    model, second = finished.results / "models/tfce.json", replan("lower", lambda dose: 0.8)
    line = ("model", "predict", model, "--patient", first, "--versus", second)
    done = command(*line, "--out", tmp_path / "two.csv")
    row = pd.read_csv(tmp_path / "two.csv").iloc[0]
    assert "cannot rank plans" in done.stderr and "cannot rank plans" in row.remark
    assert row.difference == pytest.approx(row.ntcp_2 - row.ntcp_1)
    assert "difference_lower" not in row and row.heart_mean_gy_change < 0


def test_a_plan_unlike_the_cohorts_is_flagged(finished, model, first, replan):
    bath = replan("bath", lambda dose: np.maximum(1, 25 / np.maximum(dose.array, 1e-3)))
    row = dv.predict_patients(model, patients=[first], versus=bath, keep=[first.name]).iloc[0]
    assert (row.unlike_cohort_1, row.unlike_cohort_2) == (False, True)
    assert "plan 2: " in row.remark and "unlike the cohort's" in row.remark


def test_a_plan_that_only_spares_an_organ_passes_the_review(model, first, replan):
    lung = dv.read_structures(first / "structures")["lung_left"]
    spared = replan(
        "spared", lambda dose: np.where(lung.mask(dose.grid) & (dose.array < 45), 0.3, 1)
    )
    change = dv.compare_plans(model, first, versus=spared).doses.change_gy
    assert change["lung_left"] < -1 and abs(change["lung_right"]) < 0.1


def test_a_refused_plan_leaves_no_difference(model, first, replan):
    with pytest.raises(dv.DosevoxError, match=r"plan 2: .*one fraction"):
        dv.compare_plans(model, first, versus=replan("fraction", lambda dose: 1 / 30))
    with pytest.raises(dv.DosevoxError, match="not two plans"):
        dv.compare_plans(model, first)


@pytest.mark.parametrize("kind", ["binary", "ordinal", "continuous", "cox"])
def test_the_posteriors_effects_set_the_limits_of_a_difference(kind):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"dose": rng.normal(30, 8, 200), "patient_id": range(200)})
    table["y"] = 0.15 * (table.dose - 30) + rng.logistic(size=200)
    table = table.assign(event=1 * (table.y > 0), grade=np.digitize(table.y, [-1, 1]))
    table["time"] = np.exp(-table.y / 3)
    fit, outcome = {
        "binary": (dv.fit_logistic, {"outcome": "event"}),
        "ordinal": (dv.fit_ordinal, {"outcome": "grade"}),
        "continuous": (dv.fit_linear, {"outcome": "y"}),
        "cox": (dv.fit_cox, {"time": "time", "event": "seen"}),
    }[kind]
    model = fit(table.assign(seen=table.index % 9 > 0), predictors=["dose"], **outcome)
    term, plans = model.terms["dose"], pd.DataFrame({"dose": [34.0, 24.0]})
    # In half of the draws the source lies where the second plan spares nothing.
    effects = term.estimate * (np.array([[34, 24], [34, 34]] * 100) - term.mean)
    for at in limited_columns(model, 1.0 if kind == "cox" else None).values():
        draws = source_draws(model, plans, effects, at)
        expected = np.diff(model.shifted(plans, 0, **at))
        lower, upper = limits_of(expected, np.diff(draws))[:, 0]
        assert upper == pytest.approx(0, abs=1e-9)
        assert 2 * expected[0] < lower < expected[0]
        own = limits_of(model.shifted(plans, 0, **at), draws)
        assert (own[0] < own[1]).all()
