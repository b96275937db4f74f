"""Tiny jobs that between them run every kernel. Other processes run them under other settings."""

import numpy as np

import dosevox as dv
from dosevox.geometry.distance import distance_map
from dosevox.geometry.resampling import values_at
from dosevox.inference.kernels import basins, cluster_scores, layers
from dosevox.inference.phantom import lung_cohort
from dosevox.inference.sources import kernels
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


def walls():
    tube = np.pad(np.ones((3, 3, 8), bool), 2)
    grid = dv.Grid.aligned(tube.shape, 3)
    dose = dv.Volume(20 + np.indices(tube.shape, np.float32)[0], grid)
    yield dv.surface_map(
        dose, dv.Structure.from_mask(dv.Volume(tube, grid)), rows=4, columns=8
    ).dose


def sources():
    sums = np.zeros((2, 2), np.float32)
    columns = np.arange(4)
    kernels.add_deviations(noise(4), columns, noise(5)[:4], np.ones(4, "f4"), columns // 2, sums)
    yield sums
    slots = np.arange(36, dtype=np.uint32).reshape(3, 3, 4)
    lines = kernels.Lines(slots, np.array([False, True, True]), np.ones((3, 3)))
    ball = np.array([[1, 0, 0]]), np.array([[0.5, 0.5, 0.5, 0, 0, 0, 1, 1]])
    yield kernels.sum_ellipsoids(lines, *ball, noise(36, 2))
    kernels.mark_ellipsoids(lines, *ball, np.ones((1, 2)), steps := np.zeros((36, 2)))
    yield steps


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
    yield demons.remaining(forces, field, step, np.float32(1))
    lattice = np.empty((2, 2, 2, 3))
    mapping.map_lattice(field, 20.0, np.ones(3), np.zeros(3), np.eye(4), lattice)
    yield lattice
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
    yield from forward._forward(feature_rows(x), y, np.arange(24.0)[None] % 3, 2, np.zeros(4, bool))
    yield dv.concordance(x[:, 0], np.exp(x[:, 1]), y).ci


def cluster_graph():
    """Three segments of one voxel each, in a row, and a fourth voxel that is only counted."""
    heights, scale = np.float32([3, 1, 2]), layers.codes_per_height(3)
    links = basins.Links(np.uint32([1, 2]), np.uint32([0, 1]), np.float32([1, 1]), np.zeros(2, int))
    parents, owners, keys = np.zeros(4, "u4"), np.zeros(3, "u4"), np.zeros((2, 2), "u4")
    count, kept = basins.join_basins(heights, links, 2, parents, owners, keys, np.zeros(4, "u4"))
    clusters = cluster_scores.room_for_basins(count)
    merged, trunk = cluster_scores.merge_basins(owners, count, links, keys[:kept], clusters)
    bins, rest = np.zeros(layers.BINS, np.int64), np.zeros((layers.BINS, 2))
    for code in (np.float32([*heights, 0.5]) * scale + layers._ZERO).astype(np.int64):
        bins[code >> layers._FINE_BITS] += layers._ONE + (code & layers._FINE)
    keys = np.column_stack([np.uint32([0, 1, 2]), heights.view(np.uint32)])
    ordered, firsts = np.empty_like(keys), np.zeros(layers.BINS + 1, np.uint32)
    rest = rest[: layers.fill_layers(bins, keys, scale, firsts, ordered, rest)]
    listed = ordered, np.column_stack([owners, owners]), np.empty(0)
    yield cluster_scores.flood(clusters, count, merged, *listed, trunk, rest, 0.5, 3.0, np.empty(0))


def permutations():
    """These kernels are made of vector instructions, and so need the compiler."""
    doses, mask = lung_cohort(30, 1000)
    doses[0, :100] = np.nan
    for outcome in (noise(30) > 0, noise(30)):
        for methods in (["max_t"], ["max_t", "tfce"]):
            test = dv.permutation_test(doses, outcome, mask=mask, methods=methods, permutations=20)
            yield from (test.t, *(found.null_max for found in test.values()))


PLAIN = (images, structures, walls, sources, registration, models, cluster_graph)


def results(*jobs):
    return {f"{job.__name__} {n}": value for job in jobs for n, value in enumerate(job())}
