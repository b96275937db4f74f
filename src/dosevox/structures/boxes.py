"""The common form of all structures: boxes that do not overlap, each filled to some share.

Contours and masks both turn into boxes with little or no error. Coverage, DVHs, set operations and
margins are then exact on the boxes, and are each written once.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.geometry.grid import Grid, check_size, parallel_axes


@dataclass(frozen=True, eq=False)
class Blocks:
    """Boxes between ``lower`` and ``upper`` (n, 3), whose coordinates ``frame`` takes to LPS.

    A structure's own frame is in millimetres, and its boxes are long along the first axis.
    """

    frame: Array
    lower: Array
    upper: Array
    shares: Array

    @classmethod
    def empty(cls) -> "Blocks":
        return cls(np.eye(4), np.empty((0, 3)), np.empty((0, 3)), np.empty(0))

    def __len__(self) -> int:
        return len(self.shares)

    @property
    def volumes_cc(self) -> Array:
        x, y, z = (self.upper - self.lower).T
        return x * y * z * self.shares * (abs(np.linalg.det(self.frame)) / 1000)

    @property
    def centroid_mm(self) -> Array:
        if not len(self):
            return np.full(3, np.nan)
        centre = np.average(self.lower + self.upper, axis=0, weights=self.volumes_cc) / 2
        return self.frame[:3, :3] @ centre + self.frame[:3, 3]

    @cached
    def extent(self) -> Array:
        """The (lower, upper) corners around all boxes, in the frame."""
        return np.array([[c.min() for c in self.lower.T], [c.max() for c in self.upper.T]])

    @property
    def bounds_mm(self) -> Array:
        if not len(self):
            return np.full((2, 3), np.nan)
        corners = np.array(list(itertools.product(*self.extent.T)))
        corners = corners @ self.frame[:3, :3].T + self.frame[:3, 3]
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    def grid_around(self, step_mm: float, border_mm: float = 0.0) -> Grid:
        """A grid along the frame's axes that covers the boxes and a border."""
        local = Grid.covering(self.extent + np.array([[-border_mm], [border_mm]]), step_mm)
        check_size(local.shape)
        return Grid(local.shape, self.frame @ local.affine)

    def axes_in(self, frame: Array) -> Array | None:
        """For each of our axes, the other frame's that runs along it; None if they are oblique."""
        return parallel_axes(self.frame, frame, np.ptp(self.extent, axis=0))

    def in_frame(self, frame: Array) -> "Blocks | None":
        """The same boxes in another frame, or None if that is oblique to this one."""
        if not len(self):
            return Blocks(frame, self.lower, self.upper, self.shares)
        if (axes := self.axes_in(frame)) is None:
            return None
        change, centre = np.linalg.solve(frame, self.frame), self.extent.mean(axis=0)
        moved = change[:3, :3] @ centre + change[:3, 3]
        lower, upper = np.empty_like(self.lower), np.empty_like(self.upper)
        for own, other in enumerate(axes):
            scale = change[other, own]
            first, last = (self.lower, self.upper) if scale > 0 else (self.upper, self.lower)
            lower[:, other] = (first[:, own] - centre[own]) * scale + moved[other]
            upper[:, other] = (last[:, own] - centre[own]) * scale + moved[other]
        return Blocks(frame, lower, upper, self.shares)


def voxel_blocks(shares: Array, grid: Grid) -> Blocks:
    """Runs of equal voxels, along the grid's axis that is nearest to left-right."""
    directions = grid.affine[:3, :3] / grid.spacing_mm
    order = max(
        itertools.permutations(range(3)), key=lambda axes: np.abs(directions[range(3), axes]).sum()
    )
    rows = np.pad(shares.transpose(order[::-1]), ((0, 0), (0, 0), (1, 1)))
    k, j, i = np.nonzero(rows[..., 1:] != rows[..., :-1])
    filled = np.flatnonzero(rows[k, j, i + 1])
    first = np.column_stack([i[filled], j[filled], k[filled]])
    last = np.column_stack([i[filled + 1], j[filled] + 1, k[filled] + 1])
    spacing = grid.spacing_mm[list(order)]
    frame = np.eye(4)
    frame[:3, :3], frame[:3, 3] = directions[:, order], grid.affine[:3, 3]
    values = rows[k, j, i + 1][filled].astype(np.float64)
    blocks = Blocks(frame, (first - 0.5) * spacing, (last - 0.5) * spacing, values)
    upright = blocks.in_frame(np.eye(4))
    return blocks if upright is None else upright
