"""What a synthetic cohort needs of each patient, whatever the site."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.structures.structure import Structure
from dosevox.synthetic.beams import Plan
from dosevox.synthetic.shapes import Points, depth_in_ellipsoid, grid_points

_NOISE_HU = 8.0


@dataclass(frozen=True, eq=False)
class Case(ABC):
    """All that one patient's images are made from. ``side`` is the target's."""

    plan: Plan
    side: str
    noise_seed: int

    @abstractmethod
    def scan_grid(self, spacing_mm: float) -> Grid: ...

    @abstractmethod
    def anatomy(self, points: Points, spacing_mm: float) -> tuple[Array, dict[str, Array]]:
        """The CT, and how deep each point lies in each organ."""

    @abstractmethod
    def planted(self) -> Structure:
        """The tissue whose dose drives the outcomes."""

    @abstractmethod
    def planted_dose_gy(self) -> float: ...

    @abstractmethod
    def study_sections(self, spacing_mm: float) -> Mapping[str, dict[str, Any]]:
        """The settings that a study of this site needs."""

    def images(self, spacing_mm: float) -> tuple[Volume, Volume, dict[str, Volume]]:
        """The CT, the dose and the masks."""
        grid, plan = self.scan_grid(spacing_mm), self.plan
        points = grid_points(grid)
        ct, depths = self.anatomy(points, spacing_mm)
        noise = np.random.default_rng(self.noise_seed).standard_normal(grid.shape, np.float32)
        ct = np.rint(ct + _NOISE_HU * noise * (ct > -999))
        depths["ptv"] = depth_in_ellipsoid(
            points, tuple(plan.target_mm.tolist()), (plan.target_radius_mm,) * 3
        )
        # A thin organ must not slip between coarse voxels.
        masks = {
            name: Volume(depth >= min(0, depth.max() - spacing_mm / 2), grid)
            for name, depth in depths.items()
        }
        return Volume(ct, grid), Volume(np.round(plan.dose_gy(points), 2), grid), masks
