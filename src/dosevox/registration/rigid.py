"""Rigid alignment of two images of one patient, from different modalities."""

from collections.abc import Callable

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.registration.deformation import Deformation
from dosevox.registration.kernels import mapping
from dosevox.registration.prepare.coarsening import reduced

_BINS = 24
# Voxel size and number of samples.
_LEVELS = ((8.0, 8_000), (4.0, 40_000))
_SLIDE_MM = 10.0
_CANDIDATES = 4
# Rotations are given as arcs at this radius, so that all six parameters are millimetres.
_RADIUS_MM = 100.0
_LEAST_OVERLAP = 0.3

Cost = Callable[[Array], float]


def align_rigid(fixed: Volume, moving: Volume) -> Deformation:
    """Align two images, such as a CT and a PET, by their normalised mutual information.

    Their origins and lengths may differ. ``warp(moving)`` of the result lies on the fixed image's
    grid, and ``matrix`` takes a fixed point to its moving point.

    Parameters
    ----------
    fixed, moving
        The image that stays, and the one that is moved onto it.

    Returns
    -------
    Deformation
        A rotation and a shift.

    Examples
    --------
    >>> suv_on_ct = dv.align_rigid(ct, suv).warp(suv)
    """
    from scipy.optimize import minimize

    (coarse, centre, offset), (fine, _, _) = (_cost(fixed, moving, *level) for level in _LEVELS)
    pivot = fixed.grid.bounds_mm.mean(axis=0)

    def settle(cost: Cost, start: Array, step_mm: float) -> tuple[float, Array]:
        simplex = np.vstack([start, start + step_mm * np.eye(6)])
        options = {"initial_simplex": simplex, "xatol": step_mm / 40, "fatol": 1e-4}
        found = minimize(
            lambda p: cost(_rigid(p, pivot)), start, method="Nelder-Mead", options=options
        )
        return found.fun, found.x

    lowest, highest = moving.grid.bounds_mm[:, 2] - centre[2]
    slides = [[*offset[:2], z, 0, 0, 0] for z in np.arange(lowest, highest, _SLIDE_MM)]
    slides.sort(key=lambda p: coarse(_rigid(np.array(p), pivot)))
    starts = np.array([np.zeros(6), [*offset, 0, 0, 0], *slides[:_CANDIDATES]])
    best = min((settle(coarse, start, 10.0) for start in starts), key=lambda found: found[0])[1]
    for step_mm in (4.0, 2.0):
        value, best = settle(fine, best, step_mm)
    if value > -1.01:
        raise DosevoxError(
            "The two images have nothing in common, so they cannot be aligned.",
            fix="Check that both show the same part of the same patient.",
        )
    return Deformation.from_affine(_rigid(best, pivot), fixed.grid, moving.grid)


def _rigid(parameters: Array, pivot: Array) -> Array:
    from scipy.spatial.transform import Rotation

    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(parameters[3:] / _RADIUS_MM).as_matrix()
    matrix[:3, 3] = pivot + parameters[:3] - matrix[:3, :3] @ pivot
    return matrix


def _cost(
    fixed: Volume, moving: Volume, spacing_mm: float, count: int
) -> tuple[Cost, Array, Array]:
    """Minus the normalised mutual information, the fixed centre of mass, and the other's offset."""
    first, second = (_binned(reduced(image, spacing_mm)) for image in (fixed, moving))
    indices = np.random.default_rng(0).uniform(0, np.array(first.grid.shape) - 1, (count, 3))
    values = np.empty(count, np.float32)
    mapping.sample(first.array, indices, np.nan, values)
    known = ~np.isnan(values)
    points = np.ascontiguousarray(first.grid.to_world(indices[known]))
    rows = np.round(values[known]).astype(int) * (_BINS + 1)
    to_index = np.linalg.inv(second.grid.affine)
    most = len(points) * float(np.prod(np.minimum(_extent(second) / _extent(first), 1)))

    def cost(matrix: Array) -> float:
        moved, found = points.copy(), np.empty(len(points), np.float32)
        mapping.transform(to_index @ matrix, moved)
        mapping.sample(second.array, moved, np.nan, found)
        inside = ~np.isnan(found)
        if inside.sum() < max(_LEAST_OVERLAP * most, 10):
            return 0.0
        # Each sample is shared between two bins, which makes the cost continuous.
        upper, lower = np.modf(found[inside])
        cells, size = rows[inside] + lower.astype(int), _BINS * (_BINS + 1)
        joint = np.bincount(cells, 1 - upper, size) + np.bincount(cells + 1, upper, size)
        joint = joint.reshape(_BINS, _BINS + 1) / inside.sum()
        return -(_entropy(joint.sum(0)) + _entropy(joint.sum(1))) / max(_entropy(joint), 1e-9)

    centre = _centre_of_mass(first)
    return cost, centre, _centre_of_mass(second) - centre


def _binned(image: Volume) -> Volume:
    """Values as continuous bin numbers. Hot spots and metal share the top bin."""
    known = image.array[np.isfinite(image.array)]
    if not known.size or known.min() == known.max():
        raise DosevoxError("An image to be aligned is blank.", fix="Export it again.")
    low = np.percentile(known, 1)
    high = np.percentile(known[known > known.mean()], 97)
    bins = np.clip((image.array - low) / max(high - low, 1e-12), 0, 1) * (_BINS - 1)
    return Volume(np.ascontiguousarray(bins, np.float32), image.grid)


def _extent(image: Volume) -> Array:
    return np.ptp(image.grid.bounds_mm, axis=0)


def _centre_of_mass(image: Volume) -> Array:
    return image.grid.to_world(np.argwhere(image.array > _BINS / 8).mean(axis=0))


def _entropy(shares: Array) -> float:
    filled = shares[shares > 0]
    return float(-(filled * np.log(filled)).sum())
