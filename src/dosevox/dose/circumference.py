"""The dose that reaches all the way round a tubular organ, level by level."""

import math

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.geometry.resampling import values_at
from dosevox.geometry.volume import Volume
from dosevox.structures.outlines import signed_area, trace
from dosevox.structures.rasteriser import block_coverage
from dosevox.structures.structure import Structure

_STEP_MM = 0.5
_MOST_PIXELS = 200


def ring_doses(dose: Volume, structure: Structure) -> tuple[Array, float]:
    """The lowest dose on the outer outline in each thin axial level, and the levels' thickness.

    Levels that the structure skips are left out. A level is NaN if part of its dose is unknown.
    """
    if not structure.volume_cc:
        return np.empty(0), _STEP_MM
    lower, upper = bounds = structure.bounds_mm
    size = upper - lower
    pixel = max(_STEP_MM, size[:2].max() / _MOST_PIXELS)
    thickness = size[2] / math.ceil(size[2] / _STEP_MM - 1e-3)
    grid = Grid.covering(bounds, np.array([pixel, pixel, thickness + 1e-9]))
    shares = block_coverage(structure.blocks(pixel / 2), grid)
    rings = []
    for level in range(grid.shape[2]):
        if outer := [loop for loop in trace(shares[:, :, level]) if signed_area(loop) > 0]:
            ring = np.concatenate(outer)
            rings.append(grid.to_world(np.column_stack([ring, np.full(len(ring), level)])))
    if not rings:
        return np.empty(0), thickness
    starts = np.cumsum([0, *map(len, rings[:-1])])
    doses = values_at(dose.array, dose.grid, np.concatenate(rings))
    return np.minimum.reduceat(doses, starts), thickness
