"""What pictures of a cohort's registration are drawn from."""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.registration.deformation import Deformation
from dosevox.registration.kernels.demons import reslice
from dosevox.registration.prepare.anatomy import Anatomy, carried
from dosevox.registration.prepare.template import Template
from dosevox.registration.quality.comparison import Comparison
from dosevox.results import views
from dosevox.structures.names import is_body


def registered_cts(patient: Anatomy, deformation: Deformation, grid: Grid) -> tuple[Array, Array]:
    """The CT on a template grid before and after the deformable step; NaN beyond the scan."""
    ct = patient.ct_at(float(grid.spacing_mm.min()))
    before = reslice(ct, carried(grid, deformation.matrix), beyond=np.nan)
    return before, deformation.warp(ct, grid=grid).array


def outline_centre(template: Template) -> Array:
    """The voxel, in LPS millimetres, whose three planes cut most widely through the organs."""
    organs = [organ.on(template.grid) >= 0.5 for organ in template.anatomy.organs.values()]
    return template.grid.to_world(views.widest_cuts(organs))


def patient_view(found: Comparison, dose: Array, grid: Grid, centre_mm: Array) -> views.View:
    """The warped CT, dose and outlines in three planes. ``dose`` is already on the grid."""
    voxel = np.rint(grid.to_index(centre_mm)).astype(int)
    ct, planes = found.anatomy.ct_at(float(grid.spacing_mm.min())), []
    for *_, axis in views.PLANES.values():
        box = [slice(None)] * 3
        box[axis] = slice(voxel[axis], voxel[axis] + 1)
        planes.append(found.deformation.warp(ct, grid=grid.crop(tuple(box))).array.squeeze(axis))
    outlines = (
        outline
        for pair in found.pairs
        if pair.step == "after" and not is_body(pair.name)
        for outline in views.outlines_of(pair.name, pair.moving, pair.grid, centre_mm)
    )
    return views.make_view(planes, views.cuts(dose, voxel.tolist()), outlines)
