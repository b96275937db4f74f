"""Cleveland's locally weighted regression, without its iterations against outliers."""

import numpy as np

from dosevox.core.arrays import Array

_STEP = 0.01  # Lines are fitted this share of the range apart, and interpolated between.


def lowess(x: Array, y: Array, at: Array) -> Array:
    """The smoothed value of ``y`` at each of the places ``at``."""
    places = _places(np.sort(x))
    return np.interp(at, places, [_local_line(x - place, y) for place in places])


def _places(x: Array) -> list[float]:
    places, step = [x[0]], _STEP * np.ptp(x)
    while places[-1] < x[-1]:
        following, beyond = np.searchsorted(x, [places[-1], places[-1] + step], side="right")
        places.append(x[max(following, min(beyond, x.size - 1) - 1)])
    return places


def _local_line(offset: Array, y: Array) -> float:
    """The value at offset 0 of a line through the nearest two thirds, with tricube weights."""
    distance, last = np.abs(offset), min(max(2 * y.size // 3, 2), y.size) - 1
    if not (radius := np.partition(distance, last)[last]):
        return y[distance == 0].mean()
    weights = np.maximum(1 - (distance / radius) ** 3, 0) ** 3
    weights /= weights.sum()
    centred = offset - (centre := weights @ offset)
    slope = weights @ (centred * y) / max(weights @ centred**2, 1e-12)
    return weights @ y - slope * centre
