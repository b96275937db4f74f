"""Parallel image planes at their true places, and the regular grid that holds them."""

import math
from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid, check_size
from dosevox.geometry.volume import Volume
from dosevox.io.dicom.header import Header

# Positions are often rounded to a tenth of a millimetre.
SAME_PLACE_MM = 0.051


def plane_axes(header: Header) -> Array:
    """As columns: the step along a row, the step down a column, and the unit normal."""
    across, down = header.numbers("ImageOrientationPatient", 6).reshape(2, 3)
    between_rows, between_columns = np.abs(header.numbers("PixelSpacing", 2))
    products = [across @ across - 1, down @ down - 1, across @ down]
    if np.abs(products).max() > 0.01 or not 1e-3 < between_rows * between_columns < 1e5:
        raise DosevoxError(
            "Its ImageOrientationPatient or PixelSpacing describes no real image plane.",
            fix="Export the file again.",
            file=header.path,
        )
    across = across / np.linalg.norm(across)
    down = down - across * (across @ down)
    down /= np.linalg.norm(down)
    return np.column_stack([across * between_columns, down * between_rows, np.cross(across, down)])


@dataclass(frozen=True, eq=False)
class Planes:
    """Two or more planes of (columns, rows) pixels, whose ``origins`` rise along the normal."""

    size: tuple[int, int]
    axes: Array
    origins: Array

    @cached
    def _offsets(self) -> Array:
        """Each plane's place from the first: pixels across, pixels down, and millimetres up."""
        offsets = np.linalg.solve(self.axes, (self.origins - self.origins[0]).T).T
        pixel_mm = np.linalg.norm(self.axes[:, :2], axis=0)
        if np.abs(offsets[:, :2] * pixel_mm).max() < SAME_PLACE_MM:
            offsets[:, :2] = 0
        return offsets

    @property
    def gaps_mm(self) -> Array:
        return np.diff(self._offsets[:, 2])

    @property
    def is_regular(self) -> bool:
        return self._on_lattice(len(self.origins) - 1) and not self._offsets[:, :2].any()

    @cached
    def grid(self) -> Grid:
        """The planes' own grid if they are even and straight, else one that covers them."""
        shifts, heights = self._offsets[:, :2], self._offsets[:, 2]
        first = np.floor(shifts.min(axis=0) + 1e-6)
        extra = np.ceil(shifts.max(axis=0) - 1e-6) - first
        steps = self._steps()
        shape = (self.size[0] + int(extra[0]), self.size[1] + int(extra[1]), steps + 1)
        check_size(shape)
        affine = np.eye(4)
        affine[:3, :3] = self.axes * [1, 1, heights[-1] / steps]
        affine[:3, 3] = self.origins[0] + self.axes[:, :2] @ first
        return Grid(shape, affine)

    def plane_grid(self, index: int) -> Grid:
        """One plane, as a grid that is one thin voxel thick."""
        affine = np.eye(4)
        affine[:3, :3] = self.axes * [1, 1, self.gaps_mm.min()]
        affine[:3, 3] = self.origins[index]
        return Grid((*self.size, 1), affine)

    def assemble(self, values: Array) -> Volume:
        """Put float32 values of shape (columns, rows, planes) on the grid."""
        grid = self.grid
        if self._offsets[:, :2].any():
            upright = np.empty((*grid.shape[:2], len(self.origins)), np.float32)
            for index, height in enumerate(self._offsets[:, 2]):
                affine = grid.affine.copy()
                affine[:3, 3] += height * self.axes[:, 2]
                plane = Volume(values[:, :, index, None], self.plane_grid(index))
                upright[:, :, index, None] = plane.resample(
                    Grid((*grid.shape[:2], 1), affine)
                ).array
            values = upright
        if self._on_lattice(len(self.origins) - 1):
            return Volume(values, grid)
        return Volume(self._interpolate(values, grid.shape[2]), grid)

    def _on_lattice(self, steps: int) -> bool:
        step = self._offsets[-1, 2] / steps
        places = self._offsets[:, 2] / step
        apart = np.diff(places.round()).min() > 0
        return bool(apart and np.abs(places - places.round()).max() * step < SAME_PLACE_MM)

    def _steps(self) -> int:
        """The fewest steps that meet every plane, or else steps of half the usual gap."""
        gaps = len(self.origins) - 1
        usual = self._offsets[-1, 2] / np.median(self.gaps_mm)
        # A small image, such as a dose, can afford to be much finer than its planes.
        fineness = 10 if math.prod(self.size) * gaps < 4e6 else 2
        most = math.ceil(fineness * min(usual, 4 * gaps))
        return next((n for n in range(gaps, most + 1) if self._on_lattice(n)), most)

    def _interpolate(self, values: Array, count: int) -> Array:
        heights = self._offsets[:, 2]
        wanted = np.linspace(0, heights[-1], count)
        places = np.interp(wanted, heights, np.arange(len(heights)))
        nearest = places.round().astype(int)
        places = np.where(np.abs(heights[nearest] - wanted) < 1e-3, nearest, places)
        below, above = np.floor(places).astype(int), np.ceil(places).astype(int)
        weights = (places - below).astype(np.float32)
        out = np.empty((*values.shape[:2], count), np.float32)
        for sheet, target in zip(values, out, strict=True):
            target[:] = sheet[:, below] + weights * (sheet[:, above] - sheet[:, below])
        return out
