"""Where the voxels of an image lie in the patient."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError

# A whole-body CT of 512 x 512 x 2,000 voxels has half as many.
MAX_VOXELS = 2**30
_PARALLEL_MM = 0.02


@dataclass(frozen=True, eq=False)
class Grid:
    """A regular grid. ``affine`` takes an array index to its voxel's centre in LPS millimetres."""

    shape: tuple[int, int, int]
    affine: Array

    def __post_init__(self) -> None:
        affine = np.array(self.affine, dtype=np.float64)
        if len(self.shape) != 3 or affine.shape != (4, 4):
            raise DosevoxError(f"A grid needs three axes and a 4x4 affine, not {self.shape}.")
        if not np.isfinite(affine).all() or _cell_volume(affine) < 1e-12:
            raise DosevoxError(
                "The image's geometry gives its voxels no volume.", fix="Export the image again."
            )
        affine.flags.writeable = False
        object.__setattr__(self, "affine", affine)
        object.__setattr__(self, "shape", tuple(int(size) for size in self.shape))

    @classmethod
    def aligned(
        cls, shape: tuple[int, ...], spacing_mm: ArrayLike, origin_mm: ArrayLike = 0.0
    ) -> "Grid":
        """A grid whose axes run to the patient's left, posterior and superior."""
        affine = np.eye(4)
        affine[range(3), range(3)], affine[:3, 3] = spacing_mm, origin_mm
        return cls(shape, affine)  # type: ignore[arg-type]

    @classmethod
    def covering(cls, bounds_mm: ArrayLike, spacing_mm: ArrayLike) -> "Grid":
        """The smallest aligned grid whose voxels cover a box, given as (lower, upper) corners."""
        lower, upper = np.asarray(bounds_mm, dtype=float)
        shape = np.maximum(np.ceil((upper - lower) / spacing_mm - 1e-6), 1).astype(int)
        origin = (lower + upper - (shape - 1) * spacing_mm) / 2
        return cls.aligned(tuple(shape), spacing_mm, origin)

    @property
    def spacing_mm(self) -> Array:
        axes = self.affine[:3, :3]
        return np.sqrt((axes * axes).sum(axis=0))

    @property
    def voxel_cc(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2]

    @property
    def bounds_mm(self) -> Array:
        """The (lower, upper) corners of the LPS box around the voxels' outer faces."""
        corners = self.to_world(list(itertools.product(*((-0.5, n - 0.5) for n in self.shape))))
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    def to_world(self, indices: ArrayLike) -> Array:
        """Array indices (..., 3) to LPS millimetres."""
        return np.asarray(indices) @ self.affine[:3, :3].T + self.affine[:3, 3]

    def to_index(self, points_mm: ArrayLike) -> Array:
        """LPS millimetres (..., 3) to continuous array indices."""
        return (np.asarray(points_mm) - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T

    def crop(self, box: tuple[slice, ...]) -> "Grid":
        """The grid of ``array[box]``."""
        ranges = [range(*part.indices(size)) for part, size in zip(box, self.shape, strict=True)]
        x, y, z = ranges
        inner = [[x.step, 0, 0, x.start], [0, y.step, 0, y.start], [0, 0, z.step, z.start]]
        return Grid((len(x), len(y), len(z)), self.affine @ [*inner, [0, 0, 0, 1]])

    def box_around(self, bounds_mm: ArrayLike, border_mm: float = 0.0) -> tuple[slice, ...] | None:
        """The voxels that an LPS box and a border around it may touch, or None if it misses."""
        bounds = np.asarray(bounds_mm) + np.array([[-border_mm], [border_mm]])
        corners = self.to_index(list(itertools.product(*bounds.T)))
        first = np.maximum(np.floor(corners.min(axis=0)), 0)
        last = np.minimum(np.ceil(corners.max(axis=0)) + 1, self.shape)
        if not (first < last).all():
            return None
        return tuple(slice(int(a), int(b)) for a, b in zip(first, last, strict=True))

    def axes_in(self, other: "Grid") -> Array | None:
        """For each axis, the other grid's that runs along it; None if the grids are oblique."""
        return parallel_axes(self.affine, other.affine, self.shape)

    def shares_lattice(self, other: "Grid") -> bool:
        """Whether each voxel would be one of the other grid's, if that went on for ever."""
        change = np.linalg.solve(other.affine, self.affine)[:3]
        steps = change.round()
        drift = np.abs(change - steps) @ [*self.shape, 1]
        unit = (np.abs(steps[:, :3]).sum(axis=0) == 1).all()
        return bool(unit and drift.max() < 0.01)

    def matches(self, other: "Grid") -> bool:
        """Whether both put the same voxels in the same places, as far as files can store."""
        return self.shape == other.shape and np.allclose(self.affine, other.affine, atol=1e-4)


def _cell_volume(affine: Array) -> float:
    """Grids are made by the thousand, and this is ten times as quick as NumPy's determinant."""
    (a, b, c), (d, e, f), (g, h, i) = affine[:3, :3].tolist()
    return float(abs(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)))


def parallel_axes(frame: Array, other: Array, lengths: ArrayLike) -> Array | None:
    """For each axis of an affine, the other's that stays beside it over its length, or None."""
    turn = np.abs(np.linalg.solve(other, frame)[:3, :3])
    axes = turn.argmax(axis=0)
    turn[axes, range(3)] = 0
    stray_mm = turn @ np.asarray(lengths) * np.linalg.norm(other[:3, :3], axis=0)
    return axes if len(set(axes)) == 3 and stray_mm.max() < _PARALLEL_MM else None


def check_size(shape: Sequence[int]) -> None:
    """Refuse a size that no real image has, before any memory is taken for it."""
    if min(shape) < 1 or math.prod(map(int, shape)) > MAX_VOXELS:
        raise DosevoxError(
            f"The image claims {' x '.join(map(str, shape))} voxels; the limit is {MAX_VOXELS:,}.",
            fix="Export it again, cropped or with larger voxels if that size is real.",
        )


def bounding_box(mask: Array) -> tuple[slice, ...] | None:
    """The smallest box that holds all non-zero values, or None if there are none."""
    box = [slice(None)] * mask.ndim
    # The slowest axis first: one pass over memory, which leaves little for the others to read.
    for axis in np.argsort(mask.strides)[::-1]:
        others = tuple(other for other in range(mask.ndim) if other != axis)
        part = mask[tuple(box)]
        filled = np.flatnonzero(
            part.max(axis=others, initial=0) if mask.dtype.kind == "u" else part.any(axis=others)
        )
        if not filled.size:
            return None
        box[axis] = slice(int(filled[0]), int(filled[-1]) + 1)
    return tuple(box)
