"""A delineated part of a patient, independent of any grid."""

import copy
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid, bounding_box
from dosevox.geometry.volume import Volume
from dosevox.structures.boxes import Blocks, voxel_blocks


class Structure(ABC):
    """An organ or target, which can say how much of each voxel of any grid it fills."""

    name: str
    frame_uid: str = ""  # The DICOM frame of reference, where that is known.

    @property
    @abstractmethod
    def volume_cc(self) -> float:
        """The enclosed volume; 0 for an empty structure."""

    @property
    @abstractmethod
    def bounds_mm(self) -> Array:
        """The (lower, upper) corners of the LPS box around it; NaN if it is empty."""

    @abstractmethod
    def blocks(self, step_mm: float, through_mm: ArrayLike = (0, 0, 0)) -> Blocks:
        """The structure as boxes. Curves are cut every ``step_mm``, once through a point."""

    @property
    def centroid_mm(self) -> Array:
        """The centre of its volume, in LPS; NaN if it is empty."""
        return self.blocks(0.5).centroid_mm

    def coverage(self, grid: Grid) -> Array:
        """The share of each voxel that lies inside, as float32 from 0 to 1."""
        from dosevox.structures.rasteriser import block_coverage

        corner = grid.to_world([-0.5] * 3)
        return block_coverage(self.blocks(min(grid.spacing_mm.min() / 4, 0.5), corner), grid)

    def mask(self, grid: Grid) -> Array:
        """Whether at least half of each voxel lies inside."""
        return self.coverage(grid) >= 0.5

    def union(self, *others: "Structure", name: str = "") -> "Structure":
        """What lies in this structure or in any of the others."""
        from dosevox.structures.set_operations import combine

        return in_frame(combine("union", (self, *others), name), self.frame_uid)

    def intersection(self, *others: "Structure", name: str = "") -> "Structure":
        """What lies in this structure and in all of the others."""
        from dosevox.structures.set_operations import combine

        return in_frame(combine("intersection", (self, *others), name), self.frame_uid)

    def difference(self, *others: "Structure", name: str = "") -> "Structure":
        """What lies in this structure and in none of the others."""
        from dosevox.structures.set_operations import combine

        return in_frame(combine("difference", (self, *others), name), self.frame_uid)

    def expand(self, margin_mm: float, *, name: str = "") -> "Structure":
        """All that lies within a distance of this structure. A negative margin shrinks it."""
        from dosevox.structures.margins import with_margin

        return in_frame(with_margin(self, margin_mm, name), self.frame_uid)

    @staticmethod
    def from_mask(mask: Volume, *, name: str = "") -> "Structure":
        """Make a structure of a binary mask, such as 0/1 or 0/255, or of shares from 0 to 1."""
        return MaskStructure(mask, name)

    def __repr__(self) -> str:
        return f"Structure({self.name!r}, {self.volume_cc:.4g} cc)"


def in_frame(structure: Structure, frame_uid: str) -> Structure:
    """The same structure, known to lie in this DICOM frame of reference."""
    placed = copy.copy(structure)
    vars(placed)["frame_uid"] = frame_uid
    return placed


class BlockStructure(Structure):
    """The result of a set operation."""

    def __init__(self, blocks: Blocks, name: str) -> None:
        self.name, self._blocks = name, blocks

    @property
    def volume_cc(self) -> float:
        return float(self._blocks.volumes_cc.sum())

    @property
    def bounds_mm(self) -> Array:
        return self._blocks.bounds_mm

    def blocks(self, step_mm: float, through_mm: ArrayLike = (0, 0, 0)) -> Blocks:
        return self._blocks


class MaskStructure(Structure):
    """A structure given as voxels. Only its bounding box is kept."""

    def __init__(self, mask: Volume, name: str) -> None:
        self.name = name
        array = np.nan_to_num(mask.array) if mask.array.dtype.kind == "f" else mask.array
        box = bounding_box(array) or (slice(0, 1),) * 3
        self.voxels = Volume(_as_shares(array[box]), mask.grid.crop(box))

    @cached
    def volume_cc(self) -> float:
        return float(self.voxels.array.sum(dtype=np.float64)) * self.voxels.grid.voxel_cc

    @property
    def bounds_mm(self) -> Array:
        return self.voxels.grid.bounds_mm if self.voxels.array.any() else np.full((2, 3), np.nan)

    def blocks(self, step_mm: float, through_mm: ArrayLike = (0, 0, 0)) -> Blocks:
        return voxel_blocks(self.voxels.array, self.voxels.grid)

    def coverage(self, grid: Grid) -> Array:
        """Exact overlap with larger voxels. Smaller ones interpolate, which rounds off steps."""
        own = self.voxels.grid
        if (axes := own.axes_in(grid)) is None:
            from dosevox.structures.rasteriser import oblique_coverage

            padded = np.pad(self.voxels.array, 1)
            affine = own.affine @ Grid.aligned((1, 1, 1), 1, -1).affine
            return oblique_coverage(padded, Grid(padded.shape, affine), grid)
        out = np.zeros(grid.shape, np.float32)
        if box := grid.box_around(own.bounds_mm, border_mm=own.spacing_mm.max()):
            part = grid.crop(box)
            change = np.linalg.solve(own.affine, part.affine)
            shares = self.voxels.array.transpose(np.argsort(axes))
            for axis, source in enumerate(np.argsort(axes)):
                centres = change[source, 3] + change[source, axis] * np.arange(part.shape[axis])
                weights = _overlaps(centres, abs(change[source, axis]), own.shape[source])
                shares = np.tensordot(shares, weights, (0, 1))
            out[box] = np.where(shares > 1 - 1e-6, 1, shares)
        return out


def _overlaps(centres: Array, width: float, size: int) -> Array:
    """The share of each window, at least a voxel wide, that each of a row of voxels fills."""
    half = max(width, 1) / 2
    apart = np.abs(centres[:, None] - np.arange(size))
    overlaps = np.clip(half + 0.5 - apart, 0, 1).round(4)  # Files round their geometry.
    return (overlaps / round(2 * half, 4)).astype(np.float32)


def _as_shares(values: Array) -> Array:
    shares = np.array(values, np.float32, order="C")
    lowest, highest = shares.min(), shares.max()
    if lowest >= -1e-3 and highest <= 1 + 1e-3:
        return np.clip(shares, 0, 1, out=shares)
    if not ((shares == 0) | (shares == highest)).all() or lowest < 0:
        raise DosevoxError(
            f"This is no mask: it has several values, from {lowest:g} to {highest:g}.",
            fix="Save each structure as its own mask of 0 and 1, or of shares between them.",
        )
    return shares / highest
