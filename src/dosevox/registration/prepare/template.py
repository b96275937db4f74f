"""A patient, atlas or average, prepared to be the common anatomy of a cohort."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.geometry.distance import distance_map
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.registration.options import FIELD_MARGIN_MM, RegistrationOptions
from dosevox.registration.prepare.anatomy import (
    Organ,
    read_organ,
    registration_structures,
    structures_of,
)
from dosevox.registration.prepare.reference import (
    Reference,
    lattice,
    organ_bounds,
    prepare_reference,
    widened,
)
from dosevox.registration.prepare.scans import body_mask
from dosevox.structures.names import is_organ


@dataclass(frozen=True, eq=False)
class Template:
    """The common anatomy. It is never changed, so threads may share it.

    Attributes
    ----------
    patient
        Its source, without dose.
    ct
        On the template's grid, which is aligned with LPS and covers the field. NaN beyond the scan.
    field, body
        Masks of the registration structures dilated by 30 mm, and of the body with its lungs.
    masks
        Every structure of the source, by name.
    scored
        The organs that reach into the field, on which registrations are scored.
    """

    patient: Patient
    reference: Reference
    ct: Volume
    field: Array
    body: Array
    masks: Mapping[str, Array]
    scored: Mapping[str, Organ]

    @property
    def id(self) -> str:
        return self.patient.id

    @property
    def options(self) -> RegistrationOptions:
        return self.reference.options

    @property
    def grid(self) -> Grid:
        return self.ct.grid


def prepare_template(patient: Patient, options: RegistrationOptions) -> Template:
    """Do, once for a cohort, all of the work that depends on the template alone."""
    reference = prepare_reference(patient, options)
    anatomy, scan = reference.anatomy, reference.ct_grid
    bounds = widened(organ_bounds(anatomy), FIELD_MARGIN_MM)
    grid = lattice(np.clip(bounds, *scan.bounds_mm), scan, options.spacing_mm)
    structures = dict(patient.structures)
    masks = {name: structure.mask(grid) for name, structure in structures.items()}
    chosen = registration_structures(patient, options)
    union = np.any([structure.coverage(grid) > 0.25 for structure in chosen.values()], axis=0)
    field = distance_map(union, options.spacing_mm) <= FIELD_MARGIN_MM
    # The outline is found in whole slices, since the grid may cut through a lung.
    slab = scan.bounds_mm
    slab[:, 2] = grid.bounds_mm[:, 2]
    whole = lattice(slab, scan, options.spacing_mm)
    outline = body_mask(Volume(anatomy.ct_on(whole), whole))
    ct = anatomy.ct.resample(grid)
    organs = np.any([structure.mask(grid) for structure in chosen.values()], axis=0)
    body = (Volume(outline, whole).resample(grid, outside=0).array > 0.5) | organs
    others = [
        name
        for name, mask in masks.items()
        if is_organ(name) and structures[name] not in chosen.values() and (mask & field).any()
    ]
    scored = dict(anatomy.organs) | {
        name: read_organ(name, structure, patient, anatomy.ends_mm, options)
        for name, structure in structures_of(patient, tuple(others)).items()
    }
    source = replace(patient, dose=None, structures=structures)
    return Template(source, reference, ct, field, body, masks, scored)
