"""Margins around structures, from exact distances to their boxes."""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.jit import REORDER, kernel
from dosevox.geometry.volume import Volume
from dosevox.structures.boxes import Blocks
from dosevox.structures.set_operations import STRIP_MM, combine_blocks, subtract
from dosevox.structures.structure import BlockStructure, MaskStructure, Structure

_WIDEST_MM = 200.0
_VOXELS = 2e6


def with_margin(structure: Structure, margin_mm: float, name: str) -> Structure:
    """Grow a structure by a ball, or shrink it by growing what lies outside it."""
    if not abs(margin_mm) <= _WIDEST_MM:
        raise DosevoxError(
            f"The margin is {margin_mm} mm.", fix=f"Give one within ±{_WIDEST_MM:g} mm."
        )
    if margin_mm == 0 or not structure.volume_cc:
        return structure.union(name=name)
    reach, growth = abs(margin_mm), max(margin_mm, 0)
    size = np.ptp(structure.bounds_mm, axis=0) + 2 * growth
    step = max(float(size.prod() / _VOXELS) ** (1 / 3), 0.2)
    blocks = structure.blocks(min(step / 4, STRIP_MM))
    inside = blocks.shares >= 0.5
    blocks = Blocks(blocks.frame, blocks.lower[inside], blocks.upper[inside], np.ones(inside.sum()))
    if not len(blocks):
        return BlockStructure(blocks, name)
    grid = blocks.grid_around(step, border_mm=growth + step)
    if margin_mm < 0:
        lower, upper = blocks.extent[:, None] + np.reshape([-3, 3], (2, 1, 1)) * step
        blocks = combine_blocks(Blocks(blocks.frame, lower, upper, np.ones(1)), blocks, subtract)
    origin = np.linalg.solve(blocks.frame, grid.affine)[:3, 3]
    order = np.lexsort((blocks.upper[:, 2], blocks.lower[:, 2]))
    squared = np.full(grid.shape[::-1], np.inf, np.float32)
    lower, upper = ((ends[order] - origin) / step for ends in (blocks.lower, blocks.upper))
    _squared_distances(lower, upper, reach / step + 0.5, squared)
    # The share of a voxel on either side of a flat surface is linear in the distance to it.
    shares = np.clip(0.5 + (reach - step * np.sqrt(squared.T)) / min(step, 2 * reach), 0, 1)
    return MaskStructure(Volume(shares if margin_mm > 0 else 1 - shares, grid), name)


@kernel(inline="always")
def _within(low: float, high: float, reach: float, size: int) -> tuple[int, int]:
    return max(int(np.ceil(low - reach)), 0), max(min(int(np.floor(high + reach)) + 1, size), 0)


@kernel(fastmath=REORDER)
def _lower_to(target: Array, source: Array, low: float, high: float, place: int) -> None:
    extra = np.float32(max(low - place, place - high, 0.0) ** 2)
    for index in range(len(target)):
        value = source[index] + extra
        target[index] = value if value < target[index] else target[index]


@kernel()
def _squared_distances(lower: Array, upper: Array, reach: float, out: Array) -> None:
    """Distances within each slab first, then across. Boxes come slab by slab; out is (z, y, x)."""
    nz, ny, nx = out.shape
    plane, line = np.full((ny, nx), np.inf, np.float32), np.empty(nx, np.float32)
    for n in range(len(lower)):
        first, last = _within(lower[n, 0], upper[n, 0], reach, nx)
        for i in range(first, last):
            line[i] = max(lower[n, 0] - i, i - upper[n, 0], 0.0) ** 2
        front, back = _within(lower[n, 1], upper[n, 1], reach, ny)
        for j in range(front, back):
            _lower_to(plane[j, first:last], line[first:last], lower[n, 1], upper[n, 1], j)
        if n + 1 == len(lower) or (lower[n + 1, 2], upper[n + 1, 2]) != (lower[n, 2], upper[n, 2]):
            bottom, top = _within(lower[n, 2], upper[n, 2], reach, nz)
            for k in range(bottom, top):
                _lower_to(out[k].reshape(-1), plane.reshape(-1), lower[n, 2], upper[n, 2], k)
            plane[:] = np.inf
