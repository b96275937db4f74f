import numpy as np
import pytest
from scipy import ndimage

import dosevox as dv
from tests.io import phantom as ph

GRID = dv.Grid.aligned((60, 50, 56), (4, 4, 3), (-118, -98, -82.5))
X, Y, Z = np.moveaxis(ph.centres(GRID), -1, 0)
RADIUS = np.sqrt(X**2 + Y**2 + Z**2)
DOSE = 60 / (1 + (RADIUS / 45) ** 3)
BODY = (X / 110) ** 2 + (Y / 80) ** 2 < 1


def read(folder, values):
    dv.Volume(values.astype(np.float32), GRID).save(folder / "dose.nii")
    patient = dv.read_patient(folder)
    np.testing.assert_array_equal(dv.read_dose(folder / "dose.nii").array, patient.dose.array)
    return patient.dose.array, " ".join(patient.notes)


@pytest.mark.parametrize("scale", [1, 8 / 60])
@pytest.mark.parametrize("body", [True, BODY])
@pytest.mark.parametrize(
    ("calculated", "end"),
    [(Z > -20, "lower"), (Z < 45, "upper"), (X < 50, "left"), (Y > -30, "front")],
)
def test_zeros_beyond_a_cut_are_unknown(tmp_path, calculated, end, body, scale):
    values, notes = read(tmp_path, scale * DOSE * calculated * body)
    np.testing.assert_array_equal(np.isnan(values), ~calculated)
    np.testing.assert_allclose(values[calculated], (scale * DOSE * body)[calculated], rtol=1e-6)
    assert f"at its {end} end" in notes


def test_a_plane_that_resampling_blended_with_zeros_is_unknown_too(tmp_path):
    values, _ = read(tmp_path, DOSE * np.clip((Z + 20.5) / 3, 0, 1))
    np.testing.assert_array_equal(np.isnan(values), Z < -18)


@pytest.mark.parametrize("body", [True, BODY])
@pytest.mark.parametrize("slope", [0.04, 0.15, 0.4])
def test_the_cut_of_a_rotated_grid(tmp_path, slope, body):
    height = Z + slope * Y - slope / 2 * X + 25
    values, notes = read(tmp_path, DOSE * (height > 0) * body)
    assert np.isnan(values[height < -1.5]).all() and not np.isnan(values[height > 4.5]).any()
    assert "lower end" in notes


@pytest.mark.parametrize(
    "values",
    [
        DOSE * BODY,
        DOSE * (BODY | ((Y > 84) & (Y < 92))),
        np.round(60 * np.exp(-((RADIUS / 25) ** 2)), 1),
        60 * np.exp(-RADIUS / 15) * (abs(Z) < 60),
        np.round(ndimage.gaussian_filter(60.0 * ((abs(Z) < 30) & (abs(X) < 30) & (Y < 20)), 1), 1),
    ],
    ids=["skin", "couch", "rounded", "faded", "protons"],
)
def test_true_zeros_stay(tmp_path, values):
    read_back, notes = read(tmp_path, values)
    assert not np.isnan(read_back).any() and not notes


def test_a_padded_rt_dose(tmp_path):
    def padded(points):
        return ph.dose_at(points) * (points[..., 2] > -5)

    patient = dv.read_patient(ph.export(tmp_path, ph.dose(field=padded)))
    ph.assert_field(patient.dose, ph.dose_at, known=0.6)
    assert "lower end" in patient.notes[0]


@pytest.mark.parametrize("fill", [0.0, np.nan])
def test_no_dose_at_all_is_refused(tmp_path, fill):
    with pytest.raises(dv.DosevoxError, match=r"zero or unknown|no dose"):
        read(tmp_path, np.full(GRID.shape, fill))


def test_an_rt_dose_of_zero_is_refused(tmp_path):
    ph.export(tmp_path, ph.dose(factor=0), ph.structures())
    for reader in (dv.read_patient, dv.read_dose, dv.extract_features):
        with pytest.raises(dv.DosevoxError, match="zero or unknown everywhere"):
            reader(tmp_path)


def test_real_cuts(public_data):
    for name, is_cut in {"148": True, "99": True, "173": True, "2": False, "256": False}.items():
        dose = dv.read_dose(public_data / f"head_neck/patients/pt_{name}")
        assert np.isnan(dose.array).any() == is_cut
