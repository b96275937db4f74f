"""What pictures of a cohort's registration are drawn from. None shows one patient's CT."""

from typing import Any

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.registration.deformation import Deformation
from dosevox.registration.kernels.demons import reslice
from dosevox.registration.prepare.anatomy import Anatomy, carried, structures_of, voxelised
from dosevox.registration.prepare.template import Template

_PLANES = {"sagittal": 0, "coronal": 1, "axial": 2}


def registered_cts(patient: Anatomy, deformation: Deformation, grid: Grid) -> tuple[Array, Array]:
    """The CT on a template grid before and after the deformable step; NaN beyond the scan."""
    ct = patient.ct_at(float(grid.spacing_mm.min()))
    before = reslice(ct, carried(grid, deformation.matrix), beyond=np.nan)
    return before, deformation.warp(ct, grid=grid).array


def outline_centre(template: Template) -> Array:
    """The voxel, in LPS millimetres, whose three planes cut most widely through the organs."""
    organs = [organ.on(template.grid) >= 0.5 for organ in template.anatomy.organs.values()]
    index = []
    for axis in range(3):
        others = tuple({0, 1, 2} - {axis})
        areas = [np.count_nonzero(mask, axis=others) for mask in organs]
        index.append(np.argmax(sum(np.sqrt(area / max(area.max(), 1)) for area in areas)))
    return template.grid.to_world(index)


def outline_rows(
    template: Template, patient: Patient, deformation: Deformation
) -> list[dict[str, Any]]:
    """The points of a patient's warped outlines in the three planes through `outline_centre`."""
    from contourpy import contour_generator

    grid = template.grid
    centre = np.round(grid.to_index(outline_centre(template))).astype(int)
    rows: list[dict[str, Any]] = []
    for name, structure in structures_of(patient, tuple(template.scored)).items():
        shares = voxelised(structure, template.options.spacing_mm)
        for plane, axis in _PLANES.items():
            box = [slice(None)] * 3
            box[axis] = slice(centre[axis], centre[axis] + 1)
            cut = grid.crop(tuple(box))
            image = deformation.warp(shares, grid=cut, outside=0).array.squeeze(axis)
            for line, vertices in enumerate(contour_generator(z=image.T).lines(0.5)):
                points = cut.to_world(np.insert(np.asarray(vertices), axis, 0, axis=1))
                rows += [
                    {
                        "structure": name,
                        "plane": plane,
                        "line": line,
                        "x_mm": x,
                        "y_mm": y,
                        "z_mm": z,
                    }
                    for x, y, z in points.round(2).tolist()
                ]
    return rows
