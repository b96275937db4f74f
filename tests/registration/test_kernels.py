"""Each kernel beside a plain twin."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, ndimage

from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.registration.kernels import demons as flow
from dosevox.registration.kernels import mapping
from dosevox.registration.kernels.jacobians import determinants, unfold
from dosevox.registration.kernels.pyramid import blur
from dosevox.registration.prepare import contrast
from dosevox.registration.prepare.coarsening import reduced
from dosevox.registration.prepare.levels import blank_faces, known_slabs

shapes = st.tuples(*[st.integers(2, 9)] * 3)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def at(image, positions):
    return ndimage.map_coordinates(image, positions, order=1, mode="nearest")


def plain_double(image):
    return at(image, (np.indices(2 * np.array(image.shape)) - 0.5) / 2)


def block_sums(image):
    return image.reshape([n for size in image.shape for n in (size // 2, 2)]).sum(axis=(1, 3, 5))


@given(shapes, st.floats(0.2, 1.1))
def test_blur_is_a_separable_filter_of_the_stated_variance(shape, sigma):
    three = [sigma**2 / 4, 1 - sigma**2 / 2, sigma**2 / 4]
    taps = np.convolve(three, three)
    assert taps @ np.arange(-2, 3) ** 2 == pytest.approx(sigma**2)
    expected = stack = noise(2, *shape)
    for axis in (1, 2, 3):
        expected = ndimage.convolve1d(expected, taps, axis, mode="nearest")
    np.testing.assert_allclose(blur(stack.copy(), sigma), expected, atol=1e-5)


def test_wide_blur_keeps_the_stated_variance():
    spike = np.zeros((1, 41, 3, 3), np.float32)
    spike[0, 20] = 1
    assert blur(spike, 3)[0, :, 1, 1] @ np.arange(-20, 21) ** 2 == pytest.approx(9, rel=1e-4)


@given(shapes)
def test_double_and_compose_interpolate_linearly(shape):
    outer, inner = noise(3, *shape), 2 * noise(3, *shape, seed=1)
    np.testing.assert_allclose(flow.double(outer), list(map(plain_double, outer)), atol=1e-5)
    expected = inner + [at(part, np.indices(shape) + inner) for part in outer]
    np.testing.assert_allclose(flow.compose(outer, inner), expected, atol=1e-4)


def test_exponential_of_a_linear_velocity_is_the_matrix_exponential():
    rate = np.array([[0.1, -0.3, 0], [0.3, 0, 0.05], [0, 0, -0.2]])
    points = np.indices((41,) * 3) - 20.0
    found = flow.exponential(np.einsum("ab,b...->a...", rate, points).astype(np.float32))
    expected = np.einsum("ab,b...->a...", linalg.expm(rate) - np.eye(3), points)
    assert np.abs(found - expected)[:, 10:-10, 10:-10, 10:-10].max() < 0.15


def test_reslice_matches_resample_inside_and_is_unknown_outside():
    volume = Volume(noise(12, 10, 30), Grid.aligned((12, 10, 30), (2, 3, 1)))
    affine = np.array([[0, 1.3, 0.1, -4], [1.2, 0, 0, -3], [0.1, 0, -1.7, 33], [0, 0, 0, 1]])
    grid = Grid((28, 24, 25), affine)
    found, expected = flow.reslice(volume, grid, beyond=np.nan), volume.resample(grid).array
    known = ~np.isnan(found)
    np.testing.assert_allclose(found[known], expected[known], atol=1e-4)
    assert known.sum() > 0.98 * np.isfinite(expected).sum()


@pytest.mark.parametrize("along_z", [0, 1])
def test_forces_match_the_demons_formula_however_they_are_split(along_z):
    fixed, moving = blank_faces(noise(12, 20, 18)), noise(12, 20, 18, seed=1)
    fixed[4, 5, 6] = moving[7, 7, 7] = np.nan
    field, box = 0.4 * noise(3, 9, 12, 11, seed=2), np.s_[2:8, 1:11, 2:11]
    fine = np.s_[4:16, 2:22, 4:22]
    shifts = np.array([2 * plain_double(part)[fine] for part in field])
    positions = np.clip(
        np.indices(fixed.shape) + shifts, 0, np.reshape(fixed.shape, (3, 1, 1, 1)) - 1.00001
    )
    warped = at(moving, positions)
    residual, gradient = fixed - warped, np.array(np.gradient((fixed + warped) / 2))
    gradient[2] *= along_z
    steepness = (gradient**2).sum(axis=0) + 0.3 * residual**2
    parts = np.nan_to_num(2 * np.array([*(residual * gradient), steepness]) / (steepness + 0.1))
    expected = np.zeros((4, 9, 12, 11))
    expected[:, *box] = list(map(block_sums, parts))
    tuning, found = np.array([2, 0.1, 0.3, along_z, 0], np.float32), np.zeros_like(expected, "f4")
    for first, last in ((0, 1), (1, 4), (4, 6)):
        slab = np.array([[first, 0, 0], [last, 10, 9]])
        flow.add_forces(fixed, moving, np.array([2, 1, 2]), tuning, field, slab, found)
    np.testing.assert_allclose(found, expected, atol=5e-3)


def test_advance_steps_along_the_weighted_mean_force():
    velocity, step, forces = noise(3, 4, 5, 6), noise(3, 4, 5, 6, seed=1), noise(4, 4, 5, 6) ** 2
    expected = velocity + 0.5 * step + 2 * forces[:3] / (forces[3] + 0.1)
    flow.advance(velocity, step, forces, np.array([2, 0.5, 0.1], np.float32))
    np.testing.assert_allclose(velocity, expected, rtol=1e-4, atol=1e-5)


def test_local_contrast_matches_its_definition():
    hu = 500 * noise(10, 12, 14)
    hu[2, 3, 4] = np.nan
    tissue, known = np.clip(hu, *contrast._TISSUE_WINDOW_HU), ~np.isnan(hu)
    sums = np.array([block_sums(np.where(known, tissue**power, 0)) for power in range(3)], "f4")
    count, first, second = blur(sums, contrast._NEIGHBOURHOOD)
    spread = np.sqrt(second / count - (first / count) ** 2 + contrast._LEAST_SPREAD_HU**2)
    expected = (tissue - plain_double(first / count)) * plain_double(1 / spread)
    expected += np.interp(hu, contrast._AIR_TO_FAT_HU, [-contrast._AIR_STEP, 0])
    np.testing.assert_allclose(contrast.local_contrast(hu), expected, atol=1e-3)


def test_reduced_takes_block_means_in_place():
    volume = Volume(noise(8, 6, 5), Grid.aligned((8, 6, 5), (1, 1, 2), 10))
    found = reduced(volume, 2)
    np.testing.assert_allclose(
        found.array, volume.array.reshape(4, 2, 3, 2, 5).mean((1, 3)), atol=1e-6
    )
    assert found.grid.matches(Grid.aligned((4, 3, 5), 2, (10.5, 10.5, 10)))


@given(shapes)
def test_determinants_are_those_of_each_cells_corners(shape):
    field = 0.3 * noise(3, *shape)
    points = field + np.indices(shape)
    values = []
    for corner in itertools.product((slice(0, -1), slice(1, None)), repeat=3):
        edges = [
            np.diff(points, axis=axis + 1)[
                :, *(slice(None) if a == axis else corner[a] for a in range(3))
            ]
            for axis in range(3)
        ]
        values.append(np.linalg.det(np.transpose(edges, (2, 3, 4, 0, 1))))
    least, mean = determinants(field)
    np.testing.assert_allclose(least, np.min(values, axis=0), atol=1e-4)
    np.testing.assert_allclose(mean, np.mean(values, axis=0), atol=1e-4)


def test_unfold_removes_folds_and_leaves_the_rest():
    field = blur(2 * noise(3, 60, 24, 24), 3)
    field[:, 4:10, 8:14, :6] += 2 * noise(3, 6, 6, 6)
    assert determinants(field)[0].min() < 0
    mended = unfold(field.copy())
    assert determinants(mended)[0].min() > 0
    np.testing.assert_array_equal(mended[:, 30:], field[:, 30:])


@given(st.integers(0, 99))
def test_displace_fades_beyond_the_grid_and_can_be_undone(seed):
    field = unfold(blur(8 * noise(3, 10, 11, 12, seed=seed), 2))
    points = np.random.default_rng(seed).uniform(-15, 25, (500, 3))
    beyond = np.linalg.norm(points - np.clip(points, 0, [9, 10, 11]), axis=1)
    shifts = np.transpose([at(part, points.T) for part in field])
    moved = points.copy()
    mapping.displace(field, 20.0, moved)
    np.testing.assert_allclose(
        moved - points, shifts * np.maximum(1 - beyond / 20, 0)[:, None], atol=1e-5
    )
    mapping.undo_displace(field, 20.0, moved)
    np.testing.assert_allclose(moved, points, atol=0.02)


def test_a_force_fades_by_the_move_along_it():
    forces, velocity, start = (
        noise(4, 4, 5, 6),
        noise(3, 4, 5, 6, seed=1),
        noise(3, 4, 5, 6, seed=2),
    )
    direction = forces[:3] / np.linalg.norm(forces[:3], axis=0)
    along = (direction * (velocity - start)).sum(axis=0)
    expected = [*(forces[:3] - 1.5 * forces[3] * along * direction), forces[3]]
    found = flow.remaining(forces, velocity, start, np.float32(1.5))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_slabs_leave_out_no_force():
    fixed, moving = np.full((60, 20, 18), np.nan, np.float32), noise(60, 20, 18)
    fixed[3:25, 4:11, 5:16], fixed[25:40, 7:19, 1:8] = noise(22, 7, 11), noise(15, 12, 7)
    field, tuning = 0.4 * noise(3, 30, 10, 9), np.array([2, 0.1, 0.3, 1, 0], np.float32)
    whole, parts = np.zeros((2, 4, 30, 10, 9), np.float32)
    box = np.array([[0, 0, 0], [30, 10, 9]])
    flow.add_forces(fixed, moving, box[0], tuning, field, box, whole)
    for slab in known_slabs(fixed):
        flow.add_forces(fixed, moving, box[0], tuning, field, slab, parts)
    assert whole.any()
    np.testing.assert_allclose(parts, whole, atol=1e-4)
