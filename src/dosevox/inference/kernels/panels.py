"""Passes over the dose matrix, 64 columns at a time. The matrix itself is never copied."""

from typing import NamedTuple

from dosevox.core.arrays import Array
from dosevox.core.jit import kernel
from dosevox.inference.kernels.products import (
    LEAST_UNEXPLAINED,
    PANEL,
    Contrasts,
    add_baseline,
    multiply,
)
from dosevox.inference.kernels.simd import (
    load,
    multiply_add,
    prefetch,
    root,
    splat,
    store,
    where_above,
)

# Hardware follows too few streams for a row per patient, so each row is fetched two panels ahead.
_AHEAD = 2 * PANEL


class Matrix(NamedTuple):
    """The doses and, per column, what standardises them: ``(dose - mean) * scale``."""

    doses: Array
    rows: Array
    mean: Array
    scale: Array


@kernel(_nrt=False)
def read_panel(matrix: Matrix, start: int, panel: Array) -> None:
    """Copy 64 columns of the analysed rows."""
    doses = matrix.doses
    for i in range(len(matrix.rows)):
        at = matrix.rows[i] * doses.shape[1] + start
        for line in range(0, PANEL, 16):
            prefetch(doses, at + _AHEAD + line)
        store(panel, i * PANEL, load(doses, at, PANEL))


@kernel(_nrt=False)
def standardise(panel: Array, mean: Array, scale: Array, baseline: Array) -> None:
    centre, factor = load(mean, 0, PANEL), load(scale, 0, PANEL)
    for i in range(len(panel) - 1):
        store(panel, i * PANEL, (load(panel, i * PANEL, PANEL) - centre) * factor)
    add_baseline(panel, baseline)


@kernel(_nrt=False)
def survey(matrix: Matrix, starts: Array, basis: Array, panel: Array, sums: Array) -> None:
    """Fill each column's mean and, per panel, the patients and squares before and after the fit.

    The squares are NaN where a dose is unknown.
    """
    patients = len(matrix.rows)
    zero, one, below = splat(0.0, PANEL), splat(1.0, PANEL), splat(-1.0, PANEL)
    for index in range(len(starts)):
        read_panel(matrix, starts[index], panel)
        count = total = before = after = zero
        for i in range(patients):
            dose = load(panel, i * PANEL, PANEL)
            count += where_above(abs(dose), below, one, zero)
            total += where_above(abs(dose), below, dose, zero)
        mean = total / count
        for i in range(patients):
            centred = load(panel, i * PANEL, PANEL) - mean
            before = multiply_add(centred, centred, before)
            store(panel, i * PANEL, centred)
        for term in range(len(basis)):
            fit = after = zero
            for i in range(patients):
                fit = multiply_add(load(panel, i * PANEL, PANEL), splat(basis[term, i], PANEL), fit)
            for i in range(patients):
                rest = load(panel, i * PANEL, PANEL) - fit * splat(basis[term, i], PANEL)
                after = multiply_add(rest, rest, after)
                store(panel, i * PANEL, rest)
        store(matrix.mean, starts[index], mean)
        store(sums, 3 * index * PANEL, count)
        store(sums, (3 * index + 1) * PANEL, before)
        store(sums, (3 * index + 2) * PANEL, after)


@kernel(_nrt=False)
def t_maps(
    matrix: Matrix,
    starts: Array,
    chosen: Array,
    contrasts: Contrasts,
    picks: Array,
    freedom: float,
    panel: Array,
    products: Array,
    maps: Array,
) -> None:
    """Fill the chosen panels of one map per picked shuffle."""
    one, least = splat(1.0, PANEL), splat(LEAST_UNEXPLAINED, PANEL)
    for index in chosen:
        start = starts[index]
        read_panel(matrix, start, panel)
        standardise(panel, matrix.mean[start:], matrix.scale[start:], contrasts.baseline)
        multiply(panel, contrasts, picks, products)
        for b in range(len(picks)):
            r = load(products, b * PANEL, PANEL)
            t = r * root(splat(freedom, PANEL) / max(one - r * r, least))
            store(maps, b * maps.shape[1] + index * PANEL, t)
