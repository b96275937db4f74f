"""The histogram of a trilinear dose over boxes.

Boxes are cut at the planes of the dose's voxel centres, so that the dose is one trilinear function
in each piece and its mean is the value at the piece's centre. The piece's volume is spread evenly
over the range of doses that has the variance of its gradient. That is exact for a gradient along
an axis, and has none of the steps of point sampling.
"""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import kernel


@kernel(inline="always")
def _piece(low: float, high: float, index: int, parts: int) -> tuple[int, float, float]:
    """The cell of one part of an axis, and the centre and length of the box's piece in it."""
    start, end = max(low, index / parts), min(high, (index + 1) / parts)
    cell = index // parts
    return cell, (start + end) / 2 - cell, end - start


@kernel(inline="always")
def _section(
    values: Array, i: int, j: int, k: int, v: float, w: float
) -> tuple[float, float, float, float, float]:
    """In one face across x: the dose, its slopes along y and z, and its extreme corners."""
    a, b = np.float64(values[k, j, i]), np.float64(values[k, j + 1, i])
    c, d = np.float64(values[k + 1, j, i]), np.float64(values[k + 1, j + 1, i])
    below, above = a + v * (b - a), c + v * (d - c)
    along_y = (b - a) + w * ((d - c) - (b - a))
    low, high = min(min(a, b), min(c, d)), max(max(a, b), max(c, d))
    return below + w * (above - below), along_y, above - below, low, high


@kernel(inline="always")
def _ramp(bins: Array, place: float, density: float) -> None:
    if place >= len(bins) - 1:
        return
    index = np.uint64(place)
    later = density * (place - index)
    bins[index, 0] += density - later
    bins[index + np.uint64(1), 0] += later


@kernel()
def accumulate(
    values: Array,
    lower: Array,
    upper: Array,
    shares: Array,
    parts: int,
    first_bin: int,
    per_gy: float,
    bins: Array,
) -> tuple[float, float]:
    """Add the boxes to the bins, and return the lowest and highest dose in them.

    ``values`` is (z, y, x), and the boxes are in its indices as (x, y, z). Each voxel is cut into
    ``parts`` along each axis. The columns of ``bins`` gather the change of the spread volume from
    the bin before, the volume that lies within one bin, and that volume times its dose. Doses
    above the last bin are left out.
    """
    least, most = np.inf, -np.inf
    for n in range(len(shares)):
        x0, x1 = lower[n, 0], upper[n, 0]
        for z in range(int(lower[n, 2] * parts), int(np.ceil(upper[n, 2] * parts))):
            k, w, depth = _piece(lower[n, 2], upper[n, 2], z, parts)
            for y in range(int(lower[n, 1] * parts), int(np.ceil(upper[n, 1] * parts))):
                j, v, height = _piece(lower[n, 1], upper[n, 1], y, parts)
                if depth < 1e-9 or height < 1e-9 or x1 - x0 < 1e-9:
                    continue
                area = shares[n] * height * depth
                right = _section(values, int(x0), j, k, v, w)
                for i in range(int(x0), int(np.ceil(x1))):
                    left, right = right, _section(values, i + 1, j, k, v, w)
                    rise = right[0] - left[0]
                    start, end = max(x0 - i, 0.0), min(x1 - i, 1.0)
                    if np.isnan(rise) or end - start < 1e-9:
                        continue
                    low, high = min(left[3], right[3]), max(left[4], right[4])
                    if low < least or high > most:
                        for corner in range(4):
                            side = v + height * (corner % 2 - 0.5)
                            level = w + depth * (corner // 2 - 0.5)
                            near = _section(values, i, j, k, side, level)[0]
                            step = _section(values, i + 1, j, k, side, level)[0] - near
                            least = min(least, near + start * step, near + end * step)
                            most = max(most, near + start * step, near + end * step)
                    length = (end - start) / parts
                    for part in range(parts):
                        u = start + (part + 0.5) * length
                        mean = left[0] + u * rise
                        across = (left[1] + u * (right[1] - left[1])) * height
                        up = (left[2] + u * (right[2] - left[2])) * depth
                        half = np.sqrt((rise * length) ** 2 + across**2 + up**2) / 2
                        half = min(half, mean - low, high - mean) * per_gy
                        place, volume = mean * per_gy - first_bin, area * length
                        if place - half >= len(bins) - 1:
                            continue
                        if half < 0.5:
                            index = np.uint64(place + 1e-3)
                            bins[index, 1] += volume
                            bins[index, 2] += volume * mean
                        else:
                            density = volume / (2 * half)
                            _ramp(bins, place - half, density)
                            _ramp(bins, place + half, -density)
    return least, most
