"""The one product behind every statistic: shuffled outcomes times a panel of standardised dose.

A panel holds 64 voxels of all patients, and one further row (see `add_baseline`). Each sum runs
over the patients in one order, so its bits do not depend on how the work is split.
"""

from typing import NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import kernel
from dosevox.inference.kernels.simd import WIDE, load, multiply_add, splat, store

PANEL = 64
# A perfect fit gets a large finite t, which float32 and TFCE can still carry.
LEAST_UNEXPLAINED = 1e-6


class Contrasts(NamedTuple):
    """Shuffled outcomes, as vectors of unit length that are free of the covariates.

    A binary outcome without covariates is ``gain * (indicator - baseline)``. ``members`` then
    lists the panel offsets of each shuffle's smaller group, and only those rows are added up.
    """

    weights: Array  # (shuffles, patients), or no columns
    members: Array  # (shuffles, group size + 1), or no columns
    baseline: Array
    gain: float


def t_of(r: Array, freedom: int) -> Array:
    """Student's t of float32 correlations, rounded as in the kernels."""
    return r * np.sqrt(np.float32(freedom) / np.maximum(1 - r * r, np.float32(LEAST_UNEXPLAINED)))


@kernel(_nrt=False)
def add_baseline(panel: Array, baseline: Array) -> None:
    """Fill the last row, which every group includes, with minus the baseline's product."""
    total = splat(0.0, PANEL)
    for i in range(len(baseline)):
        total = multiply_add(load(panel, i * PANEL, PANEL), splat(-baseline[i], PANEL), total)
    store(panel, (len(panel) - 1) * PANEL, total)


@kernel(_nrt=False)
def multiply(panel: Array, contrasts: Contrasts, picks: Array, out: Array) -> None:
    """Write the 64 products of each picked shuffle, six shuffles at a time.

    ``out`` needs room for a whole number of sixes.
    """
    weights, members = contrasts.weights, contrasts.members
    last, gain = len(picks) - 1, splat(contrasts.gain, WIDE)
    for first in range(0, len(picks), 6):
        a, b, c = picks[first], picks[min(first + 1, last)], picks[min(first + 2, last)]
        d, e = picks[min(first + 3, last)], picks[min(first + 4, last)]
        f = picks[min(first + 5, last)]
        for lane in range(0, PANEL, WIDE):
            sa = sb = sc = sd = se = sf = splat(0.0, WIDE)
            for i in range(members.shape[1]):
                sa += load(panel, lane + members[a, i], WIDE)
                sb += load(panel, lane + members[b, i], WIDE)
                sc += load(panel, lane + members[c, i], WIDE)
                sd += load(panel, lane + members[d, i], WIDE)
                se += load(panel, lane + members[e, i], WIDE)
                sf += load(panel, lane + members[f, i], WIDE)
            for i in range(weights.shape[1]):
                dose = load(panel, lane + i * PANEL, WIDE)
                sa = multiply_add(dose, splat(weights[a, i], WIDE), sa)
                sb = multiply_add(dose, splat(weights[b, i], WIDE), sb)
                sc = multiply_add(dose, splat(weights[c, i], WIDE), sc)
                sd = multiply_add(dose, splat(weights[d, i], WIDE), sd)
                se = multiply_add(dose, splat(weights[e, i], WIDE), se)
                sf = multiply_add(dose, splat(weights[f, i], WIDE), sf)
            at = first * PANEL + lane
            store(out, at, sa * gain)
            store(out, at + PANEL, sb * gain)
            store(out, at + 2 * PANEL, sc * gain)
            store(out, at + 3 * PANEL, sd * gain)
            store(out, at + 4 * PANEL, se * gain)
            store(out, at + 5 * PANEL, sf * gain)
