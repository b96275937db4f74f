"""Exact Euclidean distance maps, by lower envelopes of parabolas along each axis."""

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.jit import inner_kernel, kernel


def distance_map(mask: Array, spacing_mm: ArrayLike) -> Array:
    """Millimetres from each voxel to the nearest true one, as float32; infinite if none is."""
    spacing = np.array(np.broadcast_to(spacing_mm, 3), np.float64)
    squared = _squared_distances(np.array(mask, np.bool_, order="C"), spacing)
    return np.sqrt(squared, out=squared)


@inner_kernel()
def _envelope(line: Array, step: float, apexes: Array, heights: Array, starts: Array) -> None:
    """Replace each value by the least of (any value + the squared distance to it)."""
    count = 0
    for index in range(len(line)):
        if line[index] == np.inf:
            continue
        x = index * step
        height = line[index] + x * x
        start = -np.inf
        while count:
            start = (height - heights[count - 1]) / (2 * (x - apexes[count - 1]))
            if start > starts[count - 1]:
                break
            count -= 1
        apexes[count], heights[count], starts[count] = x, height, start
        count += 1
    if count == 0:
        return
    starts[count] = np.inf
    current = 0
    for index in range(len(line)):
        x = index * step
        while starts[current + 1] < x:
            current += 1
        apex = apexes[current]
        line[index] = max(heights[current] - apex * apex, 0.0) + (x - apex) * (x - apex)


@kernel()
def _squared_distances(mask: Array, spacing: Array) -> Array:
    nx, ny, nz = mask.shape
    out = np.empty(mask.shape, np.float32)
    # The first axis needs only two sweeps, which run over whole planes and so vectorise.
    flags, planes = mask.reshape(nx, ny * nz), out.reshape(nx, ny * nz)
    step, zero = np.float32(spacing[0]), np.float32(0)
    steps = np.full(ny * nz, np.inf, np.float32)
    for i in range(nx):
        flag, plane = flags[i], planes[i]
        for k in range(ny * nz):
            steps[k] = zero if flag[k] else steps[k] + np.float32(1)
            plane[k] = steps[k]
    longest = max(ny, nz) + 1
    apexes, heights, starts = np.empty(longest), np.empty(longest), np.empty(longest)
    column = np.empty(ny, np.float32)
    for i in range(nx - 1, -1, -1):
        plane = planes[i]
        for k in range(ny * nz):
            steps[k] = min(plane[k], steps[k] + np.float32(1))
            plane[k] = (steps[k] * step) * (steps[k] * step)
        for k in range(nz):
            for j in range(ny):
                column[j] = out[i, j, k]
            _envelope(column, spacing[1], apexes, heights, starts)
            for j in range(ny):
                out[i, j, k] = column[j]
        for j in range(ny):
            _envelope(out[i, j], spacing[2], apexes, heights, starts)
    return out
