"""Bring a map into its box, and count its voxels in thin layers of height, in place of a sort.

Most voxels join the largest cluster directly, and only their heights matter. Each layer stands for
its voxels at their mean height, which changes a large map's TFCE score by about a millionth.
"""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import kernel
from dosevox.inference.kernels.simd import Scalar, load, splat, store, to_integers, where_above

CHUNK = 16
LANES = np.arange(CHUNK, dtype=np.float32)
BINS = (
    4096  # The first ones take what is not above 0, one per lane, so that none waits for another.
)
# A height's code is a bin and 12 bits within it. A bin holds its count, then the sum of those bits.
_FINE_BITS, _SUM_BITS = 12, 38
_FINE, _SUM, _ONE = (1 << _FINE_BITS) - 1, (1 << _SUM_BITS) - 1, 1 << _SUM_BITS
_ZERO = np.float32(CHUNK << _FINE_BITS)


def codes_per_height(peak: float) -> Scalar:
    return np.float32(((BINS - CHUNK - 1) << _FINE_BITS) / max(peak, 1e-20))


@kernel(_nrt=False)
def place_blob(
    values: Array, runs: Array, sign: Scalar, scale: Scalar, box: Array, codes: Array, bins: Array
) -> None:
    """Copy the runs times ``sign``, and fill the bins. ``values`` need a chunk of room."""
    lanes, zero, factor = load(LANES, 0, CHUNK), splat(0.0, CHUNK), splat(sign, CHUNK)
    unused, coded = lanes * splat(_FINE + 1.0, CHUNK), 0
    for run in range(len(runs)):
        source, target, length = runs[run, 0], runs[run, 1], runs[run, 2]
        left = splat(np.float32(length), CHUNK) - lanes
        for k in range(0, length, CHUNK):
            # What follows a run is either not the blob's, or is written later.
            value = where_above(left, zero, load(values, source + k, CHUNK) * factor, zero)
            store(box, target + k, value)
            code = value * splat(scale, CHUNK) + splat(_ZERO, CHUNK)
            store(codes, coded, to_integers(where_above(value, zero, code, unused), codes))
            coded += min(length - k, CHUNK) * ((value > zero) != 0)
            left = left - splat(1.0 * CHUNK, CHUNK)
    for place in range(len(bins)):
        bins[place] = 0
    for voxel in range(coded if len(bins) else 0):
        bins[np.uint32(codes[voxel] >> _FINE_BITS)] += _ONE + (codes[voxel] & _FINE)


@kernel(_nrt=False)
def fill_layers(
    bins: Array, keys: Array, scale: Scalar, firsts: Array, ordered: Array, layers: Array
) -> int:
    """Take the listed voxels out of the bins, and give the rest as `flood` takes them.

    ``ordered`` receives the listed voxels' keys in the order of their bins.
    """
    heights = keys.view(np.float32)
    for place in range(BINS + 1):
        firsts[place] = 0
    for voxel in range(len(keys)):
        code = np.int64(heights[voxel, 1] * scale + _ZERO)
        bins[np.uint32(code >> _FINE_BITS)] -= _ONE + (code & _FINE)
        firsts[np.uint32((code >> _FINE_BITS) + 1)] += 1
    for place in range(BINS):
        firsts[place + 1] += firsts[place]
    for voxel in range(len(keys)):
        own = np.uint32(np.int64(heights[voxel, 1] * scale + _ZERO) >> _FINE_BITS)
        to = firsts[own]
        ordered[to, 0], ordered[to, 1], firsts[own] = keys[voxel, 0], keys[voxel, 1], to + 1
    filled = 0
    for place in range(BINS - 1, CHUNK - 1, -1):
        count = bins[place] >> _SUM_BITS & _SUM >> _FINE_BITS
        code = ((place - CHUNK) << _FINE_BITS) + (bins[place] & _SUM) / max(count, 1)
        layers[filled, 0], layers[filled, 1] = code / scale, count
        filled += count > 0
    return filled
