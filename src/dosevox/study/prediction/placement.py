"""The way between one patient and a study's anatomy: a deformation, or an unfolded wall."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid
from dosevox.geometry.smoothing import smooth_array
from dosevox.geometry.volume import Volume
from dosevox.registration.deformation import Deformation
from dosevox.structures.walls.wall import Wall
from dosevox.study.anatomy.alignment import registered_dose
from dosevox.study.cohort.unfolder import smooth_sheet, wall_dose


class Placement(Protocol):
    """``grid`` is the study's. A mirrored patient is placed as they were mirrored."""

    def dose(self, patient: Patient, excluded: Sequence[str] = (), fwhm_mm: float = 0) -> Array:
        """The patient's dose as the study tests it: unknown in their ``excluded`` structures."""

    def carry_back(self, region: Volume) -> Volume:
        """The share of each voxel of the patient's CT that a region of the study fills."""


@dataclass(frozen=True)
class Registered:
    deformation: Deformation
    grid: Grid

    def dose(self, patient: Patient, excluded: Sequence[str] = (), fwhm_mm: float = 0) -> Array:
        dose = registered_dose(patient, self.deformation, self.grid, excluded)
        return smooth_array(dose, self.grid.spacing_mm, fwhm_mm=fwhm_mm)

    def carry_back(self, region: Volume) -> Volume:
        return self.deformation.unwarp(region, outside=0)


@dataclass(frozen=True)
class Unfolded:
    """``wall`` is the patient's own. ``image_grid`` is their CT's, or without one their dose's."""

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
