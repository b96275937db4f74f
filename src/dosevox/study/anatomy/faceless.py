"""What stands in for a template's outline, which would show one patient's face."""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.smoothing import smooth_array
from dosevox.geometry.volume import Volume
from dosevox.registration.prepare.scans import body_mask

_WHOLE_SHARE = 0.7
_BLUR_MM = 15.0


def faceless(inside: Array, mean_ct: Volume, *, is_whole: bool = False) -> Array:
    """The mean CT's body between the outline's ends or, of a part or a shell, its blurred place."""
    body = body_mask(mean_ct) & inside.any(axis=(0, 1))
    if (
        not inside.any()
        or is_whole
        or np.count_nonzero(inside & body) >= _WHOLE_SHARE * np.count_nonzero(body)
    ):
        return body
    blurred = smooth_array(inside.astype(np.float32), mean_ct.grid.spacing_mm, fwhm_mm=_BLUR_MM)
    return body & (blurred > np.median(blurred[inside]) / 2)
