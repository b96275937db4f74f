"""Bound a map's TFCE scores by a few sums of powers of its heights.

No cluster at height h is larger than N(h), the number of all voxels above h. For any positive f,
Hölder's inequality gives  ∫ N^E h^H  <=  (∫ N f)^E (∫ (h^H / f^E)^(1 / (1 - E)))^(1 - E).  With
f = h^2 (1 + a h^3 + b h^9), the first integral is a sum of the voxels' 3rd, 6th and 12th powers.
"""

from functools import cache

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import kernel
from dosevox.inference.kernels.layers import CHUNK, LANES
from dosevox.inference.kernels.simd import largest, load, multiply_add, splat, total, where_above

_STEPS = 1000  # Of the second integral.
_ROUNDING = 1.002
_LEAST_PEAK = 0.01  # Below it, the 12th powers vanish in float32.
# The pairs (a, b) that are tried, for heights that are scaled to a peak of 1.
_SHAPES = np.array([(a, b) for a in (0, 1, 3, 8, 20, 60, 200) for b in (0, 4, 16, 64, 256, 4096)])


def no_powers(maps: int) -> Array:
    """Per map and sign: the peak, and the sums of the three powers."""
    powers = np.zeros((maps, 2, 4))
    powers[..., 0] = -np.inf
    return powers


@kernel(_nrt=False)
def add_powers(maps: Array, runs: Array, powers: Array) -> None:
    """Add each map's runs, without NaN, to its row. A map needs a chunk of room at the end."""
    lanes, zero, unknown = load(LANES, 0, CHUNK), splat(0.0, CHUNK), splat(np.nan, CHUNK)
    for row in range(len(powers)):
        for side in range(2):
            sign, peak = splat(1.0 - 2 * side, CHUNK), splat(-np.inf, CHUNK)
            thirds = sixths = twelfths = zero
            for run in range(len(runs)):
                source, length = row * maps.shape[1] + runs[run, 0], runs[run, 2]
                for k in range(0, length, CHUNK):
                    value = load(maps, source + k, CHUNK) * sign
                    if length - k < CHUNK:
                        left = splat(np.float32(length - k), CHUNK)
                        value = where_above(left, lanes, value, unknown)
                    peak, value = max(value, peak), max(value, zero)
                    third = value * value * value
                    sixth = third * third
                    thirds, sixths = thirds + third, sixths + sixth
                    twelfths = multiply_add(sixth, sixth, twelfths)
            powers[row, side, 0] = max(powers[row, side, 0], largest(peak))
            powers[row, side, 1] += total(thirds)
            powers[row, side, 2] += total(sixths)
            powers[row, side, 3] += total(twelfths)


def score_bounds(powers: Array, e: float, h: float, largest_size: float = 1.0) -> Array:
    """Per map and sign, a number that no score exceeds. It is infinite for unusual exponents."""
    peaks = powers[..., 0]
    if not (e < 0.9 and h >= 2 * e):
        return np.where(peaks > 0, np.inf, 0.0)
    scaled = np.maximum(peaks, _LEAST_PEAK)[..., None]
    sums = powers[..., 1:] / (scaled ** [3, 6, 12] * [3, 6, 12])
    first = sums[..., :1] + np.minimum(sums[..., 1:], 1e300) @ _SHAPES.T
    bounds = ((first * largest_size) ** e * _second_factors(e, h) * scaled ** (h + 1)).min(axis=-1)
    return np.select([peaks <= 0, peaks < _LEAST_PEAK], [0.0, np.inf], _ROUNDING * bounds)


@cache
def _second_factors(e: float, h: float) -> Array:
    """From above: of each step, the end for the rising factor and the start for the falling."""
    starts = np.arange(_STEPS) / _STEPS
    falling = (1 + _SHAPES @ np.array([starts**3, starts**9])) ** -e
    return (((starts + 1 / _STEPS) ** (h - 2 * e) * falling) ** (1 / (1 - e))).mean(1) ** (1 - e)
