"""A structure given as closed loops in parallel planes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.core.errors import DosevoxError
from dosevox.structures.boxes import Blocks
from dosevox.structures.scanlines import fill_plane
from dosevox.structures.slabs import distinct_heights, slab_limits
from dosevox.structures.structure import BlockStructure, Structure

_FARTHEST_MM = 10_000.0
_FLATNESS_MM = 0.25
_MOST_STRIPS = 4096


@dataclass(frozen=True, eq=False, repr=False)
class ContourStructure(Structure):
    """Each plane's loops are filled by the even-odd rule, and stand for a slab.

    ``planes`` holds each plane's points (n, 2) in ``frame``, and each one's successor in its loop.
    """

    name: str
    frame: Array
    planes: tuple[tuple[Array, Array], ...]
    slabs: Array

    @staticmethod
    def from_loops(
        loops: Sequence[Array],
        *,
        name: str = "",
        slices_mm: Array | None = None,
        others_mm: Sequence[Array] = (),
    ) -> Structure:
        """Make a structure of closed loops, each (n, 3) in LPS millimetres.

        ``slices_mm`` holds a point of each CT slice, and ``others_mm`` a point of each contour of
        each structure drawn on that CT. They tell the thickness of slices, and which are skipped.
        """
        loops = [loop for loop in loops if len(loop) > 2]
        sizes = np.array([len(loop) for loop in loops], np.intp)
        points = np.concatenate([np.empty((0, 3)), *loops])
        if not np.abs(points).max(initial=0) < _FARTHEST_MM:
            raise _redraw(name, "has a point that is not a number or is over 10 m away")
        normals = _normals(points, sizes)
        spanning = np.abs(normals).sum(axis=1) > 1e-6
        if not spanning.any():
            return BlockStructure(Blocks.empty(), name)
        if not spanning.all():
            points, sizes = points[np.repeat(spanning, sizes)], sizes[spanning]
        frame = _plane_frame(points, sizes, normals[spanning])
        points = points @ frame[:3, :3]
        lowest, highest = _ranges(points[:, 2], sizes)
        if (highest - lowest).max() > _FLATNESS_MM:
            raise _redraw(name, "has contours that are not flat, or not parallel")
        heights, plane_of = distinct_heights((lowest + highest) / 2)
        members: list[list[Array]] = [[] for _ in heights]
        flat = np.ascontiguousarray(points[:, :2])
        for loop, plane in zip(np.split(flat, sizes.cumsum()[:-1]), plane_of, strict=True):
            members[plane].append(loop)
        normal = frame[:3, 2]
        slices = None if slices_mm is None else slices_mm @ normal
        slabs = slab_limits(heights, slices, [other @ normal for other in others_mm])
        if np.isinf(slabs).any():
            raise DosevoxError(
                f"'{name}' lies in one plane, and nothing here says how thick a slice is.",
                fix="Read it from a folder that holds its CT too.",
            )
        return ContourStructure(name, frame, tuple(map(_linked, members)), slabs)

    @property
    def volume_cc(self) -> float:
        return self._volume_cc

    @property
    def bounds_mm(self) -> Array:
        if not self.volume_cc:
            return np.full((2, 3), np.nan)
        return Blocks(self.frame, self._extent[:1], self._extent[1:], np.ones(1)).bounds_mm

    def blocks(self, step_mm: float, through_mm: ArrayLike = (0, 0, 0)) -> Blocks:
        step = max(float(step_mm), self._height_mm / _MOST_STRIPS)
        phase = float(np.asarray(through_mm) @ self.frame[:3, 1])
        strips = [fill_plane(*plane, step, phase) for plane in self.planes]
        limits = np.repeat(self.slabs, [len(part) for part in strips], axis=0)
        flat = np.concatenate(strips)
        lower = np.column_stack([flat[:, :2], limits[:, 0]])
        upper = np.column_stack([flat[:, 2:], limits[:, 1]])
        return Blocks(self.frame, lower, upper, np.ones(len(flat)))

    @cached
    def _volume_cc(self) -> float:
        # The regular cuts matter only where edges cross.
        total, step = 0.0, self._height_mm / 256
        for plane, (bottom, top) in zip(self.planes, self.slabs, strict=True):
            x0, y0, x1, y1 = fill_plane(*plane, step, 0.0, exact=True).T
            total += (x1 - x0) @ (y1 - y0) * (top - bottom)
        return float(total) / 1000

    @cached
    def _extent(self) -> Array:
        x, y = np.concatenate([points for points, _ in self.planes]).T
        return np.array(
            [[x.min(), y.min(), self.slabs[0, 0]], [x.max(), y.max(), self.slabs[-1, 1]]]
        )

    @property
    def _height_mm(self) -> float:
        return max(float(self._extent[1, 1] - self._extent[0, 1]), 1e-3)


def _normals(points: Array, sizes: Array) -> Array:
    """For each loop, the sum of its triangles' normals, all turned to one side.

    Signed areas would cancel in a figure of eight.
    """
    if not len(sizes):
        return np.empty((0, 3))
    starts = sizes.cumsum() - sizes
    spokes = points.T - np.repeat(points[starts].T, sizes, axis=1)
    # The step from one loop to the next ends at a spoke of length 0, and so adds nothing.
    (x, y, z), (u, v, w) = spokes[:, :-1], spokes[:, 1:]
    crosses = np.array([y * w - z * v, z * u - x * w, x * v - y * u])
    crosses *= np.sign(crosses[np.abs(crosses).sum(axis=1).argmax()])
    return np.add.reduceat(crosses, starts, axis=1).T


def _ranges(values: Array, sizes: Array) -> tuple[Array, Array]:
    starts = sizes.cumsum() - sizes
    return np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)


def _plane_frame(points: Array, sizes: Array, normals: Array) -> Array:
    """Axes in and across the planes, which are the patient's own wherever the loops allow."""
    normal = normals.sum(axis=0)
    axis = int(np.abs(normal).argmax())
    lowest, highest = _ranges(points[:, axis], sizes)
    if (highest - lowest).max() < 0.02:
        normal = np.eye(3)[axis]
    normal = normal / np.linalg.norm(normal) * np.sign(normal[axis])
    across = np.eye(3)[1 if axis == 0 else 0]
    across = across - normal * (across @ normal)
    across /= np.linalg.norm(across)
    frame = np.eye(4)
    frame[:3, :3] = np.column_stack([across, np.cross(normal, across), normal])
    return frame


def _linked(loops: Sequence[Array]) -> tuple[Array, Array]:
    points = np.concatenate(loops)
    following, start = np.arange(1, len(points) + 1), 0
    for loop in loops:
        following[start + len(loop) - 1] = start
        start += len(loop)
    return points, following


def _redraw(name: str, fault: str) -> DosevoxError:
    return DosevoxError(f"'{name}' {fault}.", fix="Correct it and export the structures again.")
