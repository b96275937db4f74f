"""Student's t of shuffled outcomes, 64 columns at a time. The dose matrix is never copied.

Each voxel is fitted on the patients who cover it. An unknown dose is replaced by its value in that
fit, which leaves it no residual, so the product is the same as with full coverage. Only the
outcome's own spread changes, and that is corrected from the few patients who are missing.
"""

from typing import NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import inner_kernel, kernel
from dosevox.inference.kernels.products import PANEL, PIECE, Contrasts, multiply
from dosevox.inference.kernels.simd import (
    WIDE,
    aligned_zeros,
    load,
    multiply_add,
    prefetch,
    root,
    splat,
    store,
    where_above,
)

# The rows that describe each voxel's fit. SCALE brings the residuals to unit length, and is NaN
# where nothing is tested. SQUARES are those of the dose about its mean.
COUNT, MEAN, SQUARES, SCALE, FREEDOM = range(FIT_ROWS := 5)

# A perfect fit gets a large finite t, which float32 and TFCE can still carry.
_LEAST_UNEXPLAINED = 1e-6
# Of a vector of unit length, less than this squared length is only rounding.
_LEAST_SQUARES = 1e-5
# Hardware follows too few streams for a row per patient, so each row is fetched a panel ahead.
_AHEAD = PANEL


class Columns(NamedTuple):
    """The doses, and what each column is fitted with."""

    doses: Array
    rows: Array
    basis: Array  # (terms, patients), orthonormal
    fewest: int  # A voxel needs this many patients.


class Scratch(NamedTuple):
    """One thread's panel, and what `fit_panel` finds out about it."""

    panel: Array  # The residuals, of unit length.
    fit: Array
    missing: Array  # The patients who are missing from any voxel that is tested.
    gaps: Array  # Per missing patient: 1 in the voxels that lack them.
    terms: Array  # Per term and missing patient: the basis, made orthonormal on those present.
    slopes: Array
    products: Array


def new_scratch(columns: Columns) -> Scratch:
    terms, patients = columns.basis.shape
    panel, gaps = aligned_zeros(2, patients, PANEL)
    fit, slopes, products = (aligned_zeros(rows, PANEL) for rows in (FIT_ROWS, terms, PIECE))
    missing = np.empty(patients, np.uint32)
    return Scratch(
        panel, fit, missing, gaps, aligned_zeros(terms, patients, PANEL), slopes, products
    )


@inner_kernel()
def _fill_gaps(basis: Array, scratch: Scratch, lacking: int) -> None:
    """Orthonormalise the basis on each voxel's own patients, and predict the others' dose.

    A sum over those present is the known sum over all, less that over the missing.
    """
    panel, fit, missing, gaps, terms, slopes, _ = scratch
    zero, one, least = splat(0.0, WIDE), splat(1.0, WIDE), splat(_LEAST_SQUARES, WIDE)
    stride = len(panel) * PANEL
    for lane in range(0, PANEL, WIDE):
        for k in range(len(basis)):
            own, squares, slope = k * stride + lane, one, zero
            for i in range(len(panel)):
                dose = load(panel, i * PANEL + lane, WIDE)
                slope = multiply_add(dose, splat(basis[k, i], WIDE), slope)
            for j in range(lacking):
                value = load(gaps, j * PANEL + lane, WIDE) * splat(basis[k, missing[j]], WIDE)
                squares = squares - value * value
                store(terms, own + j * PANEL, value)
            for earlier in range(k):
                other, overlap = earlier * stride + lane, zero
                for j in range(lacking):
                    value = load(terms, other + j * PANEL, WIDE)
                    overlap = multiply_add(value, splat(basis[k, missing[j]], WIDE), overlap)
                for j in range(lacking):
                    value = overlap * load(terms, other + j * PANEL, WIDE)
                    store(terms, own + j * PANEL, load(terms, own + j * PANEL, WIDE) + value)
                squares = squares - overlap * overlap
                slope = multiply_add(overlap, load(slopes, earlier * PANEL + lane, WIDE), slope)
            scale = where_above(squares, least, one / root(squares), zero)
            for j in range(lacking):
                store(terms, own + j * PANEL, load(terms, own + j * PANEL, WIDE) * scale)
            store(slopes, k * PANEL + lane, slope * scale)
            at = FREEDOM * PANEL + lane  # A term that vanishes costs no degree of freedom.
            store(fit, at, load(fit, at, WIDE) + where_above(squares, least, zero, one))
        for j in range(lacking):
            at = missing[j] * PANEL + lane
            dose = load(panel, at, WIDE)
            for k in range(len(basis)):
                value = load(terms, k * stride + j * PANEL + lane, WIDE)
                dose = multiply_add(value, load(slopes, k * PANEL + lane, WIDE), dose)
            store(panel, at, dose)


@inner_kernel()
def fit_panel(columns: Columns, start: int, inside: Array, scratch: Scratch) -> int:
    """Fit the 64 columns from ``start`` on, and count the missing patients.

    ``inside`` is 1 for those that lie in the mask.
    """
    doses, rows, basis, fewest = columns
    panel, fit, patients = scratch.panel, scratch.fit, len(rows)
    zero, one, below = splat(0.0, PANEL), splat(1.0, PANEL), splat(-1.0, PANEL)
    count = total = before = after = zero
    for i in range(patients):
        at = rows[i] * doses.shape[1] + start
        prefetch(doses, at + _AHEAD)
        dose = load(doses, at, PANEL)
        count += where_above(abs(dose), below, one, zero)
        total += where_above(abs(dose), below, dose, zero)
        store(panel, i * PANEL, dose)
    usable = where_above(count, splat(fewest - 0.5, PANEL), load(inside, 0, PANEL), zero)
    mean, lacking = total / count, np.int64(0)
    if usable * (splat(1.0 * patients, PANEL) - count) > zero:
        for i in range(patients):
            gap = where_above(abs(load(panel, i * PANEL, PANEL)), below, zero, usable)
            store(scratch.gaps, lacking * PANEL, gap)
            scratch.missing[lacking] = i
            lacking += (gap > zero) != 0
    for at in range(0, patients * PANEL, PANEL):
        dose = load(panel, at, PANEL)
        dose = where_above(abs(dose), below, dose - mean, zero)
        before = multiply_add(dose, dose, before)
        store(panel, at, dose)
    store(fit, COUNT * PANEL, count)
    store(fit, MEAN * PANEL, mean)
    store(fit, SQUARES * PANEL, before)
    store(fit, FREEDOM * PANEL, count - splat(len(basis) + 1.0, PANEL))
    if lacking:
        _fill_gaps(basis, scratch, lacking)
    # Where the covariates explain nearly all, a second round removes what rounding left of them.
    wanted, rounds = usable, 0
    while rounds < 2 and wanted > zero:
        for term in range(len(basis)):
            slope = after = zero
            for i in range(patients):
                weight = splat(basis[term, i], PANEL)
                slope = multiply_add(load(panel, i * PANEL, PANEL), weight, slope)
            slope = slope * wanted
            for i in range(patients):
                rest = load(panel, i * PANEL, PANEL) - slope * splat(basis[term, i], PANEL)
                after = multiply_add(rest, rest, after)
                store(panel, i * PANEL, rest)
        wanted, rounds = where_above(before * splat(1e-3, PANEL), after, usable, zero), rounds + 1
    noise = splat(1e-12, PANEL) * total * mean + splat(1e-10, PANEL) * before + splat(1e-30, PANEL)
    after = after * min(usable, load(fit, FREEDOM * PANEL, PANEL))
    scale = where_above(after, noise, one / root(after), splat(np.nan, PANEL))
    store(fit, SCALE * PANEL, scale)
    for at in range(0, patients * PANEL, PANEL):
        store(panel, at, load(panel, at, PANEL) * scale)
    return lacking


@inner_kernel()
def panel_t(
    scratch: Scratch, lacking: int, contrasts: Contrasts, picks: Array, out: Array, start: int
) -> None:
    """Write the fitted panel's t for up to `PIECE` shuffles, each into a row of ``out``."""
    panel, fit, missing, gaps, terms, _, products = scratch
    weights, stride = contrasts.weights, len(panel) * PANEL
    zero, one, least = splat(0.0, PANEL), splat(1.0, PANEL), splat(_LEAST_SQUARES, PANEL)
    multiply(panel, contrasts, picks, products)
    for b in range(len(picks)):
        product, spread, pick = load(products, b * PANEL, PANEL), one, picks[b]
        if lacking:
            for j in range(lacking):
                weight = weights[pick, missing[j]]
                square = splat(-weight * weight, PANEL)
                spread = multiply_add(load(gaps, j * PANEL, PANEL), square, spread)
            for k in range(len(terms)):
                share = zero
                for j in range(lacking):
                    value = load(terms, k * stride + j * PANEL, PANEL)
                    share = multiply_add(value, splat(weights[pick, missing[j]], PANEL), share)
                spread = spread - share * share
            product, spread = product * where_above(spread, least, one, zero), max(spread, least)
        unexplained = max(spread - product * product, spread * splat(_LEAST_UNEXPLAINED, PANEL))
        t = product * root(load(fit, FREEDOM * PANEL, PANEL) / unexplained)
        store(out, b * out.shape[1] + start, t)


@kernel(_nrt=False)
def t_maps(
    columns: Columns,
    starts: Array,
    inside: Array,
    contrasts: Contrasts,
    picks: Array,
    scratch: Scratch,
    maps: Array,
    fits: Array,
) -> None:
    """Fill a map per picked shuffle, with NaN where nothing is tested.

    ``fits`` receives each panel's fit, unless it is empty.
    """
    for index in range(len(starts)):
        lacking = fit_panel(columns, starts[index], inside[index], scratch)
        for first in range(0, len(picks), PIECE):
            at = first * maps.shape[1] + index * PANEL
            panel_t(scratch, lacking, contrasts, picks[first : first + PIECE], maps, at)
        if len(fits):
            for at in range(0, FIT_ROWS * PANEL, WIDE):
                store(fits, index * FIT_ROWS * PANEL + at, load(scratch.fit, at, WIDE))
