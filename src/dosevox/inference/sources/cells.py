"""The geometry of the search: tested voxels gathered into cells, and ellipsoids of cells."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.geometry.grid import Grid, bounding_box
from dosevox.inference.neighbourhood import Neighbourhood
from dosevox.inference.sources.kernels import Lines, mark_ellipsoids, sum_ellipsoids

# Planned dose is smooth over a few millimetres, so finer cells would cost time and tell no more.
MOST_CELLS = 40_000
_FELT = 1e-3  # Below this share of the greatest value, steps between cells do not matter.
_NARROWEST = 1e-3  # Of a cell at a pole, as a share of the usual width.


class Ellipsoids(NamedTuple):
    """``centres`` are cells' numbers, and ``forms`` come from `Cells.forms`."""

    centres: Array
    forms: Array

    def take(self, chosen: Array | slice) -> "Ellipsoids":
        return Ellipsoids(self.centres[chosen], self.forms[chosen])


@dataclass(frozen=True, eq=False)
class Cells:
    """Blocks of voxels in a box of three axes. Values of cells and of voxels are in C order."""

    inside: Array  # The box: whether a cell holds a tested voxel.
    steps_mm: Array  # Its columns lead from a cell to the next along each axis.
    factors: Array  # Voxels per cell along each axis.
    wraps: Array
    poles: bool
    voxels: Array  # (3, tested voxels): each one's index in the box of voxels.
    of_voxel: Array  # Each tested voxel's cell.
    voxel_sizes: Array  # Relative: only a surface's differ.

    def __len__(self) -> int:
        return len(self.places)

    @cached
    def places(self) -> Array:
        return np.ascontiguousarray(np.argwhere(self.inside))

    @cached
    def sizes(self) -> Array:
        return np.bincount(self.of_voxel, self.voxel_sizes)

    @cached
    def spacing_mm(self) -> Array:
        return np.linalg.norm(self.steps_mm, axis=0)

    @cached
    def long_axes(self) -> Array:
        """Which axes have more than one cell: two on a sheet, three in a volume."""
        return np.array(self.inside.shape) > 1

    def radius_mm(self, size: float) -> float:
        """That of a ball, or on a sheet of a disc, as large as this many usual voxels."""
        axes = max(int(self.long_axes.sum()), 1)
        measure = size / self.factors.prod() * self.spacing_mm[self.long_axes].prod()
        return float((measure / (2, np.pi, 4 / 3 * np.pi)[axes - 1]) ** (1 / axes))

    @cached
    def lines(self) -> Lines:
        # Each line's sums start again from a row of zeros, which keeps float32 precise.
        marks = np.concatenate([self.inside.any(axis=2, keepdims=True), self.inside], axis=2)
        slots = np.maximum(np.cumsum(marks).reshape(marks.shape) - 1, 0).astype(np.uint32)
        widths = np.ones(self.inside.shape[:2])
        if self.poles:  # Rings narrow towards a pole, so a patch there takes in all of one.
            per_line = self.boxed(self.sizes).sum(axis=2) / self.inside.sum(axis=2).clip(1)
            widths = np.maximum(per_line / self.sizes.mean(), _NARROWEST)
        return Lines(slots, self.wraps, widths)

    @cached
    def slots(self) -> Array:
        """The row of a table that ends with each cell."""
        return self.lines.slots[:, :, 1:][self.inside].astype(np.intp)

    def boxed(self, values: Array, elsewhere: float = 0) -> Array:
        box = np.full(self.inside.shape, elsewhere, values.dtype)
        box[self.inside] = values
        return box

    def forms(self, semi_axes_mm: Array, turns: Array) -> Array:
        """Ellipsoids as the kernels take them, from (n, 3) semi-axes and (n, 3, 3) rotations."""
        scaled = turns @ self.steps_mm / semi_axes_mm[:, :, None]
        q = scaled.transpose(0, 2, 1) @ scaled
        reach = np.sqrt(np.linalg.inv(q)[:, [0, 1], [0, 1]])
        return np.column_stack([q[:, [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]], reach])

    def accumulate(self, table: Array) -> None:
        """Turn the cells' values, in the rows `slots` of a table of zeros, into running sums."""
        for along in range(1, self.inside.shape[2]):
            rows = self.lines.slots[:, :, along + 1][self.inside[:, :, along]]
            table[rows] += table[rows - 1]

    def sums(self, ellipsoids: Ellipsoids, table: Array) -> Array:
        """A row per ellipsoid, from an accumulated table."""
        centres = self.places[ellipsoids.centres]
        return sum_ellipsoids(self.lines, centres, ellipsoids.forms, table)

    def paint(self, ellipsoids: Ellipsoids, values: Array) -> Array:
        """Per cell, the total of the (ellipsoids, columns) values of those that hold it."""
        values = np.column_stack([values, np.ones(len(values))])
        steps = np.zeros((self.slots[-1] + 1, values.shape[1]))
        centres = self.places[ellipsoids.centres]
        mark_ellipsoids(self.lines, centres, ellipsoids.forms, values, steps)
        totals = np.cumsum(steps, axis=0)[self.slots - 1]
        return totals[:, :-1] * (totals[:, -1:] > 0)  # No rounding is left where none lies.

    def smooth(self, values: Array, sigma_mm: float) -> Array:
        """Each cell's average of the cells around it."""
        modes = ["wrap" if wraps else "constant" for wraps in self.wraps]
        sigmas = sigma_mm / self.spacing_mm * self.long_axes
        total, weight = (
            ndimage.gaussian_filter(self.boxed(each), sigmas, mode=modes, truncate=3)[self.inside]
            for each in (values, np.ones(len(self)))
        )
        return total / weight

    def at_voxels(self, values: Array) -> Array:
        """Values of 0 or more, interpolated from the cells to the tested voxels."""
        stepped = values[self.of_voxel]
        if (self.factors == 1).all():
            return stepped
        felt = np.flatnonzero(stepped > _FELT * values.max())
        factors = self.factors[:, None]
        points = (self.voxels[:, felt] - (factors - 1) / 2) / factors
        total, weight = (
            ndimage.map_coordinates(self.boxed(each), points, order=1, mode="nearest")
            for each in (values, np.ones(len(self)))
        )
        stepped[felt] = total / weight
        return stepped

    def neighbours(self) -> Array:
        """(6, cells): the numbers of the cells that share a face with each, or its own."""
        steps = np.eye(3, dtype=int)
        return np.array([self._moved(sign * step) for step in steps for sign in (-1, 1)])

    def downhill(self, values: Array, distance_mm: float) -> Array:
        """The cell this far from each, in the direction in which the values fall most steeply."""
        before, after = values[self.neighbours()].reshape(3, 2, -1).transpose(1, 2, 0)
        fall = (before - after) / self.spacing_mm
        fall /= np.maximum(np.linalg.norm(fall, axis=1, keepdims=True), 1e-30)
        return self._moved(np.rint(fall * distance_mm / self.spacing_mm).astype(int))

    def _moved(self, steps: Array) -> Array:
        """The cell these steps away from each, or its own number if there is none."""
        own, shape = np.arange(len(self)), np.array(self.inside.shape)
        places = self.places + steps
        places = np.where(self.wraps, places % shape, places.clip(0, shape - 1))
        found = self.boxed(own, -1)[tuple(places.T)]
        return np.where(found < 0, own, found)


def gather_cells(tested: Array, grid: Grid, neighbourhood: Neighbourhood) -> Cells:
    """The finest cells of which there are no more than `MOST_CELLS`."""
    tested = tested.reshape(grid.shape)
    wraps = np.array([*neighbourhood.periodic, False, False, False][:3], bool)
    tight = bounding_box(tested) or ()
    box = tested[tuple(slice(None) if w else part for w, part in zip(wraps, tight, strict=True))]
    order = np.argsort(np.array(box.shape) > 1, kind="stable")  # Lines run along a long axis.
    box, steps_mm = box.transpose(order), grid.affine[:3, order]
    voxels = np.array(np.nonzero(box), np.int32)
    spacing, long = np.linalg.norm(steps_mm, axis=0), np.array(box.shape) > 1
    factors = np.ones(3, np.int32)
    while True:
        if voxels.shape[1] <= MOST_CELLS * factors.prod():
            inside = np.zeros(-(-np.array(box.shape) // factors), bool)
            flat = np.ravel_multi_index(tuple(voxels // factors[:, None]), inside.shape)
            inside.ravel()[flat] = True
            if np.count_nonzero(inside) <= MOST_CELLS:
                break
        wider = np.where(long, (factors + 1) * spacing, np.inf)
        factors[wider <= 1.1 * wider.min()] += 1
    sizes = np.ones(voxels.shape[1], np.float32)
    if neighbourhood.sizes is not None:
        given = np.reshape(neighbourhood.sizes, grid.shape)[tested]
        sizes[:] = np.maximum(given / given.mean(), _NARROWEST)
    of_voxel = (np.cumsum(inside, dtype=np.int32) - 1)[flat]
    poles = any(neighbourhood.poles)
    return Cells(inside, steps_mm * factors, factors, wraps[order], poles, voxels, of_voxel, sizes)
