"""Hollow organs in closed form: each has a signed distance to its wall, and a known area."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

import dosevox as dv

GRADIENT = np.array([0.11, -0.2, 0.07])


def grid_points(grid):
    return grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))


def true_dose(points):
    return 50 + points @ GRADIENT


def linear_dose():
    grid = dv.Grid.aligned((9, 9, 9), 40, -160)
    return dv.Volume(true_dose(grid_points(grid)).astype(np.float32), grid)


def structure_of(inside, bounds, spacing=(1.5, 1.5, 2), name=""):
    """The voxels whose centres a test accepts. Slices end on whole multiples of their step."""
    spacing = np.broadcast_to(spacing, 3)
    lower = np.floor(np.asarray(bounds[0]) / spacing) * spacing + spacing * [0.37, 0.21, 0.5]
    grid = dv.Grid.aligned(tuple(((bounds[1] - lower) / spacing + 2).astype(int)), spacing, lower)
    return dv.Structure.from_mask(dv.Volume(inside(grid_points(grid)), grid), name=name)


@dataclass
class Tube:
    """Points within ``radius`` of ``curve(t)``, from t = 0 to 1, with level or square ends."""

    curve: object
    radius: float
    level_ends: bool = True

    def __post_init__(self):
        self.t = np.linspace(-0.3, 1.3, 801)
        self.line = np.column_stack(np.broadcast_arrays(*self.curve(self.t))).astype(float)
        self.own = self.line[150:651]
        self.length = np.linalg.norm(np.diff(self.own, axis=0), axis=1).sum()
        self.area_cm2 = 2 * np.pi * self.radius * self.length / 100
        self.bounds = self.own.min(0) - 1.6 * self.radius, self.own.max(0) + 1.6 * self.radius

    def depth(self, points):
        return self.radius - cKDTree(self.line).query(points)[0]

    def inside(self, points, wall=np.inf):
        apart, nearest = cKDTree(self.line).query(points, distance_upper_bound=self.radius)
        z = points[..., 2]
        between = (nearest >= 150) & (nearest <= 650)
        if self.level_ends:
            between = (z > self.own[0, 2]) & (z < self.own[-1, 2])
        return between & (apart <= self.radius) & (apart > self.radius - wall)

    def structure(self, **options):
        return structure_of(self.inside, self.bounds, **options)


def arc(t, degrees, radius=60):
    angle = np.radians(degrees) * t
    return 0, radius * (np.cos(angle) - 1), radius * np.sin(angle) - 30


TUBES = {
    "straight": Tube(lambda t: (3, -2, 90 * t - 42), 12),
    "short": Tube(lambda t: (3, -2, 48 * t - 24), 16),
    "leaning": Tube(lambda t: (30 * t, 35 * t, 90 * t - 42), 11),
    "leaning, square ends": Tube(lambda t: (30 * t, 35 * t, 90 * t - 42), 11, level_ends=False),
    "bowed": Tube(lambda t: (0, 18 * np.sin(np.pi * t), 102 * t - 48), 12),
    "winding": Tube(lambda t: (8 * np.sin(6 * t), 8 * np.cos(5 * t), 162 * t - 78), 8),
    "quarter turn": Tube(lambda t: arc(t, 90), 12, level_ends=False),
    "past level": Tube(lambda t: arc(t, 115, 45), 10, level_ends=False),
}


def ellipsoid(semi_axes, **options):
    axes = np.array(semi_axes, float)
    return structure_of(lambda p: ((p / axes) ** 2).sum(-1) <= 1, (-axes, axes), **options)


def ellipsoid_area_cm2(semi_axes):
    from scipy.special import elliprg

    a, b, c = semi_axes
    return 4 * np.pi * elliprg((a * b) ** 2, (a * c) ** 2, (b * c) ** 2) / 100
