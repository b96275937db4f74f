"""The dose that reaches all the way round a tubular organ, level by level."""

import math
from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.dose.metrics import at_least
from dosevox.geometry.resampling import values_at
from dosevox.geometry.volume import Volume
from dosevox.structures.structure import Structure

_STEP_MM = 0.5
_SPOKES = 72


@dataclass(frozen=True, eq=False)
class Rings:
    """The lowest dose of each ring whose dose is wholly known, and the length it stands for."""

    lowest_gy: Array
    lengths_mm: Array

    @classmethod
    def of(cls, doses_gy: Array, lengths_mm: Array) -> "Rings":
        lowest = doses_gy.min(axis=1).astype(np.float64)
        return cls(lowest[~np.isnan(lowest)], lengths_mm[~np.isnan(lowest)])

    def highest_gy(self) -> float:
        return float(self.lowest_gy.max()) if len(self.lowest_gy) else math.nan

    def length_mm(self, dose_gy: float) -> float:
        enclosed = self.lowest_gy >= at_least(dose_gy)
        return float(self.lengths_mm[enclosed].sum()) if len(enclosed) else math.nan


def wall_doses(dose: Volume, points_mm: Array) -> Array:
    """The dose at a sheet of points; NaN where it, or the point, is unknown."""
    return values_at(dose.array, dose.grid, points_mm.reshape(-1, 3)).reshape(points_mm.shape[:2])


def axial_rings(dose: Volume, structure: Structure) -> Rings:
    """Thin axial levels of the outer wall. Any shape will do: skipped levels are left out."""
    from dosevox.structures.walls.rays import axial_cuts, reach_mm
    from dosevox.structures.walls.solid import Solid

    solid = Solid.of(structure)
    bottom, top = solid.heights_mm
    edges = np.linspace(bottom, top, math.ceil((top - bottom) / _STEP_MM - 1e-3) + 1)
    cuts = axial_cuts(solid, (edges[1:] + edges[:-1]) / 2)
    spokes = cuts.spokes(_SPOKES)
    radii = reach_mm(solid, cuts.centres, spokes, outermost=True)
    drawn = solid.shares_at(cuts.centres) >= 0.5
    points = cuts.centres[:, None] + spokes * radii[..., None]
    return Rings.of(wall_doses(dose, points[drawn]), np.diff(edges)[drawn])
