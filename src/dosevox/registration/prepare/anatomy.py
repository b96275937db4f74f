"""One patient's CT and organs, in the form that registration works on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.registration.kernels.demons import reslice
from dosevox.registration.options import COARSEST_MM, RegistrationOptions
from dosevox.registration.prepare.coarsening import block_factors, read_scan, reduced
from dosevox.registration.prepare.scans import long_axis
from dosevox.structures.names import find_structure
from dosevox.structures.structure import MaskStructure, Structure

# A structure that ends this close to the scan's end, in slices, was cut off by it.
_CUT_SLICES = 0.99


@dataclass(frozen=True, eq=False)
class Organ:
    """A structure's share of each voxel, and the z range beyond which its outline is unknown.

    The range is infinite at an end that is the organ's own.
    """

    shares: Volume
    bounds_mm: Array
    known_mm: tuple[float, float]

    @cached
    def cloud(self) -> tuple[Array, Array, float]:
        """The centres and shares of the filled voxels, coarse but enough, and their size."""
        size_mm = float(np.ptp(self.bounds_mm, axis=0).min())
        shares = reduced(self.shares, min(size_mm / 8, 8.0))
        filled = np.nonzero(shares.array > 0)
        points = shares.grid.to_world(np.transpose(filled))
        return points, shares.array[filled], float(shares.grid.spacing_mm.mean())

    @cached
    def open_ends(self) -> Array:
        """Whether its lower and its upper end are open."""
        return np.isfinite(self.known_mm)

    def on(self, grid: Grid) -> Array:
        """The shares on another grid, with NaN beyond an open end."""
        shares = reslice(reduced(self.shares, float(grid.spacing_mm.mean())), grid, beyond=0)
        if self.open_ends.any():
            i, j, k = (axis.astype(np.float32) for axis in np.indices(grid.shape, sparse=True))
            a, b, c, d = grid.affine[2].astype(np.float32)
            shares[self.is_unknown(a * i + b * j + (c * k + d), grid)] = np.nan
        return shares

    def is_unknown(self, z_mm: Array, grid: Grid) -> Array:
        """Whether a grid's voxels at these heights would be blurred with what lies past an end."""
        blur_mm = float(grid.spacing_mm.mean())
        return (z_mm < self.known_mm[0] + blur_mm) | (z_mm > self.known_mm[1] - blur_mm)


@dataclass(frozen=True, eq=False)
class Anatomy:
    """A CT with NaN beyond its scan, and those registration structures that the patient has."""

    patient: Patient
    ct: Volume
    ends_mm: tuple[float, float]
    organs: Mapping[str, Organ]
    _coarser: dict[tuple[int, ...], Volume] = field(default_factory=dict, repr=False)

    @property
    def bounds_mm(self) -> Array:
        """The box around all of the organs."""
        return enclosing(np.array([organ.bounds_mm for organ in self.organs.values()]))

    def without(self, names: Collection[str]) -> "Anatomy":
        return replace(self, organs={n: o for n, o in self.organs.items() if n not in names})

    def ct_at(self, spacing_mm: float) -> Volume:
        """The CT, averaged down so that it can be sampled at this spacing."""
        factors = block_factors(self.ct.grid, spacing_mm)
        if factors not in self._coarser:
            self._coarser[factors] = reduced(self.ct, spacing_mm)
        return self._coarser[factors]

    def ct_on(self, grid: Grid) -> Array:
        return reslice(self.ct_at(float(grid.spacing_mm.mean())), grid, beyond=np.nan)


def anatomy_of(patient: Patient, options: RegistrationOptions) -> Anatomy:
    """Check a patient, and prepare them for registration."""
    scan = read_scan(patient, options.spacing_mm)
    organs = {
        name: read_organ(name, structure, patient, scan.ends_mm, options)
        for name, structure in registration_structures(patient, options).items()
    }
    lower, upper = scan.ct.grid.bounds_mm
    bounds = [organ.bounds_mm for organ in organs.values()]
    if not any((low < upper).all() and (high > lower).all() for low, high in bounds):
        raise DosevoxError(
            "The registration structures lie outside the CT.",
            patient=patient.id,
            fix="Export the structures together with the CT that they were drawn on.",
        )
    return Anatomy(patient, scan.ct, scan.ends_mm, organs)


def registration_structures(patient: Patient, options: RegistrationOptions) -> dict[str, Structure]:
    """Those of the options' structures that the patient has. Having none is an error."""
    if not (found := structures_of(patient, options.structures)):
        raise none_contoured(patient.id, patient.structures, options)
    return found


def none_contoured(id: str, has: Collection[str], options: RegistrationOptions) -> DosevoxError:
    return DosevoxError(
        f"None of the registration structures ({', '.join(options.structures)}) is contoured: "
        f"each is missing or empty. The patient has: {', '.join(has) or 'none'}.",
        patient=id,
        fix="Contour one of them, add its spelling under [structures], or exclude the patient.",
    )


def structures_of(patient: Patient, names: tuple[str, ...]) -> dict[str, Structure]:
    """The patient's non-empty structures among these names, however they are spelled."""
    spelled = {
        name: name if name in patient.structures else find_structure(name, list(patient.structures))
        for name in names
    }
    found = {name: patient.structures[own] for name, own in spelled.items() if own is not None}
    return {name: structure for name, structure in found.items() if structure.volume_cc > 0}


def read_organ(
    name: str,
    structure: Structure,
    patient: Patient,
    ends_mm: tuple[float, float],
    options: RegistrationOptions,
) -> Organ:
    """Voxelise a structure, and tell which of its ends are a habit or the scan's doing."""
    assert patient.ct is not None
    bounds = structure.bounds_mm
    slice_mm = patient.ct.grid.spacing_mm[long_axis(patient.ct.grid)]
    is_open = np.abs(bounds[:, 2] - ends_mm) < _CUT_SLICES * slice_mm
    is_open |= options.has_open_ends(name)
    # The last half slice is left out, since interpolation blends it with the nothing beyond.
    lower = bounds[0, 2] + slice_mm / 2 if is_open[0] else -np.inf
    upper = bounds[1, 2] - slice_mm / 2 if is_open[1] else np.inf
    # The border is wide enough to survive being averaged down to the coarsest level.
    shares = voxelised(structure, options.spacing_mm, 2 * max(COARSEST_MM, options.spacing_mm))
    return Organ(shares, bounds, (float(lower), float(upper)))


def voxelised(structure: Structure, spacing_mm: float, border_mm: float = 0.0) -> Volume:
    """A structure's shares with a border of zeros: its own voxels, or finer ones than asked."""
    if isinstance(structure, MaskStructure):
        shares = structure.voxels
    elif structure.volume_cc > 0:
        grid = Grid.covering(structure.bounds_mm, max(0.75 * spacing_mm, 1.0))
        shares = Volume(structure.coverage(grid), grid)
    else:
        shares = Volume(np.zeros((1, 1, 1), np.float32), Grid.aligned((1, 1, 1), 1))
    border = np.ceil(border_mm / shares.grid.spacing_mm).astype(int) + 1
    padded = np.pad(np.asarray(shares.array, np.float32), np.stack([border, border], axis=1))
    affine = shares.grid.affine @ Grid.aligned((1, 1, 1), 1, -border).affine
    return Volume(padded, Grid(padded.shape, affine))


def carried(grid: Grid, matrix: Array) -> Grid:
    """Where an affine map takes a grid."""
    return Grid(grid.shape, matrix @ grid.affine)


def enclosing(boxes: Array) -> Array:
    """The box around boxes (n, 2, 3), each given as its lower and upper corner."""
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])


def mapped_bounds(bounds: Array, matrix: Array) -> Array:
    """The (lower, upper) corners of the box around a box's image under an affine map."""
    centre = matrix[:3, :3] @ (bounds[0] + bounds[1]) / 2 + matrix[:3, 3]
    half = np.abs(matrix[:3, :3]) @ (bounds[1] - bounds[0]) / 2
    return np.array([centre - half, centre + half])
