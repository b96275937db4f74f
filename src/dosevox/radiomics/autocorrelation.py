"""Moran's I and Geary's C of a contour's voxels, over all pairs, by Fourier convolution."""

import numpy as np
from scipy import fft

from dosevox.core.arrays import Array
from dosevox.geometry.grid import bounding_box


def moran_and_geary(values: Array, mask: Array) -> tuple[float, float]:
    """Both measures for cubic voxels, with each pair weighted by its inverse distance."""
    box = bounding_box(mask)
    inside = mask[box]
    centred = np.where(inside, values[box] - values[mask].mean(dtype=float), 0.0)
    sizes = [fft.next_fast_len(2 * size - 1, real=True) for size in inside.shape]
    x, y, z = np.ix_(*(fft.fftfreq(size, 1 / size) for size in sizes))
    distance = np.sqrt(x**2 + y**2 + z**2)
    distance[0, 0, 0] = np.inf
    weights = fft.rfftn(1 / distance)

    def summed_over_others(image: Array) -> Array:
        whole = fft.irfftn(fft.rfftn(image, sizes) * weights, sizes)
        return whole[tuple(map(slice, inside.shape))][inside]

    own, reach = centred[inside], summed_over_others(1.0 * inside)
    products, scale = own @ summed_over_others(centred), reach.sum() * (own @ own)
    return own.size * products / scale, (own.size - 1) * (own**2 @ reach - products) / scale
