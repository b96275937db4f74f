"""Whether a chest is flipped left to right, which its outline and lungs hardly show."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.registration.deformation import Deformation
from dosevox.registration.engines.affine import find_affine
from dosevox.registration.engines.demons import coarse_field
from dosevox.registration.kernels.pyramid import block_grid
from dosevox.registration.mirroring import mirror_volume
from dosevox.registration.prepare.anatomy import Anatomy
from dosevox.registration.prepare.contrast import correlation, local_contrast
from dosevox.registration.prepare.scans import TISSUE_HU
from dosevox.registration.prepare.template import Template
from dosevox.registration.quality.comparison import Comparison
from dosevox.structures.names import find_twin

# No flipped mediastinum is made to agree this well, so the costly test is spared.
_SURELY_UNFLIPPED = 0.85


def mirror_gain(found: Comparison, *, mirrored: bool) -> float:
    """How much better a chest's mediastinum fits the template's if it is flipped left to right.

    It is 0 for other parts of the body, which are nearly symmetric. ``mirrored`` says that the
    patient is meant to be the template's mirror image.
    """
    template, patient = found.template, found.anatomy
    box, level = template.mediastinum_mm, template.levels[-1]
    if box is None or not (part := level.grid.box_around(box)):
        return 0.0
    if np.isnan(level.contrast[part]).mean() > 0.5:
        return 0.0
    if not mirrored and found.similarity_in(box) >= _SURELY_UNFLIPPED:
        return 0.0
    twins = [find_twin(name, patient.organs) or name for name in found.misplaced]
    plain = _agreement(template, patient, box, found.misplaced)
    flipped = _agreement(template, _mirror_image(patient), box, twins)
    return plain - flipped if mirrored else flipped - plain


def _mirror_image(patient: Anatomy) -> Anatomy:
    organs = {
        find_twin(name, patient.organs) or name: replace(
            organ,
            shares=mirror_volume(organ.shares),
            bounds_mm=np.sort(organ.bounds_mm * [-1, 1, 1], axis=0),
        )
        for name, organ in patient.organs.items()
    }
    return Anatomy(patient.patient, mirror_volume(patient.ct), patient.ends_mm, organs)


def _agreement(template: Template, patient: Anatomy, box: Array, ignored: Collection[str]) -> float:
    """After a coarse registration, which evens out the lungs and cannot move the aorta across."""
    matrix, nodes = find_affine(template, patient, "masks", ignored), template.levels[-1].grid
    field = coarse_field(template, patient, matrix, [])
    coarse = Deformation.from_field(matrix, field, block_grid(nodes, 2), nodes, nodes)
    whole = template.texture.grid
    grid = whole.crop(whole.box_around(box) or ())
    x, y, z = (max(size // 2, 1) * 2 for size in grid.shape)
    grid = Grid((x, y, z), grid.affine)
    own = template.anatomy.ct_on(grid)
    other = coarse.warp(patient.ct_at(float(grid.spacing_mm[0])), grid=grid).array
    tissue = local_contrast(own, with_air=False)
    tissue[own < TISSUE_HU] = np.nan
    in_tissue = correlation(tissue, local_contrast(other, with_air=False))
    return (correlation(local_contrast(own), local_contrast(other)) + in_tissue) / 2
