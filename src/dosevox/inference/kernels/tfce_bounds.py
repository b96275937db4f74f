"""Bring a blob's values into the box, and bound its TFCE scores by their histogram."""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import kernel
from dosevox.inference.kernels.basins import CHUNK
from dosevox.inference.kernels.cluster_scores import integral
from dosevox.inference.kernels.simd import (
    Scalar,
    largest,
    load,
    multiply_add,
    splat,
    store,
    where_above,
)

LEVELS = 512  # For each sign.
_LEVELS_PER_T = 64
_LANE_NUMBERS = np.arange(CHUNK, dtype=np.float32)


@kernel(_nrt=False)
def place_blob(
    values: Array, runs: Array, box: Array, levels: Array, counts: Array
) -> tuple[Scalar, Scalar]:
    """Copy the runs, count their values by level, and give the least and the largest value.

    ``values`` and the scratch array ``levels`` need a chunk of room beyond their last voxel.
    """
    lanes, zero = load(_LANE_NUMBERS, 0, CHUNK), splat(0.0, CHUNK)
    scale, middle = splat(1.0 * _LEVELS_PER_T, CHUNK), splat(1.0 * LEVELS, CHUNK)
    low, high, top = splat(np.inf, CHUNK), splat(-np.inf, CHUNK), splat(2.0 * LEVELS - 1, CHUNK)
    placed = np.int64(0)
    for run in range(len(runs)):
        source, target, length = runs[run, 0], runs[run, 1], np.int64(runs[run, 2])
        for k in range(0, length, CHUNK):
            value, left = load(values, source + k, CHUNK), splat(np.float32(length - k), CHUNK)
            store(box, target + k, where_above(left, lanes, value, load(box, target + k, CHUNK)))
            low = min(low, where_above(left, lanes, value, low))
            high = max(high, where_above(left, lanes, value, high))
            store(levels, placed + k, min(max(multiply_add(value, scale, middle), zero), top))
        placed += length
    for level in range(len(counts)):
        counts[level] = 0
    for voxel in range(placed):
        counts[np.uint32(levels[voxel])] += 1
    return -largest(zero - low), largest(high)


@kernel(_nrt=False)
def score_bound(counts: Array, sign: float, extents: Array, power: float) -> float:
    """The score if all voxels of one sign were joined, and each at the top of its level."""
    total, size = 0.0, 0
    # Rounding can move a value that is next to zero into the other sign's first level.
    for level in range(LEVELS - 1, -2, -1):
        count = counts[LEVELS + level if sign > 0 else LEVELS - 1 - level]
        if count:
            if level == LEVELS - 1:
                return np.inf
            height = (level + 1.01) / _LEVELS_PER_T
            total += integral(height, power) * (extents[size + count] - extents[size])
            size += count
    return total
