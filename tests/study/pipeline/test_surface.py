"""Whole studies on the rectal wall, with a patch planted across the seam."""

import shutil

import numpy as np
import pandas as pd
import pytest

import dosevox as dv

QUICK = {"permutations": 199, "search_permutations": 99, "repeats": 1}
SHEET = {"rows": 20, "columns": 24}


@pytest.fixture(scope="module")
def cohort():
    return dv.pelvis_cohort(50, spacing_mm=4, patch_degrees=0, seed=2)


@pytest.fixture(scope="module")
def folder(cohort, tmp_path_factory):
    root = tmp_path_factory.mktemp("pelvis")
    further = {"months": {"column": "event", "time_column": "months"}}
    settings = {"analysis": QUICK, "surface": SHEET, "outcomes": further}
    dv.run_study(cohort.write(root, settings=settings, n_jobs=1), n_jobs=1)
    return root


def test_the_patch_is_found_across_the_seam(folder):
    result = dv.load_results(folder / "results")
    assert result.summary["registration"] is None and not result.template
    region, source = (result.regions[name].array[..., 0] > 0 for name in ("tfce", "sources"))
    # The patch lies from 4 mm below the prostate's centre to 16 mm above, and 35 degrees each way.
    patch = np.zeros((20, 24), bool)
    patch[9:14, [-2, -1, 0, 1, 2]] = True
    assert region[patch].mean() > 0.9
    assert 2 * (source & patch).sum() / (source.sum() + patch.sum()) > 0.4
    assert len(result.summary["sources"]) == 1
    assert len(result.tables["clusters"].query("method == 'max_t' and direction == 'more'")) == 1
    assert result.outcomes["months"].summary["tests"]["tfce"]["global_p"] < 0.05


def test_sizes_and_mean_doses_count_area(folder, cohort):
    result, doses = dv.load_results(folder / "results"), dv.load_doses(folder / "results")
    area = result.tables["surface"]["area_cm2"].to_numpy().reshape(20, 24, 1)
    region = result.regions["tfce"].array > 0
    assert result.summary["regions"]["tfce"]["volume_cc"] == pytest.approx(area[region].sum(), 1e-3)
    patient = cohort.patient(doses.ids[3])
    organs = patient.structures
    sheet = dv.surface_map(
        patient.dose, organs["rectum"], **SHEET, length_mm=80, anchor=organs["prostate"]
    )
    assert doses.doses[3] == pytest.approx(sheet.dose[doses.mask[..., 0]], nan_ok=True, abs=1e-3)
    known = region[..., 0] & ~np.isnan(sheet.dose)
    mean = np.average(sheet.dose[known], weights=area[known, 0])
    assert result.tables["region_doses"]["tfce"][3] == pytest.approx(mean, 1e-3)
    assert "cm²" in (folder / "results/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["tfce", "sources"])
def test_a_shared_model_measures_new_patients_without_a_ct(folder, tmp_path, name):
    shared = dv.export_shareable(folder / "results", tmp_path / "shared")
    doses = dv.load_results(folder / "results").tables["region_doses"].set_index("patient_id")
    for id in doses.index[:3]:
        without_ct = shutil.ignore_patterns("ct.*")
        shutil.copytree(folder / "patients" / id, tmp_path / "new" / id, ignore=without_ct)
    model = dv.load_model(shared / f"models/{name}.json")
    measured, refused = dv.patient_predictors(model, tmp_path / "new", n_jobs=1)
    assert not refused
    assert list(measured[f"{name}_mean_dose"]) == pytest.approx(list(doses[name][:3]), 1e-4)


def test_the_exported_source_lies_on_the_patients_own_patch(folder, cohort, tmp_path):
    (file,) = dv.export_regions(
        folder / "results", tmp_path / "out", regions=["sources"], patients=["P004"], n_jobs=1
    )
    exported, patient = dv.read_structures(file)["sources"], cohort.patient("P004")
    rectum, prostate = patient.structures["rectum"], patient.structures["prostate"]
    sheet = dv.surface_map(patient.dose, rectum, **SHEET, length_mm=80, anchor=prostate)
    cells = dv.load_results(folder / "results").regions["sources"].array[..., 0] > 0
    assert exported.centroid_mm == pytest.approx(sheet.points[cells].mean(axis=0), abs=2)
    assert exported.intersection(cohort.planted("P004")).volume_cc > 0
    skin = rectum.expand(4.5).difference(rectum.expand(-4.5))
    assert exported.intersection(skin).volume_cc > 0.9 * exported.volume_cc


def test_a_broken_organ_stops_the_study_and_names_the_patient(tmp_path):
    study = dv.pelvis_cohort(12, spacing_mm=4).write(tmp_path, n_jobs=1)
    path = tmp_path / "patients/P007/structures/rectum.nii.gz"
    mask = dv.read_volume(path)
    mask.array[:, :, 20:22] = 0
    mask.save(path)
    (tmp_path / "patients/P002/structures/prostate.nii.gz").unlink()
    problems = pd.Series({p.patient: p.cause for p in dv.check_study(study, n_jobs=1).problems})
    assert list(problems.index) == ["P002", "P007"]
    assert "'prostate' is missing" in problems["P002"] and "slices are missing" in problems["P007"]
    with pytest.raises(dv.DosevoxError, match=r"P007.*slices are missing"):
        dv.run_study(study, n_jobs=1)


def test_a_walls_model_draws_and_compares_plans_by_a_horizon(folder, cohort, tmp_path):
    first = folder / "patients" / cohort.ids[np.argsort(cohort.planted_dose_gy)[25]]
    model = folder / "results/outcomes/months/models/sources.json"
    drawn = dv.read_volume(dv.contour_patients(model, [first], tmp_path / "out").files[0])
    near = dv.read_patient(first).structures["rectum"].expand(8).mask(drawn.grid)
    assert near[drawn.array > 0].all()

    second, dose = shutil.copytree(first, tmp_path / "lower"), dv.read_dose(first)
    dv.Volume(0.85 * dose.array, dose.grid).save(second / "dose.nii.gz")
    found = dv.compare_plans(model, first, versus=second, horizon=12)
    assert found.limits[0] < found.difference < found.limits[1] < 0
    assert "Risk by 12" in found.write_report(tmp_path / "plans.html").read_text()
