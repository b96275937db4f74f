"""Union, intersection and difference of structures."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid, check_size
from dosevox.geometry.volume import Volume
from dosevox.structures.boxes import Blocks, voxel_blocks
from dosevox.structures.structure import BlockStructure, MaskStructure, Structure

Rule = Callable[[Array, Array], Array]

STRIP_MM = 0.25
# Faces are placed to a micrometre, and what is thinner than a few is rounding between files.
_PER_MM = 1000
_SLIVER = 3


def subtract(shares: Array, other: Array) -> Array:
    return np.maximum(shares - other, 0)


_RULES: dict[str, Rule] = {"union": np.maximum, "intersection": np.minimum, "difference": subtract}


def combine(operation: str, structures: Sequence[Structure], name: str) -> Structure:
    """Masks on one lattice stay masks. All else is combined exactly, as boxes."""
    rule = _RULES[operation]
    if grid := _common_grid(structures):
        shares = reduce(rule, (structure.coverage(grid) for structure in structures))
        return MaskStructure(Volume(shares, grid), name)
    parts = [structure.blocks(STRIP_MM) for structure in structures]
    return BlockStructure(reduce(lambda a, b: combine_blocks(a, b, rule), parts), name)


def combine_blocks(a: Blocks, b: Blocks, rule: Rule) -> Blocks:
    """Cut both at every face along z and y, then sweep each of the resulting rods along x."""
    frame = a.frame if len(a) else b.frame
    a, b = _in_frame(a, frame), _in_frame(b, frame)
    if not len(a) + len(b):
        return a
    lower = np.rint(np.concatenate([a.lower, b.lower]) * _PER_MM).astype(np.int64)
    upper = np.rint(np.concatenate([a.upper, b.upper]) * _PER_MM).astype(np.int64)
    boxes, slabs, z_cuts = _cut(lower[:, 2], upper[:, 2])
    # Each slab gets a stretch of one long axis, so that a single cut serves all of them.
    y_first, y_span = lower[:, 1].min(), upper[:, 1].max() - lower[:, 1].min() + 1
    shift = slabs * y_span - y_first
    pieces, rods, y_cuts = _cut(lower[boxes, 1] + shift, upper[boxes, 1] + shift)
    boxes = boxes[pieces]

    x, rods = np.concatenate([lower[boxes, 0], upper[boxes, 0]]), np.tile(rods, 2)
    order = np.lexsort((x, rods))
    x, rods = x[order], rods[order]
    amounts = np.rint(np.concatenate([a.shares, b.shares]) * 2**24).astype(np.int64)[boxes]
    levels = [
        np.cumsum(np.concatenate([own, -own])[order])[:-1] / 2**24
        for own in (amounts * (boxes < len(a)), amounts * (boxes >= len(a)))
    ]
    shares = rule(*levels)
    kept = np.flatnonzero(shares > 0)
    slabs, y = np.divmod(y_cuts[rods[kept]], y_span)
    y += y_first
    lower = np.column_stack([x[kept], y, z_cuts[slabs]])
    upper = np.column_stack([x[kept + 1], y + np.diff(y_cuts)[rods[kept]], z_cuts[slabs + 1]])
    solid = (upper - lower).min(axis=1) >= _SLIVER
    return Blocks(frame, lower[solid] / _PER_MM, upper[solid] / _PER_MM, shares[kept][solid])


def _cut(starts: Array, ends: Array) -> tuple[Array, Array, Array]:
    """Cut intervals at all their ends: each piece's interval, each piece's cell, and the cuts."""
    cuts, places = np.unique(np.concatenate([starts, ends]), return_inverse=True)
    first, last = places.reshape(2, -1)
    counts = last - first
    owners = np.repeat(np.arange(len(starts)), counts)
    return owners, np.arange(len(owners)) + (first - (counts.cumsum() - counts))[owners], cuts


def _in_frame(blocks: Blocks, frame: Array) -> Blocks:
    if (moved := blocks.in_frame(frame)) is not None:
        return moved
    from dosevox.structures.rasteriser import block_coverage

    seen = Blocks(np.linalg.solve(frame, blocks.frame), blocks.lower, blocks.upper, blocks.shares)
    step = max(STRIP_MM, float(np.ptp(seen.bounds_mm, axis=0).max()) / 200)
    grid = Grid.covering(seen.bounds_mm, step)
    local = voxel_blocks(block_coverage(seen, grid), grid)
    return Blocks(frame, local.lower, local.upper, local.shares)


def _common_grid(structures: Sequence[Structure]) -> Grid | None:
    grids = [one.voxels.grid for one in structures if isinstance(one, MaskStructure)]
    if len(grids) < len(structures) or not all(grid.shares_lattice(grids[0]) for grid in grids):
        return None
    ends = [grid.to_world(np.outer([0, 1], np.subtract(grid.shape, 1))) for grid in grids]
    corners = grids[0].to_index(np.concatenate(ends)).round()
    shape = tuple(np.ptp(corners, axis=0).astype(int) + 1)
    check_size(shape)
    local = Grid.aligned(shape, 1, corners.min(axis=0))
    return Grid(local.shape, grids[0].affine @ local.affine)
