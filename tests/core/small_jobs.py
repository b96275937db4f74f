"""Tiny jobs that between them run every kernel. Other processes run them under other settings."""

import numpy as np

import dosevox as dv
from dosevox.geometry.distance import distance_map
from dosevox.geometry.resampling import values_at
from dosevox.inference.phantom import lung_cohort
from dosevox.ntcp.selection import boosting, forward
from dosevox.registration.kernels import demons, jacobians, mapping, pyramid
from dosevox.registration.prepare import coarsening, contrast
from dosevox.regression.penalised import feature_rows
from dosevox.regression.penalty_path import elastic_net_path
from dosevox.structures.rasteriser import block_coverage
from dosevox.structures.scanlines import fill_plane

GRID = dv.Grid.aligned((6, 6, 6), (2, 2, 2))
TILTED = dv.Grid((4, 4, 4), np.array([[2, 1, 0, 1], [-1, 2, 0, 3], [1, 0, 2, 1], [0, 0, 0, 1.0]]))


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def images():
    volume = dv.Volume(noise(6, 6, 6), GRID)
    yield dv.smooth(volume, fwhm_mm=4).array
    yield volume.resample(TILTED).array
    yield volume.resample(dv.Grid.aligned((4, 4, 4), (3, 3, 3))).array
    yield values_at(volume.array, GRID, np.array([[1.0, 2, 3], [30, 0, 0]]))
    yield distance_map(volume.array > 1, (2, 2, 2))


def structures():
    cube = dv.Structure.from_mask(dv.Volume(np.pad(np.ones((2, 2, 2), bool), 2), GRID))
    yield cube.expand(1).volume_cc
    yield block_coverage(cube.blocks(1.0), GRID)
    yield dv.dvh(dv.Volume(20 + noise(6, 6, 6), GRID), cube.expand(1)).metric("D50%")
    yield fill_plane(np.array([[0.0, 0], [4, 1], [1, 5]]), np.array([1, 2, 0]), 1.0, 0.0)


def registration():
    field, image = noise(3, 3, 3, 3) / 5, noise(6, 6, 6)
    yield demons.compose(field, field)
    yield demons.double(field)
    yield demons.reslice(dv.Volume(image, GRID), TILTED, beyond=np.nan)
    yield pyramid.blur(field.copy(), 1.0)
    yield jacobians.determinants(field)[0]
    yield contrast.local_contrast(100 * image)
    yield coarsening.reduced(dv.Volume(image, GRID), 4.0).array
    forces, tuning = np.zeros((4, 3, 3, 3), np.float32), np.array([2, 0.1, 0.3, 1, 0], np.float32)
    box = np.array([[0, 0, 0], [3, 3, 3]])
    demons.add_forces(image, image.T.copy(), box[0], tuning, field, box, forces)
    step = np.zeros_like(field)
    demons.advance(field.copy(), step, forces, tuning[:3].copy())
    yield step
    points, values = np.empty((2, 2, 2, 3)), np.empty(8, np.float32)
    mapping.grid_points(np.eye(4), points)
    points = points.reshape(-1, 3)
    mapping.transform(np.eye(4) + 0.1, points)
    mapping.displace(field, 20.0, points)
    mapping.sample(image, points, np.nan, values)
    mapping.undo_displace(field, 20.0, points)
    yield from (points, values)


def models():
    x = noise(24, 3).astype(float)
    y = 1.0 * (x[:, 0] + noise(24) > 0)
    yield elastic_net_path(x, y, np.arange(24) % 3, penalties=5).coefficients
    yield boosting.BoostedTrees(trees=3).importance(x, y)
    yield from forward._forward(feature_rows(x), y, np.arange(24.0)[None] % 3, 2)
    yield dv.concordance(x[:, 0], np.exp(x[:, 1]), y).ci


def permutations():
    """These kernels are made of vector instructions, and so need the compiler."""
    doses, mask = lung_cohort(30, 1000)
    doses[0, :100] = np.nan
    for outcome in (noise(30) > 0, noise(30)):
        for methods in (["max_t"], ["max_t", "tfce"]):
            test = dv.permutation_test(doses, outcome, mask=mask, methods=methods, permutations=20)
            yield from (test.t, *(found.null_max for found in test.values()))


PLAIN = (images, structures, registration, models)


def results(*jobs):
    return {f"{job.__name__} {n}": value for job in jobs for n, value in enumerate(job())}
