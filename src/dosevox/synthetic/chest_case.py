"""A lung cancer patient, whose outcomes follow the dose to a ball in the left lung."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.structures.structure import Structure
from dosevox.synthetic.beams import Plan
from dosevox.synthetic.case import Case
from dosevox.synthetic.shapes import Points, depth_in_ellipsoid, grid_points, split
from dosevox.synthetic.thorax import (
    PLANTED_CENTRE_MM,
    PLANTED_RADIUS_MM,
    Thorax,
    organ_depths,
    paint_ct,
)


@dataclass(frozen=True, eq=False)
class ChestCase(Case):
    build: Thorax

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "ChestCase":
        build = Thorax.draw(rng)
        left = rng.random() < 0.5
        across = (1 if left else -1) * rng.uniform(5, 30)
        target = np.array([across, *rng.uniform([-5, -35], [30, 15])])
        plan = Plan.draw(rng, build.from_drawn(target))
        return cls(plan, "left" if left else "right", int(rng.integers(2**32)), build)

    def scan_grid(self, spacing_mm: float) -> Grid:
        return self.build.scan_grid(spacing_mm)

    def anatomy(self, points: Points, spacing_mm: float) -> tuple[Array, dict[str, Array]]:
        drawn = self.build.to_drawn(points)
        depths = organ_depths(drawn)
        return paint_ct(drawn, depths, spacing_mm), depths

    def planted(self) -> Structure:
        centre = self.build.from_drawn(np.array(PLANTED_CENTRE_MM))
        grid = Grid.covering([centre - 2 * PLANTED_RADIUS_MM, centre + 2 * PLANTED_RADIUS_MM], 1.0)
        drawn = self.build.to_drawn(grid_points(grid))
        depth = depth_in_ellipsoid(drawn, PLANTED_CENTRE_MM, (PLANTED_RADIUS_MM,) * 3)
        return Structure.from_mask(Volume(depth >= 0, grid), name="planted")

    def planted_dose_gy(self) -> float:
        lattice = np.mgrid[-1:1:9j, -1:1:9j, -1:1:9j].reshape(3, -1).T
        ball = PLANTED_CENTRE_MM + PLANTED_RADIUS_MM * lattice[np.linalg.norm(lattice, axis=1) <= 1]
        return float(self.plan.dose_gy(split(self.build.from_drawn(ball))).mean())

    def study_sections(self, spacing_mm: float) -> dict[str, dict[str, Any]]:
        lungs = ["lung_left", "lung_right"]
        return {
            "registration": {"structures": [*lungs, "heart"], "spacing_mm": spacing_mm},
            "analysis": {"region": lungs},
        }
