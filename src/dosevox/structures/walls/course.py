"""The rough course of a tube, from distances that are measured inside it."""

import itertools
from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import kernel
from dosevox.structures.walls.solid import Cells, Solid, redraw

_OFFSETS = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)])
# An end is level if its last slice has these shares of the usual area, and of its neighbours'.
_OF_USUAL, _OF_NEIGHBOURS = 0.3, 0.8


@dataclass(frozen=True, eq=False)
class Course:
    """Points near the tube's axis from inferior to superior, and its mean radius.

    ``level_ends`` holds the middle of each end that is cut along a slice, and None for any other.
    """

    points: Array
    radius_mm: float
    level_ends: tuple[Array | None, ...]


def tube_course(solid: Solid) -> Course:
    """The centres of the layers between the two ends. A branch, loop or hairpin is refused."""
    cells = solid.cells
    paths = _Paths(cells)
    first = int(paths.distances([int(cells.points[:, 2].argmin())]).argmax())
    from_first = paths.distances([first])
    second = int(from_first.argmax())
    tips = [from_first, paths.distances([second])]
    if cells.points[first, 2] > cells.points[second, 2]:
        tips.reverse()
    length = max(float(from_first[second]), solid.voxel_mm)
    radius = float(np.sqrt(solid.volume_mm3 / length / np.pi))
    # Passing through a branch's tip lengthens the way from end to end by twice the branch.
    if (tips[0] + tips[1] - length).max() / 2 > 2 * radius + solid.voxel_mm:
        raise redraw(solid.name, "branches")

    faces = [_end_face(solid, sign, far) for sign, far in zip((-1, 1), tips[::-1], strict=True)]
    lower, upper = (
        tip if face is None else paths.distances(face)
        for tip, face in zip(tips, faces, strict=True)
    )
    along = (lower - upper) / 2
    layers = ((along - along.min()) / max(1.5 * cells.size_mm.max(), radius / 3)).astype(int)
    layers = np.unique(layers, return_inverse=True)[1]
    volumes = np.bincount(layers, cells.volumes_mm3)
    sums = [np.bincount(layers, cells.volumes_mm3 * axis) for axis in cells.points.T]
    points = np.column_stack(sums) / volumes[:, None]
    if len(points) < 3:
        raise redraw(solid.name, "is too short for a tube")
    _refuse_folds(solid, points, layers, radius)

    # Layers around a tip, and those that touch a face, are no whole sections, and miss the axis.
    places = np.bincount(layers, cells.volumes_mm3 * along) / volumes
    trim = min(1.5 * radius, np.ptp(places) / 4)
    whole = (places >= places[0] + trim) & (places <= places[-1] - trim)
    middles = zip(faces, solid.slices[1][[0, -1]], strict=True)
    ends = tuple(None if face is None else middle for face, middle in middles)
    return Course(points[whole] if whole.sum() > 2 else points, radius, ends)


def _end_face(solid: Solid, sign: int, from_far_end: Array) -> Array | None:
    """The cells of the lowest or highest slice, if the tube ends there, cut level."""
    cells, areas = solid.cells, solid.slices[0][::-sign]
    slices = cells.indices[:, 2]
    face = np.flatnonzero(slices == slices[(sign * cells.points[:, 2]).argmax()])
    farthest, reached = from_far_end.max(), from_far_end[face]
    is_end = reached.min() > farthest / 3 and reached.max() > farthest - 2 * cells.size_mm.max()
    is_blunt = areas[0] >= max(_OF_USUAL * np.median(areas), _OF_NEIGHBOURS * areas[:3].max())
    return face if is_end and is_blunt else None


def _refuse_folds(solid: Solid, points: Array, layers: Array, radius: float) -> None:
    heights, cells = points[:, 2], solid.cells
    descent = (np.maximum.accumulate(heights) - heights).max()
    # A layer in two parts has its centre between them.
    apart = np.full(len(points), np.inf)
    np.minimum.at(apart, layers, np.linalg.norm(cells.points - points[layers], axis=1))
    if descent > max(2 * radius, 0.3 * np.ptp(heights)):
        raise redraw(solid.name, "folds back onto itself")
    if np.count_nonzero(apart > radius / 4 + cells.size_mm.max()) > 1:
        raise redraw(solid.name, "branches, or folds onto itself")


class _Paths:
    """Shortest ways from cell to neighbouring cell."""

    def __init__(self, cells: Cells) -> None:
        shape = cells.indices.max(axis=0) + 3
        strides = np.array([shape[1] * shape[2], shape[2], 1])
        places = (cells.indices + 1) @ strides
        numbers = np.full(shape.prod(), len(places), np.int32)
        numbers[places] = np.arange(len(places))
        self._neighbours = numbers[places[:, None] + _OFFSETS @ strides]
        self._lengths = np.linalg.norm(_OFFSETS * cells.size_mm, axis=1)

    def distances(self, starts: Array | list[int]) -> Array:
        distances = np.full(len(self._neighbours) + 1, np.inf)
        distances[starts] = 0
        _relax(self._neighbours, self._lengths, distances)
        return np.nan_to_num(distances[:-1], posinf=0)


@kernel()
def _relax(neighbours: Array, lengths: Array, distances: Array) -> None:
    """Bellman-Ford with a queue. The last distance stands for all that lies outside."""
    cells = len(neighbours)
    queue, queued = np.empty(cells + 1, np.int32), np.zeros(cells, np.bool_)
    head = tail = 0
    for cell in range(cells):
        if distances[cell] == 0:
            queue[tail] = cell
            tail += 1
    while head != tail:
        cell, head = queue[head], (head + 1) % (cells + 1)
        queued[cell] = False
        for side in range(len(lengths)):
            other, through = neighbours[cell, side], distances[cell] + lengths[side]
            if other < cells and through < distances[other] - 1e-9:
                distances[other] = through
                if not queued[other]:
                    queue[tail], queued[other] = other, True
                    tail = (tail + 1) % (cells + 1)
