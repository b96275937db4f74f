import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import dosevox as dv
from dosevox.io.patient.folder import PatientFolder
from dosevox.radiomics.options import PetOptions, RadiomicsOptions
from dosevox.radiomics.patient import imaging_features
from dosevox.synthetic.dicom import write_dicom
from tests.io.pet_files import activity, write_pet

TUMOUR_MM = np.array([30.0, -10.0, 20.0])
QUICK = {"families": "statistics", "log_sigmas_mm": (), "wavelet": "none"}


def anatomy(points):
    """HU, SUV and the tumour's contour of a body with a lung, a bone and a tumour."""

    def inside(centre, radii):
        return np.linalg.norm((points - centre) / radii, axis=-1) < 1

    parts = [inside(TUMOUR_MM, 14), inside([0, 35, -20], [12, 12, 40])]
    parts += [inside([-35, 0, 10], [25, 30, 45]), inside(0, [85, 60, 80])]
    ct, suv = np.select(parts, [60, 700, -800, 0], -1000), np.select(parts, [8, 2, 0.4, 1], 0)
    return np.float32(ct), np.float32(suv), inside(TUMOUR_MM, 24)


def points_of(grid):
    return grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))


@pytest.fixture(scope="module")
def patient():
    grid = dv.Grid.aligned((50, 38, 46), 4, (-98, -74, -90))
    ct, _, contour = anatomy(points_of(grid))
    tumour = dv.Structure.from_mask(dv.Volume(contour, grid), name="GTV")
    return dv.Patient("p1", dv.Volume(ct, grid), dv.Volume(ct * 0 + 2, grid), {"GTV": tumour}, 1)


def test_a_pet_in_another_frame_is_aligned(patient, tmp_path):
    write_dicom(patient, tmp_path)
    grid = dv.Grid.aligned((56, 44, 56), 4, (100, -300, 700))
    turn = Rotation.from_euler("xyz", [4, -3, 6], degrees=True).as_matrix()
    suv = anatomy((points_of(grid) - [215, -210, 800]) @ turn)[1]
    write_pet(tmp_path / "pet", suv * activity(3600), origin=(100, -300, 700))
    read = dv.read_patient(tmp_path)
    found = imaging_features(read, tmp_path, pet=PetOptions(tumour="GTV"))
    assert found.values["suv_max"] == pytest.approx(8, rel=1e-3)
    assert found.values["mtv_cc"] == pytest.approx((suv == 8).sum() * grid.voxel_cc)
    assert "aligned" in found.notes[0]
    moved = dv.align_pet(dv.read_suv(tmp_path), read.ct)
    centre = moved.grid.to_world(ndimage.center_of_mass(moved.array > 7))
    assert np.linalg.norm(centre - TUMOUR_MM) < 2
    left = imaging_features(read, tmp_path, pet=PetOptions(tumour="GTV", align="never"))
    assert "does not cover" in left.missing["metabolic metrics"]


def test_the_pets_own_ct_guides_the_alignment(patient, tmp_path):
    write_dicom(patient, tmp_path)
    grid = dv.Grid.aligned(patient.ct.grid.shape, 4, (0, 50, 300))
    write_dicom(dv.Patient("scanner", dv.Volume(patient.ct.array, grid)), tmp_path / "own")
    hot = anatomy(points_of(patient.ct.grid))[1] == 8  # Nothing else takes up this tracer.
    frame = PatientFolder(tmp_path / "own").frame
    write_pet(
        tmp_path / "own", hot * activity(3600), origin=(0, 50, 300), FrameOfReferenceUID=frame
    )
    found = imaging_features(dv.read_patient(tmp_path), tmp_path, pet=PetOptions(tumour="GTV"))
    assert found.values["mtv_cc"] == pytest.approx(hot.sum() * grid.voxel_cc)
    assert "through its own CT, by 421 mm and 0°" in found.notes[0]


def test_the_table_supplies_the_weight_through_the_command(patient, command, tmp_path):
    for name in ("a", "b"):
        folder = tmp_path / "patients" / name
        write_dicom(patient, folder)
        tags = {
            "FrameOfReferenceUID": PatientFolder(folder).frame,
            "PatientWeight": None if name == "a" else 80,
        }
        suv = anatomy(points_of(patient.ct.grid))[1]
        write_pet(folder / "pet", suv * activity(3600), origin=(-98, -74, -90), **tags)
    (tmp_path / "t.csv").write_text("patient_id,dead,Weight\na,1,40\nb,0,\n")
    study = '[cohort]\npatients="patients"\ntable="t.csv"\nid_column="patient_id"\n'
    study += '[outcome]\ncolumn="dead"\n[features.pet]\ntumour="GTV"\n'
    (tmp_path / "study.toml").write_text(study)
    refusal = command("features", "study.toml", "-j", 1, ok=False, cwd=tmp_path).stderr
    assert "patient a" in refusal and "PatientWeight" in refusal
    (tmp_path / "study.toml").write_text(study + 'weight_column="weight"\n')
    command("features", "study.toml", "-j", 1, cwd=tmp_path)
    assert pd.read_csv(tmp_path / "features.csv").suv_max.tolist() == pytest.approx(
        [4, 8], rel=1e-3
    )


def test_what_a_patient_lacks_is_listed(patient, tmp_path):
    options = RadiomicsOptions(structures=("GTV", "CTV"), images=("dose", "pet"), **QUICK)
    found = imaging_features(patient, tmp_path, pet=PetOptions(tumour="GTV"), radiomics=options)
    assert found.values["dose_GTV_stat_mean"] == 2
    assert "no such contour" in found.missing["dose_CTV"]
    assert "no pet" in found.missing["pet_GTV"] == found.missing["metabolic metrics"]


@pytest.mark.slow
def test_the_sample_case_runs_from_images_to_a_report(tmp_path):
    script = Path(__file__).parents[2] / "sample_cases/radiomics_survival/run.py"
    subprocess.run([sys.executable, script, tmp_path, "--patients=80"], check=True)
    table = pd.read_csv(tmp_path / "comparison/comparison.csv")
    assert table.groupby("cohort").size().tolist() == [5, 5, 5]
    unseen = table[~table.apparent].groupby("model").auc.mean()
    assert unseen["Combined_A"] > max(0.65, unseen["CT_radiomics"] + 0.1)
    assert "SHAP" in (tmp_path / "comparison/report.html").read_text()
