"""Texture matrices by NumPy, in the tables that mirp expects. Its own take most of its time.

Each function stands in for the ``compute`` method of one of its matrices.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array


class _Region:
    """The grey levels of a contour's voxels, in one slice if the matrix is of one."""

    def __init__(self, matrix: Any, data: pd.DataFrame, shape: Sequence[int], reach: int) -> None:
        image = np.where(data["roi_int_mask"], data["g"], np.nan).reshape(shape)
        if matrix.slice_id is not None:
            image = image[matrix.slice_id][None]
        self._reach, self._image = reach, np.pad(image, reach, constant_values=np.nan)
        self._voxels = np.flatnonzero(~np.isnan(self._image))
        self.levels = self._image.take(self._voxels)

    def beside(self, step: Sequence[int] | Array) -> Array:
        """Each voxel's neighbour's level, or NaN if that lies outside."""
        _, rows, columns = self._image.shape
        return self._image.take(self._voxels + np.dot(step, [rows * columns, columns, 1]))

    def around(self) -> Iterator[Array]:
        steps = itertools.product(range(-self._reach, self._reach + 1), repeat=3)
        return map(self.beside, filter(any, steps))


def _pair_counts(i: Array, j: Array, name: str) -> pd.DataFrame:
    width = j.max() + 1
    codes, counts = np.unique(i * width + j, return_counts=True)
    return pd.DataFrame({"i": codes // width, "j": codes % width, name: counts})


def co_occurrence(matrix: Any, data: Any, image_dimension: Sequence[int], **_: Any) -> None:
    region = _Region(matrix, data, image_dimension, matrix.distance)
    other = region.beside(np.multiply(matrix.direction, matrix.distance))
    if (paired := ~np.isnan(other)).any():
        i, j = region.levels[paired], other[paired]
        matrix.matrix = _pair_counts(np.append(i, j), np.append(j, i), "n")
        matrix.n_voxels = 2 * len(i)


def dependence(matrix: Any, data: Any, image_dimension: Sequence[int], **_: Any) -> None:
    region = _Region(matrix, data, image_dimension, matrix.distance)
    if len(levels := region.levels):
        alike = (abs(other - levels) <= matrix.coarseness for other in region.around())
        matrix.matrix = _pair_counts(levels, sum(alike, np.ones(len(levels))), "sij")
        matrix.n_voxels = len(levels)


def tone_difference(matrix: Any, data: Any, image_dimension: Sequence[int], **_: Any) -> None:
    region = _Region(matrix, data, image_dimension, 1)
    totals, neighbours = np.zeros((2, len(region.levels)))
    for other in region.around():
        totals += np.fmax(other, 0)
        neighbours += ~np.isnan(other)
    if (counted := neighbours > 0).any():
        own = region.levels[counted]
        levels, places, counts = np.unique(own, return_inverse=True, return_counts=True)
        differences = np.bincount(places, abs(own - totals[counted] / neighbours[counted]))
        matrix.matrix = pd.DataFrame({"i": levels, "s": differences, "n": counts})
        matrix.n_voxels = len(own)
