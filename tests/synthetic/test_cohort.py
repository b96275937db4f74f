import tomllib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dosevox as dv
from dosevox.synthetic.shapes import grid_points
from dosevox.synthetic.thorax import (
    PLANTED_CENTRE_MM,
    PLANTED_RADIUS_MM,
    Thorax,
    organ_depths,
    split,
)


@given(st.integers(0, 10**6))
def test_a_build_is_invertible_and_never_folds(seed):
    rng = np.random.default_rng(seed)
    build = Thorax.draw(rng)
    drawn = rng.uniform(-120, 120, (50, 3))
    back = np.stack(build.to_drawn(split(build.from_drawn(drawn))), axis=-1)
    np.testing.assert_allclose(back, drawn, atol=0.01)
    mapped = build.to_drawn(grid_points(build.scan_grid(16)))
    jacobian = np.array([np.gradient(along, 16) for along in mapped])
    assert np.linalg.det(np.moveaxis(jacobian, (0, 1), (-2, -1))).min() > 0.3


def test_the_planted_region_lies_in_the_left_lung_and_gets_the_stated_dose():
    cohort = dv.thorax_cohort(5, seed=3)
    for patient, stated in zip(cohort, cohort.planted_dose_gy, strict=True):
        grid = patient.ct.grid
        planted = cohort.planted(patient.id).mask(grid)
        left, right = (patient.structures[f"lung_{s}"].mask(grid) for s in ("left", "right"))
        assert left[planted].mean() > 0.99
        assert np.argwhere(left)[:, 0].min() > np.argwhere(right)[:, 0].mean()
        assert np.median(patient.ct.array[left]) < -700
        assert patient.dose.array[planted].mean() == pytest.approx(stated, rel=0.05)
        target = patient.structures["ptv"].mask(grid)
        assert patient.dose.array[target].mean() == pytest.approx(60, rel=0.15)


def test_outcomes_follow_the_planted_dose_and_nothing_does_without_an_effect():
    def p_values(cohort):
        columns = ["toxicity", "score", "months", "unrelated"]
        return [stats.spearmanr(cohort.planted_dose_gy, cohort.table[c]).pvalue for c in columns]

    *driven, unrelated = p_values(dv.thorax_cohort(200))
    assert max(driven) < 1e-10
    assert min(unrelated, *p_values(dv.thorax_cohort(200, effect=0))) > 0.01


def test_a_larger_cohort_begins_with_the_images_of_a_smaller_one():
    small, large, other = (
        dv.thorax_cohort(size, spacing_mm=12, seed=seed).patient("P002")
        for size, seed in [(3, 0), (9, 0), (3, 1)]
    )
    np.testing.assert_array_equal(small.ct.array, large.ct.array)
    np.testing.assert_array_equal(small.dose.array, large.dose.array)
    assert not np.array_equal(small.dose.array, other.dose.array)
    assert all(structure.volume_cc > 0 for structure in small.structures.values())


@pytest.mark.parametrize("dicom", [False, True])
def test_the_written_cohort_reads_back(tmp_path, dicom):
    cohort = dv.thorax_cohort(2, spacing_mm=8)
    study = cohort.write(tmp_path, dicom=dicom, settings={"analysis": {"seed": 4}})
    analysis = tomllib.loads(study.read_text())["analysis"]
    assert analysis == {"region": ["lung_left", "lung_right"], "seed": 4}
    made, read = cohort.patient("P002"), dv.read_patient(tmp_path / "patients" / "P002")
    np.testing.assert_allclose(read.ct.resample(made.ct.grid).array, made.ct.array, atol=0.01)
    np.testing.assert_allclose(read.dose.resample(made.ct.grid).array, made.dose.array, atol=0.01)
    for name, structure in made.structures.items():
        assert read.structures[name].volume_cc == pytest.approx(structure.volume_cc, rel=0.02)


@pytest.mark.parametrize(
    "options", [{"patients": 1}, {"spacing_mm": 0.01}, {"seed": -1}, {"effect": np.nan}]
)
def test_impossible_cohorts_are_refused(options):
    with pytest.raises(dv.DosevoxError, match="Fix"):
        dv.thorax_cohort(**options)


@pytest.mark.parametrize("seed", range(1, 6))
def test_tfce_finds_the_planted_region_whatever_the_seed(seed):
    cohort = dv.thorax_cohort(spacing_mm=10, seed=seed)
    grid = dv.Grid.covering([[-140, -90, -120], [140, 90, 120]], 10)
    points = np.stack(np.broadcast_arrays(*grid_points(grid)), axis=-1)
    depths = organ_depths(split(points))
    lungs = np.maximum(depths["lung_left"], depths["lung_right"]) > 0
    # Each patient's true mapping stands in for a registration.
    doses = [
        case.plan.dose_gy(split(case.build.from_drawn(points[lungs])))
        for case in cohort._cases.values()
    ]
    test = dv.permutation_test(
        np.array(doses), cohort.table["toxicity"], mask=lungs, permutations=199
    )
    planted = np.linalg.norm(points - PLANTED_CENTRE_MM, axis=-1) <= PLANTED_RADIUS_MM
    assert test["tfce"].region[planted].mean() >= 0.5


@pytest.mark.parametrize("degrees", [0, 90])
def test_the_planted_patch_lies_on_the_rectal_wall(degrees):
    cohort = dv.pelvis_cohort(3, patch_degrees=degrees)
    for patient, planted_gy in zip(cohort, cohort.planted_dose_gy, strict=True):
        patch, organs = cohort.planted(patient.id), patient.structures
        sheet = dv.surface_map(
            patient.dose, organs["rectum"], columns=36, length_mm=60, anchor=organs["prostate"]
        )
        apart = np.linalg.norm(sheet.points - patch.centroid_mm, axis=-1)
        row, column = np.unravel_index(np.nanargmin(apart), apart.shape)
        assert abs((column * 10 - degrees + 180) % 360 - 180) <= 15 and 24 <= row <= 36
        assert dv.dvh(patient.dose, patch).metric("Dmean") == pytest.approx(planted_gy, abs=1)


def test_a_real_cohorts_table_is_never_replaced(tmp_path):
    (tmp_path / "outcomes.csv").write_text("patient_id,toxicity\nA,1\n")
    with pytest.raises(dv.DosevoxError, match="already exists"):
        dv.thorax_cohort(10).write(tmp_path)
