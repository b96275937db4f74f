"""Gaussian smoothing, in which unknown values stay unknown and pull nothing towards zero."""

import math

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.jit import REORDER, inner_kernel, kernel
from dosevox.geometry.volume import Volume

_FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
_SIGMAS = 4.0


def smooth(volume: Volume, *, fwhm_mm: float) -> Volume:
    """Smooth an image with a Gaussian of the given full width at half maximum.

    Each voxel becomes the weighted mean of its known neighbours. NaN voxels stay NaN, and neither
    they nor the space beyond the image's edge carry any weight.

    Parameters
    ----------
    volume
        The image, with NaN where it is unknown.
    fwhm_mm
        The Gaussian's width.

    Returns
    -------
    Volume
        On the same grid.

    Examples
    --------
    >>> dv.smooth(patient.dose, fwhm_mm=4)
    """
    return Volume(smooth_array(volume.array, volume.grid.spacing_mm, fwhm_mm=fwhm_mm), volume.grid)


def smooth_array(array: Array, spacing_mm: ArrayLike, *, fwhm_mm: float) -> Array:
    """`smooth` for a bare 3-D array. The result is a new float32 array."""
    if not 0 <= fwhm_mm < math.inf:
        raise DosevoxError(f"The smoothing width is {fwhm_mm} mm.", fix="Give 0 or more.")
    values = np.array(array, np.float32, order="C")
    if fwhm_mm == 0:
        return values
    sigmas = fwhm_mm / _FWHM_PER_SIGMA / np.broadcast_to(spacing_mm, 3)
    taps = [_taps(sigma, size) for sigma, size in zip(sigmas, values.shape, strict=True)]
    unknown = np.isnan(values)
    if not unknown.any():
        return _blur(values, *taps)
    np.copyto(values, 0, where=unknown)
    weights = _blur((~unknown).astype(np.float32), *taps)
    np.copyto(weights, np.nan, where=unknown)
    return np.divide(_blur(values, *taps), weights, out=weights)


def _taps(sigma: float, size: int) -> Array:
    radius = min(int(_SIGMAS * sigma + 0.5), size - 1)
    return np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2).astype(np.float32)


@inner_kernel(fastmath=REORDER)
def _blend_rows(rows: Array, centre: int, taps: Array, out: Array) -> None:
    """The weighted mean of the rows around one, as far as there are any."""
    radius = len(taps) // 2
    first, last = max(centre - radius, 0), min(centre + radius + 1, len(rows))
    scale = np.float32(1) / taps[first - centre + radius : last - centre + radius].sum()
    out[:] = 0
    for index in range(first, last):
        weight, row = taps[index - centre + radius] * scale, rows[index]
        for k in range(len(out)):
            out[k] += weight * row[k]


@inner_kernel(fastmath=REORDER)
def _correlate(padded: Array, taps: Array, out: Array) -> None:
    out[:] = 0
    for index in range(len(taps)):
        weight, shifted = taps[index], padded[index:]
        for k in range(len(out)):
            out[k] += weight * shifted[k]


@kernel(fastmath=REORDER)
def _blur(values: Array, taps_x: Array, taps_y: Array, taps_z: Array) -> Array:
    """All three passes plane by plane, so that the second and third work in cache."""
    nx, ny, nz = values.shape
    out = np.empty_like(values)
    plane = np.empty((ny, nz), np.float32)
    padded = np.zeros(nz + len(taps_z) - 1, np.float32)
    line = padded[len(taps_z) // 2 : len(taps_z) // 2 + nz]
    reach = np.empty(nz, np.float32)
    line[:] = 1
    _correlate(padded, taps_z, reach)
    for i in range(nx):
        _blend_rows(values.reshape(nx, ny * nz), i, taps_x, plane.reshape(ny * nz))
        for j in range(ny):
            row = out[i, j]
            _blend_rows(plane, j, taps_y, line)
            _correlate(padded, taps_z, row)
            for k in range(nz):
                row[k] /= reach[k]
    return out
