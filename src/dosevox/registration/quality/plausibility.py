"""Scores that need no contours: how the warped CT agrees, and how wild the field is."""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.registration.deformation import Deformation
from dosevox.registration.engines.affine import flipped_affines
from dosevox.registration.kernels.demons import reslice
from dosevox.registration.kernels.jacobians import determinants
from dosevox.registration.prepare.anatomy import Anatomy, carried
from dosevox.registration.prepare.contrast import correlation, local_contrast
from dosevox.registration.prepare.template import Template

_GAIN_OF_REFINING = 0.2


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
