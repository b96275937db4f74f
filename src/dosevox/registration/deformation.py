"""The map from a template's points to a patient's, and what it does to images."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid, bounding_box
from dosevox.geometry.volume import Volume
from dosevox.registration.kernels import mapping
from dosevox.registration.kernels.jacobians import determinants
from dosevox.registration.prepare.anatomy import carried, mapped_bounds, voxelised
from dosevox.structures.structure import Structure

_FORMAT = 1
_POINTS_PER_SLAB = 100_000
_LEAST_FADE_MM = 40.0
# Fading over this many times the largest displacement at the edge is too gentle to fold.
_FADE_PER_SHIFT = 5.0


@dataclass(frozen=True, eq=False, repr=False)
class Deformation:
    """Takes a point of the template to its point in the patient: a displacement, then an affine.

    Attributes
    ----------
    matrix
        The affine part, 4x4, in LPS millimetres.
    field, field_grid
        The displacement, a float32 stack (3, x, y, z) in voxels of its own grid.
    fade
        Beyond that grid, the displacement fades out over this many of its voxels. If it is
        infinite, as in a field made elsewhere, the map is unknown there.
    template_grid, patient_grid
        The two CTs' grids, on which results lie unless another is asked for.
    """

    matrix: Array
    field: Array
    field_grid: Grid
    fade: float
    template_grid: Grid
    patient_grid: Grid

    @staticmethod
    def from_field(
        matrix: Array, field: Array, field_grid: Grid, template_grid: Grid, patient_grid: Grid
    ) -> "Deformation":
        """A deformation that blends into its affine beyond the field's grid."""
        faces = (np.take(field, [0, -1], axis=axis) for axis in (1, 2, 3))
        shift = max(float(np.linalg.norm(face, axis=0).max()) for face in faces)
        fade = max(_LEAST_FADE_MM / float(field_grid.spacing_mm.min()), _FADE_PER_SHIFT * shift)
        return Deformation(matrix, field, field_grid, fade, template_grid, patient_grid)

    @staticmethod
    def from_affine(matrix: Array, template_grid: Grid, patient_grid: Grid) -> "Deformation":
        """A deformation that is nothing but a 4x4 matrix."""
        field, nodes = np.zeros((3, 2, 2, 2), np.float32), Grid.aligned((2, 2, 2), 1)
        return Deformation(matrix, field, nodes, 1.0, template_grid, patient_grid)

    def __repr__(self) -> str:
        return f"Deformation({self.template_grid.shape} to {self.patient_grid.shape})"

    def warp(self, volume: Volume, *, grid: Grid | None = None, outside: float = np.nan) -> Volume:
        """Bring one of the patient's images into the template's anatomy.

        Values are interpolated once, linearly, and are not scaled by the Jacobian.

        Parameters
        ----------
        volume
            A dose, CT or mask on any grid. NaN stays unknown.
        grid
            The result's grid. By default, that of the template's CT.
        outside
            The value where the image does not reach.
        """
        grid = grid or self.template_grid
        if outside == 0:
            volume = _without_zeros(volume)
        image = np.require(volume.array, np.float32, ["C", "W"])
        out = np.full(grid.shape, outside, np.float32)
        to_image = np.linalg.inv(volume.grid.affine)
        # Only the voxels that can land in the image are mapped.
        box = grid.box_around(self.source_bounds(volume.grid.bounds_mm))
        for planes, part in _slabs(grid.crop(box)) if box else ():
            values = np.empty(part.shape, np.float32)
            points = self.map_grid(part, then=to_image).reshape(-1, 3)
            mapping.sample(image, points, float(outside), values.reshape(-1))
            out[box][planes] = values
        return Volume(out, grid)

    def warp_structure(self, structure: Structure, *, grid: Grid | None = None) -> Volume:
        """The share, from 0 to 1, of each template voxel that a patient's structure fills."""
        grid = grid or self.template_grid
        return self.warp(voxelised(structure, float(grid.spacing_mm.min())), grid=grid, outside=0)

    def unwarp(
        self, volume: Volume, *, grid: Grid | None = None, outside: float = np.nan
    ) -> Volume:
        """Carry one of the template's images to the patient, by default onto their CT's grid.

        For a region, pass ``outside=0`` and take the voxels of at least 0.5.
        """
        return self.inverse().warp(volume, grid=grid, outside=outside)

    def inverse(self) -> "Deformation":
        """The map from the patient's points to the template's."""
        swapped = self.patient_grid, self.template_grid
        return _Inverse(
            np.linalg.inv(self.matrix), self.field, self.field_grid, self.fade, *swapped
        )

    def affine_only(self) -> "Deformation":
        """The map as it was before the deformable step."""
        return Deformation.from_affine(self.matrix, self.template_grid, self.patient_grid)

    def transform_points(self, points_mm: ArrayLike) -> Array:
        """Where template points (..., 3) lie in the patient, in LPS millimetres."""
        points = np.array(points_mm, np.float64, order="C")
        if points.shape[-1:] != (3,):
            raise DosevoxError(f"Points need three coordinates each, not shape {points.shape}.")
        before, after = self._around_field()
        mapping.transform(before, points.reshape(-1, 3))
        return self._finish(points, after)

    def map_grid(self, grid: Grid, *, then: Array | None = None) -> Array:
        """`transform_points` of every voxel of a grid, followed by the affine map ``then``."""
        before, after = self._around_field()
        into, after = before @ grid.affine, after if then is None else then @ after
        points, steps = np.empty((*grid.shape, 3)), into.diagonal()[:3].copy()
        parallel = np.abs(into[:3, :3] - np.diag(steps)).max() < 1e-9
        if parallel and self.fade < np.inf and not isinstance(self, _Inverse):
            mapping.map_lattice(self.field, self.fade, steps, into[:3, 3].copy(), after, points)
            return points
        mapping.grid_points(into, points)
        return self._finish(points, after)

    def source_bounds(self, bounds_mm: Array) -> Array:
        """A box of the template that holds every point which is sent into this box."""
        before, after = self._around_field()
        box = mapped_bounds(bounds_mm, np.linalg.inv(after))
        return mapped_bounds(self._sources(box), np.linalg.inv(before))

    def jacobian(self, *, grid: Grid | None = None) -> Volume:
        """The patient's volume per unit of the template's, affine included. Folds are below 0."""
        grid = grid or self.template_grid
        out = np.empty(grid.shape, np.float32)
        to_voxels = np.linalg.inv(self.matrix @ grid.affine)
        for planes, part in _slabs(grid):
            edges = Grid.aligned(tuple(size + 1 for size in part.shape), 1, -0.5)
            points = self.map_grid(carried(edges, part.affine), then=to_voxels)
            out[planes] = determinants(np.moveaxis(points, -1, 0) - np.indices(edges.shape))[1]
        out *= np.float32(np.linalg.det(self.matrix))
        return Volume(out, grid)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole map as an ITK displacement field on the grid of the template's CT.

        A template point plus its displacement is the patient's point.
        """
        from dosevox.registration.field_files import write_field

        grid = self.template_grid
        axes = grid.affine[:3, :3] / grid.spacing_mm
        if not np.allclose(axes.T @ axes, np.eye(3), atol=1e-4):  # ITK has no sheared grids.
            grid = Grid.covering(grid.bounds_mm, grid.spacing_mm.min())
        vectors = np.empty((*grid.shape, 3), np.float32)
        for planes, part in _slabs(grid):
            start = np.empty((*part.shape, 3))
            mapping.grid_points(part.affine.copy(), start)
            vectors[planes] = self.map_grid(part) - start
        write_field(vectors, grid, path)

    def to_arrays(self) -> dict[str, Array]:
        """Plain arrays from which `from_arrays` makes exactly this deformation."""
        grids = self.field_grid, self.template_grid, self.patient_grid
        return {
            "header": np.array([_FORMAT, self.fade, isinstance(self, _Inverse)]),
            "matrix": self.matrix,
            "field": self.field,
            "shapes": np.array([grid.shape for grid in grids]),
            "affines": np.array([grid.affine for grid in grids]),
        }

    @staticmethod
    def from_arrays(arrays: Mapping[str, Array]) -> "Deformation":
        version, fade, inverted = arrays["header"]
        if version != _FORMAT:
            raise DosevoxError(
                f"This deformation is stored in format {version:g}.", fix="Register again."
            )
        nodes, *grids = map(Grid, map(tuple, arrays["shapes"]), arrays["affines"])
        field = np.require(arrays["field"], np.float32, ["C", "W"])
        kind = _Inverse if inverted else Deformation
        return kind(np.array(arrays["matrix"]), field, nodes, float(fade), *grids)

    def _around_field(self) -> tuple[Array, Array]:
        """The affine maps into the field's voxels, and out of them."""
        return np.linalg.inv(self.field_grid.affine), self.matrix @ self.field_grid.affine

    def _move(self, points: Array) -> None:
        self._blank_unknown(points)
        mapping.displace(self.field, self.fade, points)

    def _sources(self, box: Array) -> Array:
        """The box less every displacement, narrowed to those found where its points come from."""
        sources = box - self._widest_shifts[::-1]
        for _ in range(2):
            sources = box - self._shifts_in(sources)[::-1]
        return sources

    @cached
    def _widest_shifts(self) -> Array:
        return self._shifts_in(np.array([[-np.inf] * 3, [np.inf] * 3]))

    def _shifts_in(self, box: Array) -> Array:
        """The least and the greatest displacement along each axis, in a box of the field."""
        last = np.array(self.field_grid.shape) - 1
        first, final = np.clip(box, 0, last).astype(int)
        part = self.field[:, *map(slice, first, final + 2)]
        shifts = np.array([part.min(axis=1).min(axis=(1, 2)), part.max(axis=1).max(axis=(1, 2))])
        if (box[0] < 0).any() or (box[1] > last).any():  # There, they fade to zero.
            return np.array([np.minimum(shifts[0], 0), np.maximum(shifts[1], 0)])
        return shifts

    def _blank_unknown(self, points: Array) -> None:
        if self.fade == np.inf:
            beyond = (points < -0.501) | (points > np.array(self.field_grid.shape) - 0.499)
            points[beyond.any(axis=1)] = np.nan

    def _finish(self, points: Array, after: Array) -> Array:
        self._move(points.reshape(-1, 3))
        mapping.transform(after, points.reshape(-1, 3))
        return points


class _Inverse(Deformation):
    """The affine first, and then the displacement undone. Template and patient swap their roles."""

    def inverse(self) -> Deformation:
        swapped = self.patient_grid, self.template_grid
        matrix = np.linalg.inv(self.matrix)
        return Deformation(matrix, self.field, self.field_grid, self.fade, *swapped)

    def _around_field(self) -> tuple[Array, Array]:
        return np.linalg.inv(self.field_grid.affine) @ self.matrix, self.field_grid.affine.copy()

    def _move(self, points: Array) -> None:
        mapping.undo_displace(self.field, self.fade, points)
        self._blank_unknown(points)

    def _sources(self, box: Array) -> Array:
        return box + self._shifts_in(box)


def _without_zeros(volume: Volume) -> Volume:
    """An image cropped to its non-zero values, and one layer of the zeros around them."""
    found = bounding_box(volume.array) or (slice(0, 1),) * 3
    box = tuple(slice(max(part.start - 1, 0), part.stop + 1) for part in found)
    return Volume(volume.array[box], volume.grid.crop(box))


def _slabs(grid: Grid) -> Iterator[tuple[slice, Grid]]:
    count = max(_POINTS_PER_SLAB // (grid.shape[1] * grid.shape[2]), 1)
    for start in range(0, grid.shape[0], count):
        planes = slice(start, start + count)
        yield planes, grid.crop((planes, slice(None), slice(None)))
