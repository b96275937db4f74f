"""The inputs on DICOM exports, which the synthetic cohort writes."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import dosevox as dv
from dosevox.study.cohort.cohort import load_cohort
from dosevox.study.review.patient_summary import patient_facts
from dosevox.synthetic.dicom import write_dicom

pytestmark = pytest.mark.slow


def shifted(volume, mm):
    affine = volume.grid.affine.copy()
    affine[:3, 3] += mm
    return dv.Volume(volume.array, dv.Grid(volume.grid.shape, affine))


def test_init_then_run_is_all_the_work(tmp_path, command):
    dv.thorax_cohort(12, spacing_mm=8).write(tmp_path, dicom=True).unlink()
    command("init", tmp_path)
    study = tmp_path / "study.toml"
    study.write_text(study.read_text().replace("spacing_mm = 2.0", "spacing_mm = 8.0"))
    assert "0 problems" in command("check", study).stdout
    assert dv.run_study(study).summary["patients"]["analysed"] == 12


def test_plans_state_the_schedules_and_a_copy_is_noticed(tmp_path):
    cohort = dv.thorax_cohort(10, spacing_mm=8)
    study = cohort.write(tmp_path, dicom=True)
    first, second, third = (tmp_path / "patients" / patient for patient in cohort.ids[:3])
    shutil.rmtree(first)
    write_dicom(replace(cohort.patient(first.name), fractions=20), first)
    shutil.rmtree(third)
    shutil.copytree(second, third)
    found = dv.check_study(study)
    assert [f"20 for '{first.name}'" in problem.cause for problem in found.problems] == [True]
    assert f"same patient as '{third.name}'" in str(found)


def test_a_replan_is_converted_registered_and_summed(tmp_path):
    patient = dv.thorax_cohort(10, spacing_mm=5).patient("P001")
    folder = tmp_path / "patients" / "P001"
    write_dicom(patient, folder / "first")
    move = [12.0, -20.0, 35.0]
    later = dv.Patient("later", shifted(patient.ct, move), shifted(patient.dose, move), {}, 10)
    write_dicom(later, folder / "later")
    for path in (folder / "later").iterdir():
        if b"RTSTRUCT" in path.read_bytes()[:2000]:
            path.unlink()
    (tmp_path / "t.csv").write_text("id,y\nP001,1\n")
    study = dv.Study(
        cohort={"patients": tmp_path / "patients", "table": tmp_path / "t.csv"},
        outcome={"column": "y"},
        dose={"quantity": "bed", "alpha_beta_gy": 3, "sum_plans": True},
    )
    source = load_cohort(study, outcomes=False).sources["P001"]
    facts = patient_facts(source)
    assert (facts["problems"], facts["fractions"]) == ([], 40)
    assert any(
        file.startswith("first") for file in set(facts["anatomy_files"]) & set(facts["dose_files"])
    )

    gy = patient.dose.array
    expected = dv.Volume(gy * (2 + gy / 3 / 30 + gy / 3 / 10), patient.dose.grid)
    lung = patient.structures["lung_left"]
    means = [dv.dvh(dose, lung).metric("Dmean") for dose in (source.dose(), expected)]
    np.testing.assert_allclose(*means, rtol=0.02)
