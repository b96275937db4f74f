"""The outline of a structure in one plane."""

import contourpy
import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import bounding_box

# Just under a half, so that a pixel that is exactly half filled is inside, as it is in a mask.
_LEVEL = 0.4999
# A hair inside the edge, so that readers which round to the nearest pixel get the same mask back.
_INSET = 0.004


def trace(shares: Array) -> list[Array]:
    """Closed loops around the half-filled level of a 2-D image, each (n, 2) in array indices.

    The inside is on the left, so holes have a negative area. The first point is not repeated.
    """
    if (box := bounding_box(shares > _LEVEL)) is None:
        return []
    first = [max(part.start - 1, 0) for part in box]
    around = np.pad(shares[first[0] : box[0].stop + 1, first[1] : box[1].stop + 1], 1)
    lines = contourpy.contour_generator(z=around.T, line_type="Separate").lines(_LEVEL)
    return [np.asarray(line)[:-1] + first - 1 for line in lines]


def outlines(shares: Array) -> list[Array]:
    """As `trace`, but a binary image is outlined along its pixels' edges, which keeps its area."""
    if ((shares > 0) & (shares < 1)).any():
        return [_corners(loop) for loop in trace(shares)]
    loops = []
    for loop in trace(shares):
        corners = _corners(np.floor((loop + np.roll(loop, 1, axis=0)) / 2) + 0.5)
        onward = np.sign(np.roll(corners, -1, axis=0) - corners)
        inward = (onward + np.roll(onward, 1, axis=0)) @ [[0, 1], [-1, 0]]
        loops.append(corners + _INSET * inward)
    return loops


def keyholed(loops: list[Array]) -> list[Array]:
    """Join each hole to the loop around it by a channel of no width, as DICOM describes.

    Some programs fill every loop, and would add a hole to the structure.
    """
    areas = [np.sum(x * np.roll(y, -1) - y * np.roll(x, -1)) for x, y in (loop.T for loop in loops)]
    joined = [loop for loop, area in zip(loops, areas, strict=True) if area >= 0]
    holes = [loop for loop, area in zip(loops, areas, strict=True) if area < 0]
    # From right to left, so that a channel to the right meets no hole that is still loose.
    for hole in sorted(holes, key=lambda loop: -loop[:, 0].max()):
        hole = _from_the_right(hole)
        x, edge, place = min((*_first_crossing(loop, hole[0]), n) for n, loop in enumerate(joined))
        around, mouth = joined[place], np.array([x, hole[0, 1]])
        joined[place] = np.vstack(
            [around[: edge + 1], mouth, hole, hole[0], mouth, around[edge + 1 :]]
        )
    return joined


def _from_the_right(hole: Array) -> Array:
    """The loop from its rightmost point, which at a pixel's corner may touch another loop."""
    onward = np.roll(hole, -1, axis=0) - hole
    is_upright = (np.abs(onward[:, 0]) < 1e-9) & (np.abs(onward[:, 1]) > 0.5)
    first = np.argmax(hole[:, 0] + 1e-6 * is_upright)
    hole = np.roll(hole, -first, axis=0)
    if not is_upright[first]:
        return hole
    return np.vstack([hole[0] + [0, np.sign(onward[first, 1]) / 4], hole[1:], hole[0]])


def _first_crossing(loop: Array, start: Array) -> tuple[float, int]:
    """Where, and on which edge, a ray to the right from inside the loop first leaves it."""
    (x, y), (next_x, next_y) = loop.T, np.roll(loop, -1, axis=0).T
    crosses = (y <= start[1]) & (start[1] <= next_y) & (y < next_y)
    at = x + (next_x - x) * (start[1] - y) / np.where(crosses, next_y - y, 1)
    at = np.where(crosses & (at >= start[0]), at, np.inf)
    return float(at.min()), int(at.argmin())


def _corners(loop: Array) -> Array:
    """The loop without the points that lie on a straight line."""
    before, after = loop - np.roll(loop, 1, axis=0), np.roll(loop, -1, axis=0) - loop
    turns = np.abs(before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0]) > 1e-9
    return loop[turns] if turns.sum() > 2 else loop
