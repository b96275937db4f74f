"""Beam-like dose: a few fields that cross at a target."""

from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.synthetic.shapes import Points

_BEAMS = 7
_MARGIN_MM = 8.0
_PENUMBRA_MM = 5.0
_ATTENUATION_PER_MM = 0.003
_SCATTER_SHARE = 0.06
_SCATTER_RANGE_MM = 90.0


@dataclass(frozen=True, eq=False)
class Plan:
    """Round fields from several directions, whose doses add up to the prescription."""

    target_mm: Array
    target_radius_mm: float
    directions: Array
    beam_doses_gy: Array

    @classmethod
    def draw(cls, rng: np.random.Generator, target_mm: Array) -> "Plan":
        """A random plan of 60 Gy."""
        gantry = rng.uniform(0, 2 * np.pi, _BEAMS)
        tilt = rng.uniform(-0.6, 0.6, _BEAMS)
        directions = [np.sin(gantry) * np.cos(tilt), np.cos(gantry) * np.cos(tilt), np.sin(tilt)]
        return cls(
            target_mm,
            float(rng.uniform(20, 30)),
            np.transpose(directions),
            60 * rng.dirichlet(np.full(_BEAMS, 8.0)),
        )

    def dose_gy(self, points: Points) -> Array:
        x, y, z = (p - centre for p, centre in zip(points, self.target_mm.tolist(), strict=True))
        squared = x * x + y * y + z * z
        scatter_gy = _SCATTER_SHARE * float(self.beam_doses_gy.sum())
        dose = scatter_gy * np.exp(-np.sqrt(squared) / _SCATTER_RANGE_MM)
        beams = zip(self.directions.tolist(), self.beam_doses_gy.tolist(), strict=True)
        for (dx, dy, dz), beam_gy in beams:
            depth = dx * x + dy * y + dz * z
            off_axis = np.sqrt(np.maximum(squared - depth * depth, 0))
            edge = np.tanh((self.target_radius_mm + _MARGIN_MM - off_axis) / (2 * _PENUMBRA_MM))
            dose += (
                (1 - _SCATTER_SHARE)
                * beam_gy
                / 2
                * (1 + edge)
                * np.exp(-_ATTENUATION_PER_MM * depth)
            )
        return dose
