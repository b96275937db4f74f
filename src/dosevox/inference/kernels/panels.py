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
    Scalar,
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
_HALF = PANEL // 2  # As many lanes as leave room in the registers.


class Columns(NamedTuple):
    """The doses, and what each column is fitted with."""

    doses: Array
    rows: Array
    basis: Array  # (terms, patients), orthonormal
    fewest: int  # A voxel needs this many patients.


class Scratch(NamedTuple):
    """One thread's panel, and what `fit_panel` finds out about it."""

    panel: Array  # The residuals.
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
def _find_gaps(fewest: int, inside: Array, scratch: Scratch) -> Scalar:
    """Count and add up the known doses, give the others their mean, and list the missing."""
    panel, fit, missing, gaps, _, _, _ = scratch
    zero, one, below = splat(0.0, WIDE), splat(1.0, WIDE), splat(-1.0, WIDE)
    for lane in range(0, PANEL, WIDE):
        count = added = zero
        for i in range(len(panel)):
            dose = load(panel, i * PANEL + lane, WIDE)
            count += where_above(abs(dose), below, one, zero)
            added += where_above(abs(dose), below, dose, zero)
        store(fit, COUNT * PANEL + lane, count)
        store(fit, MEAN * PANEL + lane, added)
    lacking = 0
    for i in range(len(panel)):
        if not ~(abs(load(panel, i * PANEL, PANEL)) > splat(-1.0, PANEL)):
            continue
        lacks = 0
        for lane in range(0, PANEL, WIDE):
            dose, count = load(panel, i * PANEL + lane, WIDE), load(fit, COUNT * PANEL + lane, WIDE)
            usable = where_above(count, splat(fewest - 0.5, WIDE), load(inside, lane, WIDE), zero)
            gap, mean = (
                where_above(abs(dose), below, zero, usable),
                load(fit, MEAN * PANEL + lane, WIDE) / count,
            )
            store(gaps, lacking * PANEL + lane, gap)
            store(panel, i * PANEL + lane, where_above(abs(dose), below, dose, mean))
            lacks |= gap > zero
        missing[lacking] = i
        lacking += lacks != 0
    return lacking


@inner_kernel()
def _fill_gaps(basis: Array, scratch: Scratch, lacking: Scalar) -> None:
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
def fit_panel(columns: Columns, start: int, inside: Array, scratch: Scratch) -> Scalar:
    """Fit the 64 columns from ``start`` on, and count the missing patients.

    ``inside`` is 1 for those that lie in the mask.
    """
    doses, rows, basis, fewest = columns
    panel, fit, patients = scratch.panel, scratch.fit, len(rows)
    lacking, all_lanes = np.int64(0), splat(0.0, PANEL)
    for i in range(patients):
        line = load(doses, rows[i] * doses.shape[1] + start, PANEL)
        store(panel, i * PANEL, line)
        all_lanes += line
    store(fit, MEAN * PANEL, all_lanes)
    store(fit, COUNT * PANEL, splat(1.0 * patients, PANEL))
    if ~(abs(all_lanes) > splat(-1.0, PANEL)):
        lacking = _find_gaps(fewest, inside, scratch)

    zero, one = splat(0.0, _HALF), splat(1.0, _HALF)
    for lane in range(0, PANEL, _HALF):
        count, before = load(fit, COUNT * PANEL + lane, _HALF), zero
        mean = load(fit, MEAN * PANEL + lane, _HALF) / count
        for i in range(patients):
            # Hardware follows too few streams for a row per patient, so the next panel is fetched.
            prefetch(doses, rows[i] * doses.shape[1] + start + PANEL + lane)
            dose = load(panel, i * PANEL + lane, _HALF) - mean
            before = multiply_add(dose, dose, before)
            store(panel, i * PANEL + lane, dose)
        store(fit, MEAN * PANEL + lane, mean)
        store(fit, SQUARES * PANEL + lane, before)
        store(fit, FREEDOM * PANEL + lane, count - splat(len(basis) + 1.0, _HALF))
    if lacking:
        _fill_gaps(basis, scratch, lacking)

    for lane in range(0, PANEL, _HALF):
        count, before = (
            load(fit, COUNT * PANEL + lane, _HALF),
            load(fit, SQUARES * PANEL + lane, _HALF),
        )
        usable = where_above(count, splat(fewest - 0.5, _HALF), load(inside, lane, _HALF), zero)
        # Where covariates explain nearly all, a second round removes what rounding left of them.
        wanted, after = usable, zero
        for again in range(2):
            if again and not wanted > zero:
                break
            for term in range(len(basis)):
                slope = after = zero
                for i in range(patients):
                    weight = splat(basis[term, i], _HALF)
                    slope = multiply_add(load(panel, i * PANEL + lane, _HALF), weight, slope)
                slope = slope * wanted
                for i in range(patients):
                    prefetch(doses, rows[i] * doses.shape[1] + start + PANEL + lane + _HALF // 2)
                    rest = load(panel, i * PANEL + lane, _HALF) - slope * splat(
                        basis[term, i], _HALF
                    )
                    after = multiply_add(rest, rest, after)
                    store(panel, i * PANEL + lane, rest)
            wanted = where_above(before * splat(1e-3, _HALF), after, usable, zero)
        mean = load(fit, MEAN * PANEL + lane, _HALF)
        noise = splat(1e-12, _HALF) * count * mean * mean + splat(1e-10, _HALF) * before
        after = after * min(usable, load(fit, FREEDOM * PANEL + lane, _HALF))
        scale = where_above(
            after, noise + splat(1e-30, _HALF), one / root(after), splat(np.nan, _HALF)
        )
        store(fit, SCALE * PANEL + lane, scale)
    return lacking


@inner_kernel()
def panel_t(
    scratch: Scratch, lacking: Scalar, contrasts: Contrasts, picks: Array, out: Array, start: Scalar
) -> None:
    """Write the fitted panel's t for up to `PIECE` shuffles, each into a row of ``out``."""
    panel, fit, missing, gaps, terms, _, products = scratch
    weights, stride = contrasts.weights, len(panel) * PANEL
    zero, one, least = splat(0.0, _HALF), splat(1.0, _HALF), splat(_LEAST_SQUARES, _HALF)
    multiply(panel, contrasts, picks, np.int64(PANEL), products)
    for b in range(len(picks)):
        for lane in range(0, PANEL, _HALF):
            r = load(products, b * PANEL + lane, _HALF) * load(fit, SCALE * PANEL + lane, _HALF)
            spread, pick, at = one, picks[b], b * out.shape[1] + start + lane
            if lacking:
                for j in range(lacking):
                    weight = weights[pick, missing[j]]
                    square = splat(-weight * weight, _HALF)
                    spread = multiply_add(load(gaps, j * PANEL + lane, _HALF), square, spread)
                for k in range(len(terms)):
                    share = zero
                    for j in range(lacking):
                        value = load(terms, k * stride + j * PANEL + lane, _HALF)
                        share = multiply_add(value, splat(weights[pick, missing[j]], _HALF), share)
                    spread = spread - share * share
                r, spread = r * where_above(spread, least, one, zero), max(spread, least)
            unexplained = max(spread - r * r, spread * splat(_LEAST_UNEXPLAINED, _HALF))
            store(out, at, r * root(load(fit, FREEDOM * PANEL + lane, _HALF) / unexplained))
            prefetch(out, at + PANEL)
            prefetch(out, at + PANEL + _HALF // 2)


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
