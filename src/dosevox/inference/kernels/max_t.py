"""The largest t of each shuffle, computing few of the voxels.

A cube is skipped if its bound lies below the shuffle's maximum so far, and then again if the
product in integers does. Both are true bounds, so the maximum has the bits of the whole map's.
"""

from typing import NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import inner_kernel, kernel
from dosevox.inference.kernels.coarse import (
    Coarse,
    coarse_contrasts,
    multiply_coarsely,
    room_for_panel,
    round_panel,
)
from dosevox.inference.kernels.cubes import CUBES, TILE, VECTORS, describe, gather
from dosevox.inference.kernels.panels import (
    SCALE,
    Columns,
    Scratch,
    fit_panel,
    new_scratch,
    panel_t,
)
from dosevox.inference.kernels.products import PANEL, PIECE, Contrasts
from dosevox.inference.kernels.simd import (
    aligned_zeros,
    largest,
    load,
    lowest_bit,
    multiply_add,
    splat,
    store,
)

_ROUNDING = 5e-5  # Of float32, in the bounds and in the product.
_ALL_INSIDE = np.ones(PANEL, np.float32)


class _Bar(NamedTuple):
    """What a voxel of the tile must pass to matter."""

    best: Array  # Per shuffle: the largest t so far.
    spreads: Array  # Per shuffle: the least length of its weights among a voxel's patients.
    freedom: float  # The most of any voxel.
    sign: float
    other_sign: float


class Screen:
    """A set of shuffles, ready to meet the tiles. Threads may share it."""

    def __init__(self, columns: Columns, contrasts: Contrasts, signs: tuple[float, ...]) -> None:
        self._columns, self._contrasts, self._sides = columns, contrasts, (signs[0], signs[-1])
        self._coarse = coarse_contrasts(contrasts)
        self._reach = float(np.ptp(contrasts.weights, axis=1).max() / 2)
        self._everyone = np.arange(len(contrasts.weights), dtype=np.uint32)

    def raise_maxima(self, tiles: Array, freedom: Array, best: Array) -> Array:
        """The larger of ``best`` and each shuffle's signed t in tiles of columns."""
        doses, rows, basis, fewest = self._columns
        best, patients, coarse = best.copy(), len(rows), self._coarse
        tile = aligned_zeros(patients, TILE)
        gathered = Columns(tile.view(), np.arange(patients), basis, fewest)
        gathered.doses.flags.writeable = False  # As the matrix is, so that nothing compiles twice.
        scratch, packed = new_scratch(gathered), room_for_panel(patients)
        cubes, radii = aligned_zeros(CUBES, patients, PANEL), aligned_zeros(CUBES)
        units, values = aligned_zeros(2 * PANEL), aligned_zeros(PIECE, PANEL)
        lists, lengths = np.empty((CUBES, len(best)), np.uint32), np.empty(CUBES, np.int64)
        work = packed, units, values, lists, lengths
        missing, spreads = np.zeros(patients, bool), np.ones_like(best)
        for columns, most in zip(tiles, freedom.tolist(), strict=True):
            gather(doses, rows, columns, tile)
            _fit_cubes(gathered, scratch, cubes, lacking := np.zeros(patients, bool))
            if (lacking != missing).any():
                missing, spreads = lacking, self._spreads_without(lacking)
            describe(cubes, self._reach, units, scratch.panel, radii)
            bar = _Bar(best, spreads, most, *self._sides)
            _screen(scratch.panel, radii, coarse, self._everyone, bar, *work)
            _compute(gathered, scratch, self._contrasts, coarse, bar, *work)
        return best

    def _spreads_without(self, missing: Array) -> Array:
        """The length of the weights' residuals on the others. With more patients it is no less."""
        basis = self._columns.basis[:, missing].astype(float)
        left, axes = np.linalg.eigh(np.eye(len(basis)) - basis @ basis.T)
        weights = self._contrasts.weights[:, missing]
        shares = weights @ (basis.T @ axes / np.sqrt(np.maximum(left - 1e-5, 1e-6)))
        squares = (
            1 - np.einsum("ij,ij->i", weights, weights) - np.einsum("ij,ij->i", shares, shares)
        )
        return np.sqrt(np.maximum(squares - _ROUNDING, 0)).astype(np.float32)


@inner_kernel(forceinline=True)
def _least_product(bar: _Bar, pick: int) -> float:
    """A voxel whose product is no more than this cannot raise the shuffle's maximum."""
    t = bar.best[pick]
    share = t / np.sqrt(np.float32(bar.freedom) + t * t)
    return share * bar.spreads[pick] - np.float32(_ROUNDING) if t > 0 else np.float32(-np.inf)


@kernel(_nrt=False)
def _fit_cubes(tile: Columns, scratch: Scratch, cubes: Array, missing: Array) -> None:
    size = scratch.panel.size
    for cube in range(CUBES):
        for j in range(fit_panel(tile, cube * PANEL, _ALL_INSIDE, scratch)):
            missing[scratch.missing[j]] = True
        for at in range(0, size, CUBES):
            scale = load(scratch.fit, SCALE * PANEL + (at & PANEL - 1), CUBES)
            store(cubes, cube * size + at, load(scratch.panel, at, CUBES) * scale)


@kernel(_nrt=False)
def _screen(
    vectors: Array,
    radii: Array,
    coarse: Coarse,
    everyone: Array,
    bar: _Bar,
    packed: Array,
    units: Array,
    products: Array,
    lists: Array,
    lengths: Array,
) -> None:
    """List, per cube, the shuffles whose maximum it might raise."""
    round_panel(vectors, coarse, packed, units)
    slack, up, down = load(radii, 0, CUBES), splat(bar.sign, CUBES), splat(bar.other_sign, CUBES)
    for at in range(0, PANEL, CUBES):
        slack += load(units, PANEL + at, CUBES)
    for cube in range(CUBES):
        lengths[cube] = 0
    for first in range(0, len(everyone), PIECE):
        picks = everyone[first : first + PIECE]
        multiply_coarsely(packed, coarse, picks, products)
        for b in range(len(picks)):
            centre = load(products, b * PANEL, CUBES) * load(units, 0, CUBES)
            bound = max(centre * up, centre * down) + slack
            for at in range(CUBES, VECTORS * CUBES, CUBES):
                bound += abs(load(products, b * PANEL + at, CUBES) * load(units, at, CUBES))
            open_cubes = bound > splat(_least_product(bar, picks[b]), CUBES)
            while open_cubes:
                cube = np.uint64(lowest_bit(open_cubes))
                open_cubes &= open_cubes - 1
                lists[cube, np.uint64(lengths[cube])] = picks[b]
                lengths[cube] += 1


@kernel(_nrt=False)
def _compute(
    tile: Columns,
    scratch: Scratch,
    contrasts: Contrasts,
    coarse: Coarse,
    bar: _Bar,
    packed: Array,
    units: Array,
    values: Array,
    lists: Array,
    lengths: Array,
) -> None:
    """Shorten each cube's list by the product in integers, and compute what is left."""
    up, down = splat(bar.sign, PANEL), splat(bar.other_sign, PANEL)
    for cube in range(CUBES):
        listed, kept = lists[cube, : lengths[cube]], np.uint64(0)
        if not len(listed):
            continue
        lacking = fit_panel(tile, cube * PANEL, _ALL_INSIDE, scratch)
        round_panel(scratch.panel, coarse, packed, units)
        scale = load(scratch.fit, SCALE * PANEL, PANEL)
        unit, slack = load(units, 0, PANEL) * scale, load(units, PANEL, PANEL) * scale
        one_way, other_way = unit * up, unit * down
        for first in range(0, len(listed), PIECE):
            picks = listed[first : first + PIECE]
            multiply_coarsely(packed, coarse, picks, values)
            for b in range(len(picks)):
                r = load(values, b * PANEL, PANEL)
                bound = largest(
                    max(multiply_add(r, one_way, slack), multiply_add(r, other_way, slack))
                )
                listed[kept] = pick = picks[b]
                kept += np.uint64(bound > _least_product(bar, pick))
        listed = listed[: np.int64(kept)]
        for first in range(0, len(listed), PIECE):
            picks = listed[first : first + PIECE]
            panel_t(scratch, lacking, contrasts, picks, values, np.int64(0))
            for b in range(len(picks)):
                t = load(values, b * PANEL, PANEL)
                bar.best[picks[b]] = max(bar.best[picks[b]], largest(max(t * up, t * down)))
