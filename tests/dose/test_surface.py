import tarfile

import numpy as np
import pytest

import dosevox as dv
from dosevox.structures.contours import ContourStructure
from tests.dose import tubes
from tests.dose.tubes import TUBES, Tube, structure_of

DOSE = tubes.linear_dose()
STRAIGHT = TUBES["straight"]
ROD = STRAIGHT.structure(name="rectum")
BOX = np.array([[-50, -25, -50], [50, 25, 50]])


def rods(*segments, radius=7):
    def inside(points):
        near = np.zeros(points.shape[:-1], bool)
        for start, end in np.array(segments, float):
            along = np.clip((points - start) @ (end - start) / np.sum((end - start) ** 2), 0, 1)
            apart = points - start - along[..., None] * (end - start)
            near |= np.linalg.norm(apart, axis=-1) <= radius
        return near

    return structure_of(inside, BOX, spacing=2, name="rectum")


@pytest.mark.parametrize("name", TUBES)
def test_tubes_match_their_closed_forms(name):
    tube = TUBES[name]
    sheet = dv.surface_map(DOSE, tube.structure(spacing=2))
    assert sheet.method == "centreline"
    assert np.abs(tube.depth(sheet.points)).max() < 1
    assert sheet.area_cm2.sum() == pytest.approx(tube.area_cm2, rel=0.03)
    assert sheet.row_mm.sum() == pytest.approx(tube.length, rel=0.02)
    assert sheet.dose == pytest.approx(tubes.true_dose(sheet.points), rel=1e-4)
    assert sheet.points[0, :, 2].mean() < sheet.points[-1, :, 2].mean()


@pytest.mark.parametrize("semi_axes", [(30, 30, 30), (40, 28, 22), (20, 22, 45)])
def test_ellipsoids_unfold_as_sacs(semi_axes):
    sheet = dv.surface_map(DOSE, tubes.ellipsoid(semi_axes, spacing=2), rows=21, columns=24)
    scaled = sheet.points / semi_axes
    off_mm = (np.linalg.norm(scaled, axis=-1) - 1) / np.linalg.norm(scaled / semi_axes, axis=-1)
    assert sheet.method == "sac"
    assert np.abs(off_mm).max() < 1
    assert sheet.area_cm2.sum() == pytest.approx(tubes.ellipsoid_area_cm2(semi_axes), rel=0.02)
    a, b, _ = semi_axes
    assert sheet.points[10, [0, 6]] == pytest.approx(np.array([[0, b, 0], [a, 0, 0]]), abs=1)
    assert sheet.mean_gy == pytest.approx(50, rel=0.005)


@pytest.mark.parametrize("method", ["centreline", "axial"])
def test_columns_start_posterior_and_run_through_the_left(method):
    sheet = dv.surface_map(DOSE, ROD, rows=9, columns=4, method=method)
    ring = [[3, 10], [15, -2], [3, -14], [-9, -2]]
    assert sheet.points[..., :2] == pytest.approx(np.broadcast_to(ring, (9, 4, 2)), abs=0.75)
    assert sheet.points[:, 0, 2] == pytest.approx(np.arange(-37, 48, 10), abs=0.2)
    assert sheet.area_cm2 == pytest.approx(STRAIGHT.area_cm2 / 36, rel=0.04)


def test_the_patients_position_changes_nothing():
    mask = TUBES["bowed"].structure().voxels
    turn = np.eye(4)[:, [2, 0, 1, 3]] @ np.diag([-1, 1, -1, 1])
    turn[[2, 1], 3] = mask.grid.shape[2] - 1, mask.grid.shape[1] - 1
    array = mask.array.transpose(2, 0, 1)[::-1, :, ::-1]
    turned = dv.Volume(array, dv.Grid(array.shape, mask.grid.affine @ turn))
    first, second = (dv.surface_map(DOSE, dv.Structure.from_mask(m)) for m in (mask, turned))
    assert second.points == pytest.approx(first.points, abs=0.1)


@pytest.mark.parametrize("name", ["straight", "bowed"])
def test_a_ring_gives_the_map_of_the_filled_organ(name):
    tube = TUBES[name]
    ring = structure_of(lambda points: tube.inside(points, wall=3), tube.bounds)
    assert ring.volume_cc < 0.6 * tube.structure().volume_cc
    hollow, filled = (dv.surface_map(DOSE, organ) for organ in (ring, tube.structure()))
    assert np.array_equal(hollow.points, filled.points)


def test_contours_unfold_like_the_shape_that_they_outline():
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    loops = [
        np.column_stack([3 + r * np.cos(angles), r * np.sin(angles) - 2, np.full(60, z)])
        for z in np.arange(-40.5, 48, 3)
        for r in (12, 9)
    ]
    sheet = dv.surface_map(DOSE, ContourStructure.from_loops(loops))
    assert np.abs(STRAIGHT.depth(sheet.points)).max() < 0.2
    assert sheet.area_cm2.sum() == pytest.approx(STRAIGHT.area_cm2, rel=0.01)


def test_an_anchor_and_a_length_undo_the_contouring_habit():
    prostate = tubes.ellipsoid((10, 10, 10))
    longer = Tube(lambda t: (3, -2, 120 * t - 50), 12).structure()
    short, long = (
        dv.surface_map(DOSE, organ, rows=10, length_mm=100, anchor=prostate)
        for organ in (ROD, longer)
    )
    assert long.points[:, 0, 2] == pytest.approx(np.arange(-45, 50, 10), abs=0.3)
    assert np.isnan(short.dose[0]).all() and not short.area_cm2[0].any()
    assert short.dose[1:] == pytest.approx(long.dose[1:], abs=0.05)
    halves = dv.surface_map(DOSE, longer, rows=10, anchor=prostate)
    assert halves.row_mm == pytest.approx([10] * 5 + [14] * 5, abs=0.1)
    from_below = dv.surface_map(DOSE, longer, rows=4, length_mm=40)
    assert from_below.points[:, 0, 2] == pytest.approx([-45, -35, -25, -15], abs=0.3)


def test_surface_metrics_of_a_hot_patch():
    grid = dv.Grid.aligned((60, 60, 60), (1, 1, 2), (-26.5, -31.5, -59))
    x, y, z = np.moveaxis(tubes.grid_points(grid), -1, 0)
    patch = (x > 3) & (y < -2) & (z > 0) & (z < 30)
    dose = dv.Volume(np.where(patch, 70, np.where(z < -12, 30, 10)).astype(np.float32), grid)
    sheet = dv.surface_map(dose, ROD, rows=90, columns=202)
    assert sheet.area_above_percent(40) == pytest.approx(100 / 12, rel=0.03)
    assert sheet.area_above_cm2(40) == pytest.approx(STRAIGHT.area_cm2 / 12, rel=0.03)
    assert sheet.lateral_extent_percent(40) == pytest.approx(25, abs=1)
    assert sheet.longitudinal_extent_mm(40) == pytest.approx(30, abs=0.5)
    assert sheet.circumferential_dose_gy() == pytest.approx(30)
    assert sheet.circumferential_length_mm(20) == pytest.approx(30, abs=0.5)
    assert dv.dvh(dose, ROD).metric("L20Gy") == pytest.approx(30, abs=0.5)


def test_dose_that_is_unknown_stays_unknown():
    def below(z):
        grid = dv.Grid.aligned((2, 2, 2), 100, (-50, -50, z - 150))
        return dv.Volume(np.full(grid.shape, 20, np.float32), grid)

    with pytest.warns(dv.PartialCoverageWarning, match="20% of the wall of 'rectum'"):
        sheet = dv.surface_map(below(30), ROD)
    assert np.isnan(sheet.dose[40:]).all() and sheet.mean_gy == pytest.approx(20)
    with pytest.raises(dv.DosevoxError, match="does not cover 80%"):
        dv.surface_map(below(-24), ROD)


FORK = (0, 0, -5)
SQUARE = [(-20, 0, -20), (20, 0, -20), (20, 0, 20), (-20, 0, 20)]


@pytest.mark.parametrize(
    ("segments", "cause"),
    [
        ([[(-20, 0, -40), (-20, 0, 40)], [(20, 0, -40), (20, 0, 40)]], "in 2 pieces,"),
        ([[(0, 0, -40), (0, 0, -12)], [(0, 0, 12), (0, 0, 40)]], "slices are missing between"),
        ([[(0, 0, -42), FORK], [FORK, (-25, 0, 35)], [FORK, (25, 0, 35)]], "branches"),
        ([[(0, 0, -42), (0, 0, 42)], [FORK, (35, 0, -5)]], "branches"),
        (
            [
                [(-15, 0, -40), (-15, 0, 30)],
                [(-15, 0, 30), (15, 0, 30)],
                [(15, 0, 30), (15, 0, -30)],
            ],
            "folds",
        ),
        (list(zip(SQUARE, np.roll(SQUARE, 1, axis=0), strict=True)), "folds|branches"),
    ],
)
@pytest.mark.parametrize("method", ["auto", "axial"])
def test_shapes_that_are_no_single_tube_are_refused(segments, cause, method):
    with pytest.raises(dv.DosevoxError, match=f"'rectum'.*({cause})"):
        dv.surface_map(DOSE, rods(*segments), method=method)


def test_a_stray_voxel_is_not_a_piece():
    def with_speck(points):
        return STRAIGHT.inside(points) | (np.linalg.norm(points - [20, 14, 60], axis=-1) < 1.6)

    sheet = dv.surface_map(DOSE, structure_of(with_speck, STRAIGHT.bounds))
    assert sheet.points == pytest.approx(dv.surface_map(DOSE, ROD).points, abs=0.05)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rows": 2}, "rows is 2"),
        ({"method": "cone"}, "'cone'"),
        ({"length_mm": 0}, "length_mm is 0"),
        ({"method": "sac", "length_mm": 50}, "no length"),
        ({"anchor": rods([(0, 0, -52), (0, 0, -51)], radius=4)}, "not level"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(dv.DosevoxError, match=cause):
        dv.surface_map(DOSE, ROD, **options)


@pytest.mark.slow
def test_real_organs_unfold_onto_their_own_walls(public_data, tmp_path):
    with tarfile.open(public_data / "dicom/LUNG1-003.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    prostate = public_data / "eclipse_prostate"
    for folder, name in ((prostate, "Rectum"), (prostate, "Bladder"), (tmp_path, "Esophagus")):
        dose, organ = dv.read_dose(folder), dv.read_structures(folder)[name]
        sheet = dv.surface_map(dose, organ)
        skin = organ.expand(1).difference(organ.expand(-1))
        assert sheet.mean_gy == pytest.approx(dv.dvh(dose, skin).metric("Dmean"), rel=0.05)
        # No wall is smaller than that of the ball, or of the round tube, with its volume.
        cc, cm = organ.volume_cc, sheet.row_mm.sum() / 10
        ball, tube = np.cbrt(36 * np.pi * cc**2), np.sqrt(4 * np.pi * cc * cm)
        assert 1 <= sheet.area_cm2.sum() / (ball if name == "Bladder" else tube) <= 1.15
