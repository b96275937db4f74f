"""A hollow organ with its lumen filled, as an image whose half-filled level is the wall."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid, bounding_box
from dosevox.geometry.resampling import values_at
from dosevox.structures.rasteriser import block_coverage
from dosevox.structures.structure import MaskStructure, Structure

_PIXELS_ACROSS = 80
# Auto-contouring leaves stray voxels. A piece under this share of the organ is not part of it.
_SPECK = 0.01
_CELL_MM = 2.5


@dataclass(frozen=True, eq=False)
class Cells:
    """The solid in coarse cells: each filled one's index, centre of mass and volume."""

    indices: Array
    points: Array
    volumes_mm3: Array
    size_mm: Array


@dataclass(frozen=True, eq=False)
class Solid:
    """``shares`` has a border of zeros, and its last axis runs across the slices."""

    name: str
    shares: Array
    grid: Grid

    @classmethod
    def of(cls, structure: Structure) -> "Solid":
        if not structure.volume_cc:
            raise redraw(structure.name, "is empty")
        shares, grid = _voxels(structure)
        shares = np.pad(shares, 1)
        grid = Grid(shares.shape, grid.affine @ Grid.aligned((1, 1, 1), 1, -1).affine)
        return cls(structure.name, _filled(shares), grid)

    @property
    def voxel_mm(self) -> float:
        return float(self.grid.spacing_mm.max())

    @property
    def volume_mm3(self) -> float:
        return float(self.cells.volumes_mm3.sum())

    @property
    def centroid_mm(self) -> Array:
        return self.cells.volumes_mm3 @ self.cells.points / self.volume_mm3

    @cached
    def heights_mm(self) -> Array:
        """The z of its bottom and of its top."""
        return self.grid.crop(bounding_box(self.shares) or (slice(None),) * 3).bounds_mm[:, 2]

    @cached
    def slices(self) -> tuple[Array, Array]:
        """The area in voxels and the centre of each slice that is drawn, from inferior on."""
        sums = self.shares.sum(axis=1), self.shares.sum(axis=0)
        areas = sums[0].sum(axis=0)
        drawn = np.flatnonzero(areas)[:: 1 if self.grid.affine[2, 2] > 0 else -1]
        means = [(np.arange(len(each)) @ each)[drawn] / areas[drawn] for each in sums]
        return areas[drawn], self.grid.to_world(np.column_stack([*means, drawn]))

    def shares_at(self, points_mm: Array) -> Array:
        values = values_at(self.shares, self.grid, points_mm.reshape(-1, 3))
        return np.nan_to_num(values).reshape(points_mm.shape[:-1])

    def in_one_piece(self) -> "Solid":
        """The same solid without specks. Larger pieces are refused."""
        labels, count = ndimage.label(self.shares >= 0.5, np.ones((3, 3, 3)))
        if count == 1:
            return self
        if not count:
            raise redraw(self.name, "is too thin to have a wall")
        sizes = np.bincount(labels.ravel())[1:]
        pieces = np.flatnonzero(sizes >= _SPECK * sizes.sum()) + 1
        if len(pieces) == 1:
            near = ndimage.maximum_filter(labels == pieces[0], 3)
            return Solid(self.name, self.shares * near, self.grid)
        drawn = np.flatnonzero(np.isin(labels, pieces).any(axis=(0, 1)))
        if len(skips := np.flatnonzero(np.diff(drawn) > 1)):
            middle = np.array(self.grid.shape[:2]) / 2
            ends = [self.grid.to_world([*middle, k])[2] for k in drawn[skips[0] :][:2]]
            raise redraw(
                self.name,
                f"is in {len(pieces)} pieces: slices are missing between z = {min(ends):.1f} and "
                f"{max(ends):.1f} mm",
            )
        raise redraw(self.name, f"is in {len(pieces)} pieces")

    @cached
    def cells(self) -> Cells:
        strides = np.maximum(_CELL_MM // self.grid.spacing_mm, 1).astype(int)
        voxels = np.nonzero(self.shares >= min(0.25, self.shares.max()))
        shape = tuple(np.array(self.grid.shape) // strides + 1)
        cell = np.ravel_multi_index([v // s for v, s in zip(voxels, strides, strict=True)], shape)
        shares = self.shares[voxels].astype(np.float64)
        totals = np.bincount(cell, shares)
        filled = np.flatnonzero(totals)
        means = np.column_stack([np.bincount(cell, shares * v)[filled] for v in voxels])
        return Cells(
            np.column_stack(np.unravel_index(filled, shape)),
            self.grid.to_world(means / totals[filled, None]),
            totals[filled] * self.grid.voxel_cc * 1000,
            strides * self.grid.spacing_mm,
        )


def redraw(name: str, fault: str) -> DosevoxError:
    organ = f"'{name}'" if name else "The organ"
    return DosevoxError(
        f"{organ} {fault}, so its wall cannot be unfolded.",
        fix="Correct its contour, or exclude the patient.",
    )


def _voxels(structure: Structure) -> tuple[Array, Grid]:
    """A mask keeps its own voxels, and contours their own slices, so that neither is blurred."""
    if isinstance(structure, MaskStructure):
        array, own = structure.voxels.array, structure.voxels.grid
        order = np.argsort(np.abs(own.affine[2, :3] / own.spacing_mm), kind="stable")
        array = np.ascontiguousarray(array.transpose(order))
        return array, Grid(array.shape, own.affine[:, [*order, 3]])
    size = np.ptp(structure.bounds_mm, axis=0)
    pixel = float(np.clip(size[:2].max() / _PIXELS_ACROSS, 0.5, 1.0))
    blocks = structure.blocks(pixel / 2)
    thickness = np.clip(np.median(blocks.upper[:, 2] - blocks.lower[:, 2]), 0.5, 5)
    step = size[2] / max(round(size[2] / thickness), 1)
    grid = Grid.covering(structure.bounds_mm, np.array([pixel, pixel, step]))
    return block_coverage(blocks, grid), grid


def _filled(shares: Array) -> Array:
    """Fill what each slice encloses, so that a ring stands for its outer outline."""
    in_plane = np.zeros((3, 3, 3), bool)
    in_plane[1] = ndimage.generate_binary_structure(2, 1)
    slices = shares.transpose(2, 0, 1)
    labels, count = ndimage.label(slices < 0.5, in_plane)
    if count == len(slices):
        return shares
    inside = labels != labels[:, :1, :1]
    slices[(inside & (labels > 0)) | ndimage.binary_erosion(inside, in_plane)] = 1
    return shares
