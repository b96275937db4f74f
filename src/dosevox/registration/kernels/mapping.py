"""Kernels that send points through a displacement field, forwards and backwards.

Points are float64 rows of continuous indices into the field's grid, and the field is a float32
stack (3, x, y, z) in the same units. Beyond the grid, the nearest edge's displacement fades to
nothing over ``fade`` voxels.
"""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import REORDER, kernel
from dosevox.geometry.resampling import interpolate

_TOLERANCE = 1e-3
_MOST_STEPS = 60
_MOST_HALVINGS = 12


@kernel(fastmath=REORDER)
def grid_points(matrix: Array, out: Array) -> None:
    """Fill (x, y, z, 3) with an affine map of each voxel's index."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            for k in range(out.shape[2]):
                for c in range(3):
                    out[i, j, k, c] = (
                        matrix[c, 0] * i + matrix[c, 1] * j + matrix[c, 3] + matrix[c, 2] * k
                    )


@kernel(fastmath=REORDER)
def transform(matrix: Array, points: Array) -> None:
    """Apply an affine map in place."""
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        for c in range(3):
            points[n, c] = matrix[c, 0] * x + matrix[c, 1] * y + matrix[c, 2] * z + matrix[c, 3]


@kernel(fastmath=REORDER, inline="always")
def _in_cell(
    values: Array, first: int, ny: int, nz: int, u: np.float32, v: np.float32, w: np.float32
) -> float:
    """Interpolate a flat image in the cell whose lowest corner is ``first``."""
    one, a = np.uintp(1), np.uintp(first)
    b, c = a + np.uintp(nz), a + np.uintp(ny * nz)
    d = c + np.uintp(nz)
    p = values[a] + w * (values[a + one] - values[a])
    q = values[b] + w * (values[b + one] - values[b])
    r = values[c] + w * (values[c + one] - values[c])
    s = values[d] + w * (values[d + one] - values[d])
    p += v * (q - p)
    r += v * (s - r)
    return p + u * (r - p)


@kernel(fastmath=REORDER)
def sample(image: Array, points: Array, outside: float, out: Array) -> None:
    """`interpolate` at each point, with a short cut wherever all eight neighbours are known."""
    nx, ny, nz = image.shape
    values = image.reshape(-1)
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        if (x >= 0) & (y >= 0) & (z >= 0) & (x < nx - 1) & (y < ny - 1) & (z < nz - 1):
            i, j, k = int(x), int(y), int(z)
            u, v, w = np.float32(x - i), np.float32(y - j), np.float32(z - k)
            out[n] = _in_cell(values, (i * ny + j) * nz + k, ny, nz, u, v, w)
        else:
            out[n] = np.nan
    for n in range(len(points)):
        if np.isnan(out[n]):
            out[n] = interpolate(image, points[n, 0], points[n, 1], points[n, 2], outside)


@kernel(fastmath=REORDER)
def displace(field: Array, fade: float, points: Array) -> None:
    """Move points in place."""
    _, nx, ny, nz = field.shape
    values = field.reshape(-1)
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        if np.isnan(x + y + z):
            continue
        u, v = min(max(x, 0.0), nx - 1.0), min(max(y, 0.0), ny - 1.0)
        w = min(max(z, 0.0), nz - 1.0)
        beyond = (x - u) ** 2 + (y - v) ** 2 + (z - w) ** 2
        share = 1.0 if beyond == 0 else 1.0 - np.sqrt(beyond) / fade
        if share <= 0:
            continue
        i, j, k = min(int(u), nx - 2), min(int(v), ny - 2), min(int(w), nz - 2)
        fu, fv, fw = np.float32(u - i), np.float32(v - j), np.float32(w - k)
        for axis in range(3):
            first = ((axis * nx + i) * ny + j) * nz + k
            points[n, axis] += share * _in_cell(values, first, ny, nz, fu, fv, fw)


@kernel(fastmath=REORDER)
def _probe(field: Array, fade: float, x: float, y: float, z: float, probes: Array) -> None:
    """Where a point lands, and where its three close neighbours do."""
    for p in range(4):
        probes[p, 0], probes[p, 1], probes[p, 2] = x, y, z
        if p:
            probes[p, p - 1] += 0.01
    displace(field, fade, probes)


@kernel(fastmath=REORDER)
def undo_displace(field: Array, fade: float, points: Array) -> None:
    """Replace each point by the one that `displace` moves onto it, or NaN if none is found.

    Newton's method with step halving, which starts from the answer for the point before.
    """
    m = np.empty((4, 3))
    shift_x = shift_y = shift_z = 0.0
    for n in range(len(points)):
        tx, ty, tz = points[n, 0], points[n, 1], points[n, 2]
        x, y, z = tx + shift_x, ty + shift_y, tz + shift_z
        dx = dy = dz = 0.0
        best, halvings, error = np.inf, 0, np.inf
        for _ in range(_MOST_STEPS * _MOST_HALVINGS):
            _probe(field, fade, x + dx, y + dy, z + dz, m)
            rx, ry, rz = tx - m[0, 0], ty - m[0, 1], tz - m[0, 2]
            error = rx * rx + ry * ry + rz * rz
            if error >= best and halvings < _MOST_HALVINGS:
                dx, dy, dz, halvings = dx / 2, dy / 2, dz / 2, halvings + 1
                continue
            x, y, z, best = x + dx, y + dy, z + dz, error
            if not error > _TOLERANCE**2:
                break
            if halvings == _MOST_HALVINGS:
                # Stuck on a crease between cells: a plain step towards the target leaves it.
                dx, dy, dz, best, halvings = rx / 2, ry / 2, rz / 2, np.inf, 0
                continue
            a, b, c = m[1, 0] - m[0, 0], m[2, 0] - m[0, 0], m[3, 0] - m[0, 0]
            d, e, f = m[1, 1] - m[0, 1], m[2, 1] - m[0, 1], m[3, 1] - m[0, 1]
            g, h, k = m[1, 2] - m[0, 2], m[2, 2] - m[0, 2], m[3, 2] - m[0, 2]
            volume = a * (e * k - f * h) - b * (d * k - f * g) + c * (d * h - e * g)
            scale = 0.01 / max(volume, 1e-9)
            dx = scale * (rx * (e * k - f * h) + ry * (c * h - b * k) + rz * (b * f - c * e))
            dy = scale * (rx * (f * g - d * k) + ry * (a * k - c * g) + rz * (c * d - a * f))
            dz = scale * (rx * (d * h - e * g) + ry * (b * g - a * h) + rz * (a * e - b * d))
            halvings = 0
        if error < (100 * _TOLERANCE) ** 2:
            shift_x, shift_y, shift_z = x - tx, y - ty, z - tz
        else:
            x = y = z = np.nan
        points[n, 0], points[n, 1], points[n, 2] = x, y, z
