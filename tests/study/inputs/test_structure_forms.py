"""The same structures as masks, as a label map and as a DICOM SEG."""

import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest

import dosevox as dv
from dosevox.synthetic.dicom import write_dicom
from tests.io.segmentations.seg_files import write_seg

NAMES = ("lung_left", "lung_right", "heart")


def write_patient(patient, folder, form):
    write_dicom(replace(patient, structures={"heart": patient.structures["heart"]}), folder)
    files = {path: pydicom.dcmread(path) for path in sorted(folder.rglob("*.dcm"))}
    next(path for path, file in files.items() if file.Modality == "RTSTRUCT").unlink()
    grid = patient.ct.grid
    masks = {name: patient.structures[name].mask(grid) for name in NAMES}
    if form == "masks":
        for name, mask in masks.items():
            dv.Volume(mask, grid).save(folder / f"structures/{name}.nii.gz")
    elif form == "labels":
        labels = sum(value * masks[name] for value, name in enumerate(NAMES, 1))
        dv.Volume(labels.astype(np.uint8), grid).save(folder / "labels.nrrd")
    else:
        images = [file for file in files.values() if file.Modality == "CT"]
        images.sort(key=lambda image: float(image.ImagePositionPatient[2]))
        write_seg(folder / "seg.dcm", images, {name: mask.T for name, mask in masks.items()})


@pytest.mark.slow
def test_each_form_gives_the_same_study(tmp_path, monkeypatch):
    monkeypatch.setattr("dosevox.study.pipeline.write_report", lambda result, folder: None)
    cohort, results = dv.thorax_cohort(16, spacing_mm=8), []
    quick = {
        "analysis": {"permutations": 99, "repeats": 1},
        "labels": dict(zip("123", NAMES, strict=True)),
    }
    for form in ("masks", "labels", "seg"):
        study = cohort.write(tmp_path / form, settings=quick)
        shutil.rmtree(tmp_path / form / "patients")
        for patient in cohort:
            write_patient(patient, tmp_path / form / "patients" / patient.id, form)
        results.append(dv.run_study(study))
    first, *others = results
    for other in others:
        assert other.maps["t"].array == pytest.approx(first.maps["t"].array, abs=0.02, nan_ok=True)
        volumes = [each.summary["regions"]["tfce"]["volume_cc"] for each in (other, first)]
        assert volumes[0] == pytest.approx(volumes[1], rel=0.02)
