"""The largest correlation of each shuffle, computing few of the voxels.

Neighbouring voxels are nearly collinear across patients. A cube of 64 is a centre, plus a bounded
step along each of a few axes, plus a short rest, and that bounds all of its correlations. Only
cubes whose bound exceeds a shuffle's maximum so far are computed, so the maximum stays exact.
"""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import kernel
from dosevox.inference.kernels.panels import Matrix, standardise
from dosevox.inference.kernels.products import PANEL, Contrasts, add_baseline, multiply
from dosevox.inference.kernels.simd import (
    aligned_zeros,
    largest,
    load,
    lowest_bit,
    multiply_add,
    splat,
    store,
)

CUBES = 16  # per tile
_VECTORS = 4  # per cube: its centre and its axes. Those of a whole tile fill one panel.
_MIDDLE = 21  # The lane of a voxel near a cube's middle.
_SLACK = 2e-5  # Covers float32 rounding in the bound and in the product.
_PIECE = 48  # Shuffles whose products stay in the first-level cache.
_SEED_TILES = 2


def tiles_of(tested: Array, columns: Array) -> Array:
    """The tested columns as (tiles, cubes, 64), led by tiles that sample the whole map.

    Voxels are taken along pencils of 4 x 4, up one and down the next, so that any 64 in a row lie
    close together. The sample gives each shuffle a high maximum from the start.
    """
    nx, ny, nz = tested.shape
    box = np.full((-(-nx // 4) * 4, -(-ny // 4) * 4, nz), -1, np.int32)
    box[:nx, :ny][tested] = columns
    pencils = box.reshape(-1, 4, box.shape[1] // 4, 4, nz).transpose(0, 2, 4, 1, 3).copy()
    pencils[:, 1::2] = pencils[:, 1::2, ::-1]
    order = pencils[pencils >= 0]
    size = CUBES * PANEL
    seeds = min(_SEED_TILES, len(order) // (16 * size)) * size
    sample = order[np.linspace(0, len(order) - 1, seeds).astype(int)]
    filler = np.full(-len(order) % size, order[-1])
    return np.concatenate([sample, order, filler]).astype(np.uint32).reshape(-1, CUBES, PANEL)


def raise_maxima(
    matrix: Matrix, tiles: Array, contrasts: Contrasts, signs: tuple[float, ...], best: Array
) -> Array:
    """The larger of ``best`` and each shuffle's signed correlations in the tiles."""
    best, sides = best.copy(), (signs[0], signs[-1])
    everyone = np.arange(len(best), dtype=np.uint32)
    panels = aligned_zeros(CUBES + 2, len(matrix.rows) + 1, PANEL)
    cubes, bounds, work = panels[:CUBES], panels[CUBES], panels[CUBES + 1]
    products, radii = aligned_zeros(_PIECE * PANEL), aligned_zeros(CUBES)
    lists, lengths = np.empty((CUBES, len(best)), np.uint32), np.empty(CUBES, np.int64)
    for columns in tiles:
        _gather(matrix, columns, contrasts.baseline, products, cubes)
        _describe(cubes, contrasts.baseline, work, products, bounds, radii)
        if radii.min() > best.max():  # As in pure noise, where the bounds exclude nothing.
            lists[:], lengths[:] = everyone, len(best)
        else:
            _screen(bounds, radii, contrasts, everyone, *sides, best, products, lists, lengths)
        _compute(cubes, contrasts, lists, lengths, *sides, products, best)
    return best


@kernel(_nrt=False)
def _gather(matrix: Matrix, columns: Array, baseline: Array, spare: Array, cubes: Array) -> None:
    for i in range(len(matrix.rows)):
        row = matrix.doses[matrix.rows[i]]
        for cube in range(CUBES):
            for lane in range(PANEL):
                cubes[cube, i, lane] = row[columns[cube, lane]]
    for cube in range(CUBES):
        for lane in range(PANEL):
            spare[lane] = matrix.mean[columns[cube, lane]]
            spare[PANEL + lane] = matrix.scale[columns[cube, lane]]
        standardise(cubes[cube], spare, spare[PANEL:], baseline)


@kernel(_nrt=False)
def _describe(
    cubes: Array, baseline: Array, work: Array, spare: Array, bounds: Array, radii: Array
) -> None:
    """Find each cube's centre, axes and longest rest. Each axis points at the farthest voxel."""
    patients, zero = len(work) - 1, splat(0.0, PANEL)
    for cube in range(CUBES):
        panel, squares, sizes = cubes[cube], zero, zero
        for i in range(patients):
            bounds[i, cube] = panel[i, _MIDDLE]
            dose = load(panel, i * PANEL, PANEL)
            rest = dose - splat(panel[i, _MIDDLE], PANEL)
            squares, sizes = multiply_add(rest, rest, squares), multiply_add(dose, dose, sizes)
            store(work, i * PANEL, rest)
        for axis in range(1, _VECTORS):
            column, longest = axis * CUBES + cube, largest(squares)
            store(spare, 0, squares)
            farthest = 0
            for lane in range(PANEL):
                farthest = lane if spare[lane] == longest else farthest
            steps = squares = zero
            for i in range(patients):
                bounds[i, column] = work[i, farthest]
                along = splat(work[i, farthest], PANEL)
                steps = multiply_add(load(work, i * PANEL, PANEL), along, steps)
            steps = steps / splat(longest + 1e-20, PANEL)
            high, low = largest(steps), -largest(zero - steps)
            for i in range(patients):
                rest = load(work, i * PANEL, PANEL) - steps * splat(bounds[i, column], PANEL)
                squares = multiply_add(rest, rest, squares)
                store(work, i * PANEL, rest)
                bounds[i, cube] += bounds[i, column] * np.float32(0.5) * (high + low)
                bounds[i, column] *= np.float32(0.5) * (high - low)
        radii[cube] = np.sqrt(largest(squares)) + _SLACK * np.sqrt(largest(sizes))
    add_baseline(bounds, baseline)


@kernel(_nrt=False)
def _screen(
    bounds: Array,
    radii: Array,
    contrasts: Contrasts,
    everyone: Array,
    sign: float,
    other_sign: float,
    best: Array,
    products: Array,
    lists: Array,
    lengths: Array,
) -> None:
    """List, per cube, the shuffles whose maximum it might raise."""
    radius, up, down = load(radii, 0, CUBES), splat(sign, CUBES), splat(other_sign, CUBES)
    for cube in range(CUBES):
        lengths[cube] = 0
    for first in range(0, len(everyone), _PIECE):
        picks = everyone[first : first + _PIECE]
        multiply(bounds, contrasts, picks, products)
        for b in range(len(picks)):
            centre = load(products, b * PANEL, CUBES)
            bound = max(centre * up, centre * down) + radius
            for axis in range(1, _VECTORS):
                bound += abs(load(products, b * PANEL + axis * CUBES, CUBES))
            open_cubes = bound > splat(best[picks[b]], CUBES)
            while open_cubes:
                cube = lowest_bit(open_cubes)
                open_cubes &= open_cubes - 1
                lists[cube, lengths[cube]] = picks[b]
                lengths[cube] += 1


@kernel(_nrt=False)
def _compute(
    cubes: Array,
    contrasts: Contrasts,
    lists: Array,
    lengths: Array,
    sign: float,
    other_sign: float,
    products: Array,
    best: Array,
) -> None:
    up, down = splat(sign, PANEL), splat(other_sign, PANEL)
    for cube in range(CUBES):
        for first in range(0, lengths[cube], _PIECE):
            picks = lists[cube, first : min(first + _PIECE, lengths[cube])]
            multiply(cubes[cube], contrasts, picks, products)
            for b in range(len(picks)):
                r = load(products, b * PANEL, PANEL)
                best[picks[b]] = max(best[picks[b]], largest(max(r * up, r * down)))
