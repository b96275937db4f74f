"""A prostate cancer patient, whose outcomes follow the dose to a patch of the rectal wall."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.structures.structure import Structure
from dosevox.synthetic.beams import Plan
from dosevox.synthetic.case import Case
from dosevox.synthetic.shapes import Points, depth_in_ellipsoid, grid_points, paint

_SCAN_MM = np.array([[-140.0, -95, -75], [140, 95, 100]])
_PATCH_HEIGHTS_MM = (-4.0, 16.0)
_PATCH_HALF_ANGLE = np.radians(35)
_WALL_MM = 3.0


@dataclass(frozen=True, eq=False)
class Rectum:
    """A tube behind the prostate, whose centre is the origin. Only ``ends_mm`` is contoured."""

    radius_mm: float
    filling_mm: float
    filled_at_mm: float
    bend_mm: float
    sway_mm: float
    ends_mm: tuple[float, float]

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Rectum":
        shape = rng.uniform([10, 0, 0, 4, -8], [14, 8, 40, 22, 8]).tolist()
        ends = rng.uniform([-55, 45], [-35, 85]).tolist()
        return cls(shape[0], shape[1], shape[2], shape[3], shape[4], (ends[0], ends[1]))

    def section(self, z: Array) -> tuple[Array, Array, Array]:
        """The x and y of its axis, and its radius, at these heights."""
        radius = self.radius_mm + self.filling_mm * np.exp(-(((z - self.filled_at_mm) / 25) ** 2))
        behind = 24 + self.radius_mm + self.filling_mm / 2 + self.bend_mm * np.sin(z / 45)
        return self.sway_mm * np.sin(z / 35), behind, radius

    def depth(self, points: Points) -> Array:
        x, y, radius = self.section(points[2])
        return radius - np.hypot(points[0] - x, points[1] - y)


@dataclass(frozen=True, eq=False)
class PelvisCase(Case):
    """``patch_angle`` is in radians around the rectum, from posterior through the left."""

    rectum: Rectum
    prostate_mm: float
    bladder_mm: float
    patch_angle: float

    @classmethod
    def draw(cls, rng: np.random.Generator, patch_degrees: float) -> "PelvisCase":
        rectum, prostate, bladder = Rectum.draw(rng), rng.uniform(16, 22), rng.uniform(24, 40)
        plan = replace(Plan.draw(rng, rng.uniform(-4, 4, 3)), target_radius_mm=prostate + 7)
        side = "left" if plan.target_mm[0] > 0 else "right"
        noise_seed = int(rng.integers(2**32))
        return cls(plan, side, noise_seed, rectum, prostate, bladder, np.radians(patch_degrees))

    def scan_grid(self, spacing_mm: float) -> Grid:
        return Grid.covering(_SCAN_MM, spacing_mm)

    def anatomy(self, points: Points, spacing_mm: float) -> tuple[Array, dict[str, Array]]:
        z, (bottom, top), filled = points[2], self.rectum.ends_mm, self.bladder_mm
        bowel = self.rectum.depth(points)
        bladder_centre = (0, -0.6 * filled, self.prostate_mm + 0.8 * filled)
        bladder_radii = (1.15 * filled, filled, 0.85 * filled)
        depths = {
            "prostate": depth_in_ellipsoid(points, (0, 0, 0), (self.prostate_mm,) * 3),
            "bladder": depth_in_ellipsoid(points, bladder_centre, bladder_radii),
            "rectum": np.minimum(bowel, np.minimum(z - bottom, top - z)),
            "femoral_head_left": depth_in_ellipsoid(points, (85, 0, 15), (23, 23, 23)),
            "femoral_head_right": depth_in_ellipsoid(points, (-85, 0, 15), (23, 23, 23)),
        }
        body = depth_in_ellipsoid(points, (0, 2), (134, 90))
        tissues = {"prostate": 45, "bladder": 5, "femoral_head_left": 400}
        tissues["femoral_head_right"] = 400
        layers = [(body, -80), (bowel, 35), (bowel - self.rectum.radius_mm, -700)]
        return paint([*layers, *((depths[n], hu) for n, hu in tissues.items())], spacing_mm), depths

    def planted(self) -> Structure:
        bottom, top = _PATCH_HEIGHTS_MM
        grid = Grid.covering([[-40, 0, bottom], [40, 85, top]], 1.0)
        points = grid_points(grid)
        x, y, _ = self.rectum.section(points[2])
        facing = np.cos(np.arctan2(points[0] - x, points[1] - y) - self.patch_angle)
        in_wall = abs(self.rectum.depth(points)) <= _WALL_MM / 2
        patch = in_wall & (facing >= np.cos(_PATCH_HALF_ANGLE))
        return Structure.from_mask(Volume(patch, grid), name="planted")

    def planted_dose_gy(self) -> float:
        z = np.linspace(*_PATCH_HEIGHTS_MM, 11)[:, None]
        angles = self.patch_angle + np.linspace(-1, 1, 11) * _PATCH_HALF_ANGLE
        x, y, radius = self.rectum.section(z)
        wall = (x + radius * np.sin(angles), y + radius * np.cos(angles), z)
        return float(self.plan.dose_gy(wall).mean())

    def study_sections(self, spacing_mm: float) -> dict[str, dict[str, Any]]:
        return {
            "analysis": {"surface": "rectum"},
            "surface": {"anchor": "prostate", "length_mm": 80},
        }
