"""A model's regions on patients who were not in its study."""

import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest

import dosevox as dv
from dosevox.synthetic.dicom import write_dicom
from tests.study.pipeline.test_anatomy import scramble


@pytest.fixture
def model(finished):
    return finished.results / "models/sources.json"


@pytest.fixture
def unplanned(finished, tmp_path):
    folder = shutil.copytree(finished.patient("P002"), tmp_path / "new" / "P002")
    (folder / "dose.nii.gz").unlink()
    return folder


def dice(a, b):
    return 2 * np.sum((a > 0) & (b > 0)) / (np.sum(a > 0) + np.sum(b > 0))


def test_the_model_alone_draws_what_the_study_would(finished, model, unplanned, command, tmp_path):
    command("export", model, "--patient", unplanned, "--format", "nifti", "--out", tmp_path / "a")
    dv.export_regions(finished.results, tmp_path / "b", patients=["P002"])
    names = sorted(path.name for path in (tmp_path / "a/P002").iterdir())
    assert names == ["regions.png", "sources.nii.gz", "sources_credible.nii.gz"]
    for name in names[1:]:
        new, own = (dv.read_volume(tmp_path / part / "P002" / name) for part in "ab")
        assert new.grid.matches(dv.read_ct(unplanned).grid)
        assert dice(new.array, own.array) > 0.7


def test_a_structure_set_describes_its_rois_and_waits_for_no_dose(finished, model, tmp_path):
    patient = dv.read_patient(finished.patient("P002"))
    ct = patient.ct.resample(dv.Grid.covering(patient.ct.grid.bounds_mm, (2, 2, 4)), outside=-1000)
    write_dicom(replace(patient, ct=ct, dose=None), folder := tmp_path / "P002")
    dv.Volume(0 * patient.dose.array, patient.dose.grid).save(folder / "dose.nii.gz")
    mask = dv.read_volume(dv.contour_patients(model, [folder], tmp_path / "out").files[0])
    path, _ = dv.contour_patients(model, [folder], tmp_path / "out", format="rtstruct").files
    assert sorted(file.name for file in path.parent.iterdir()) == ["regions.dcm", "regions.png"]
    estimate, credible = pydicom.dcmread(path).StructureSetROISequence
    assert estimate.ROIDescription.startswith("Best estimate")
    assert credible.ROIDescription.startswith("95% credible set")
    assert dice(dv.read_structures(path)["dosevox_sources"].mask(mask.grid), mask.array) > 0.9


def test_the_next_patients_export_leaves_the_last_ones(finished, model, unplanned, tmp_path):
    first = dv.contour_patients(model, [unplanned], tmp_path / "out").files
    second = dv.contour_patients(model, [finished.patient("P003")], tmp_path / "out").files
    assert {*first, *second} == set((tmp_path / "out").glob("*/*"))


def test_a_patient_who_fails_gets_the_reason_and_no_contour(finished, model, unplanned, tmp_path):
    scramble(shutil.copytree(unplanned, unplanned.with_name("scrambled")))
    shifted = shutil.copytree(unplanned, unplanned.with_name("shifted"))
    dose = dv.read_dose(finished.patient("P002"))
    dv.Volume(np.roll(dose.array, 5, axis=0), dose.grid).save(shifted / "dose.nii.gz")
    with pytest.raises(dv.DosevoxError) as caught:
        dv.contour_patients(model, unplanned.parent, tmp_path / "out", n_jobs=1)
    reasons = {problem.patient: problem.cause for problem in caught.value.problems}
    assert "registration failed" in reasons["scrambled"]
    assert "misses its target" in reasons["shifted"]
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["P002"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "huang_2012"}, "no region to draw"),
        ({"format": "field"}, "nifti or rtstruct"),
        ({"format": "rtstruct"}, "DICOM CT"),
        ({"regions": ["tfce"]}, "sources_credible"),
    ],
)
def test_what_cannot_be_drawn_is_refused(model, unplanned, tmp_path, change, message):
    given = {"model": model, "patients": [unplanned], "out": tmp_path / "out"}
    with pytest.raises(dv.DosevoxError, match=message):
        dv.contour_patients(**given | change)
    assert not (tmp_path / "out").exists()
