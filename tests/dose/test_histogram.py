import csv

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

import dosevox as dv
from dosevox.dose.metrics import parse_metric
from dosevox.structures.contours import ContourStructure
from tests.io import phantom as ph

GRID = dv.Grid.aligned((21, 23, 25), (4, 3, 2.5), (-40.5, -33.2, -30.1))
CUBE = ContourStructure.from_loops([ph.rectangle(-10, 10, -10, 10, z) for z in range(-9, 10, 2)])


def dose_of(field, grid=GRID):
    return dv.Volume(field(ph.centres(grid)).astype(np.float32), grid)


def tube(*radii):
    loops = [ph.circle(radius, z) for z in range(-19, 20, 2) for radius in radii]
    return ContourStructure.from_loops(loops)


@pytest.mark.parametrize("axis", range(3))
def test_a_cube_in_a_gradient(axis):
    histogram = dv.dvh(dose_of(lambda p: 50 + p[..., axis]), CUBE)
    expected = {
        "volume": 8, "Dmean": 50, "Dmedian": 50, "Dmin": 40, "Dmax": 60, "D0%": 60, "D100%": 40,
        "D95%": 41, "D2cc": 55, "V45Gy": 75, "V4500cGy": 75, "V55Gy_cc": 2, "V0Gy": 100, "V61Gy": 0,
        "VS45Gy": 25, "VS45Gy_cc": 2, "gEUD1": 50, "gEUD4": ((60**5 - 40**5) / 100) ** 0.25,
        "gEUD-1": 20 / np.log(1.5),
    }  # fmt: skip
    assert {name: histogram.metric(name) for name in expected} == pytest.approx(expected, abs=0.011)
    assert np.isnan(histogram.metric("D9cc"))
    curve, bins = histogram.cumulative(0.5), histogram.differential(1)
    assert curve.volume_percent == pytest.approx(
        np.clip(5 * (60 - curve.dose_gy), 0, 100), abs=1e-3
    )
    assert bins.volume_cc == pytest.approx(0.4 * (np.abs(bins.dose_gy - 50) < 10), abs=1e-4)


def test_an_oblique_dose():
    affine = np.eye(4)
    affine[:3] = Rotation.from_euler("xy", [20, 30], degrees=True).as_matrix() @ GRID.affine[:3]
    histogram = dv.dvh(dose_of(lambda p: 50 + p[..., 0], dv.Grid(GRID.shape, affine)), CUBE)
    assert [histogram.metric(name) for name in ("Dmean", "D95%")] == pytest.approx(
        [50, 41], abs=0.011
    )


def test_a_rough_dose_matches_dense_sampling():
    dose = dv.Volume(60 * np.random.default_rng(0).random(GRID.shape), GRID)
    places = GRID.to_index(ph.centres(dv.Grid.covering(CUBE.bounds_mm, 0.2)))
    dense = ndimage.map_coordinates(dose.array, places.reshape(-1, 3).T, order=1)
    histogram = dv.dvh(dose, CUBE)
    assert histogram.metric("Dmean") == pytest.approx(dense.mean(), abs=0.005)
    for percent in (1, 30, 95):
        assert histogram.metric(f"D{percent}%") == pytest.approx(
            np.percentile(dense, 100 - percent), abs=0.05
        )


def test_a_plateau_counts_towards_its_own_level():
    histogram = dv.dvh(dose_of(lambda p: np.where(p[..., 0] > 0, 50.4, 0)), CUBE)
    assert histogram.metric("V50.4Gy") == pytest.approx(100 * 6.5 / 20, abs=0.01)
    assert [histogram.metric("D10%"), histogram.metric("Dmax")] == pytest.approx([50.4, 50.4])
    assert histogram.metric("D90%") == histogram.metric("gEUD-2") == 0


def test_a_mask_on_the_dose_grid_takes_the_voxels_values():
    rng = np.random.default_rng(1)
    values, mask = 60 * rng.random(GRID.shape), rng.random(GRID.shape) < 0.1
    turned = dv.Grid(mask.T.shape, GRID.affine[:, [2, 1, 0, 3]])
    histogram = dv.dvh(dv.Volume(values, GRID), dv.Structure.from_mask(dv.Volume(mask.T, turned)))
    assert histogram.metric("Dmean") == pytest.approx(values[mask].mean())
    assert histogram.metric("Dmax") == values[mask].max()
    assert histogram.metric("V20Gy") == pytest.approx(100 * np.mean(values[mask] >= 20))


def test_unknown_dose_is_not_zero():
    histogram = dv.dvh(dose_of(lambda p: np.where(p[..., 0] > 0, np.nan, 20)), CUBE)
    assert histogram.covered_share == pytest.approx(9.5 / 20)
    assert histogram.metric("Dmin", min_covered=0) == 20
    away = dv.dvh(dose_of(ph.dose_at, dv.Grid.aligned((3, 3, 3), 2, 100)), CUBE)
    assert away.volume_cc == pytest.approx(8) and away.uncovered_share == 1
    with pytest.warns(dv.PartialCoverageWarning):
        assert np.isnan(away.metric("V5Gy"))


def test_from_samples():
    histogram = dv.DVH.from_samples([30, 10, np.nan, 20], [1, 2, 0.02, 1])
    assert histogram.volume_cc == pytest.approx(4.02)
    assert [histogram.metric(name) for name in ("Dmean", "D1cc", "D50%", "V20Gy")] == [
        17.5,
        30,
        20,
        50,
    ]
    assert dv.DVH.from_samples(np.full((2, 3), 5), 0.5).metric("V5Gy_cc") == 3
    for doses, weights in [([1, 2], [1]), ([1], -1), ([np.inf], 1)]:
        with pytest.raises(dv.DosevoxError):
            dv.DVH.from_samples(doses, weights)


@pytest.mark.parametrize("structure", [tube(6), tube(6, 3)], ids=["solid", "hollow"])
def test_circumference_metrics(structure):
    # The coldest point of each ring gets 44 + z / 2, and z runs from -20 to 20.
    histogram = dv.dvh(dose_of(lambda p: 50 + p @ [0.6, 0.8, 0.5]), structure, fractions=20)
    assert histogram.metric("Dcirc") == pytest.approx(54, abs=0.2)
    assert histogram.metric("Dcirc_fx") == pytest.approx(2.7, abs=0.01)
    lengths = [histogram.metric(name) for name in ("L30Gy", "L49Gy", "L60Gy", "L2Gy_fx")]
    assert lengths == pytest.approx([40, 10, 0, 28], abs=0.5)


def test_a_cold_lumen_does_not_break_the_ring():
    grid = dv.Grid.aligned((41, 41, 5), (0.5, 0.5, 20), (-10, -10, -40))
    dose = dose_of(lambda p: 60.0 * (np.hypot(p[..., 0], p[..., 1]) > 4.5), grid)
    assert dv.dvh(dose, tube(6, 3)).metric("L60Gy") == pytest.approx(40)


def test_per_fraction_metrics_need_physical_dose_and_fractions():
    dose = dose_of(ph.dose_at)
    with pytest.raises(dv.DosevoxError, match="number of fractions"):
        dv.dvh(dose, CUBE).metric("L2Gy_fx")
    with pytest.raises(dv.DosevoxError, match="EQD2"):
        dv.dvh(dose, CUBE, fractions=5, quantity=dv.DoseQuantity("eqd2", 3)).metric("Dcirc_fx")


def test_metric_names():
    spellings = {
        "d 95 %": "D95%",
        "D0,03cm³": "D0.03cc",
        "v2000cGy": "V20Gy",
        "L2.60Gy/fx": "L2.6Gy_fx",
    }
    assert {name: parse_metric(name).name for name in spellings} == spellings
    for name in ("D95", "V20", "V95%", "D101%", "D-1cc", "D9 5%", "", "V٣Gy", "DnanGy", "D1e3cc"):
        with pytest.raises(dv.DosevoxError):
            parse_metric(name)


@pytest.fixture(scope="module")
def cube_histogram():
    return dv.dvh(dose_of(ph.dose_at), CUBE, fractions=10)


fuzzed = st.from_regex(
    r"(D|V|VS|L|gEUD)-?[0-9]{0,4}[.,]?[0-9]{0,3}(%|cc|c?Gy)?(_cc|_fx)?", fullmatch=True
)


@settings(max_examples=200)
@given(fuzzed | st.text(max_size=12))
@example("DCIRC_FX")
def test_any_name_gives_a_sound_value_or_our_error(cube_histogram, name):
    try:
        metric, value = parse_metric(name), cube_histogram.metric(name)
    except dv.DosevoxError:
        return
    assert parse_metric(metric.name).level == pytest.approx(metric.level)
    low, high = {"Gy": (23.99, 36.01), "%": (0, 100), "cc": (0, 8.001), "mm": (0, 20)}[metric.unit]
    if metric.kind == "ring_dose_per_fraction":
        value *= cube_histogram.fractions
    assert low <= value <= high or (np.isnan(value) and metric.level > 8)


@pytest.mark.slow
def test_the_analytic_phantoms(public_data):
    root, errors = public_data / "dvh_analytic", []
    for row in csv.DictReader((root / "expected.csv").read_text().splitlines()):
        found = dv.read_structures(root / "structures" / f"{row.pop('structure')}.dcm")
        (shape,) = (one for one in found.values() if one.volume_cc)
        histogram = dv.dvh(dv.read_dose(root / "doses" / f"{row.pop('dose')}.dcm"), shape)
        del row["Dmin"], row["Dmax"]
        errors += [histogram.metric(name) / float(value) - 1 for name, value in row.items()]
    assert len(errors) == 168 and np.mean(np.abs(errors) <= 0.03) >= 0.95


@pytest.mark.slow
def test_mean_doses_match_eclipse(public_data):
    patient = dv.read_patient(public_data / "eclipse_prostate")
    for name, mean in {"Bladder": 45.89, "PTV": 45.88, "Rectum": 39.11}.items():
        assert dv.dvh(patient.dose, patient.structures[name]).metric("Dmean") == pytest.approx(
            mean, 0.005
        )


@pytest.mark.parametrize("hot_gy", [300, 25_000, 3e6])
@pytest.mark.parametrize("scale", [1e-3, 1, 100])
def test_accuracy_does_not_depend_on_the_scale_or_on_a_hot_voxel(hot_gy, scale):
    grid = dv.Grid.aligned((41, 41, 41), 1)
    values = np.broadcast_to(5 + 0.1 * np.arange(41.0), grid.shape).copy()
    values[20, 20, 20] = hot_gy
    box = dv.Volume(np.ones((1, 1, 1), bool), dv.Grid.aligned((1, 1, 1), 20, 20))
    dose = dv.Volume((scale * values).astype(np.float32), grid)
    histogram = dv.dvh(dose, dv.Structure.from_mask(box))
    found = [histogram.metric(name) / scale for name in ("D98%", "D50%", "Dmean")]
    assert found == pytest.approx([6.04, 7, 7 + (hot_gy - 7) / 8000], rel=3e-3)
    assert histogram.volumes_cc.sum() == pytest.approx(8)
