"""Rays from inside a solid to its wall, alone or as rings in cutting planes."""

from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import kernel
from dosevox.geometry.resampling import interpolate
from dosevox.structures.walls.solid import Solid

POSTERIOR, SUPERIOR = np.eye(3)[1], np.eye(3)[2]
_PROBES_MM = np.array([0, 1, 2, 3, 4.5, 6, 8, 11, 15, 20, 30])


def unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)), 1e-12)


def reach_mm(solid: Solid, origins: Array, directions: Array, *, outermost: bool = False) -> Array:
    """How far rays (origins, rays, 3) run to the wall: the first that they meet, or the last."""
    step = float(solid.grid.spacing_mm.min()) / 2
    steps = step * directions @ np.linalg.inv(solid.grid.affine[:3, :3]).T
    out = np.empty(directions.shape[:2])
    _march(solid.shares, solid.grid.to_index(origins), steps, outermost, out)
    return out * step


@kernel()
def _march(shares: Array, origins: Array, steps: Array, outermost: bool, out: Array) -> None:
    for ring in range(len(origins)):
        x, y, z = origins[ring, 0], origins[ring, 1], origins[ring, 2]
        # Shares fade towards the organ's ends, where a fixed level would pinch the rings.
        first = interpolate(shares, x, y, z, 0.0)
        level = first / 2
        for ray in range(steps.shape[1]):
            dx, dy, dz = steps[ring, ray, 0], steps[ring, ray, 1], steps[ring, ray, 2]
            before, count, out[ring, ray] = first, 0, 0.0
            while first > 0 and before >= (0.0 if outermost else level):
                count += 1
                share = interpolate(shares, x + count * dx, y + count * dy, z + count * dz, -1.0)
                if before >= level > share:
                    out[ring, ray] = count - (level - share) / (before - share)
                before = share


@dataclass(frozen=True, eq=False)
class Cuts:
    """Planes across a tube, from inferior to superior: a point in each, and its unit normal."""

    centres: Array
    normals: Array

    def spokes(self, columns: int) -> Array:
        """Directions (cuts, columns, 3) in each plane, from posterior on through the left."""
        posterior = self._posterior()
        left = np.cross(posterior, self.normals)
        angles = (np.arange(columns) * 2 * np.pi / columns)[:, None]
        return posterior[:, None] * np.cos(angles) + left[:, None] * np.sin(angles)

    def _posterior(self) -> Array:
        """Where a tube lies nearly level it has no posterior side, and keeps the one it had."""
        normals = self.normals
        sides = POSTERIOR - normals * normals[:, 1:2]
        upright = normals[:, 2] > 0.5
        if not upright.all():
            start = int(normals[:, 2].argmax())
            if np.abs(sides[start]).max() < 0.1:
                sides[start] = -SUPERIOR * np.sign(normals[start, 1])
            for cut in (*range(start + 1, len(sides)), *range(start - 1, -1, -1)):
                if not upright[cut]:
                    carried = sides[cut - 1 if cut > start else cut + 1]
                    sides[cut] = unit(carried - normals[cut] * (carried @ normals[cut]))
        return unit(sides)

    def inside(self, solid: Solid) -> "Cuts":
        """The same planes, with any centre that misses the lumen moved to its nearest part."""
        missing = solid.shares_at(self.centres) < 0.95
        if not missing.any():
            return self
        offsets = self.spokes(16)[missing][:, None] * _PROBES_MM[:, None, None]
        probes = self.centres[missing, None] + offsets.reshape(len(offsets), -1, 3)
        shares = solid.shares_at(probes)
        nearest = (shares >= 0.9 * shares.max(axis=1, keepdims=True)).argmax(axis=1)
        centres = self.centres.copy()
        centres[missing] = probes[np.arange(len(probes)), nearest]
        return Cuts(centres, self.normals)


def axial_cuts(solid: Solid, heights_mm: Array) -> Cuts:
    """Level planes, centred on the slices' centres of mass."""
    middles = solid.slices[1]
    across = [np.interp(heights_mm, middles[:, 2], middles[:, axis]) for axis in (0, 1)]
    centres = np.column_stack([*across, heights_mm])
    return Cuts(centres, np.broadcast_to(SUPERIOR, centres.shape)).inside(solid)
