"""Contours that lie where the CT says that their organ is not."""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.registration.deformation import Deformation
from dosevox.registration.pairwise import register_anatomy
from dosevox.registration.prepare.anatomy import Anatomy, Organ
from dosevox.registration.prepare.image_pairs import shared_organs
from dosevox.registration.prepare.template import Template
from dosevox.registration.quality.comparison import Comparison

MISPLACED_MM = 17.5
"""A registration that an organ did not steer finds sound contours within about 15 mm."""

# A second look costs a registration, so it is kept for organs that are this far off after the
# affine, or around which the CTs agree less than this: outright, or as a share of the whole.
_SUSPECT_MM, _SUSPECT_SIMILARITY, _SUSPECT_SHARE = 8.0, 0.42, 0.86
# The affine follows a lone organ wherever it lies, so only the CTs' agreement can tell of it.
_SUSPECT_SIMILARITY_ALONE = 0.55
# A guide that leaves less than this share of the CTs' agreement has dragged them apart.
_DRAGGED_SHARE = 0.6
# How far off a guide must be, and how much better the CTs must then agree without it.
_PROOFS = ((MISPLACED_MM, -0.03), (15.0, 0.17))
_FACE_PERCENTILES = (10, 90)


def register_checked(template: Template, anatomy: Anatomy, start: str) -> Comparison:
    """Register a patient, and again without each registration structure that is misplaced."""
    best, looked_at = _compared(template, anatomy, start, ()), set[str]()
    while suspects := _suspects(best, looked_at):
        looked_at.add(name := suspects[0])
        without = _compared(template, anatomy, start, (*best.misplaced, name))
        fixed, moving = template.anatomy.organs[name], anatomy.organs[name]
        guided, free = best.similarity_near(fixed), without.similarity_near(fixed)
        apart_mm = np.linalg.norm(offset_mm(fixed, moving, without.deformation))
        if any(apart_mm >= least_mm and free - guided > gain for least_mm, gain in _PROOFS):
            best = without
        elif free > _SUSPECT_SIMILARITY and guided < _DRAGGED_SHARE * free:
            # A sound contour may only have led to a bad start.
            again = _compared(template, anatomy, without.deformation.matrix, best.misplaced)
            best = without if again.similarity_near(fixed) < _DRAGGED_SHARE * free else again
    return best


def _compared(
    template: Template, anatomy: Anatomy, start: str | Array, ignored: tuple[str, ...]
) -> Comparison:
    deformation = register_anatomy(template, anatomy, start, ignored=ignored)
    return Comparison(template, anatomy, deformation, ignored)


def _suspects(found: Comparison, looked_at: set[str]) -> list[str]:
    """The organs that deserve a second look, the farthest off first."""
    affine, apart = found.deformation.affine_only(), {}
    is_alone = len(list(shared_organs(found.template, found.anatomy))) == 1
    outright = _SUSPECT_SIMILARITY_ALONE if is_alone else _SUSPECT_SIMILARITY
    least = max(outright, _SUSPECT_SHARE * found.similarity)
    # Without guidance the CTs undo a wrong affine, and the organ is left lying apart.
    maps = [affine] if found.template.options.guide else [affine, found.deformation]
    for name in shared_organs(found.template, found.anatomy.without(looked_at)):
        fixed, moving = found.template.anatomy.organs[name], found.anatomy.organs[name]
        distance = max(float(np.linalg.norm(offset_mm(fixed, moving, each))) for each in maps)
        if distance >= _SUSPECT_MM or found.similarity_near(fixed) < least:
            apart[name] = distance
    return sorted(apart, key=lambda name: -apart[name])


def offset_mm(fixed: Organ, moving: Organ, deformation: Deformation) -> Array:
    """How far a patient's contour lies, as a whole, from where the template's organ is sent.

    Only what two opposite faces share counts, so an organ that is fuller or longer has no offset.
    """
    clouds = [deformation.transform_points(_inside(fixed)), _inside(moving)]
    clouds[0] = clouds[0][~np.isnan(clouds[0][:, 0])]
    open_ends = fixed.open_ends | moving.open_ends
    if len(clouds[0]) and open_ends.any():
        bottom = max(cloud[:, 2].min() for cloud in clouds) if open_ends[0] else -np.inf
        top = min(cloud[:, 2].max() for cloud in clouds) if open_ends[1] else np.inf
        clouds = [cloud[(cloud[:, 2] >= bottom) & (cloud[:, 2] <= top)] for cloud in clouds]
    if not all(map(len, clouds)):
        return np.zeros(3)
    expected, found = map(_faces, clouds)
    lower, upper = found - expected
    offset = np.clip(0, np.minimum(lower, upper), np.maximum(lower, upper))
    if open_ends.any():
        offset[2] = 0 if open_ends.all() else (upper if open_ends[0] else lower)[2]
    return offset


def _inside(organ: Organ) -> Array:
    points, shares, _ = organ.cloud
    return points[shares >= 0.5 * shares.max()]


def _faces(cloud: Array) -> Array:
    return np.sort(cloud, axis=0)[np.multiply(_FACE_PERCENTILES, len(cloud)) // 100]
