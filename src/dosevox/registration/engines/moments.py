"""An affine map in closed form, from the organs' centres and ellipsoids of inertia."""

from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.registration.prepare.anatomy import Organ

# Along a direction in which the organs spread less than this, they say little about the affine.
_PRIOR_MM = 20.0
_STRETCH_LIMITS = (0.5, 2.0)


@dataclass(frozen=True)
class Moments:
    centre: Array
    covariance: Array

    def flipped(self, signs: Array) -> "Moments":
        return Moments(self.centre * signs, self.covariance * np.outer(signs, signs))


def paired_moments(fixed: Organ, moving: Organ) -> tuple[Moments, Moments]:
    """Like with like: if one end is cut off, both keep the same length from their other end."""
    lower_open, upper_open = fixed.open_ends | moving.open_ends
    length = min(np.ptp(organ.bounds_mm[:, 2]) for organ in (fixed, moving))

    def trimmed(organ: Organ) -> Moments:
        bottom, top = organ.bounds_mm[:, 2]
        if lower_open == upper_open:
            return _moments(organ, bottom, top)
        if lower_open:
            return _moments(organ, top - length, top)
        return _moments(organ, bottom, bottom + length)

    return trimmed(fixed), trimmed(moving)


def match_moments(pairs: list[tuple[Moments, Moments]], *, stretch: bool) -> Array:
    """The affine nearest to the maps that carry each organ's ellipsoid onto its twin's.

    Without ``stretch``, or if that would be implausible, it is a shift.
    """
    weights = np.array([np.linalg.det(fixed.covariance) ** (1 / 6) for fixed, _ in pairs])
    weights /= weights.sum()
    source = weights @ [fixed.centre for fixed, _ in pairs]
    target = weights @ [moving.centre for _, moving in pairs]
    matrix = np.eye(4)
    if stretch:
        spread, cross = np.eye(3) * _PRIOR_MM**2, np.eye(3) * _PRIOR_MM**2
        for weight, (fixed, moving) in zip(weights, pairs, strict=True):
            root = _square_root(fixed.covariance)
            transport = np.linalg.solve(root, _square_root(root @ moving.covariance @ root)) @ root
            offset = fixed.centre - source
            spread += weight * (np.outer(offset, offset) + fixed.covariance)
            cross += weight * (np.outer(moving.centre - target, offset) + transport)
        linear = cross @ np.linalg.inv(spread)
        if is_plausible(linear):
            matrix[:3, :3] = linear
    matrix[:3, 3] = target - matrix[:3, :3] @ source
    return matrix


def is_plausible(linear: Array) -> bool:
    """Whether a 3x3 matrix could take one person to another, lying the same way up."""
    stretches = np.linalg.eigvalsh(linear + linear.T) / 2
    return bool(_STRETCH_LIMITS[0] < stretches[0] and stretches[-1] < _STRETCH_LIMITS[1])


def _moments(organ: Organ, bottom_mm: float, top_mm: float) -> Moments:
    points, shares, voxel_mm = organ.cloud
    kept = (points[:, 2] > bottom_mm - voxel_mm / 2) & (points[:, 2] < top_mm + voxel_mm / 2)
    weights = shares * (kept + 1e-9)
    centre = np.average(points, axis=0, weights=weights)
    offsets = points - centre
    covariance = np.einsum("n,na,nb->ab", weights / weights.sum(), offsets, offsets)
    return Moments(centre, covariance + np.eye(3) * voxel_mm**2 / 12)


def _square_root(symmetric: Array) -> Array:
    values, vectors = np.linalg.eigh(symmetric)
    return (vectors * np.sqrt(values)) @ vectors.T
