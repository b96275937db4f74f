"""What stands in for a template's outline, which would show one patient's face."""

from collections.abc import Mapping

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.distance import distance_map
from dosevox.geometry.smoothing import smooth_array
from dosevox.geometry.volume import Volume
from dosevox.registration.prepare.scans import body_mask

_WHOLE_SHARE = 0.7
_BLUR_MM = 15.0
_AIR_HU, _LUNG_HU, _BONE_HU = -950.0, -400.0, 150.0
# Deeper down, no features of a face are left. Half of one is larger than this, a parotid smaller.
_DEPTH_MM, _LEAST_AREA_MM2 = 20.0, 10_000.0


def faceless(inside: Array, mean_ct: Volume, *, is_whole: bool = False) -> Array:
    """The mean CT's body between the outline's ends or, of a part or a shell, its blurred place."""
    body = body_mask(mean_ct) & inside.any(axis=(0, 1))
    if (
        not inside.any()
        or is_whole
        or np.count_nonzero(inside & body) >= _WHOLE_SHARE * np.count_nonzero(body)
    ):
        return body
    return body & _blurred(inside, mean_ct)


def veiled(masks: Mapping[str, Array], mean_ct: Volume) -> dict[str, Array]:
    """Blurred stand-ins for those masks that have a wide surface just under the skin, or over it.

    This covers an outline that was taken for an organ. A brain or a breast loses little by it.
    """
    from scipy import ndimage

    hu, spacing = mean_ct.array, mean_ct.grid.spacing_mm
    outside = ~body_mask(mean_ct) & (hu < _AIR_HU)
    shallow, face_mm2 = distance_map(outside, spacing) <= _DEPTH_MM, spacing.prod() ** (2 / 3)
    found = {}
    for name, inside in masks.items():
        if np.count_nonzero(inside & shallow) * face_mm2 < _LEAST_AREA_MM2:
            continue
        is_lung = np.mean(((hu < _LUNG_HU) & ~shallow)[inside]) > 0.5
        if is_lung or np.mean(hu[inside] > _BONE_HU) > 0.5:
            continue
        surface = inside & ~ndimage.binary_erosion(inside, border_value=1)
        if np.count_nonzero(surface & shallow) * face_mm2 >= _LEAST_AREA_MM2:
            found[name] = _blurred(inside, mean_ct)
    return found


def _blurred(inside: Array, mean_ct: Volume) -> Array:
    blurred = smooth_array(inside.astype(np.float32), mean_ct.grid.spacing_mm, fwhm_mm=_BLUR_MM)
    return blurred > np.median(blurred[inside]) / 2
