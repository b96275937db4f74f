"""Scores that need no contours: how the warped CT agrees, and how wild the field is."""

from dataclasses import replace

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.registration.deformation import Deformation
from dosevox.registration.engines.affine import STARTS, find_affine, flipped_affines
from dosevox.registration.engines.demons import coarse_field
from dosevox.registration.kernels.demons import reslice
from dosevox.registration.kernels.jacobians import determinants
from dosevox.registration.kernels.pyramid import block_grid
from dosevox.registration.mirroring import mirror_patient
from dosevox.registration.prepare.anatomy import Anatomy, anatomy_of, carried
from dosevox.registration.prepare.contrast import correlation, local_contrast
from dosevox.registration.prepare.image_pairs import ct_term, shared_organs
from dosevox.registration.prepare.scans import TISSUE_HU
from dosevox.registration.prepare.template import Template

_GAIN_OF_REFINING = 0.2
# A chest that loses this much by a rough flip needs no closer look.
_SURELY_UNFLIPPED = -0.08


def field_scores(template: Template, deformation: Deformation) -> dict[str, float]:
    """Within the field: the share that folds, the SD of the log Jacobian, and the size ratio."""
    nodes = deformation.field_grid
    box = nodes.box_around(template.grid.bounds_mm, nodes.spacing_mm.max()) or (slice(None),) * 3
    least, mean = determinants(deformation.field[:, *box])
    cells = carried(Grid.aligned(least.shape, 1, 0.5), nodes.crop(box).affine)
    inside = (
        reslice(Volume(template.field.astype(np.float32), template.grid), cells, beyond=np.nan)
        >= 0.5
    )
    if not inside.any():
        inside = np.ones(least.shape, bool)
    scale = float(np.linalg.det(deformation.matrix))
    volumes = mean[inside].astype(float) * scale
    logs = np.log(volumes[volumes > 0])
    return {
        "folded_share": float(np.mean(least[inside] * scale <= 0)),
        "log_jacobian_sd": float(logs.std()) if logs.size else 0.0,
        "volume_ratio": float(volumes.mean()),
    }


def orientation_scores(template: Template, patient: Anatomy, matrix: Array) -> dict[str, float]:
    """How the coarse CTs agree under the affine, and how much better if the patient is flipped.

    The deformable step can make a flipped chest look well registered, so it is left out here.
    """
    level = template.levels[-1]
    source = patient.ct_at(float(level.grid.spacing_mm[0]))

    def agreement(own: Array) -> float:
        hu = reslice(source, carried(level.grid, own), beyond=np.nan)
        return correlation(level.contrast, local_contrast(hu))

    plain, *flipped = map(agreement, flipped_affines(template, patient, matrix))
    refined = agreement(matrix)
    # Odd contours spoil all three rough maps, and then their differences are only noise.
    to_beat = max(plain, refined - _GAIN_OF_REFINING)
    gains = {f"flip_gain_{axis}": own - to_beat for axis, own in zip("yz", flipped, strict=True)}
    return {"affine_similarity": refined, **gains}


def mirror_gain(template: Template, patient: Anatomy, *, mirrored: bool) -> float:
    """How much better a chest's mediastinum fits the template's if it is flipped left to right.

    It is 0 for other parts of the body, which are nearly symmetric. ``mirrored`` says that the
    patient is meant to be the template's mirror image.
    """
    box, sign = template.mediastinum_mm, -1 if mirrored else 1
    if box is None:
        return 0.0
    level = template.levels[-1]
    if not (part := level.grid.box_around(box)) or np.isnan(level.contrast[part]).mean() > 0.5:
        return 0.0
    rough = find_affine(template, patient, "masks_only")
    turned = rough @ Grid.aligned((1, 1, 1), [-1, 1, 1], [box[:, 0].sum(), 0, 0]).affine
    plain, flipped = (
        correlation(level.contrast[part], ct_term(level, patient, own).moving[part])
        for own in (rough, turned)
    )
    if (gain := sign * (flipped - plain)) < _SURELY_UNFLIPPED:
        return gain
    image = anatomy_of(mirror_patient(replace(patient.patient, dose=None)), template.options)
    if not shared_organs(template, image):  # Its organs are all of one side.
        return 0.0
    plain, flipped = (_mediastinum_agreement(template, own, box) for own in (patient, image))
    return sign * (flipped - plain)


def _mediastinum_agreement(template: Template, patient: Anatomy, box: Array) -> float:
    """After a coarse registration, which evens out the lungs and cannot move the aorta across."""
    matrix, level = find_affine(template, patient, STARTS[0]), template.texture
    field, nodes = coarse_field(template, patient, matrix, []), template.levels[-1].grid
    coarse = Deformation.from_field(matrix, field, block_grid(nodes, 2), nodes, nodes)
    grid = level.grid.crop(level.grid.box_around(box) or ())
    grid = Grid(tuple(max(size // 2, 1) * 2 for size in grid.shape), grid.affine)  # type: ignore[arg-type]
    own = template.anatomy.ct_on(grid)
    other = coarse.warp(patient.ct_at(float(grid.spacing_mm[0])), grid=grid).array
    tissue = local_contrast(own, with_air=False)
    tissue[own < TISSUE_HU] = np.nan
    in_tissue = correlation(tissue, local_contrast(other, with_air=False))
    return (correlation(local_contrast(own), local_contrast(other)) + in_tissue) / 2
