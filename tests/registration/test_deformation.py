import pickle

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import dosevox as dv
from tests.registration.phantoms import GRID, voxel_centres

OBLIQUE = dv.Grid(
    (60, 70, 50), [[0, -4, 0, 140], [2.4, 0, 1.8, -130], [1.8, 0, -2.4, 0], [0, 0, 0, 1]]
)


def test_warped_dose_is_the_templates_own(deformation, patient, standard, template):
    warped = deformation.warp(patient.dose)
    assert warped.grid.matches(standard.ct.grid)
    assert np.nanmean(np.abs(warped.array - standard.dose.array)) < 0.2
    assert deformation.warp(patient.dose, grid=template.grid).grid is template.grid


def test_unknown_dose_stays_unknown_and_known_dose_is_not_scaled(deformation):
    grid = dv.Grid.covering([[-40] * 3, [40] * 3], 4)
    dose = np.full(grid.shape, 50, np.float32)
    dose[:5] = np.nan
    warped = deformation.warp(dv.Volume(dose, grid)).array
    x = deformation.transform_points(voxel_centres(GRID))
    expected = (np.abs(x) <= 40).all(axis=-1) & (x[..., 0] >= -18)
    assert np.sum(~np.isnan(warped) != expected) <= 2
    np.testing.assert_allclose(warped[~np.isnan(warped)], 50, rtol=1e-6)


@pytest.mark.parametrize("suffix", [".nii.gz", ".mha", ".nrrd"])
@pytest.mark.parametrize("grid", [GRID, OBLIQUE])
def test_simpleitk_applies_a_saved_field_as_we_do(deformation, patient, tmp_path, suffix, grid):
    own = dv.Deformation.from_field(
        deformation.matrix, deformation.field, deformation.field_grid, grid, GRID
    )
    own.save(path := tmp_path / f"field{suffix}")
    field = sitk.ReadImage(path)
    transform = sitk.DisplacementFieldTransform(sitk.Image(field))
    theirs = sitk.Resample(patient.dose.to_sitk(), field, transform, sitk.sitkLinear, np.nan)
    expected = own.warp(patient.dose).array
    for found in (dv.Volume.from_sitk(theirs), dv.load_deformation(path).warp(patient.dose)):
        assert found.grid.matches(grid)
        assert np.mean(np.isnan(found.array) != np.isnan(expected)) < 1e-4
        assert np.nanmax(np.abs(found.array - expected)) < 1e-3


def test_a_field_made_elsewhere_is_followed_and_unknown_beyond_its_grid(tmp_path):
    transform = sitk.Euler3DTransform((5, 0, 0), 0.1, 0, 0.2, (4, -7, 30))
    field = sitk.TransformToDisplacementField(
        transform, sitk.sitkVectorFloat32, (20,) * 3, (-50,) * 3, (5,) * 3
    )
    sitk.WriteImage(field, path := tmp_path / "field.nii.gz")
    loaded = dv.load_deformation(path)
    point = (10.0, -20.0, 33.0)
    np.testing.assert_allclose(
        loaded.transform_points(point), transform.TransformPoint(point), atol=1e-3
    )
    np.testing.assert_allclose(
        loaded.inverse().transform_points(transform.TransformPoint(point)), point, atol=0.02
    )
    assert np.isnan(loaded.transform_points([0, 0, 60])).all()
    assert np.isnan(loaded.inverse().transform_points([0, 0, 200])).all()


def test_what_is_no_field_is_refused(tmp_path, patient, deformation):
    patient.dose.save(tmp_path / "dose.nii.gz")
    (tmp_path / "text.mha").write_text("hello")
    for name, cause in [
        ("dose.nii.gz", "no displacement"),
        ("text.mha", "cannot be read"),
        ("x.nii", "not exist"),
    ]:
        with pytest.raises(dv.DosevoxError, match=f"{name}.*{cause}"):
            dv.load_deformation(tmp_path / name)
    with pytest.raises(dv.DosevoxError, match="no image format"):
        deformation.save(tmp_path / "field.txt")


def test_forward_then_inverse_returns_everywhere(deformation):
    points = np.random.default_rng(0).uniform(-250, 250, (20_000, 3))
    there = deformation.transform_points(points)
    np.testing.assert_allclose(deformation.inverse().transform_points(there), points, atol=0.1)
    np.testing.assert_allclose(
        deformation.inverse().inverse().transform_points(points), there, atol=1e-6
    )


def test_far_away_the_map_is_the_affine_and_never_folds_on_the_way(deformation):
    far = [900, -700, 800]
    np.testing.assert_allclose(
        deformation.transform_points(far), (deformation.matrix @ [*far, 1])[:3]
    )
    assert deformation.jacobian(grid=dv.Grid.covering([[-260] * 3, [260] * 3], 6)).array.min() > 0


def test_a_region_is_carried_to_the_patient(deformation, standard, patient):
    region = dv.Volume(standard.structures["femur_left"].mask(GRID), GRID)
    found = deformation.unwarp(region, outside=0).array >= 0.5
    own = patient.structures["femur_left"].mask(GRID)
    assert 2 * np.sum(found & own) / (found.sum() + own.sum()) > 0.93
    assert not deformation.unwarp(dv.Volume(np.zeros(GRID.shape), GRID), outside=0).array.any()


def test_jacobian_of_a_known_map():
    nodes = dv.Grid.covering(1.5 * GRID.bounds_mm, 2)
    field = np.zeros((3, *nodes.shape), np.float32)
    field[1] = 10 * np.sin(voxel_centres(nodes)[..., 1] / 40) / 2
    known = dv.Deformation.from_field(np.diag([1.2, 1, 0.9, 1]), field, nodes, OBLIQUE, GRID)
    expected = 1.08 * (1 + np.cos(voxel_centres(GRID)[..., 1] / 40) / 4)
    np.testing.assert_allclose(known.jacobian(grid=GRID).array, expected, atol=3e-3)
    home = known.inverse().transform_points(voxel_centres(GRID))
    expected = 1 / (1.08 * (1 + np.cos(home[..., 1] / 40) / 4))
    np.testing.assert_allclose(known.inverse().jacobian().array, expected, atol=0.01)


def test_arrays_and_pickles_give_the_same_map(deformation, patient):
    for own in (deformation, deformation.inverse()):
        expected = own.warp(patient.dose).array
        for copy in (dv.Deformation.from_arrays(own.to_arrays()), pickle.loads(pickle.dumps(own))):
            np.testing.assert_array_equal(copy.warp(patient.dose).array, expected)


@pytest.mark.parametrize(
    ("value", "intent", "cause"), [(np.nan, "", "no numbers"), (1, "NREG_TRANS", "NiftyReg")]
)
def test_a_nifti_field_that_itk_would_misread_is_refused(tmp_path, value, intent, cause):
    vectors = np.ones((4, 5, 6, 1, 3), np.float32)
    vectors[1, 2, 3] = value
    image = nibabel.Nifti1Image(vectors, np.eye(4))
    image.header.set_intent("vector", name=intent)
    image.to_filename(tmp_path / "field.nii.gz")
    with pytest.raises(dv.DosevoxError, match=cause):
        dv.load_deformation(tmp_path / "field.nii.gz")


@pytest.mark.parametrize("spacing_mm", [(7, 9, 5), (-7, 9, -5)])
def test_a_grid_is_mapped_as_its_points_are_also_beyond_the_field(deformation, spacing_mm):
    grid = dv.Grid.aligned((60, 45, 70), spacing_mm, -200 * np.sign(spacing_mm))
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    expected = deformation.transform_points(points)
    np.testing.assert_allclose(deformation.map_grid(grid), expected, atol=1e-4)
    np.testing.assert_allclose(deformation.inverse().transform_points(expected), points, atol=0.02)
