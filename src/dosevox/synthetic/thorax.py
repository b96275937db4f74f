"""Synthetic chests: one drawn anatomy, bent differently for each patient."""

import functools
from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.synthetic.shapes import Points, depth_in_ellipsoid, grid_points, paint, split

# In the drawn anatomy, whose origin lies between the lungs.
PLANTED_CENTRE_MM = (78.0, 32.0, -22.0)
PLANTED_RADIUS_MM = 22.0

_SCAN_HALF_SIZE_MM = np.array([172.0, 122.0, 145.0])
_WAVES = 3
_VESSEL_GRID = Grid.covering([[-150, -100, -130], [150, 100, 130]], 2.5)


@dataclass(frozen=True, eq=False)
class Thorax:
    """One patient's build: where each of their points lies in the drawn anatomy."""

    centre_mm: Array
    scale: Array
    wave_vectors: Array  # (axis, wave, 3), in radians per mm
    wave_phases: Array
    wave_heights_mm: Array

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Thorax":
        """A random build. Its waves are too gentle to fold the anatomy."""
        directions = rng.normal(size=(3, _WAVES, 3))
        directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
        return cls(
            centre_mm=rng.uniform(-20, 20, 3),
            scale=rng.uniform(0.93, 1.07) * rng.uniform(0.92, 1.08, 3),
            wave_vectors=directions * 2 * np.pi / rng.uniform(220, 420, (3, _WAVES, 1)),
            wave_phases=rng.uniform(0, 2 * np.pi, (3, _WAVES)),
            wave_heights_mm=rng.uniform(2, 5, (3, _WAVES)),
        )

    def scan_grid(self, spacing_mm: float) -> Grid:
        half = _SCAN_HALF_SIZE_MM * self.scale
        return Grid.covering([self.centre_mm - half, self.centre_mm + half], spacing_mm)

    def to_drawn(self, points: Points) -> Points:
        """The patient's points in the drawn anatomy."""
        x, y, z = (
            ((along - centre) / scale).astype(np.float32)
            for along, centre, scale in zip(points, self.centre_mm, self.scale, strict=True)
        )
        dx, dy, dz = self._bend((x, y, z))
        return x + dx, y + dy, z + dz

    def from_drawn(self, points_mm: Array) -> Array:
        """Points (..., 3) of the drawn anatomy in the patient, by fixed-point iteration."""
        unbent = points_mm
        for _ in range(12):
            unbent = points_mm - np.stack(self._bend(split(unbent)), axis=-1)
        return unbent * self.scale + self.centre_mm

    def _bend(self, points: Points) -> list[Array | int]:
        x, y, z = points
        axes = zip(
            self.wave_vectors.tolist(),
            self.wave_phases.tolist(),
            self.wave_heights_mm.tolist(),
            strict=True,
        )
        return [
            sum(
                height * np.sin(kx * x + phase + ky * y + kz * z)
                for (kx, ky, kz), phase, height in zip(*waves, strict=True)
            )
            for waves in axes
        ]


def organ_depths(drawn: Points) -> dict[str, Array]:
    """How deep each point lies in each organ."""
    x, _, z = drawn
    heart = depth_in_ellipsoid(drawn, (16, -28, -38), (56, 44, 48))
    aorta = np.minimum(depth_in_ellipsoid(drawn, (20, 36), (12, 12)), 70 - abs(z + 10))
    mediastinum = np.maximum(np.maximum(heart, aorta) + 4, 17 - abs(x))
    chest = depth_in_ellipsoid(drawn, (0, 2, -45), (132, 86, 230))

    def lung(side: int, dome_mm: float) -> Array:
        outline = depth_in_ellipsoid(drawn, (side * 62, 6, -35), (66, 76, 140))
        diaphragm = depth_in_ellipsoid(drawn, (side * 55, -12, dome_mm - 85), (105, 105, 85))
        return np.minimum(np.minimum(outline, chest), -np.maximum(mediastinum, diaphragm))

    return {
        "lung_left": lung(1, -76),
        "lung_right": lung(-1, -64),
        "heart": heart,
        "aorta": aorta,
        "oesophagus": np.minimum(depth_in_ellipsoid(drawn, (-3, 30), (8, 8)), 100 - abs(z)),
        "spinal_cord": np.minimum(depth_in_ellipsoid(drawn, (0, 80), (7, 7)), 115 - abs(z)),
    }


def paint_ct(drawn: Points, organs: dict[str, Array], spacing_mm: float) -> Array:
    """Hounsfield units, with partial volumes at each edge."""
    _, _, z = drawn
    body = depth_in_ellipsoid(drawn, (0, 4), (158, 108))
    ribs = np.minimum(4 - abs(body - 13), 9 * np.sin((z + 0.3 * drawn[1]) / 4.5) - 2)
    vertebrae = np.minimum(depth_in_ellipsoid(drawn, (0, 57), (16, 15)), 9 * np.sin(z / 4) + 8)
    trachea = np.minimum(depth_in_ellipsoid(drawn, (0, 8), (9, 9)), z - 35)
    lungs = np.maximum(organs["lung_left"], organs["lung_right"])
    nearest = tuple(
        np.clip(np.rint((along - origin) / step).astype(np.intp), 0, size - 1)
        for along, origin, step, size in zip(
            drawn,
            _VESSEL_GRID.affine[:3, 3].tolist(),
            _VESSEL_GRID.spacing_mm.tolist(),
            _VESSEL_GRID.shape,
            strict=True,
        )
    )
    layers = [
        (body, -90),
        (body - 7, 20),
        (ribs, 450),
        (vertebrae, 380),
        (organs["spinal_cord"] + 4, 450),
        (organs["spinal_cord"], 30),
        (organs["heart"] + 4, -70),
        (organs["heart"], 70),
        (organs["aorta"], 140),
        (organs["oesophagus"], -40),
        (trachea, -980),
        (lungs, -830 + 800 * _vessels()[nearest]),
    ]
    return paint(layers, spacing_mm)


@functools.cache
def _vessels() -> Array:
    """The share of each voxel of the drawn anatomy that a branching tree of vessels fills."""
    rng = np.random.default_rng(0)
    filled = np.zeros(_VESSEL_GRID.shape, np.float32)
    branches = [
        (np.array([side * 22.0, 8, 12]), np.array([side * 0.8, backward, upward]), 5.5)
        for side in (-1, 1)
        for backward, upward in [(0, 1.3), (-0.9, -0.1), (0.7, -0.9), (0.9, 0.3), (-0.1, -0.8)]
    ]
    while branches:
        start, heading, radius = branches.pop()
        heading = heading / np.linalg.norm(heading)
        end = start + heading * 7 * radius
        corners = _VESSEL_GRID.to_index([np.minimum(start, end) - 8, np.maximum(start, end) + 8])
        box = tuple(slice(*ends) for ends in np.maximum(corners, 0).astype(int).T)
        if filled[box].size:
            offsets = (
                np.stack(np.broadcast_arrays(*grid_points(_VESSEL_GRID.crop(box))), -1) - start
            )
            along = np.clip(offsets @ heading, 0, 7 * radius)
            distance = np.linalg.norm(offsets - along[..., None] * heading, axis=-1)
            filled[box] = np.maximum(filled[box], np.clip(0.5 + (radius - distance) / 4, 0, 1))
        if radius > 2.5:
            fork = rng.normal(scale=0.35, size=3)
            branches += [(end, heading + sign * fork, 0.72 * radius) for sign in (-1, 1)]
    return filled
