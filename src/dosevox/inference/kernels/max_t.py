"""The largest t of each shuffle, computing few of the voxels.

A cube is skipped if its bound lies below the shuffle's maximum so far, and then again if the
product in integers does. Both are true bounds, so the maximum has the bits of the whole map's.
The product in bytes errs by a share of a voxel's length, so it is given only the voxel's short way
from its cube's centre, whose own product is exact.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import inner_kernel, kernel
from dosevox.core.spares import Spares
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
from dosevox.inference.kernels.products import PANEL, PIECE, Contrasts, dense_contrasts, multiply
from dosevox.inference.kernels.simd import (
    Scalar,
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


class _Work(NamedTuple):
    """One thread's scratch arrays."""

    vectors: Array  # A panel of the cubes' centres and axes.
    radii: Array
    centres: Array  # Per shuffle and cube: the centre's exact product, if that is used.
    offsets: Array  # A panel of voxels less their centre.
    packed: Array
    units: Array
    values: Array
    lists: Array  # Per cube: the shuffles whose maximum it might raise.
    lengths: Array


class Screen:
    """A set of shuffles, ready to meet the tiles. Threads may share it."""

    def __init__(self, columns: Columns, contrasts: Contrasts, signs: tuple[float, ...]) -> None:
        self._columns, self._contrasts, self._sides = columns, contrasts, (signs[0], signs[-1])
        self._dense = dense_contrasts(contrasts.weights)
        self._coarse = coarse_contrasts(contrasts)
        self._reach = float(np.ptp(contrasts.weights, axis=1).max() / 2)
        self._everyone = np.arange(len(contrasts.weights), dtype=np.uint32)
        self._rooms = Spares(partial(_new_room, columns, len(self._everyone)))

    def raise_maxima(self, tiles: Array, freedom: Array, best: Array) -> Array:
        """The larger of ``best`` and each shuffle's signed t in tiles of columns."""
        doses, rows = self._columns[:2]
        best, patients, coarse = best.copy(), len(rows), self._coarse
        missing, spreads = np.zeros(patients, bool), np.ones_like(best)
        with self._rooms.borrowed() as (tile, gathered, scratch, cubes, work):
            for columns, most in zip(tiles, freedom.tolist(), strict=True):
                gather(doses, rows, columns, tile)
                _fit_cubes(gathered, scratch, cubes, lacking := np.zeros(patients, bool))
                if (lacking != missing).any():
                    missing, spreads = lacking, self._spreads_without(lacking)
                usual = float(best.mean()) / most**0.5  # About the correlation to pass.
                describe(cubes, self._reach, 2.5 * usual, work.units, work.vectors, work.radii)
                bar = _Bar(best, spreads, most, *self._sides)
                if coarse.pairs.size:
                    _multiply_centres(self._dense, self._everyone, work)
                # With many patients, or in noise, the rests alone reach the maxima.
                if np.sort(work.radii)[CUBES // 4] > 0.7 * usual:
                    work.lists[:], work.lengths[:] = self._everyone, len(best)
                else:
                    _screen(coarse, self._everyone, bar, work)
                _compute(gathered, scratch, self._contrasts, coarse, bar, work)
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


def _new_room(columns: Columns, shuffles: int) -> tuple[Array, Columns, Scratch, Array, _Work]:
    _, rows, basis, fewest = columns
    patients = len(rows)
    tile = aligned_zeros(patients, TILE)
    gathered = Columns(tile.view(), np.arange(patients), basis, fewest)
    gathered.doses.flags.writeable = False  # As the matrix is, so that nothing compiles twice.
    scratch, cubes = new_scratch(gathered), aligned_zeros(CUBES, patients, PANEL)
    work = _Work(
        aligned_zeros(patients, PANEL),
        aligned_zeros(CUBES),
        aligned_zeros(shuffles, CUBES),
        cubes[0],
        room_for_panel(patients),
        aligned_zeros(2 * PANEL),
        aligned_zeros(PIECE, PANEL),
        np.empty((CUBES, shuffles), np.uint32),
        np.empty(CUBES, np.int64),
    )
    return tile, gathered, scratch, cubes, work


@inner_kernel(forceinline=True)
def _least_product(bar: _Bar, pick: Scalar) -> Scalar:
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
def _multiply_centres(contrasts: Contrasts, everyone: Array, work: _Work) -> None:
    for first in range(0, len(everyone), PIECE):
        picks = everyone[first : first + PIECE]
        multiply(work.vectors, contrasts, picks, np.int64(CUBES), work.values)
        for b in range(len(picks)):
            store(work.centres, (first + b) * CUBES, load(work.values, b * PANEL, CUBES))


@kernel(_nrt=False)
def _screen(coarse: Coarse, everyone: Array, bar: _Bar, work: _Work) -> None:
    """List, per cube, the shuffles whose maximum it might raise."""
    vectors, radii, centres, _, packed, units, products, lists, lengths = work
    round_panel(vectors, coarse, packed, units)
    if coarse.pairs.shape[1]:
        store(units, 0, splat(0.0, CUBES))
        store(units, PANEL, splat(0.0, CUBES))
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
            centre += load(centres, (first + b) * CUBES, CUBES)
            bound = max(centre * up, centre * down) + slack
            for at in range(CUBES, VECTORS * CUBES, CUBES):
                bound += abs(load(products, b * PANEL + at, CUBES) * load(units, at, CUBES))
            open_cubes = bound > splat(_least_product(bar, picks[b]), CUBES)
            while open_cubes:
                own = np.uint64(lowest_bit(open_cubes))
                open_cubes &= open_cubes - 1
                lists[own, np.uint64(lengths[own])] = picks[b]
                lengths[own] += 1


@kernel(_nrt=False)
def _compute(
    tile: Columns, scratch: Scratch, contrasts: Contrasts, coarse: Coarse, bar: _Bar, work: _Work
) -> None:
    """Shorten each cube's list by the product in integers, and compute what is left."""
    vectors, _, centres, offsets, packed, units, values, lists, lengths = work
    sign, other_sign = np.float32(bar.sign), np.float32(bar.other_sign)
    up, down = splat(sign, PANEL), splat(other_sign, PANEL)
    for cube in range(CUBES):
        listed, kept = lists[cube, : lengths[cube]], np.uint64(0)
        if not len(listed):
            continue
        lacking = fit_panel(tile, cube * PANEL, _ALL_INSIDE, scratch)
        scale = load(scratch.fit, SCALE * PANEL, PANEL)
        for i in range(len(offsets)):
            centre = splat(vectors[i, cube] * np.float32(coarse.pairs.shape[1] > 0), PANEL)
            store(offsets, i * PANEL, load(scratch.panel, i * PANEL, PANEL) * scale - centre)
        round_panel(offsets, coarse, packed, units)
        unit, slack = load(units, 0, PANEL), load(units, PANEL, PANEL)
        one_way, other_way = unit * up, unit * down
        for first in range(0, len(listed), PIECE):
            picks = listed[first : first + PIECE]
            multiply_coarsely(packed, coarse, picks, values)
            for b in range(len(picks)):
                r, pick = load(values, b * PANEL, PANEL), picks[b]
                least, middle = _least_product(bar, pick), centres[pick, cube]
                one = multiply_add(r, one_way, slack) - splat(least - middle * sign, PANEL)
                other = multiply_add(r, other_way, slack) - splat(
                    least - middle * other_sign, PANEL
                )
                listed[kept] = pick
                kept += np.uint64(largest(max(one, other)) > 0)
        listed = listed[: np.int64(kept)]
        for first in range(0, len(listed), PIECE):
            picks = listed[first : first + PIECE]
            panel_t(scratch, lacking, contrasts, picks, values, np.int64(0))
            for b in range(len(picks)):
                t = load(values, b * PANEL, PANEL)
                bar.best[picks[b]] = max(bar.best[picks[b]], largest(max(t * up, t * down)))
