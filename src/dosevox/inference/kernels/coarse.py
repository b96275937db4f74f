"""The product in bytes, which is several times as quick, with a true bound on its error.

With x = scale * a + e and w = step * b + f, for whole numbers a and b, x.w differs from
scale * step * a.b by at most |e| |step * b| + |x| |f|. Products are added in 16 bits, a *group* of
patients at a time. The scales keep each group's final sum in range, so it may wrap on the way.
"""

from typing import NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import inner_kernel
from dosevox.inference.kernels.products import PANEL, Contrasts
from dosevox.inference.kernels.simd import (
    add_pairs,
    aligned_zeros,
    load,
    multiply_add,
    nearest,
    root,
    splat,
    store,
    to_floats,
    to_integers,
    where_above,
)

_PAIRS = 32  # Of patients, per group.
_HALF = 32  # Lanes at once.
_OFFSET = 64  # Makes the weights' bytes positive.
_MOST_SUM = 32767


class Coarse(NamedTuple):
    """Shuffled outcomes in bytes."""

    pairs: Array  # (shuffles, pairs of patients), as `add_pairs` takes them
    step: float
    length: float  # The largest |step * b|.
    error: float  # The largest |f|.
    room: float  # The longest that a group's part of a may be, before it is rounded.


def coarse_contrasts(contrasts: Contrasts) -> Coarse:
    weights, members, gain = contrasts
    count, patients = weights.shape
    whole = np.zeros((count, patients + -patients % (2 * _PAIRS)), np.float32)
    if members.size:
        np.put_along_axis(whole, members // PANEL, np.sign(gain), axis=1)
        step, error = abs(gain), 0.0
    else:
        whole[:, :patients] = weights
        largest = float(abs(weights).max())
        step = max(largest / (_OFFSET - 1), _longest(whole, 2 * _PAIRS) / _MOST_SUM**0.5, 1e-9)
        whole = np.rint(whole / step)
        error = _longest(weights - step * whole[:, :patients], patients)
    pairs = (whole[:, : patients + patients % 2] + _OFFSET).astype(np.uint8).view(np.uint16)
    room = _MOST_SUM / (_longest(whole, 2 * _PAIRS) + 0.01) - (2 * _PAIRS) ** 0.5 / 2
    return Coarse(
        pairs * np.uint32(0x10001), step, step * _longest(whole, whole.shape[1]), error, room
    )


def _longest(values: Array, width: int) -> float:
    rows = values.reshape(-1, width)
    return float(np.sqrt(np.einsum("ij,ij->i", rows, rows).max()))


def room_for_bytes(patients: int) -> Array:
    """Per half of a panel and per group: a row that undoes the offset, then a row per pair."""
    groups = -(-patients // (2 * _PAIRS))
    return aligned_zeros(2, groups, (_PAIRS + 1) * _HALF // 2).view(np.int16)


@inner_kernel()
def round_panel(panel: Array, coarse: Coarse, packed: Array, units: Array) -> None:
    """Pack a panel. The rows of ``units`` receive each lane's scale * step, and its error bound."""
    zero, byte = splat(0.0, _HALF), splat(256.0, _HALF)
    patients, groups = len(panel), packed.shape[1]
    for half in range(2):
        lane, squares, errors, scale = half * _HALF, zero, zero, splat(1e-15, _HALF)
        for group in range(groups):
            own = zero
            for i in range(2 * _PAIRS * group, min(2 * _PAIRS * (group + 1), patients)):
                x = load(panel, i * PANEL + lane, _HALF)
                own, scale = multiply_add(x, x, own), max(scale, abs(x) * splat(1 / 127, _HALF))
            squares, scale = squares + own, max(scale, root(own) / splat(coarse.room, _HALF))
        inverse = splat(1.0, _HALF) / scale
        for group in range(groups):
            at, added, pair = (half * groups + group) * packed.shape[2], zero, zero
            for i in range(min(2 * _PAIRS, patients - 2 * _PAIRS * group)):
                x = load(panel, (2 * _PAIRS * group + i) * PANEL + lane, _HALF)
                a = nearest(x * inverse)
                errors, added = multiply_add(x - a * scale, x - a * scale, errors), added + a
                pair = multiply_add(a, byte, pair) if i & 1 else where_above(zero, a, a + byte, a)
                store(packed, at + (i // 2 + 1) * _HALF, to_integers(pair, packed))
            store(packed, at, to_integers(added * splat(-1.0 * _OFFSET, _HALF), packed))
        slack = root(errors) * splat(coarse.length, _HALF)
        store(units, lane, scale * splat(coarse.step, _HALF))
        store(units, PANEL + lane, multiply_add(root(squares), splat(coarse.error, _HALF), slack))


@inner_kernel()
def multiply_bytes(packed: Array, pairs: Array, picks: Array, out: Array) -> None:
    """As `products.multiply`, but gives a.b."""
    last, groups = len(picks) - 1, packed.shape[1]
    for first in range(0, len(picks), 6):
        a, b, c = picks[first], picks[min(first + 1, last)], picks[min(first + 2, last)]
        d, e = picks[min(first + 3, last)], picks[min(first + 4, last)]
        f = picks[min(first + 5, last)]
        for half in range(2):
            to = first * PANEL + half * _HALF
            for k in range(6):
                store(out, to + k * PANEL, splat(0.0, _HALF))
            for group in range(groups):
                at = (half * groups + group) * packed.shape[2]
                sa = sb = sc = sd = se = sf = load(packed, at, _HALF)
                for pair in range(group * _PAIRS, min((group + 1) * _PAIRS, pairs.shape[1])):
                    at += _HALF
                    x, i = load(packed, at, _HALF), np.uint64(pair)
                    sa, sb = add_pairs(sa, x, pairs[a, i]), add_pairs(sb, x, pairs[b, i])
                    sc, sd = add_pairs(sc, x, pairs[c, i]), add_pairs(sd, x, pairs[d, i])
                    se, sf = add_pairs(se, x, pairs[e, i]), add_pairs(sf, x, pairs[f, i])
                store(out, to, load(out, to, _HALF) + to_floats(sa))
                store(out, to + PANEL, load(out, to + PANEL, _HALF) + to_floats(sb))
                store(out, to + 2 * PANEL, load(out, to + 2 * PANEL, _HALF) + to_floats(sc))
                store(out, to + 3 * PANEL, load(out, to + 3 * PANEL, _HALF) + to_floats(sd))
                store(out, to + 4 * PANEL, load(out, to + 4 * PANEL, _HALF) + to_floats(se))
                store(out, to + 5 * PANEL, load(out, to + 5 * PANEL, _HALF) + to_floats(sf))
