"""The image of a CT that registration compares."""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import REORDER, kernel
from dosevox.registration.kernels.demons import double
from dosevox.registration.kernels.pyramid import blur

_AIR_TO_FAT_HU = (-900.0, -150.0)
_TISSUE_WINDOW_HU = (-100.0, 500.0)
# The step from air to tissue counts as this many local standard deviations.
_AIR_STEP = 1.75
# Differences well below this are noise, and are not stretched.
_LEAST_SPREAD_HU = 70.0
# A sigma, in blocks of 2x2x2 voxels.
_NEIGHBOURHOOD = 1.15


def local_contrast(hu: Array, *, with_air: bool = True) -> Array:
    """How each voxel of a CT of even shape stands out from its neighbourhood. NaN stays NaN.

    Within tissue, that is its distance from the local mean in units of the local spread. So a
    vessel's edge looks much the same with or without contrast agent, and metal looks like bone.
    ``with_air`` adds a fixed step from air to fat, which keeps lungs and outline in view from afar.
    """
    limits = np.array([*_AIR_TO_FAT_HU, *_TISSUE_WINDOW_HU, _AIR_STEP * with_air], np.float32)
    sums = np.zeros((3, *(size // 2 for size in hu.shape)), np.float32)
    _block_sums(hu, limits, sums)
    count, mean, scale = blur(sums, _NEIGHBOURHOOD)
    count += np.float32(1e-6)
    mean /= count
    scale /= count
    scale += np.float32(_LEAST_SPREAD_HU**2) - mean * mean
    np.reciprocal(np.sqrt(scale, out=scale), out=scale)
    out = double(sums[1:2])[0]
    _standardise(hu.reshape(-1), limits, double(sums[2:]).reshape(-1), out.reshape(-1))
    return out


def correlation(first: Array, second: Array) -> float:
    """Pearson's r where both are known, or 0 if there is none."""
    known = ~np.isnan(first + second)
    a, b = first[known].astype(float), second[known].astype(float)
    if a.size < 2:
        return 0.0
    a -= a.mean()
    b -= b.mean()
    spread = np.sqrt((a * a).sum() * (b * b).sum())
    return float((a * b).sum() / spread) if spread > 1e-6 * a.size else 0.0


@kernel(inline="always")
def _clipped(value: float, low: float, high: float) -> float:
    """NaN fails both comparisons, and so passes through."""
    raised = low if value < low else value
    return high if raised > high else raised


@kernel(fastmath=REORDER)
def _block_sums(hu: Array, limits: Array, sums: Array) -> None:
    """The count, sum and sum of squares of the windowed values in each block of 2x2x2."""
    nx, ny, nz = hu.shape
    low, high, zero, one = limits[2], limits[3], np.float32(0), np.float32(1)
    rows = np.zeros((3, nz), np.float32)
    for i in range(nx):
        for j in range(ny):
            for k in range(nz):
                value = _clipped(hu[i, j, k], low, high)
                known = value >= low
                rows[0, k] += one if known else zero
                rows[1, k] += value if known else zero
                rows[2, k] += value * value if known else zero
            if j % 2:
                for c in range(3):
                    for k in range(nz // 2):
                        sums[c, i // 2, j // 2, k] += rows[c, 2 * k] + rows[c, 2 * k + 1]
                    for k in range(nz):
                        rows[c, k] = 0


@kernel(fastmath=REORDER)
def _standardise(hu: Array, limits: Array, scale: Array, mean: Array) -> None:
    """Replace the local means by the contrast."""
    air, fat, low, high = limits[0], limits[1], limits[2], limits[3]
    slope = limits[4] / (fat - air)
    for n in range(len(hu)):
        tissue = (_clipped(hu[n], low, high) - mean[n]) * scale[n]
        mean[n] = tissue + slope * (_clipped(hu[n], air, fat) - fat)
