"""Jacobian determinants of a displacement field, and the removal of folds."""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import REORDER, kernel
from dosevox.geometry.grid import bounding_box
from dosevox.registration.kernels.pyramid import blur

_LEAST_DETERMINANT = 0.08
_MOST_ROUNDS = 200
_BORDER = 8


def determinants(field: Array) -> tuple[Array, Array]:
    """The least and the mean Jacobian determinant over the eight corners of each cell.

    ``field`` is a stack (3, x, y, z) in voxels of its own grid. A cell lies between eight voxels.
    """
    _, nx, ny, nz = field.shape
    out = np.empty((2, nx - 1, ny, nz), np.float32)
    planes = np.ascontiguousarray(field, np.float32).reshape(3, nx, ny * nz)
    _determinants(planes, nz, out.reshape(2, nx - 1, ny * nz))
    return out[0, :, :-1, :-1], out[1, :, :-1, :-1]


def unfold(field: Array) -> Array:
    """Smooth a field in place, just around the cells that fold or nearly do, until none does.

    The exponential of a smooth velocity cannot fold, but its samples on a grid can.
    """
    # A repeated outer layer stands for the space beyond, into which the edge's values extend.
    padded = np.pad(field, [(0, 0), (1, 1), (1, 1), (1, 1)], "edge")
    part = padded
    for turn in range(_MOST_ROUNDS):
        folded = determinants(part)[0] < _LEAST_DETERMINANT
        if (box := bounding_box(folded)) is None:
            if part is padded:
                break
            part = padded
            continue
        around = tuple(slice(max(side.start - _BORDER, 0), side.stop + _BORDER) for side in box)
        part = part[(slice(None), *around)]
        marks = np.pad(folded, [(0, 1)] * 3)[around].astype(np.float32)
        weights = np.minimum(40 * blur(marks[None], 1.1 + 0.05 * turn), 1)
        part += weights * (blur(part.copy(), 0.7) - part)
        field[:] = padded[:, 1:-1, 1:-1, 1:-1]
        for axis in (1, 2, 3):
            layers = np.moveaxis(padded, axis, 0)
            layers[0], layers[-1] = layers[1], layers[-2]
    return field


@kernel(fastmath=REORDER)
def _determinants(planes: Array, nz: int, out: Array) -> None:
    one, row = np.float32(1), np.uintp(nz)
    for i in range(out.shape[1]):
        least, mean = out[0, i], out[1, i]
        for n in range(len(least)):
            least[n], mean[n] = np.inf, 0
        for corner in range(8):
            x, y, z = i + corner // 4, np.uintp(corner // 2 % 2 * nz), np.uintp(corner % 2)
            u, v, w = planes[0, x], planes[1, x], planes[2, x]
            u0, v0, w0 = planes[0, i], planes[1, i], planes[2, i]
            u1, v1, w1 = planes[0, i + 1], planes[1, i + 1], planes[2, i + 1]
            for index in range(len(least) - nz - 1):
                cell = np.uintp(index)
                at, left, low = cell + y + z, cell + z, cell + y
                right, high = left + row, low + np.uintp(1)
                a, b, c = u1[at] - u0[at] + one, v1[at] - v0[at], w1[at] - w0[at]
                d, e, f = u[right] - u[left], v[right] - v[left] + one, w[right] - w[left]
                g, h, k = u[high] - u[low], v[high] - v[low], w[high] - w[low] + one
                value = a * (e * k - f * h) - b * (d * k - f * g) + c * (d * h - e * g)
                least[cell] = value if value < least[cell] else least[cell]
                mean[cell] += value * np.float32(0.125)
