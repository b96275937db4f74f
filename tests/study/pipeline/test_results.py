import json

import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import dosevox as dv

METHODS = ("max_t", "tfce", "uncorrected")


def test_the_folder_holds_what_the_interface_promises(finished):
    maps = ["mean_dose", "dose_difference", "coverage", "t", *(f"p_{m}" for m in METHODS)]
    images = ["template/ct", "template/structures/lung_left", "template/structures/heart"]
    images += [f"maps/{name}" for name in maps] + [f"regions/{m}" for m in METHODS]
    loaded = [nibabel.load(finished.results / f"{name}.nii.gz") for name in images]
    assert {(image.shape, image.affine.tobytes()) for image in loaded[1:]} == {
        (loaded[0].shape, loaded[0].affine.tobytes())
    }
    for name in ("registration", "region_doses", "clusters"):
        assert len(pd.read_csv(finished.results / f"tables/{name}.csv"))
    summary = json.loads((finished.results / "summary.json").read_text())
    assert summary["patients"]["analysed"] == 30
    assert summary["patients"]["excluded"] == {}
    assert summary["settings"]["analysis"]["seed"] == 0
    assert summary["versions"]["dosevox"] == dv.__version__
    for name in (*METHODS, "whole_region"):
        exists = (finished.results / f"models/{name}.json").exists()
        assert exists == (summary["regions"][name]["volume_cc"] > 0)
        assert exists == (summary["models"][name]["auc_apparent"] is not None)
        assert summary["models"][name]["auc_validated"] == pytest.approx(
            np.mean(summary["models"][name]["fold_scores"])
        )
    assert (finished.results / "report.html").stat().st_size > 0


def test_the_summary_follows_from_the_tables_and_maps(finished):
    result = dv.load_results(finished.results)
    doses, summary = result.tables["region_doses"], result.summary
    event = doses.outcome == 1
    assert list(doses.outcome) == list(finished.cohort.table.toxicity)
    for name in ("tfce", "whole_region"):
        region = result.regions[name].array > 0
        slope = np.log(summary["models"][name]["per_gy"]["estimate"])
        assert summary["regions"][name]["volume_cc"] == pytest.approx(region.sum() * 0.512)
        assert summary["models"][name]["auc_apparent"] == pytest.approx(
            roc_auc_score(event, slope * doses[name])
        )
        assert summary["regions"][name]["mann_whitney_p"] == pytest.approx(
            stats.mannwhitneyu(doses[name][event], doses[name][~event]).pvalue
        )
        assert result.maps["dose_difference"].array[region].mean() == pytest.approx(
            doses[name][event].mean() - doses[name][~event].mean(), abs=1e-3
        )
    significant = (result.maps["p_tfce"].array <= 0.05 + 1e-7) & (result.maps["t"].array > 0)
    np.testing.assert_array_equal(result.regions["tfce"].array > 0, significant)


def test_registered_dose_is_each_patients_own(finished):
    registered = dv.load_results(finished.results).tables["region_doses"].whole_region
    own = []
    for patient in finished.cohort:
        lungs = sum(patient.structures[n].coverage(patient.dose.grid) for n in LUNGS)
        own.append(np.average(patient.dose.array, weights=lungs))
    assert np.corrcoef(registered, own)[0, 1] > 0.95
    assert registered.mean() == pytest.approx(np.mean(own), rel=0.1)


LUNGS = ("lung_left", "lung_right")


def test_the_template_ct_is_no_single_patients(finished):
    result = dv.load_results(finished.results)
    mean = result.template["ct"]
    template = finished.cohort.patient(result.summary["registration"]["template"]["patient"])
    assert np.nanmean(np.abs(template.ct.resample(mean.grid).array - mean.array)) > 10


def test_no_effect_is_a_normal_result(copy):
    result = copy.set(outcome={"column": "unrelated"}).run()
    for method in ("max_t", "tfce"):
        assert result.summary["tests"][method]["global_p"] > 0.05
        assert not result.regions[method].array.any()
        assert result.summary["models"][method]["auc_apparent"] is None
        assert not (copy.results / f"models/{method}.json").exists()
        model = result.summary["models"][method]
        assert model["fold_scores"].count(0.5) >= 5 - model["folds_with_region"]


def test_outcomes_of_every_kind_share_one_registration(copy):
    before = copy.entries("deformations")
    result = copy.set(
        cohort={"centre_column": "centre"},
        analysis={"covariates": ["age", "sex"], "methods": ["cluster_mass", "fdr"]},
        outcomes={
            "score": {"column": "score"},
            "time": {"column": "event", "time_column": "months"},
        },
        model={"columns": ["age", "sex"], "dvh": {"heart": ["Dmean"], "lung_left": ["V20Gy"]}},
    ).run()
    assert copy.entries("deformations") == before
    assert set(result.summary["models"]["tfce"]["centres"]) == {
        "auc_within_centre",
        "auc_within_centre_ci",
        "auc_leave_centre_out",
    }
    assert result.summary["models"]["combined"]["auc_validated"] > 0.5
    assert {"p_fdr", "p_cluster_mass", "odds_ratio"} <= set(result.maps)
    for folder in (copy.results, result.outcomes["time"].folder):
        found = dv.dose_response(folder, dose="uncorrected", at={"age": 70})
        assert found.at["age"] == 70 and list(found.ratios.index) == ["crude", "adjusted"]
        assert found.curve.risk.is_monotonic_increasing and len(found.observed)
    assert "Dose-response" in (copy.results / "report.html").read_text("utf-8")
    for name, effect in {"score": "slope", "time": "hazard_ratio"}.items():
        other = result.outcomes[name]
        assert effect in other.maps
        assert other.summary["models"]["uncorrected"]["c_index_validated"] > 0.55
        assert other.summary["models"]["uncorrected"]["auc_apparent"] is None
        assert (other.folder / "report.html").exists()
        assert dv.load_model(other.folder / "models/combined.json").voxel


@pytest.mark.usefixtures("without_report")
def test_a_study_can_be_built_without_a_file(copy, finished):
    study = dv.Study(
        cohort={"patients": copy.root / "patients", "table": copy.root / "outcomes.csv"},
        outcome={"column": "toxicity"},
        registration={"structures": [*LUNGS, "heart"], "spacing_mm": 8},
        analysis={"region": LUNGS, "permutations": 600, "fwhm_mm": 8, "repeats": 1},
    )
    dv.run_study(study, out=copy.results)
    assert copy.numbers() == finished.numbers()


def test_a_combined_model_that_gaps_leave_without_events_is_named(copy):
    table = copy.cohort.table
    gaps = table.assign(age=table.age.where(table.toxicity == 0))
    gaps.to_csv(copy.root / "outcomes.csv", index=False)
    with pytest.raises(dv.DosevoxError, match=r"\[model\] cannot be made for 'toxicity'.*missing"):
        copy.set(model={"columns": ["age"], "selection": "none"}).run()


def test_each_patients_slices_are_private_and_the_worst_come_first(finished, tmp_path):
    result = dv.load_results(finished.results)
    patients = result.private["registrations"]["patients"]
    assert sorted(patient["id"] for patient in patients) == list(finished.cohort.ids)
    worst = result.tables["worst_outlines"]["patient_id"].unique()
    assert [patient["id"] for patient in patients[:4]] == list(worst)
    image = patients[0]["ct"][0][-200:]
    assert image in (finished.results / "report.html").read_text()
    copy = dv.export_shareable(finished.results, tmp_path / "copy")
    assert not (copy / "private").exists()
    assert "patients-content" not in (copy / "report.html").read_text()
