"""Register one patient to a template."""

from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.parallel import worker_count
from dosevox.registration.deformation import Deformation
from dosevox.registration.engines.affine import STARTS, find_affine
from dosevox.registration.engines.demons import run_demons
from dosevox.registration.kernels.pyramid import block_grid
from dosevox.registration.options import Engine, RegistrationOptions
from dosevox.registration.prepare.anatomy import Anatomy, anatomy_of
from dosevox.registration.prepare.image_pairs import shared_organs
from dosevox.registration.prepare.template import Template, prepare_template

__all__ = ["FIELD_STEP", "STARTS", "register", "register_anatomy", "register_patient"]

FIELD_STEP = 2.0**-7
"""Displacements are whole multiples of this share of a node's spacing, and so store compactly."""


def register(
    template: Patient,
    patient: Patient,
    *,
    structures: Iterable[str],
    guide: bool = RegistrationOptions.guide,
    spacing_mm: float = RegistrationOptions.spacing_mm,
    engine: Engine = RegistrationOptions.engine,
    open_ended: Iterable[str] | None = None,
    margin_mm: float = RegistrationOptions.margin_mm,
    n_jobs: int | None = None,
) -> Deformation:
    """Find the map from a template's anatomy to a patient's.

    Parameters
    ----------
    template, patient
        Each with a CT in HU, and at least one of the structures.
    structures
        They set the field and the affine, and guide the deformable step.
    guide
        If false, only CT intensities drive the deformable step.
    spacing_mm
        The voxel size of the finest level.
    engine
        ``"demons"`` or ``"elastix"``.
    open_ended
        Structures whose ends are a contouring habit. By default rectum, oesophagus and cord.
    margin_mm
        The CTs are compared at least this far around the structures.
    n_jobs
        Threads; by default all cores. The result does not depend on it.

    Returns
    -------
    Deformation
        Its ``warp`` brings the patient's dose onto the template's grid.

    Examples
    --------
    >>> dv.register(template, patient, structures=["lung_left", "lung_right"]).warp(patient.dose)
    """
    options = RegistrationOptions(structures, guide, spacing_mm, engine, open_ended, margin_mm)  # type: ignore[arg-type]
    return register_patient(prepare_template(template, options), patient, n_jobs=n_jobs)


def register_patient(
    template: Template, patient: Patient, *, start: str = STARTS[0], n_jobs: int | None = 1
) -> Deformation:
    """Register a patient to a prepared template, from one of `STARTS`."""
    if start not in STARTS:
        raise DosevoxError(f"There is no start '{start}'.", fix=f"Choose from {', '.join(STARTS)}.")
    return register_anatomy(template, anatomy_of(patient, template.options), start, n_jobs=n_jobs)


def register_anatomy(
    template: Template,
    anatomy: Anatomy,
    start: str | Array,
    *,
    ignored: Collection[str] = (),
    n_jobs: int | None = 1,
) -> Deformation:
    """`register_patient` for a prepared patient, whose ``ignored`` organs steer nothing.

    ``start`` may also be a finished affine.
    """
    workers, patient = worker_count(n_jobs), anatomy.patient
    assert patient.ct is not None
    if not shared_organs(template, anatomy):
        raise DosevoxError(
            f"The patient has {', '.join(anatomy.organs)} and the template has "
            f"{', '.join(template.anatomy.organs)}, so they share no registration structure.",
            patient=patient.id,
            fix="Choose a template that has all of the registration structures.",
        )
    matrix = find_affine(template, anatomy, start, ignored) if isinstance(start, str) else start
    trusted = anatomy.without(ignored)
    if template.options.engine == "elastix":
        from dosevox.registration.engines.elastix import run_elastix

        matrix, field = run_elastix(template, trusted, matrix)
    else:
        guides = shared_organs(template, trusted) if template.options.guide else []
        with ThreadPoolExecutor(workers) if workers > 1 else nullcontext() as pool:
            field = run_demons(template, trusted, matrix, guides, pool)
    field = np.rint(field / FIELD_STEP) * FIELD_STEP
    nodes = block_grid(template.levels[0].grid, 2)
    return Deformation.from_field(matrix, field, nodes, template.ct_grid, patient.ct.grid)
