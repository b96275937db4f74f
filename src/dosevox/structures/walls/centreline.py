"""The smooth centreline of a tube, and the planes that cut across it."""

from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.structures.walls.course import Course
from dosevox.structures.walls.rays import SUPERIOR, Cuts, reach_mm, unit
from dosevox.structures.walls.solid import Solid

_ROUNDS = 4
_STATIONS = 32
_SPOKES = 16
_SETTLED = 0.04
_LEAST_WIDTH_MM = 6.0


@dataclass(frozen=True, eq=False)
class Centreline:
    """Points and tangents at ``places_mm`` along the line, which runs from end to end.

    ``level_ends`` says which of the two ends is cut along a slice. Others count as square cuts.
    """

    places_mm: Array
    points: Array
    tangents: Array
    radius_mm: float
    level_ends: Array

    @property
    def length_mm(self) -> float:
        return float(self.places_mm[-1])

    def points_at(self, places_mm: Array) -> Array:
        return _interpolate(places_mm, self.places_mm, self.points)

    def cuts(self, places_mm: Array, *, steadied_mm: float = 0.0) -> Cuts:
        """Planes square to the line, which turn near a level end until they are level too.

        ``steadied_mm`` averages their direction over that length, for bends that are so tight
        that neighbouring planes would cross.
        """
        tangents = self.tangents
        if steadied_mm:
            apart = (self.places_mm[:, None] - self.places_mm) / steadied_mm
            tangents = unit(np.exp(-(apart**2) / 2) @ tangents)
        turning_mm = min(3 * self.radius_mm + steadied_mm, self.length_mm)
        from_ends = np.column_stack([places_mm, self.length_mm - places_mm])
        shares = np.maximum(1 - from_ends / turning_mm, 0) * self.level_ends
        turns = shares @ (SUPERIOR - tangents[[0, -1]])
        normals = unit(_interpolate(places_mm, self.places_mm, tangents) + turns)
        return Cuts(self.points_at(places_mm), normals)


def centreline(solid: Solid, course: Course) -> Centreline:
    """Move a rough course to the centres of the sections across it, a few times over."""
    line = _through(solid, course, course.points)
    for _ in range(_ROUNDS):
        line, before = _through(solid, course, _section_centres(solid, line)), line
        if np.abs(line.points - before.points).max() < _SETTLED * line.radius_mm:
            break
    return line


def _section_centres(solid: Solid, line: Centreline) -> Array:
    """Sections that graze an end face would pull the line into its rim, and are left out."""
    cuts = line.cuts((np.arange(_STATIONS) + 0.5) * line.length_mm / _STATIONS).inside(solid)
    spokes = cuts.spokes(_SPOKES)
    radii = reach_mm(solid, cuts.centres, spokes)
    # A sector's area goes with its radius squared, and its centre lies two thirds out.
    moments = np.einsum("cr,crx->cx", radii**3, spokes) * 2 / 3
    centres = cuts.centres + moments / ((radii**2).sum(axis=1)[:, None] + 1e-12)

    half = _STATIONS // 2
    outwards = cuts.normals * np.repeat([-1, 1], half)[:, None]
    ahead = cuts.centres + outwards * max(0.3 * line.radius_mm, solid.voxel_mm / 2)
    clear = solid.shares_at(ahead[:, None] + 0.6 * radii[..., None] * spokes).min(axis=1) >= 0.5
    clear[half - 3 : half + 3] = True
    return centres[clear.argmax() : _STATIONS - clear[::-1].argmax()]


def _through(solid: Solid, course: Course, points: Array) -> Centreline:
    """The smooth line through points, carried on at both ends until it leaves the solid."""
    lower, upper = ([] if end is None else [end] for end in course.level_ends)
    points = np.array([*lower, *points, *upper])
    places, width = _lengths(points), max(course.radius_mm, _LEAST_WIDTH_MM)
    ends, outwards = _local_parabolas(places, points, places[[0, -1]], width)
    outwards[0] *= -1
    beyond = reach_mm(solid, Cuts(ends, outwards).inside(solid).centres, outwards[:, None])[:, 0]
    level = np.array([end is not None for end in course.level_ends])
    to_face = np.abs(solid.heights_mm - ends[:, 2]) / np.maximum(np.abs(outwards[:, 2]), 0.3)
    beyond[level] = to_face[level]
    span = np.linspace(-beyond[0], places[-1] + beyond[1], 3 * _STATIONS)
    fitted, tangents = _local_parabolas(places, points, span, width)
    return Centreline(_lengths(fitted), fitted, tangents, course.radius_mm, level)


def _local_parabolas(places: Array, points: Array, at: Array, width: float) -> tuple[Array, Array]:
    """Smoothed points and tangents. Parabolas follow a bend, which a running mean would cut."""
    fitted_at = np.clip(at, places[0], places[-1])
    apart = (places - fitted_at[:, None]) / width
    # At the ends all points lie on one side, and a narrow window would make the bend erratic.
    edges = np.minimum(fitted_at - places[0], places[-1] - fitted_at)[:, None] / width
    widening = 1 + 0.5 * np.exp(-edges)
    powers = np.stack([np.ones_like(apart), apart, apart * apart], axis=1)
    weighted = powers * np.exp(-((apart / widening) ** 2) / 2)[:, None]
    steadying = np.diag([1e-9, 1e-9, 1e-2])
    a, b, c = np.linalg.solve(weighted @ powers.mT + steadying, weighted @ points).swapaxes(0, 1)
    beyond = ((at - fitted_at) / width)[:, None]
    return a + (b + c * beyond) * beyond, unit(b + 2 * c * beyond)


def _lengths(points: Array) -> Array:
    return np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())


def _interpolate(at: Array, places: Array, vectors: Array) -> Array:
    return np.column_stack([np.interp(at, places, axis) for axis in vectors.T])
