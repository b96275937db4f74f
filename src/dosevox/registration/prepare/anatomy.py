"""One patient's CT and organs, in the form that registration works on."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.registration.kernels.demons import reslice
from dosevox.registration.options import COARSEST_MM, RegistrationOptions
from dosevox.registration.prepare.scans import long_axis, read_scan, reduced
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

    @property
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

    ct: Volume
    ends_mm: tuple[float, float]
    organs: Mapping[str, Organ]

    @property
    def bounds_mm(self) -> Array:
        """The box around all of the organs."""
        bounds = np.array([organ.bounds_mm for organ in self.organs.values()])
        return np.array([bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)])

    def ct_on(self, grid: Grid) -> Array:
        return reslice(reduced(self.ct, float(grid.spacing_mm.mean())), grid, beyond=np.nan)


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
    return Anatomy(scan.ct, scan.ends_mm, organs)


def registration_structures(patient: Patient, options: RegistrationOptions) -> dict[str, Structure]:
    """Those of the options' structures that the patient has. Having none is an error."""
    found = structures_of(patient, options.structures)
    if not found:
        raise DosevoxError(
            f"None of the registration structures ({', '.join(options.structures)}) is contoured: "
            "each is missing or empty. "
            f"The patient has: {', '.join(patient.structures) or 'none'}.",
            patient=patient.id,
            fix="Contour one of them, add its spelling under [structures], or exclude the patient.",
        )
    return found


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


def mapped_bounds(bounds: Array, matrix: Array) -> Array:
    """The (lower, upper) corners of the box around a box's image under an affine map."""
    centre = matrix[:3, :3] @ (bounds[0] + bounds[1]) / 2 + matrix[:3, 3]
    half = np.abs(matrix[:3, :3]) @ (bounds[1] - bounds[0]) / 2
    return np.array([centre - half, centre + half])
