"""An unbiased group average: the cohort's mean image, in the cohort's mean shape."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.registration.deformation import Deformation
from dosevox.registration.kernels.jacobians import unfold
from dosevox.registration.pairwise import register_patient
from dosevox.registration.prepare.anatomy import carried, structures_of
from dosevox.registration.prepare.coarsening import read_scan
from dosevox.registration.prepare.template import Template
from dosevox.structures.structure import Structure

AVERAGE_ROUNDS = 2
AVERAGE_ID = "average"


@dataclass(frozen=True, eq=False)
class AverageShare:
    """One patient in the present template's anatomy, and how their shape differs from it."""

    ct: Array
    structures: Mapping[str, Structure]
    deformation: Deformation


def average_share(template: Template, patient: Patient) -> AverageShare:
    """Register one patient for a round of averaging."""
    grid = template.levels[0].grid
    deformation = register_patient(template, patient)
    ct = deformation.warp(read_scan(patient, template.options.spacing_mm).ct, grid=grid)
    structures = {
        name: Structure.from_mask(deformation.warp_structure(structure, grid=grid), name=name)
        for name, structure in structures_of(patient, tuple(template.patient.structures)).items()
    }
    return AverageShare(ct.array, structures, deformation)


def average_patient(template: Template, shares: Iterable[AverageShare]) -> Patient:
    """The next round's template. The mean of the maps is undone, which removes the start's bias."""
    grid = template.levels[0].grid
    total, scanned = np.zeros(grid.shape), np.zeros(grid.shape, np.int32)
    coverage: dict[str, Array] = {}
    contoured: dict[str, int] = {}
    stretches, fields, last = [], np.zeros(1), None
    for share in shares:
        total += np.nan_to_num(share.ct)
        scanned += ~np.isnan(share.ct)
        for name, structure in share.structures.items():
            coverage[name] = coverage.get(name, 0) + structure.coverage(grid)
            contoured[name] = contoured.get(name, 0) + 1
        last = share.deformation
        # A patient's position on the couch is no part of their shape, so rotation is left out.
        _, sizes, axes = np.linalg.svd(last.matrix[:3, :3])
        stretches.append((axes.T * sizes) @ axes)
        fields = fields + last.field
    if last is None:
        raise DosevoxError("There are no patients to average.", fix="Check the cohort's folder.")
    matrix, centre = np.eye(4), template.anatomy.bounds_mm.mean(axis=0)
    matrix[:3, :3] = np.mean(stretches, axis=0)
    matrix[:3, 3] = centre - matrix[:3, :3] @ centre
    field = unfold((fields / len(stretches)).astype(np.float32))
    unbiased = Grid.covering(carried(grid, matrix).bounds_mm, template.options.spacing_mm)
    to_mean_shape = Deformation.from_field(matrix, field, last.field_grid, grid, unbiased)
    # Where few patients were scanned, the mean would be one person's picture.
    mean = np.where(2 * scanned > len(stretches), total / np.maximum(scanned, 1), np.nan)
    structures = {}
    for name, summed in coverage.items():
        moved = to_mean_shape.unwarp(Volume(summed / contoured[name], grid), outside=0).array
        if (mask := moved >= 0.5).any():
            structures[name] = Structure.from_mask(Volume(mask, unbiased), name=name)
    return Patient(AVERAGE_ID, to_mean_shape.unwarp(Volume(mean, grid)), None, structures)
