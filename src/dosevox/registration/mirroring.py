"""Mirror a patient from left to right. Only geometry changes, so doing it twice undoes it."""

from dataclasses import replace

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.structures.names import find_twin, twin_name
from dosevox.structures.structure import BlockStructure, MaskStructure, Structure

_MIRROR = np.diag([-1.0, 1.0, 1.0, 1.0])
_CONTOUR_STEP_MM = 0.25


def mirror_grid(grid: Grid) -> Grid:
    return Grid(grid.shape, _MIRROR @ grid.affine)


def mirror_volume(volume: Volume) -> Volume:
    """The same voxels, placed at -x."""
    return Volume(volume.array, mirror_grid(volume.grid))


def mirror_structure(structure: Structure, *, name: str | None = None) -> Structure:
    name = structure.name if name is None else name
    if isinstance(structure, MaskStructure):
        return Structure.from_mask(mirror_volume(structure.voxels), name=name)
    blocks = structure.blocks(_CONTOUR_STEP_MM)
    return BlockStructure(replace(blocks, frame=_MIRROR @ blocks.frame), name)


def mirror_patient(patient: Patient) -> Patient:
    """The patient's mirror image, in which left and right structures have swapped names.

    Parameters
    ----------
    patient
        The patient to mirror, who is left unchanged.

    Returns
    -------
    Patient
        With the CT, the dose and all structures flipped.

    Examples
    --------
    >>> dv.mirror_patient(dv.read_patient("demo/patients/P001"))
    """
    names = list(patient.structures)
    swapped = {name: find_twin(name, names) or twin_name(name) or name for name in names}
    return replace(
        patient,
        ct=patient.ct and mirror_volume(patient.ct),
        dose=patient.dose and mirror_volume(patient.dose),
        structures={
            new: mirror_structure(patient.structures[old], name=new) for old, new in swapped.items()
        },
    )
