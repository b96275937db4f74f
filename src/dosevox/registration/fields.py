"""Deformations from displacement fields, ours or made elsewhere."""

from os import PathLike

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid
from dosevox.registration.deformation import Deformation
from dosevox.registration.field_files import read_field
from dosevox.registration.kernels import mapping
from dosevox.registration.prepare.anatomy import carried

_SAMPLES_PER_AXIS = 24


def load_deformation(
    path: str | PathLike[str], *, template: Patient | None = None, patient: Patient | None = None
) -> Deformation:
    """Read an ITK displacement field, in which template point + displacement = patient point.

    The field must hold the whole map, affine included. Beyond its grid, the map is unknown.

    Parameters
    ----------
    path
        The field's image file.
    template, patient
        Their CTs' grids become those of ``warp`` and ``unwarp``. Without them, these are the
        field's own grid, and the box into which that is sent.

    Returns
    -------
    Deformation
        Its ``warp`` brings the patient's images onto the template.

    Examples
    --------
    >>> dv.load_deformation("P002.nii.gz", template=template, patient=patient).warp(patient.dose)
    """
    vectors, grid = read_field(path)
    steps = np.maximum(np.array(grid.shape) // _SAMPLES_PER_AXIS, 1)
    box = tuple(slice(None, None, step) for step in steps)
    sampled = grid.crop(box)
    source = sampled.to_world(np.indices(sampled.shape).reshape(3, -1).T)
    target = source + vectors[(slice(None), *box)].reshape(3, -1).T
    matrix = np.eye(4)
    matrix[:3] = np.linalg.lstsq(np.column_stack([source, np.ones(len(source))]), target)[0].T
    if np.linalg.det(matrix) < 1e-3:
        raise DosevoxError(
            "This field mirrors or flattens the anatomy as a whole.",
            file=path,
            patient=patient.id if patient else "",
            fix="Save displacements, not positions, in millimetres along the LPS axes.",
        )
    # What the affine leaves over, in voxels of the field, replaces the vectors plane by plane.
    to_voxels = np.linalg.inv(matrix @ grid.affine)
    indices = np.moveaxis(np.indices((1, *grid.shape[1:]), float), 0, -1).reshape(-1, 3)
    for i in range(grid.shape[0]):
        indices[:, 0] = i
        points = np.ascontiguousarray(grid.to_world(indices) + vectors[:, i].reshape(3, -1).T)
        mapping.transform(to_voxels, points)
        vectors[:, i] = (points - indices).T.reshape(3, *grid.shape[1:])
    landing = Grid.covering(carried(grid, matrix).bounds_mm, grid.spacing_mm.min())
    template_grid = template.ct.grid if template and template.ct else grid
    patient_grid = patient.ct.grid if patient and patient.ct else landing
    return Deformation(matrix, vectors, grid, np.inf, template_grid, patient_grid)
