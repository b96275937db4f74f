"""The part of a CT image that lies outside the scan."""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.volume import Volume

AIR_HU = -1024.0
_NO_MATERIAL_HU = -1500.0


def without_padding(ct: Volume) -> Volume:
    """Blank, in place, a corner's value throughout if it is far below air, such as -3024 HU."""
    corners = ct.array[tuple(slice(None, None, max(size - 1, 1)) for size in ct.grid.shape)]
    for value in np.unique(corners[corners <= _NO_MATERIAL_HU]):
        np.copyto(ct.array, np.nan, where=ct.array == value)
    return ct


def blank_from_edge(values: Array, padding: Array) -> None:
    """Blank the padding that reaches the edge of its slice, where air has the same value."""
    from scipy import ndimage

    for index in range(values.shape[2]):
        labels, _ = ndimage.label(np.pad(padding[:, :, index], 1, constant_values=True))
        values[:, :, index][labels[1:-1, 1:-1] == labels[0, 0]] = np.nan
