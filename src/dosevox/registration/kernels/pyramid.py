"""Coarser and smoother copies of stacks of images, shaped (channels, x, y, z).

A coarse voxel is the block of fine voxels that it covers, so both grids share their outer faces.
"""

import math

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import REORDER, inner_kernel, kernel
from dosevox.geometry.grid import Grid

_WIDEST_PASS = 1.15


def block_grid(grid: Grid, factors: Array | int) -> Grid:
    """The grid whose voxels are whole blocks of this one's."""
    steps = np.ones(3, int) * factors
    blocks = np.diag([*steps, 1.0])
    blocks[:3, 3] = (steps - 1) / 2
    return Grid(tuple(grid.shape // steps), grid.affine @ blocks)


def blur(stack: Array, sigma: float) -> Array:
    """Smooth each channel in place with a near-Gaussian of ``sigma`` voxels, and return the stack.

    This runs in every iteration, on small grids, where five fixed taps beat a general Gaussian.
    """
    if sigma > 0:
        passes = math.ceil((sigma / _WIDEST_PASS) ** 2)
        # Two three-tap filters in one, which together have exactly the variance of a pass.
        side = sigma**2 / passes / 4
        _blur(stack, np.float32(2 * side * (1 - 2 * side)), np.float32(side * side), passes)
    return stack


@inner_kernel(fastmath=REORDER)
def _five_taps(
    a: Array, b: Array, c: Array, d: Array, e: Array, near: np.float32, far: np.float32, out: Array
) -> None:
    for k in range(len(out)):
        out[k] = c[k] + near * (b[k] + d[k] - c[k] - c[k]) + far * (a[k] + e[k] - c[k] - c[k])


@kernel(fastmath=REORDER)
def _blur(stack: Array, near: np.float32, far: np.float32, passes: int) -> None:
    """Filter whole planes as flat runs, with the edge values repeated around them."""
    channels, nx, ny, nz = stack.shape
    size, top = ny * nz, nz - 1
    planes = stack.reshape(channels * nx, size)
    ring = np.empty((5, size), np.float32)
    tall = np.empty(size + 4 * nz, np.float32)
    inner = tall[2 * nz : 2 * nz + size]
    for turn in range(channels * passes):
        first = turn // passes * nx
        for i in range(nx + 2):
            if i < nx:
                plane = planes[first + i]
                _five_taps(
                    plane,
                    plane[1:],
                    plane[2:],
                    plane[3:],
                    plane[4:],
                    near,
                    far,
                    inner[2 : size - 2],
                )
                # The flat run has mixed the ends of neighbouring rows, so those are done again.
                for row in range(0, size, nz):
                    for k in (0, min(1, top), max(top - 1, 0), top):
                        value = plane[row + k]
                        close = plane[row + max(k - 1, 0)] + plane[row + min(k + 1, top)]
                        remote = plane[row + max(k - 2, 0)] + plane[row + min(k + 2, top)]
                        twice = value + value
                        inner[row + k] = value + near * (close - twice) + far * (remote - twice)
                for k in range(nz):
                    tall[k] = tall[nz + k] = inner[k]
                    tall[size + 2 * nz + k] = tall[size + 3 * nz + k] = inner[size - nz + k]
                _five_taps(
                    tall, tall[nz:], inner, tall[3 * nz :], tall[4 * nz :], near, far, ring[i % 5]
                )
            if i >= 2:
                _five_taps(
                    ring[max(i - 4, 0) % 5],
                    ring[max(i - 3, 0) % 5],
                    ring[(i - 2) % 5],
                    ring[min(i - 1, nx - 1) % 5],
                    ring[min(i, nx - 1) % 5],
                    near,
                    far,
                    planes[first + i - 2],
                )
