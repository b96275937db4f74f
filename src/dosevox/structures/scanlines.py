"""Even-odd filling of one plane's loops, as strips along the first axis."""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.jit import kernel

# A body outline with a vertex in every pixel of a CT makes about ten thousand.
_MOST_CROSSINGS = 5_000_000


def fill_plane(
    points: Array, following: Array, step: float, phase: float, *, exact: bool = False
) -> Array:
    """Strips (x0, y0, x1, y1) that have the width of the inside at their middle.

    ``following`` gives the next point of each point's loop. Cuts lie at ``phase`` plus multiples of
    ``step``, and wherever the width jumps. With ``exact`` they lie at each vertex too, which makes
    every strip a trapezium and so its area exact.
    """
    middles, cuts, rows, starts = _count(points, following, step, phase, exact)
    if starts[-1] > _MOST_CROSSINGS:
        raise DosevoxError(
            f"A contour of {len(points):,} points zigzags too often to be an outline.",
            fix="Smooth or redraw it in the planning system.",
        )
    return _strips(points, following, middles, cuts, rows, starts)


@kernel()
def _cuts(points: Array, following: Array, step: float, phase: float, exact: bool) -> Array:
    y = points[:, 1]
    first = int(np.ceil((y.min() - phase) / step))
    regular = max(int(np.floor((y.max() - phase) / step)) + 1 - first, 0)
    cuts = np.empty(regular + 3 * len(points))
    for count in range(regular):
        cuts[count] = phase + (first + count) * step
    count, start = regular, 0
    for a in range(len(points)):
        b = following[a]
        if exact:
            cuts[count] = y[a]
            count += 1
            continue
        if abs(points[b, 0] - points[a, 0]) > 2 * step and abs(y[b] - y[a]) < step:
            cuts[count], cuts[count + 1] = y[a], y[b]
            count += 2
        if b < a:  # The loop closes: cut at its bottom and top.
            cuts[count], cuts[count + 1] = y[start : a + 1].min(), y[start : a + 1].max()
            count, start = count + 2, a + 1
    cuts = np.sort(cuts[:count])
    kept = 1
    for index in range(1, count):
        if cuts[index] > cuts[kept - 1] + 1e-7:
            cuts[kept] = cuts[index]
            kept += 1
    return cuts[:kept]


@kernel()
def _count(
    points: Array, following: Array, step: float, phase: float, exact: bool
) -> tuple[Array, Array, Array, Array]:
    """The strips, the first one above each point, and where each strip's crossings start."""
    cuts = _cuts(points, following, step, phase, exact)
    middles = (cuts[:-1] + cuts[1:]) / 2
    rows = np.empty(len(points), np.int64)
    row = 0
    for a in range(len(points)):  # Neighbours along a loop are close, so walking beats bisecting.
        while row < len(middles) and middles[row] < points[a, 1]:
            row += 1
        while row > 0 and middles[row - 1] >= points[a, 1]:
            row -= 1
        rows[a] = row
    starts = np.zeros(len(middles) + 2, np.int64)
    for a in range(len(points)):
        starts[min(rows[a], rows[following[a]]) + 1] += 1
        starts[max(rows[a], rows[following[a]]) + 1] -= 1
    for _ in range(2):
        for row in range(1, len(starts)):
            starts[row] += starts[row - 1]
    return middles, cuts, rows, starts


@kernel()
def _strips(
    points: Array, following: Array, middles: Array, cuts: Array, rows: Array, starts: Array
) -> Array:
    crossings, ends = np.empty(starts[-1]), starts.copy()
    for a in range(len(points)):
        b = following[a]
        # From the lower end, so that both sides of a keyhole's channel round alike and cancel.
        low, high = (a, b) if rows[a] < rows[b] else (b, a)
        slope = (points[high, 0] - points[low, 0]) / (points[high, 1] - points[low, 1])
        for row in range(rows[low], rows[high]):
            x = points[low, 0] + slope * (middles[row] - points[low, 1])
            place = ends[row]
            while place > starts[row] and crossings[place - 1] > x:
                crossings[place] = crossings[place - 1]
                place -= 1
            crossings[place] = x
            ends[row] += 1
    strips, count = np.empty((len(crossings) // 2, 4)), 0
    for row in range(len(middles)):
        for index in range(starts[row], ends[row], 2):
            if crossings[index + 1] > crossings[index] + 1e-9:
                strips[count, 0], strips[count, 2] = crossings[index], crossings[index + 1]
                strips[count, 1], strips[count, 3] = cuts[row], cuts[row + 1]
                count += 1
    return strips[:count]
