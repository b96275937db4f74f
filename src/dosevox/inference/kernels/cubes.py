"""Groups of neighbouring voxels, each described by a few vectors that bound its correlations.

Neighbours are nearly collinear across patients. A *cube* of 64 is a centre, plus a bounded step
along each of three axes, plus a short rest. The vectors of a *tile* of 16 cubes fill one panel.
"""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import kernel
from dosevox.inference.kernels.products import PANEL
from dosevox.inference.kernels.simd import (
    largest,
    load,
    multiply_add,
    prefetch,
    root,
    splat,
    store,
    total,
)

CUBES = 16  # per tile
VECTORS = PANEL // CUBES
TILE = CUBES * PANEL
_SEED_TILES = 2


def tiles_of(tested: Array) -> Array:
    """The voxels' numbers as (tiles, 1024), led by tiles that sample the whole map.

    Voxels are taken along pencils of 4 x 4, up one and down the next, so that any 64 in a row lie
    close together. The sample gives each shuffle a high maximum from the start.
    """
    nx, ny, nz = tested.shape
    box = np.full((-(-nx // 4) * 4, -(-ny // 4) * 4, nz), -1, np.int32)
    box[:nx, :ny][tested] = np.arange(np.count_nonzero(tested))
    pencils = box.reshape(-1, 4, box.shape[1] // 4, 4, nz).transpose(0, 2, 4, 1, 3).copy()
    pencils[:, 1::2] = pencils[:, 1::2, ::-1]
    order = pencils[pencils >= 0]
    seeds = min(_SEED_TILES, len(order) // (16 * TILE)) * TILE
    sample = order[np.linspace(0, len(order) - 1, seeds).astype(int)]
    filler = np.full(-len(order) % TILE, order[-1])
    return np.concatenate([sample, order, filler]).reshape(-1, TILE)


@kernel(_nrt=False)
def gather(doses: Array, rows: Array, columns: Array, tile: Array) -> None:
    for i in range(len(rows)):
        row, out, ahead = doses[rows[i]], tile[i], doses[rows[min(i + 1, len(rows) - 1)]]
        for lane in range(TILE // 16):  # About one voxel of each cache line.
            prefetch(ahead, columns[lane // 16 * 256 + lane % 16 + 128])
        for lane in range(TILE):
            out[lane] = row[columns[lane]]


@kernel(_nrt=False)
def describe(
    cubes: Array, reach: float, widest: float, spare: Array, vectors: Array, radii: Array
) -> None:
    """Find each cube's vectors, and the most that a rest can add to a correlation.

    That is its length, or its sum of absolute values times ``reach``: half the range of a shuffle's
    weights. The cubes are left holding the rests. One that is wider than ``widest`` gets no axes.
    """
    patients, zero = cubes.shape[1], splat(0.0, PANEL)
    for cube in range(CUBES):
        panel, squares, sizes = cubes[cube], zero, zero
        for vector in range(VECTORS):
            column, steps = vector * CUBES + cube, splat(1.0, PANEL)
            if vector and largest(squares) > widest * widest:
                for i in range(patients):
                    vectors[i, column] = 0
                continue
            if vector:  # From the farthest voxel, one step of the power method finds a long axis.
                longest, farthest = largest(squares), 0
                store(spare, 0, squares)
                for lane in range(PANEL):
                    farthest = lane if spare[lane] == longest else farthest
                steps = zero
                for i in range(patients):
                    along = splat(panel[i, farthest], PANEL)
                    steps = multiply_add(load(panel, i * PANEL, PANEL), along, steps)
            weights, length = steps / splat(total(abs(steps)) + 1e-20, PANEL), 1e-20
            steps = zero
            for i in range(patients):
                values = load(panel, i * PANEL, PANEL)
                vectors[i, column] = value = total(values * weights)
                steps = multiply_add(values, splat(value, PANEL), steps)
                length += value * value
            steps = steps / splat(length, PANEL)
            high, low = largest(steps), -largest(zero - steps)
            if not vector:
                steps, high, low = splat(1.0, PANEL), np.float32(1), np.float32(-1)
            squares = sizes = zero
            for i in range(patients):
                value = vectors[i, column]
                rest = load(panel, i * PANEL, PANEL) - steps * splat(value, PANEL)
                squares, sizes = multiply_add(rest, rest, squares), sizes + abs(rest)
                store(panel, i * PANEL, rest)
                vectors[i, column] = value * np.float32(0.5) * (high - low)
                vectors[i, cube] += value * np.float32(0.5) * (high + low)
        radii[cube] = largest(min(root(squares), sizes * splat(reach, PANEL)))
