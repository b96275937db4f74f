"""Each patient's side, from where a structure lies."""

import shutil

import numpy as np
import pytest

import dosevox as dv
from dosevox.study.cohort.cohort import load_cohort
from dosevox.study.cohort.source import patient_source, reading_rules

# Of the tumour's centre from the middle of the body, whose own middle is far from x = 0.
OFFSETS_MM = {"P001": 40, "P002": -25, "P003": 2, "P004": -60}


@pytest.fixture(scope="module")
def patients(tmp_path_factory):
    root, cohort = tmp_path_factory.mktemp("sides"), dv.thorax_cohort(4, spacing_mm=6)
    cohort.write(root, n_jobs=1)
    for id, offset in OFFSETS_MM.items():
        folder = root / "patients" / id
        for path in folder.rglob("*.nii.gz"):
            image = dv.read_volume(path)
            grid = dv.Grid(image.grid.shape, image.grid.affine + 150 * np.eye(4, k=3))
            dv.Volume(image.array, grid).save(path)
        ct = dv.read_ct(folder)
        centre = grid.to_world(np.argwhere(ct.array > -950).mean(axis=0)) + offset * np.eye(3)[0]
        points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
        tumour = np.linalg.norm(points - centre, axis=-1) < 22
        dv.Volume(tumour, grid).save(folder / "structures/GTV.nii.gz")
    return root


def study(root, **sections):
    cohort = {"patients": root / "patients", "table": root / "outcomes.csv", "side_from": "gtv"}
    return dv.Study(cohort=cohort, outcome={"column": "score"}, **sections)


def test_sides_follow_the_structure_and_the_midline_is_asked_about(patients):
    cohort = load_cohort(study(patients))
    assert cohort.sides == {"P001": "left", "P002": "right", "P004": "right"}
    (problem,) = (each for each in cohort.problems if each.patient)
    assert problem.patient == "P003" and "near the midline" in problem.cause
    answered = load_cohort(study(patients, patients={"P003": {"side": "Left"}}))
    assert not [each for each in answered.problems if each.patient]
    assert [source.mirrored for source in answered.sources.values()] == [True, False, True, False]


def test_a_new_patients_side_comes_from_paired_organs_without_a_ct(patients, tmp_path):
    rules = reading_rules(study(patients))
    for id, mirrored in {"P001": True, "P004": False}.items():
        without_ct = shutil.ignore_patterns("ct.*")
        folder = shutil.copytree(patients / "patients" / id, tmp_path / id, ignore=without_ct)
        assert patient_source(id, folder, rules).mirrored == mirrored
