"""An unfolded wall as a value: its cells, its place among images, and the mean of several."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.geometry.grid import Grid

Unfolding = Literal["centreline", "axial", "sac"]
# The quarters of the wall, in the order of the columns.
SECTORS = ("posterior wall", "left wall", "anterior wall", "right wall")
# As an image, a wall is this thick, so that its volume in cc equals its area in cm².
_IMAGE_DEPTH_MM = 10.0
_HALF_THICKNESS_MM = 1.5
_ARRAYS = ("points", "area_cm2", "row_mm")


@dataclass(frozen=True, eq=False)
class Wall:
    """The cells of a wall. Rows beyond the organ's ends have NaN points, and no area or length."""

    points: Array
    area_cm2: Array
    row_mm: Array
    method: Unfolding

    @cached
    def grid(self) -> Grid:
        """The sheet as an image (rows, columns, 1): z runs along the organ, and x around it."""
        along = float(self.row_mm[self.row_mm > 0].mean())
        around = 100 * float(self.area_cm2[self.area_cm2 > 0].mean()) / along
        affine = [[0, around, 0, 0], [0, 0, _IMAGE_DEPTH_MM, 0], [along, 0, 0, along / 2]]
        return Grid((*self.area_cm2.shape, 1), np.array([*affine, [0, 0, 0, 1]]))  # type: ignore[arg-type]

    @cached
    def sizes(self) -> Array:
        """Each cell's area as a multiple of the usual cell's, on ``grid``."""
        return self.area_cm2[..., None] / self.grid.voxel_cc

    def sectors(self) -> dict[str, Array]:
        """Masks of the wall's quarters, on ``grid``."""
        columns = self.area_cm2.shape[1]
        quarter = (np.arange(columns) * 4 / columns + 0.5).astype(int) % 4
        present = self.area_cm2 > 0
        return {name: (present & (quarter == n))[..., None] for n, name in enumerate(SECTORS)}

    def shell(self, region: Array, grid: Grid) -> Array:
        """The voxels of an image that the wall passes through, in a region of its cells."""
        from scipy.spatial import cKDTree

        shell, present = np.zeros(grid.shape, bool), self.row_mm > 0
        points, chosen = self.points[present], region.reshape(self.area_cm2.shape)[present] > 0
        if not chosen.any():
            return shell
        down, around = np.gradient(points, axis=0), np.roll(points, -1, axis=1) - points
        normals = np.cross(down, around).reshape(-1, 3)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
        # Thick enough to leave no gaps between voxels, whichever way the wall leans.
        half = np.maximum(np.abs(normals @ grid.affine[:3, :3]).max(axis=1) / 2, _HALF_THICKNESS_MM)
        width = np.hypot(*(np.linalg.norm(step, axis=2).ravel() for step in (down, around))) / 2
        bounds = [points[chosen].min(axis=0), points[chosen].max(axis=0)]
        if box := grid.box_around(bounds, half.max() + width.max()):
            voxels = grid.crop(box).to_world(np.moveaxis(np.indices(shell[box].shape), 0, -1))
            apart, cell = cKDTree(points.reshape(-1, 3)).query(voxels)
            depth = np.abs(((voxels - points.reshape(-1, 3)[cell]) * normals[cell]).sum(axis=-1))
            near = (depth <= half[cell]) & (apart <= np.hypot(depth, width[cell]))
            shell[box] = chosen.ravel()[cell] & near
        return shell

    def to_arrays(self) -> dict[str, Array]:
        return {key: getattr(self, key) for key in _ARRAYS}

    @staticmethod
    def from_arrays(arrays: Mapping[str, Any], method: Unfolding) -> "Wall":
        points, area, lengths = (np.array(arrays[key], float) for key in _ARRAYS)
        return Wall(points, area, lengths, method)


def mean_wall(walls: Iterable[Wall], least_count: int) -> Wall:
    """The mean shape, in the rows that enough of the walls reach.

    Its axis is the sum of the mean steps from ring to ring, so it has no kink where a wall ends.
    """
    sums: Any = 0
    for wall in walls:
        centres = wall.points.mean(axis=1, keepdims=True)
        steps = np.broadcast_to(np.diff(centres, axis=0, prepend=np.nan), wall.points.shape)
        sizes = np.broadcast_arrays(wall.area_cm2, wall.row_mm[:, None])
        values = np.dstack([wall.points - centres, steps, *sizes])
        values[wall.row_mm == 0] = np.nan
        sums = sums + np.stack([np.nan_to_num(values), ~np.isnan(values)])
    means = sums[0] / np.maximum(sums[1], 1)
    reached = sums[1][:, 0, 0] >= least_count
    points = np.where(reached[:, None, None], means[..., :3] + means[..., 3:6].cumsum(0), np.nan)
    return Wall(points, means[..., 6] * reached[:, None], means[:, 0, 7] * reached, wall.method)
