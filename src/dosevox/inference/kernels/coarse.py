"""The product in small integers, which is several times as quick, with a true bound on its error.

With x = scale * a + e and w = step * b + f, for whole numbers a and b, x.w differs from
scale * step * a.b by at most |e| |step * b| + |x| |f|. Products are added in 16 bits, a *group* of
patients at a time. The scales keep each group's final sum in range, so it may wrap on the way.
In general a and b are bytes. For two groups, a has 16 bits, and the members' rows are added up.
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

_GROUP = 128
_PAIRS = _GROUP // 2
_HALF = 32  # Lanes at once.
_OFFSET = 64  # Makes the weights' bytes positive.
_MOST_SUM = 32767
_MOST_ADDED = 1_000_000  # Patients times members. Beyond it, 16 bits are coarser than bytes.


class Coarse(NamedTuple):
    """Shuffled outcomes in whole numbers."""

    pairs: Array  # (shuffles, pairs of patients), as `add_pairs` takes them, or no columns
    members: Array
    step: float
    length: float  # The largest |step * b|.
    error: float  # The largest |f|.
    room: float  # The longest that a group's part of a may be, before it is rounded.


def coarse_contrasts(contrasts: Contrasts) -> Coarse:
    weights, members, gain = contrasts
    count, patients = weights.shape
    if 0 < (size := members.shape[1]) <= _MOST_ADDED / patients:
        room = (_MOST_SUM - size) / size**0.5
        return Coarse(
            np.empty((count, 0), np.uint32), members, gain, abs(gain) * size**0.5, 0.0, room
        )
    whole = np.zeros((count, patients + -patients % _GROUP), np.float32)
    whole[:, :patients] = weights
    largest = float(abs(weights).max())
    step = max(largest / (_OFFSET - 1), _longest(whole, _GROUP) / _MOST_SUM**0.5, 1e-9)
    whole = np.rint(whole / step)
    error = _longest(weights - step * whole[:, :patients], patients)
    pairs = (whole[:, : patients + patients % 2] + _OFFSET).astype(np.uint8).view(np.uint16)
    room = _MOST_SUM / (_longest(whole, _GROUP) + 0.01) - _GROUP**0.5 / 2
    length = step * _longest(whole, whole.shape[1])
    return Coarse(pairs * np.uint32(0x10001), members, step, length, error, room)


def _longest(values: Array, width: int) -> float:
    rows = values.reshape(-1, width)
    return float(np.sqrt(np.einsum("ij,ij->i", rows, rows).max()))


def room_for_panel(patients: int) -> Array:
    """Per half of a panel and per group: a row that undoes the offset, then a row per pair.

    There is room for a row per patient too.
    """
    groups = -(-patients // _GROUP)
    return aligned_zeros(2, groups, _GROUP * _HALF // 2).view(np.int16)


@inner_kernel()
def round_panel(panel: Array, coarse: Coarse, packed: Array, units: Array) -> None:
    """Pack a panel. The rows of ``units`` receive each lane's scale * step, and its error bound."""
    zero, byte = splat(0.0, _HALF), splat(256.0, _HALF)
    patients, groups, in_bytes = len(panel), packed.shape[1], coarse.pairs.shape[1] > 0
    for half in range(2):
        lane, squares, errors, scale = half * _HALF, zero, zero, splat(1e-25, _HALF)
        for group in range(groups):
            own = zero
            for i in range(_GROUP * group, min(_GROUP * (group + 1), patients)):
                x = load(panel, i * PANEL + lane, _HALF)
                own, scale = multiply_add(x, x, own), max(scale, abs(x) * splat(1 / 127, _HALF))
            squares, scale = squares + own, max(scale, root(own) / splat(coarse.room, _HALF))
        if not in_bytes:
            scale = max(root(squares) / splat(coarse.room, _HALF), splat(1e-25, _HALF))
        inverse = splat(1.0, _HALF) / scale
        for group in range(groups):
            at, added, pair = (half * groups + group) * packed.shape[2], zero, zero
            for i in range(min(_GROUP, patients - _GROUP * group)):
                x = load(panel, (_GROUP * group + i) * PANEL + lane, _HALF)
                a = nearest(x * inverse)
                errors, added = multiply_add(x - a * scale, x - a * scale, errors), added + a
                pair = multiply_add(a, byte, pair) if i & 1 else where_above(zero, a, a + byte, a)
                to = at + (i // 2 + 1) * _HALF if in_bytes else (_GROUP * group + i) * PANEL + lane
                store(packed, to, to_integers(pair if in_bytes else a, packed))
            if in_bytes:
                store(packed, at, to_integers(added * splat(-1.0 * _OFFSET, _HALF), packed))
        slack = root(errors) * splat(coarse.length, _HALF)
        store(units, lane, scale * splat(coarse.step, _HALF))
        store(units, PANEL + lane, multiply_add(root(squares), splat(coarse.error, _HALF), slack))


@inner_kernel()
def multiply_coarsely(packed: Array, coarse: Coarse, picks: Array, out: Array) -> None:
    """As `products.multiply`, but gives a.b."""
    pairs, members = coarse.pairs, coarse.members
    if not pairs.shape[1]:
        for place in range(len(picks)):
            pick = picks[place]
            added = load(packed, PANEL * members[pick, 0], PANEL)
            for i in range(1, members.shape[1]):
                added += load(packed, PANEL * members[pick, np.uint64(i)], PANEL)
            store(out, place * PANEL, to_floats(added))
        return
    last, groups = len(picks) - 1, packed.shape[1]
    for first in range(0, len(picks), 6):
        a, b, c = picks[first], picks[min(first + 1, last)], picks[min(first + 2, last)]
        d, e = picks[min(first + 3, last)], picks[min(first + 4, last)]
        f = picks[min(first + 5, last)]
        for half in range(2):
            to = first * PANEL + half * _HALF
            for place in range(6):
                store(out, to + place * PANEL, splat(0.0, _HALF))
            for group in range(groups):
                at = (half * groups + group) * packed.shape[2]
                sa = sb = sc = sd = se = sf = load(packed, at, _HALF)
                for pair in range(group * _PAIRS, min((group + 1) * _PAIRS, pairs.shape[1])):
                    at += _HALF
                    x, k = load(packed, at, _HALF), np.uint64(pair)
                    sa, sb = add_pairs(sa, x, pairs[a, k]), add_pairs(sb, x, pairs[b, k])
                    sc, sd = add_pairs(sc, x, pairs[c, k]), add_pairs(sd, x, pairs[d, k])
                    se, sf = add_pairs(se, x, pairs[e, k]), add_pairs(sf, x, pairs[f, k])
                store(out, to, load(out, to, _HALF) + to_floats(sa))
                store(out, to + PANEL, load(out, to + PANEL, _HALF) + to_floats(sb))
                store(out, to + 2 * PANEL, load(out, to + 2 * PANEL, _HALF) + to_floats(sc))
                store(out, to + 3 * PANEL, load(out, to + 3 * PANEL, _HALF) + to_floats(sd))
                store(out, to + 4 * PANEL, load(out, to + 4 * PANEL, _HALF) + to_floats(se))
                store(out, to + 5 * PANEL, load(out, to + 5 * PANEL, _HALF) + to_floats(sf))
