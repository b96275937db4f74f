"""Where a chest differs most from its mirror image: heart, aorta and bronchi."""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.registration.prepare.anatomy import Anatomy
from dosevox.registration.prepare.scans import body_mask

_SPACING_MM = 8.0
_LUNG_HU = -550.0
# More air than a head, a neck with the lungs' tips, or the bowel holds.
_LEAST_LUNGS_CC = 1200.0
_LEAST_EXTENT_MM = (170.0, 90.0, 110.0)
_SHARE_OF_LUNGS = (0.42, 0.88, 1.0)


def find_mediastinum(anatomy: Anatomy) -> Array | None:
    """The (lower, upper) corners of the middle of the lungs' box, or None if there are no lungs."""
    grid = Grid.covering(anatomy.ct.grid.bounds_mm, _SPACING_MM)
    hu = anatomy.ct_on(grid)
    lungs = grid.to_world(np.argwhere(body_mask(Volume(hu, grid)) & (hu < _LUNG_HU)))
    if len(lungs) * grid.voxel_cc < _LEAST_LUNGS_CC:
        return None
    bounds = np.percentile(lungs, [0.5, 99.5], axis=0)
    if ((extent := bounds[1] - bounds[0]) < _LEAST_EXTENT_MM).any():
        return None
    return bounds.mean(axis=0) + np.outer([-0.5, 0.5], extent * _SHARE_OF_LUNGS)
