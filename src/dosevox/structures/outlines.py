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


def _corners(loop: Array) -> Array:
    """The loop without the points that lie on a straight line."""
    before, after = loop - np.roll(loop, 1, axis=0), np.roll(loop, -1, axis=0) - loop
    turns = np.abs(before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0]) > 1e-9
    return loop[turns] if turns.sum() > 2 else loop
