"""The share of each voxel that a structure fills."""

import itertools

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import kernel
from dosevox.geometry.grid import Grid
from dosevox.geometry.resampling import resample
from dosevox.structures.boxes import Blocks

# Shares add up in fixed point, so that the running sum returns to exactly 0 outside.
_FULL = 2**24
_NEARLY_FULL = np.float32(1 - 1e-5)


def block_coverage(blocks: Blocks, grid: Grid) -> Array:
    """Exact where the grid runs along the boxes, and sampled where it is oblique to them."""
    if (indexed := blocks.in_frame(grid.affine)) is None:
        step = max(grid.spacing_mm.min() / 2, float(np.ptp(blocks.extent, axis=0).max()) / 400)
        own = blocks.grid_around(step, border_mm=step)
        return oblique_coverage(block_coverage(blocks, own), own, grid)
    changes = np.zeros(grid.shape, np.int32)
    out = changes.view(np.float32)
    _fill(indexed.lower + 0.5, indexed.upper + 0.5, indexed.shares, changes, out)
    return out


def oblique_coverage(shares: Array, source: Grid, target: Grid) -> Array:
    """The mean of several samples in each voxel. ``shares`` must be 0 along its border."""
    out = np.zeros(target.shape, np.float32)
    if box := target.box_around(source.bounds_mm):
        part = target.crop(box)
        counts = np.clip(np.ceil(part.spacing_mm / source.spacing_mm.min() - 1e-3), 1, 4)
        for offset in itertools.product(*((np.arange(n) + 0.5) / n - 0.5 for n in counts)):
            shifted = Grid(part.shape, part.affine @ Grid.aligned((1, 1, 1), 1, offset).affine)
            out[box] += resample(shares, source, shifted, outside=0)
        out[box] /= counts.prod()
    return out


@kernel()
def _fill(lower: Array, upper: Array, shares: Array, changes: Array, out: Array) -> None:
    """Note where each box starts and ends along the first axis, then sum along it in place."""
    nx, ny, nz = changes.shape
    first, last = nx, 0
    for n in range(len(shares)):
        start, end = max(lower[n, 0], 0.0), min(upper[n, 0], nx)
        if start >= end:
            continue
        first, last = min(first, int(start)), max(last, min(int(end) + 2, nx))
        for j in range(int(max(lower[n, 1], 0.0)), int(min(np.ceil(upper[n, 1]), ny))):
            height = min(upper[n, 1], j + 1.0) - max(lower[n, 1], j)
            for k in range(int(max(lower[n, 2], 0.0)), int(min(np.ceil(upper[n, 2]), nz))):
                depth = min(upper[n, 2], k + 1.0) - max(lower[n, 2], k)
                amount = int(shares[n] * height * depth * _FULL + 0.5)
                for x, sign in ((start, 1), (end, -1)):
                    i = int(x)
                    later = int(amount * (x - i) + 0.5)
                    if i < nx:
                        changes[i, j, k] += sign * (amount - later)
                    if i + 1 < nx:
                        changes[i + 1, j, k] += sign * later
    running = np.zeros(ny * nz, np.int32)
    for i in range(first, last):
        plane, target = changes[i].reshape(ny * nz), out[i].reshape(ny * nz)
        for m in range(ny * nz):
            running[m] += plane[m]
        for m in range(ny * nz):
            share = np.float32(max(running[m], 0)) / np.float32(_FULL)
            target[m] = np.float32(1) if share > _NEARLY_FULL else share
