"""The way between one patient and a study's anatomy: a deformation, or an unfolded wall."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid, bounding_box
from dosevox.geometry.smoothing import smooth_array
from dosevox.geometry.volume import Volume
from dosevox.registration.deformation import Deformation
from dosevox.registration.mirroring import mirror_volume
from dosevox.structures.walls.wall import Wall
from dosevox.study.anatomy.alignment import registered_dose
from dosevox.study.cohort.unfolder import smooth_sheet, wall_dose


class Placement(Protocol):
    """``grid`` is the study's. A mirrored patient is placed as they were mirrored."""

    def dose(self, patient: Patient, excluded: Sequence[str] = (), fwhm_mm: float = 0) -> Array:
        """The patient's dose as the study tests it: unknown in their ``excluded`` structures."""

    @property
    def image_grid(self) -> Grid | None:
        """The patient's CT's, or without one their dose's."""

    def carry_back(self, region: Volume) -> Volume:
        """The share of each voxel that a region of the study fills, in a box of ``image_grid``."""


@dataclass(frozen=True)
class Registered:
    deformation: Deformation
    grid: Grid

    def dose(self, patient: Patient, excluded: Sequence[str] = (), fwhm_mm: float = 0) -> Array:
        dose = registered_dose(patient, self.deformation, self.grid, excluded)
        return smooth_array(dose, self.grid.spacing_mm, fwhm_mm=fwhm_mm)

    @property
    def image_grid(self) -> Grid:
        return self.deformation.patient_grid

    def carry_back(self, region: Volume) -> Volume:
        back, grid = self.deformation.inverse(), self.image_grid
        box = grid.box_around(back.source_bounds(_trimmed(region).grid.bounds_mm))
        return back.warp(region, grid=grid.crop(box) if box else grid, outside=0)


@dataclass(frozen=True)
class Unfolded:
    """``wall`` is the patient's own."""

    organ: str
    wall: Wall
    grid: Grid
    image_grid: Grid | None

    @classmethod
    def of(cls, organ: str, wall: Wall, grid: Grid, patient: Patient) -> "Unfolded":
        image = patient.ct or patient.dose
        return cls(organ, wall, grid, image.grid if image else None)

    def dose(self, patient: Patient, excluded: Sequence[str] = (), fwhm_mm: float = 0) -> Array:
        return smooth_sheet(wall_dose(patient, self.wall, self.organ, excluded), self.grid, fwhm_mm)

    def carry_back(self, region: Volume) -> Volume:
        if self.image_grid is None:
            raise DosevoxError("There is no CT to draw the region on.", fix="Add the planning CT.")
        return Volume(self.wall.shell(region.array, self.image_grid), self.image_grid)


def carried_back(
    placement: Placement, regions: Mapping[str, Volume], *, mirrored: bool
) -> dict[str, Volume]:
    """Each region's shares of the voxels, in a box of the patient's own image: not mirrored."""
    shares = {name: _trimmed(placement.carry_back(region)) for name, region in regions.items()}
    if lost := [name for name, share in shares.items() if not (share.array >= 0.5).any()]:
        raise DosevoxError(
            f"Region {', '.join(lost)} fills no voxel of this CT: it is too small, or lies "
            "beyond the scan.",
            fix="Choose other regions with --region, or other patients with --patient.",
        )
    return {name: mirror_volume(share) if mirrored else share for name, share in shares.items()}


def _trimmed(volume: Volume) -> Volume:
    """Without its empty margins, but for one voxel."""
    if (tight := bounding_box(volume.array > 0)) is None:
        return volume
    limits = zip(tight, volume.grid.shape, strict=True)
    box = tuple(slice(max(part.start - 1, 0), min(part.stop + 1, size)) for part, size in limits)
    return Volume(volume.array[box], volume.grid.crop(box))
