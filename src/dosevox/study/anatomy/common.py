"""A cohort in one anatomy: who passed, what it looks like, and where it is analysed."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.registration.prepare.scans import body_mask
from dosevox.structures.names import is_body
from dosevox.study.anatomy.alignment import OutsideField
from dosevox.study.anatomy.faceless import faceless
from dosevox.study.anatomy.frame import Frame, grown, placed
from dosevox.study.anatomy.mean_ct import mean_cts
from dosevox.study.anatomy.registering import RegisteredCohort, register_cohort
from dosevox.study.anatomy.substructures import substructures
from dosevox.study.context import Run


@dataclass(frozen=True)
class CommonAnatomy:
    """All masks lie on ``grid``. ``voxels`` counts each structure whole, beyond the grid too."""

    registered: RegisteredCohort
    cts: dict[str, Volume]
    structures: dict[str, Array]
    voxels: dict[str, int]
    field: Array
    region: Array
    outlines: tuple[str, ...]
    substructures: tuple[str, ...]

    @property
    def grid(self) -> Grid:
        return self.registered.frame.grid


def common_anatomy(
    run: Run,
    frame: Frame,
    fields: Mapping[str, OutsideField] | None = None,
) -> CommonAnatomy:
    registered = register_cohort(run, frame, fields)
    grid, template = frame.grid, frame.template()
    cts = mean_cts(run, registered)
    structures, voxels = {}, {}
    # The mean CT's outline stands for the body, since the template's own shows one patient's face.
    parts = substructures(run, frame, cts["ct"])
    for name, structure in {**template.patient.structures, **parts}.items():
        structures[name] = inside = structure.mask(grid)
        if name in run.review.outlines:
            structures[name] = inside = faceless(inside, cts["ct"], is_whole=is_body(name))
        elif (whole := grown(grid, structure.bounds_mm)).shape != grid.shape:
            inside = structure.mask(whole)
        voxels[name] = int(np.count_nonzero(inside))
    if first := run.cohort.first:
        structures |= (given := first.structures)
        voxels |= {name: int(np.count_nonzero(mask)) for name, mask in given.items()}
        field = region = first.region
    else:
        field, names = placed(template.field, template.grid, grid), run.study.analysis.region
        named = [structures[name] for name in names or ()]
        region = np.logical_or.reduce(named) if named else field & body_mask(cts["ct"])
    if not region.any():
        raise DosevoxError(
            "The analysis region holds no voxel.",
            fix="Name larger structures as the region under [analysis], or lower spacing_mm.",
        )
    outlines = run.review.outlines
    return CommonAnatomy(registered, cts, structures, voxels, field, region, outlines, tuple(parts))
