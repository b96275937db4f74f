"""Panels in which some dose is unknown: each voxel is fitted on the patients who cover it."""

from dosevox.core.arrays import Array
from dosevox.core.jit import kernel
from dosevox.inference.kernels.panels import Matrix, read_panel
from dosevox.inference.kernels.products import LEAST_UNEXPLAINED, PANEL, Contrasts, multiply
from dosevox.inference.kernels.simd import load, multiply_add, root, splat, store, where_above

# Of a vector of unit length, less than this squared length is only rounding.
_LEAST_SQUARES = 1e-8
_LEAST_VARIATION = 1e-5


@kernel(_nrt=False)
def _fit(matrix: Matrix, start: int, basis: Array, panels: Array, sums: Array) -> None:
    """Gram-Schmidt in each voxel, over its own patients.

    ``panels`` receives the orthonormal terms, the dose's residual of unit length, and the 0/1
    coverage. ``sums`` receives the degrees of freedom, and the squares before and after the fit.
    """
    terms, patients = basis.shape
    zero, one, below = splat(0.0, PANEL), splat(1.0, PANEL), splat(-1.0, PANEL)
    rest, covered, mean = panels[terms], panels[terms + 1], load(matrix.mean, start, PANEL)
    read_panel(matrix, start, rest)
    freedom, before, squares = below, zero, zero
    for i in range(patients):
        dose = load(rest, i * PANEL, PANEL)
        known = where_above(abs(dose), below, one, zero)
        centred = where_above(abs(dose), below, dose - mean, zero)
        store(covered, i * PANEL, known)
        store(rest, i * PANEL, centred)
        freedom += known
        before = multiply_add(centred, centred, before)
        for term in range(terms):
            store(panels[term], i * PANEL, known * splat(basis[term, i], PANEL))
    for term in range(terms + 1):
        current = panels[term]
        for earlier in range(term):
            done, fit = panels[earlier], zero
            for at in range(0, patients * PANEL, PANEL):
                fit = multiply_add(load(current, at, PANEL), load(done, at, PANEL), fit)
            for at in range(0, patients * PANEL, PANEL):
                store(current, at, load(current, at, PANEL) - fit * load(done, at, PANEL))
        squares = zero
        for at in range(0, patients * PANEL, PANEL):
            squares = multiply_add(load(current, at, PANEL), load(current, at, PANEL), squares)
        least = splat(_LEAST_SQUARES if term < terms else 0.0, PANEL)
        scale = where_above(squares, least, one / root(squares), zero)
        for at in range(0, patients * PANEL, PANEL):
            store(current, at, load(current, at, PANEL) * scale)
        if term < terms:
            freedom = freedom - where_above(squares, least, one, zero)
    store(sums, 0, freedom)
    store(sums, PANEL, before)
    store(sums, 2 * PANEL, squares)


@kernel(_nrt=False)
def survey_partial(matrix: Matrix, starts: Array, basis: Array, panels: Array, sums: Array) -> None:
    """Fill, per panel, the degrees of freedom and the squares before and after the fit."""
    for index in range(len(starts)):
        _fit(matrix, starts[index], basis, panels, sums[index])


@kernel(_nrt=False)
def partial_t_maps(
    matrix: Matrix,
    starts: Array,
    chosen: Array,
    contrasts: Contrasts,
    squared: Contrasts,
    picks: Array,
    basis: Array,
    panels: Array,
    products: Array,
    maps: Array,
) -> None:
    """As `t_maps`. The outcome's spread among a voxel's patients changes with each shuffle."""
    terms = len(basis)
    zero, one, least = splat(0.0, PANEL), splat(1.0, PANEL), splat(LEAST_UNEXPLAINED, PANEL)
    product, spread, sums = products[0], products[1], products[2]
    for index in chosen:
        _fit(matrix, starts[index], basis, panels, sums)
        multiply(panels[terms + 1], squared, picks, spread)
        for term in range(terms):
            multiply(panels[term], contrasts, picks, product)
            for at in range(0, len(picks) * PANEL, PANEL):
                fit = load(product, at, PANEL)
                store(spread, at, load(spread, at, PANEL) - fit * fit)
        multiply(panels[terms], contrasts, picks, product)
        for b in range(len(picks)):
            variation = load(spread, b * PANEL, PANEL)
            r = load(product, b * PANEL, PANEL) / root(variation)
            r = where_above(variation, splat(_LEAST_VARIATION, PANEL), r, zero)
            t = r * root(load(sums, 0, PANEL) / max(one - r * r, least))
            store(maps, b * maps.shape[1] + index * PANEL, t)
