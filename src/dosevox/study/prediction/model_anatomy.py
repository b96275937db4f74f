"""The anatomy that a voxel model carries, in which it places new patients."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid
from dosevox.registration.deformation import Deformation
from dosevox.registration.prepare.anatomy import anatomy_of
from dosevox.registration.prepare.template import Template, prepare_template
from dosevox.registration.quality.contours import register_checked
from dosevox.registration.quality.gate import Gate
from dosevox.registration.quality.scores import score_registration
from dosevox.structures.walls.wall import Wall
from dosevox.study.cohort.unfolder import Unfolder
from dosevox.study.prediction.placement import Placement, Registered, Unfolded
from dosevox.study.prediction.voxel_section import VoxelSection


class ModelAnatomy(Protocol):
    @property
    def names(self) -> list[str]:
        """The structures by which a patient is placed."""

    @property
    def grid(self) -> Grid:
        """That of the model's regions."""

    @property
    def sizes(self) -> Array | None:
        """How much each cell counts in a mean, unless all count alike."""

    def place(self, patient: Patient, notes: list[str]) -> Placement:
        """A poor match is refused. Remarks on a good one are added to ``notes``."""


def model_anatomy(section: VoxelSection, mean: Patient | Wall) -> ModelAnatomy:
    if isinstance(mean, Wall):
        return _MeanWall(Unfolder.from_json(section.reading["surface"]), mean)
    if section.registration is None or section.gate is None or mean.ct is None:
        raise ValueError("it does not say how patients are registered")
    template = prepare_template(mean, section.registration)
    return _MeanCt(section, template, Gate.from_json(section.gate), mean.ct.grid)


@dataclass(frozen=True)
class _MeanWall:
    unfolder: Unfolder
    wall: Wall

    @property
    def names(self) -> list[str]:
        return self.unfolder.names

    @property
    def grid(self) -> Grid:
        return self.wall.grid

    @property
    def sizes(self) -> Array:
        return self.wall.sizes

    def place(self, patient: Patient, notes: list[str]) -> Placement:
        own = self.unfolder.wall(patient)
        return Unfolded.of(self.unfolder.organ, own, self.wall.grid, patient)


@dataclass(frozen=True)
class _MeanCt:
    section: VoxelSection
    template: Template
    gate: Gate
    grid: Grid
    sizes = None

    @property
    def names(self) -> list[str]:
        return list(self.template.patient.structures)

    def place(self, patient: Patient, notes: list[str]) -> Placement:
        anatomy = anatomy_of(patient, self.template.options)

        @cache
        def attempt(start: str) -> tuple[Deformation, dict[str, Any]]:
            found = register_checked(self.template, anatomy, start)
            # A mirrored study's mean CT has its heart on both sides.
            mirrored = None if self.section.mirrored else False
            return found.deformation, score_registration(found, mirrored=mirrored)

        deformation, scores = attempt(self.gate.best_start(lambda start: attempt(start)[1]))
        causes = self.gate.failures(scores)
        measured = {own.get("structure") for own in self.section.predictors.values()}
        needed = measured.union(self.section.excluded_structures)
        causes += [f"{name} is misplaced" for name in self.gate.misplaced(scores) if name in needed]
        if causes:
            raise DosevoxError(f"registration failed: {'; '.join(causes)}")
        notes += self.gate.remarks(scores)
        return Registered(deformation, self.grid)
