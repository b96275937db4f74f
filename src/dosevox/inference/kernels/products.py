"""The one product behind every statistic: shuffled outcomes times a panel of standardised dose.

A panel holds 64 voxels of all patients. Each sum runs over the patients in one order, so its bits
do not depend on how the work is split.
"""

from typing import NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import inner_kernel
from dosevox.inference.kernels.simd import WIDE, Scalar, load, multiply_add, splat, store

PANEL = 64
PIECE = 48  # Shuffles whose products stay in the first-level cache.


class Contrasts(NamedTuple):
    """Shuffled outcomes, as vectors of unit length that are free of the covariates.

    For two groups without covariates, ``members`` lists the patients of each shuffle's smaller
    group. The product is then ``gain`` times the sum of those rows.
    """

    weights: Array  # (shuffles, patients)
    members: Array  # (shuffles, group size), or no columns
    gain: float


def dense_contrasts(weights: Array) -> Contrasts:
    return Contrasts(
        np.ascontiguousarray(weights, np.float32), np.empty((len(weights), 0), np.uint16), 1.0
    )


@inner_kernel()
def multiply(panel: Array, contrasts: Contrasts, picks: Array, lanes: Scalar, out: Array) -> None:
    """Write a row of 64 products per picked shuffle, of which at least ``lanes`` are filled.

    ``out`` needs room for a whole number of sixes.
    """
    weights, members, gain = contrasts
    if members.shape[1]:
        for place in range(len(picks)):
            pick, total = picks[place], splat(0.0, PANEL)
            for i in range(members.shape[1]):
                total += load(panel, PANEL * members[pick, i], PANEL)
            store(out, place * PANEL, total * splat(gain, PANEL))
        return
    last = len(picks) - 1
    for first in range(0, len(picks), 6):
        a, b, c = picks[first], picks[min(first + 1, last)], picks[min(first + 2, last)]
        d, e = picks[min(first + 3, last)], picks[min(first + 4, last)]
        f = picks[min(first + 5, last)]
        for lane in range(0, lanes, WIDE):
            sa = sb = sc = sd = se = sf = splat(0.0, WIDE)
            for i in range(weights.shape[1]):
                dose = load(panel, lane + i * PANEL, WIDE)
                sa = multiply_add(dose, splat(weights[a, i], WIDE), sa)
                sb = multiply_add(dose, splat(weights[b, i], WIDE), sb)
                sc = multiply_add(dose, splat(weights[c, i], WIDE), sc)
                sd = multiply_add(dose, splat(weights[d, i], WIDE), sd)
                se = multiply_add(dose, splat(weights[e, i], WIDE), se)
                sf = multiply_add(dose, splat(weights[f, i], WIDE), sf)
            at = first * PANEL + lane
            store(out, at, sa)
            store(out, at + PANEL, sb)
            store(out, at + 2 * PANEL, sc)
            store(out, at + 3 * PANEL, sd)
            store(out, at + 4 * PANEL, se)
            store(out, at + 5 * PANEL, sf)
