import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path
from scipy import ndimage
from scipy.spatial.transform import Rotation

import dosevox as dv
from dosevox.structures.contours import ContourStructure
from tests.io import phantom as ph

TURN = Rotation.from_euler("xyz", [20, -15, 30], degrees=True).as_matrix()


def prism(x0, x1, y0, y1, heights=(0, 2, 4, 6, 8), turn=None):
    loops = [ph.rectangle(x0, x1, y0, y1, z) for z in heights]
    return ContourStructure.from_loops([loop if turn is None else loop @ turn.T for loop in loops])


def cylinder(radius, heights=range(0, 20, 2)):
    return ContourStructure.from_loops([ph.circle(radius, z, points=720) for z in heights])


def voxel_box(shape, spacing, origin):
    grid = dv.Grid.aligned(shape, spacing, origin)
    return dv.Structure.from_mask(dv.Volume(np.ones(shape, bool), grid))


def overlap(grid, lower, upper):
    centres, half = ph.centres(grid), np.abs(grid.affine[:3, :3]).sum(axis=1) / 2
    sides = np.minimum(centres + half, upper) - np.maximum(centres - half, lower)
    return np.prod(np.maximum(sides, 0) / (2 * half), axis=-1)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
@pytest.mark.parametrize("origin", [(-3.1, 9.2, -4), (5, 4, 3)])
def test_partial_coverage_is_exact(order, origin):
    grid = dv.Grid(
        (8, 8, 8), dv.Grid.aligned((8, 8, 8), (2.5, -2, 3), origin).affine[:, [*order, 3]]
    )
    expected = overlap(grid, [0.3, 1.1, -1], [10.3, 7.1, 9])
    assert prism(0.3, 10.3, 1.1, 7.1).coverage(grid) == pytest.approx(expected, abs=1e-5)
    assert voxel_box((10, 6, 10), 1, (0.8, 1.6, -0.5)).coverage(grid) == pytest.approx(
        expected, abs=2e-4
    )


@pytest.mark.parametrize("pixel", [1, 2.5])
def test_a_cylinder_has_its_volume_on_any_grid(pixel):
    shares = cylinder(10).coverage(grid := dv.Grid.covering([[-14] * 3, [24] * 3], pixel))
    assert shares.sum() * grid.voxel_cc == pytest.approx(2 * np.pi, 2e-3)


def test_oblique_contours_masks_and_grids():
    tilted, grid = prism(0, 20, 0, 10, turn=TURN), dv.Grid.covering([[-15] * 3, [30] * 3], 1.5)
    assert tilted.volume_cc == pytest.approx(2)
    shares = tilted.coverage(grid)
    assert shares.sum() * grid.voxel_cc == pytest.approx(2, 0.005)
    assert grid.to_world(ndimage.center_of_mass(shares)) == pytest.approx(
        TURN @ [10, 5, 4], abs=0.03
    )
    affine = np.eye(4)
    affine[:3] = TURN @ dv.Grid.aligned((1, 1, 1), 1, (0.5, 0.5, -0.5)).affine[:3]
    mask = dv.Structure.from_mask(dv.Volume(np.ones((20, 10, 10)), dv.Grid((20, 10, 10), affine)))
    assert np.abs(mask.coverage(grid) - shares).max() < 0.12
    assert tilted.difference(mask).volume_cc < 0.04  # Oblique pairs meet on 0.25 mm voxels.
    assert prism(-20, 40, -20, 40, range(-20, 40, 2)).intersection(mask).volume_cc == pytest.approx(
        2, 0.01
    )


def test_a_mask_returns_on_its_own_grid():
    grid = dv.Grid(
        (9, 8, 7), np.float32([[0, 0, -3.3, 99], [2.1, 0, 0, -7], [0, 0.977, 0, 8], [0, 0, 0, 1]])
    )
    mask = np.random.default_rng(0).random(grid.shape) < 0.3
    structure = dv.Structure.from_mask(dv.Volume(mask, grid))
    assert np.array_equal(structure.coverage(grid), mask)
    assert structure.centroid_mm == pytest.approx(ph.centres(grid)[mask].mean(axis=0))
    assert not structure.coverage(dv.Grid.aligned((3, 3, 3), 1, 500)).any()


@pytest.mark.parametrize(
    "other",
    [prism(5, 30, 2.5, 20, (5, 8, 11)), voxel_box((25, 7, 6), (1, 2.5, 1.5), (5.5, 3.75, 4.25))],
)
def test_set_operations_are_exact(other):
    first, both = prism(0, 20, 0, 10), 15 * 7.5 * 5.5 / 1000
    assert first.intersection(other).volume_cc == pytest.approx(both)
    assert first.difference(other).volume_cc == pytest.approx(2 - both)
    assert other.difference(first).volume_cc == pytest.approx(other.volume_cc - both)
    assert first.union(other, name="u").volume_cc == pytest.approx(2 + other.volume_cc - both)
    assert first.intersection(other).bounds_mm == pytest.approx(
        np.array([[5, 2.5, 3.5], [20, 10, 9]])
    )


def test_neighbours_leave_no_seam_and_nothing_stays_nothing():
    left, right, tube = prism(0, 7.3, 0, 10), prism(7.3, 20, 0, 10), cylinder(10)
    assert left.union(right).volume_cc == pytest.approx(2)
    assert left.intersection(right).volume_cc == 0
    nothing = tube.difference(tube)
    assert (
        nothing.volume_cc
        == nothing.expand(5).volume_cc
        == tube.intersection(nothing).volume_cc
        == 0
    )
    assert nothing.union(left).volume_cc == pytest.approx(left.volume_cc)
    assert np.isnan(nothing.bounds_mm).all()


def test_masks_on_one_lattice_combine_voxel_by_voxel():
    grid = dv.Grid.aligned((9, 8, 7), (2, -3, 1.1))
    a, b, c = np.random.default_rng(1).random((3, *grid.shape)) < 0.4
    b[:3] = False
    first, second, third = (dv.Structure.from_mask(dv.Volume(m, grid)) for m in (a, b, c))
    assert np.array_equal(second.union(first, third).coverage(grid), a | b | c)
    assert np.array_equal(second.intersection(first).coverage(grid), a & b)
    assert np.array_equal(first.difference(second, third).coverage(grid), a & ~b & ~c)


@pytest.mark.parametrize("margin", [0.5, 3, 12])
def test_a_margin_follows_steiners_formula(margin):
    a, b, c = 20, 14, 10
    expected = a * b * c + 2 * (a * b + b * c + a * c) * margin
    expected += np.pi * (a + b + c) * margin**2 + 4 / 3 * np.pi * margin**3
    grown = prism(0, a, 0, b).expand(margin)
    assert grown.volume_cc == pytest.approx(expected / 1000, 2e-3)
    assert grown.centroid_mm == pytest.approx([10, 7, 4], abs=0.01)


def test_a_negative_margin():
    assert cylinder(10).expand(-3).volume_cc == pytest.approx(np.pi * 49 * 14 / 1000, 0.006)
    assert cylinder(10).expand(-11).volume_cc == 0
    with pytest.raises(dv.DosevoxError, match="margin"):
        cylinder(10).expand(np.nan)


points = st.tuples(st.integers(0, 40), st.integers(0, 40))


@settings(max_examples=100)
@given(st.lists(st.lists(points, min_size=1, max_size=9), min_size=1, max_size=3))
def test_any_loops_fill_as_a_point_in_polygon_test_says(polygons):
    loops = [np.array([(x / 2, y / 2, z) for x, y in loop]) for loop in polygons for z in (0, 1)]
    structure = ContourStructure.from_loops(loops)
    probes = (np.indices((320, 320)).reshape(2, -1).T + np.array([0.501, 0.493])) / 16
    inside = np.zeros(len(probes), bool)
    for loop in loops[::2]:
        inside ^= Path(np.vstack([loop, loop[:1]])[:, :2]).contains_points(probes)
    expected = inside.reshape(10, 32, 10, 32).mean(axis=(1, 3))
    shares = structure.coverage(dv.Grid.aligned((10, 10, 1), (2, 2, 1), (1, 1, 0)))[..., 0]
    assert np.abs(shares - expected).max() < 0.13
    assert structure.volume_cc * 500 == pytest.approx(expected.sum() * 4, abs=1)


numbers = st.floats() | st.floats(-50, 50) | st.sampled_from([0.0, 3.0])


@settings(max_examples=200)
@given(st.lists(st.tuples(st.lists(st.tuples(numbers, numbers), max_size=6), numbers), max_size=4))
def test_wild_contours_give_a_volume_or_our_error(planes):
    loops = [np.reshape([(x, y, z) for x, y in loop], (-1, 3)) for loop, z in planes]
    grid = dv.Grid.aligned((5, 5, 5), 10, -20)
    try:
        structure = ContourStructure.from_loops(
            loops, others_mm=[np.array([[0, 0, 0], [0, 0, 3.0]])]
        )
    except dv.DosevoxError:
        return
    shares = structure.coverage(grid)
    assert 0 <= shares.min() <= shares.max() <= 1 and 0 <= structure.volume_cc < np.inf
    mean = dv.dvh(dv.Volume(np.full(grid.shape, 7.0), grid), structure).metric(
        "Dmean", min_covered=0
    )
    assert np.isnan(mean) or mean == pytest.approx(7)
