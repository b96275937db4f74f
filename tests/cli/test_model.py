import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pydicom
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit
from typer.testing import CliRunner

import dosevox as dv
from dosevox.report import page
from dosevox.synthetic.dicom import write_dicom
from dosevox_cli.main import app
from tests.ntcp.cohorts import clinical


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a model command in a scratch folder. Drawing figures is tested with the reports."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(page, "render", lambda picture: {"svg": b""})
    clinical(300).to_csv("cohort.csv", index=False)

    def invoke(line):
        done = CliRunner().invoke(app, ["model", *line.split()], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.output

    return invoke


def test_fit_validate_and_pool_agree_with_python(run, tmp_path):
    shown = run(
        "fit cohort.csv --outcome y --candidates * --exclude noise3 --centre centre --bootstraps 10"
    )
    candidates = ["dose_gy", "age", "chemo", "stage", "noise0", "noise1", "noise2"]
    same = dv.develop_model(
        "cohort.csv", outcome="y", candidates=candidates, centre="centre", bootstraps=10
    )
    assert dv.load_model("model/model.json") == same.model
    assert f"AUC, validated: {same.auc_validated:.3f}" in shown
    other = clinical(400, seed=1).rename(columns={"dose_gy": "MLD"})
    for site, rows in other.groupby("centre"):
        rows.to_csv(f"{site}.csv", index=False, sep=";", decimal=",")
        run(
            f"validate model/model.json {site}.csv --column dose_gy=MLD --bootstraps 5 --out {site}"
        )
    run("pool A/aggregates.json B/aggregates.json C/aggregates.json")
    pooled = json.loads((tmp_path / "pooled/pooled.json").read_text())
    central = dv.evaluate(other.y, same.model.predict(other.assign(dose_gy=other.MLD)))
    assert list(pooled["sites"]) == ["A", "B", "C"]
    assert pooled["exact"]["brier"] == pytest.approx(central.brier)
    assert pooled["bounded"]["auc"]["least"] < central.auc < pooled["bounded"]["auc"]["most"]
    for name in (
        "model/report.html",
        "A/validation.html",
        "A/recalibrated.json",
        "pooled/pooled.html",
    ):
        assert (tmp_path / name).is_file()


def test_stated_predictors_leave_out_and_list_incomplete_patients(run):
    table = clinical().assign(grade=lambda t: 2 * t.y + t.age % 2)
    table.loc[4, "dose_gy"], table.loc[5, "grade"] = np.nan, 9
    table.to_excel("grades.xlsx", index=False)
    shown = run(
        "fit grades.xlsx --outcome grade --event-from 2 --missing 9 "
        "--predictors dose_gy,stage --bootstraps 0"
    )
    assert "P004: no value of dose_gy" in shown and "P005: no value of grade" in shown
    same = dv.fit_logistic(table.drop([4, 5]), outcome="y", predictors=["dose_gy", "stage"])
    model = dv.load_model("model/model.json")
    pd.testing.assert_frame_equal(model.coefficients[1:], same.coefficients[1:])
    assert model.predict(table.drop([4, 5])).mean() == pytest.approx(table.y.drop([4, 5]).mean())


def test_two_plans_give_their_difference_by_id(run, tmp_path):
    (tmp_path / "photons.csv").write_text("patient_id,oesophagus_Dmean\n007,30\n008,20\n009,25\n")
    (tmp_path / "protons.csv").write_text("patient_id,oesophagus_Dmean\n008,15\n007,10\n")
    shown = run(
        "predict huang_2012 photons.csv --versus protons.csv "
        "--set concurrent_chemotherapy=no -o out.csv"
    )
    result = dv.read_table("out.csv").set_index("patient_id")
    assert result.difference["007"] == pytest.approx(expit(-3.13 + 0.688) - expit(-3.13 + 2.064))
    assert np.isnan(result.difference["009"]) and "009: plan 2: the patient is absent" in shown


def test_scenarios_and_too_few_events_to_share(run, tmp_path):
    table = clinical(60).assign(y=[1] * 3 + [0] * 57)
    table.to_csv("small.csv", index=False)
    (tmp_path / "cases.toml").write_text(
        "[all]\nconcurrent_chemotherapy = true\n"
        "[half]\nconcurrent_chemotherapy = { shares = { yes = 0.5, no = 0.5 } }\n"
    )
    line = "--outcome y --column oesophagus_Dmean=dose_gy --scenarios cases.toml --bootstraps 5"
    assert "half: 300 patients" in run(f"validate huang_2012 cohort.csv {line}")
    assert "no aggregates" in run(f"validate huang_2012 small.csv {line}")
    assert not (tmp_path / "validation/aggregates.json").exists()


def test_lkb_from_a_table_of_curves(run):
    table, axis = clinical(300), np.arange(0.0, 130)
    curves = pd.concat(
        pd.DataFrame(
            {
                "patient_id": i,
                "dose_gy": axis,
                "volume_percent": np.clip(100 - 50 * axis / dose, 0, 100),
            }
        )
        for i, dose in zip(table.patient_id, table.dose_gy, strict=True)
    )
    curves.to_csv("dvhs.csv", index=False)
    run("fit cohort.csv --outcome y --dvh dvhs.csv --lkb-n 1 --bootstraps 3")
    run("predict model/model.json --dvh dvhs.csv -o out.csv")
    assert dv.read_table("out.csv").geud_gy.tolist() == pytest.approx(table.dose_gy, abs=0.02)
    auc = dv.evaluate(table.y, table.dose_gy / 100).auc
    assert f"AUC {auc:.3f}" in run(
        "validate model/model.json cohort.csv --dvh dvhs.csv --bootstraps 0"
    )


def test_linear_and_cox_files_predict_as_statsmodels_does(run):
    table = clinical(300)
    table["months"] = np.random.default_rng(0).exponential(600 / table.dose_gy)
    table.to_csv("timed.csv", index=False)
    dv.fit_linear(table, outcome="age", predictors=["dose_gy", "stage"]).save("linear.json")
    run("predict linear.json timed.csv -o out.csv")
    fitted = smf.ols("age ~ dose_gy + stage", table).fit().fittedvalues
    assert dv.read_table("out.csv").predicted.tolist() == pytest.approx(fitted.tolist())
    run("survival timed.csv --time months --event y --predictors dose_gy")
    run("predict survival/model.json timed.csv --horizon 12 -o out.csv")
    slope = smf.phreg("months ~ dose_gy", table, status=table.y).fit().params[0]
    hazards = np.exp(slope * table.dose_gy)
    times = table.months[(table.y == 1) & (table.months <= 12)]
    baseline = sum(1 / hazards[table.months >= time].sum() for time in times)
    risks = (1 - np.exp(-baseline * hazards)).tolist()
    assert dv.read_table("out.csv").risk.tolist() == pytest.approx(risks, rel=1e-4)


def test_list_shows_every_published_model(run):
    assert all(name in run("list") for name in ["dyspnoea_m1", "dyspnoea_m2", "appelt_2014"])
    assert "transcribed from other software" in run("list boomsma_2012")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit cohort.csv --outcome y", "one of --predictors"),
        ("fit cohort.csv --outcome y --predictors age --selection forward", "--candidates"),
        ("fit cohort.csv --outcome y --candidates V*", "No column matches"),
        ("predict huang cohort.csv", "huang_2012"),
        ("predict huang_2012 cohort.csv -o cohort.csv", "overwritten"),
        ("predict huang_2012 --patient .", "no region"),
        ("predict huang_2012 --set oesophagus_Dmean=3000 --set concurrent_chemotherapy=1", "cGy"),
        (
            "predict huang_2012 cohort.csv --set oesophagus_mean=10",
            "no predictor 'oesophagus_mean'",
        ),
        ("predict huang_2012 cohort.csv --column dose=dose_gy", "no predictor 'dose'"),
        ("predict huang_2012 cohort.csv --horizon 12", "for a Cox model"),
        ("validate huang_2012 cohort.csv", "outcome"),
        ("pool cohort.csv", "cohort.csv"),
    ],
)
def test_bad_input_is_named(run, line, message):
    with pytest.raises(dv.DosevoxError, match=message):
        run(line)


@pytest.mark.slow
def test_a_voxel_model_takes_patients_folders(run, tmp_path):
    cohort = dv.thorax_cohort(24, spacing_mm=8)
    dv.run_study(cohort.write(tmp_path / "site", settings={"analysis": {"permutations": 50}}))
    (tmp_path / "site/patients/P002/dose.nii.gz").unlink()
    model = "site/results/models/whole_region.json"
    run(f"predict {model} --patient site/patients/P001 --versus site/patients/P003 -o two.csv")
    assert "P002: " in run(f"predict {model} --patients site/patients -o all.csv")
    everyone, two = dv.read_table("all.csv").set_index("patient_id"), dv.read_table("two.csv")
    assert two.difference[0] == pytest.approx(everyone.ntcp["P003"] - everyone.ntcp["P001"])
    shown = run(f"validate {model} site/outcomes.csv --patients site/patients --outcome toxicity")
    known = everyone.ntcp.dropna()
    auc = dv.evaluate(cohort.table.set_index("patient_id").toxicity[known.index], known).auc
    assert f"{len(known)} patients" in shown and f"AUC {auc:.3f}" in shown and "P002: " in shown

    patient = dv.read_patient("site/patients/P001")
    dose = dv.Volume(np.nan_to_num(patient.dose.array), patient.dose.grid)
    write_dicom(replace(patient, dose=dose), tmp_path / "P001")
    add_weaker_plan(tmp_path / "P001", "Protons", 0.7)
    run(f"predict {model} --patient P001 --plan Plan --plan Protons -o plans.csv")
    plans, loaded = dv.read_table("plans.csv").iloc[0], dv.load_model(model)
    name = loaded.predictors[0].name
    assert plans[f"{name}_1"] == pytest.approx(everyone[name]["P001"], rel=0.03)
    assert plans[f"{name}_2"] == pytest.approx(0.7 * plans[f"{name}_1"], rel=1e-4)
    first, second = loaded.predict({name: plans[f"{name}_1"] * np.array([1, 0.7])})
    assert plans.difference == pytest.approx(second - first, abs=1e-4)


def add_weaker_plan(folder, label, share):
    plan, dose = (pydicom.dcmread(folder / name) for name in ("RP.dcm", "RD.dcm"))
    plan.RTPlanLabel, plan.SOPInstanceUID, dose.SOPInstanceUID = label, "2.25.1", "2.25.2"
    dose.ReferencedRTPlanSequence[0].ReferencedSOPInstanceUID = plan.SOPInstanceUID
    dose.DoseGridScaling = f"{share * dose.DoseGridScaling:.6g}"
    plan.save_as(folder / "RP2.dcm")
    dose.save_as(folder / "RD2.dcm")


def test_grades_are_fitted_and_predicted_with_a_risk_for_each(run):
    clinical().assign(grade=lambda t: t.y + (t.dose_gy > 40)).to_csv("grades.csv", index=False)
    shown = run(
        "fit grades.csv --outcome grade --ordinal --predictors log(dose_gy),chemo --bootstraps 2"
    )
    assert "C-index, validated" in shown and "predicts better than chance" in shown
    run("predict model/model.json grades.csv --out risks.csv")
    risks = pd.read_csv("risks.csv").filter(like="risk_grade")
    assert risks.shape == (200, 3) and risks.sum(axis=1).tolist() == pytest.approx([1] * 200)
