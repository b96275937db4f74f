"""A patient, atlas or average, prepared to be the common anatomy of a cohort."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.geometry.distance import distance_map
from dosevox.geometry.grid import Grid
from dosevox.registration.options import MOST_ORGANS, RegistrationOptions
from dosevox.registration.prepare.anatomy import (
    Anatomy,
    Organ,
    anatomy_of,
    read_organ,
    registration_structures,
    structures_of,
)
from dosevox.registration.prepare.chest import find_mediastinum
from dosevox.registration.prepare.levels import (
    Level,
    contrast_levels,
    lattice,
    texture_level,
    widened,
)
from dosevox.structures.names import is_organ
from dosevox.structures.structure import Structure

_SCORED_OF_MANY = 6


@dataclass(frozen=True, eq=False)
class Template:
    """What every registration to one anatomy shares. It never changes, so threads may share it.

    ``levels`` run from fine to coarse. ``measured`` names the organs whose own dose is used.
    """

    options: RegistrationOptions
    anatomy: Anatomy
    ct_grid: Grid
    levels: tuple[Level, ...]
    measured: tuple[str, ...] = ()

    @property
    def patient(self) -> Patient:
        """Its source, without dose."""
        return self.anatomy.patient

    @cached
    def mediastinum_mm(self) -> Array | None:
        """The box between the lungs, if this is a chest."""
        return find_mediastinum(self.anatomy)

    @cached
    def texture(self) -> Level:
        """The image by which a registration is judged."""
        return texture_level(self.anatomy, self.levels)

    @cached
    def grid(self) -> Grid:
        """The grid that covers the field, aligned with LPS."""
        bounds, scan = widened(self.anatomy.bounds_mm, self.options.margin_mm), self.ct_grid
        return lattice(np.clip(bounds, *scan.bounds_mm), scan, self.options.spacing_mm)

    @cached
    def field(self) -> Array:
        """The registration structures and their margin, as a mask."""
        chosen = registration_structures(self.patient, self.options).values()
        union = np.any([structure.coverage(self.grid) > 0.25 for structure in chosen], axis=0)
        return distance_map(union, self.options.spacing_mm) <= self.options.margin_mm

    @cached
    def scored(self) -> Mapping[str, Organ]:
        """The organs that reach into the field, on which registrations are scored.

        Of very many, a few large ones judge as well, and fail fewer sound patients by chance.
        """
        chosen = registration_structures(self.patient, self.options).values()
        sizes = {
            name: size
            for name, structure in self.patient.structures.items()
            if is_organ(name) and structure not in chosen
            if (size := self._voxels_in_field(structure))
        }
        others = tuple(sizes)
        if len(others) > MOST_ORGANS:
            largest = sorted(sizes, key=lambda name: (-sizes[name], name))[:_SCORED_OF_MANY]
            others = tuple(name for name in sizes if name in (*largest, *self.measured))
        return dict(self.anatomy.organs) | {
            name: read_organ(name, structure, self.patient, self.anatomy.ends_mm, self.options)
            for name, structure in structures_of(self.patient, others).items()
        }

    def _voxels_in_field(self, structure: Structure) -> int:
        box = structure.volume_cc and self.grid.box_around(
            structure.bounds_mm, border_mm=self.options.spacing_mm
        )
        return int((structure.mask(self.grid.crop(box)) & self.field[box]).sum()) if box else 0


def prepare_template(
    patient: Patient, options: RegistrationOptions, measured: tuple[str, ...] = ()
) -> Template:
    """Do, once for a cohort, the work that depends on the template alone."""
    anatomy = anatomy_of(replace(patient, dose=None), options)
    assert patient.ct is not None
    levels = contrast_levels(anatomy, options)
    return Template(options, anatomy, patient.ct.grid, levels, measured)
