"""Kernels that send points through a displacement field, forwards and backwards.

Points are float64 rows of continuous indices into the field's grid, and the field is a float32
stack (3, x, y, z) in the same units. Beyond the grid, the nearest edge's displacement fades to
nothing over ``fade`` voxels.
"""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import REORDER, inner_kernel, kernel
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


@inner_kernel()
def _cell(position: float, size: int) -> tuple[int, float, float]:
    """Along one axis: the nearest cell, the place within it, and how far beyond the grid it is."""
    nearest = min(max(position, 0.0), size - 1.0)
    cell = min(int(nearest), size - 2)
    return cell, nearest - cell, position - nearest


@kernel(fastmath=REORDER)
def displace(field: Array, fade: float, points: Array) -> None:
    """Move points in place."""
    _, nx, ny, nz = field.shape
    values = field.reshape(-1)
    for n in range(len(points)):
        if np.isnan(points[n, 0] + points[n, 1] + points[n, 2]):
            continue
        i, u, gap_x = _cell(points[n, 0], nx)
        j, v, gap_y = _cell(points[n, 1], ny)
        k, w, gap_z = _cell(points[n, 2], nz)
        share = 1.0 - np.sqrt(gap_x * gap_x + gap_y * gap_y + gap_z * gap_z) / fade
        if share <= 0:
            continue
        fu, fv, fw = np.float32(u), np.float32(v), np.float32(w)
        for axis in range(3):
            first = ((axis * nx + i) * ny + j) * nz + k
            points[n, axis] += share * _in_cell(values, first, ny, nz, fu, fv, fw)


@kernel(fastmath=REORDER)
def map_lattice(
    field: Array, fade: float, steps: Array, origin: Array, after: Array, out: Array
) -> None:
    """`grid_points`, `displace` and `transform` in one, for a grid whose axes are the field's.

    Each row of points then lies between four rows of the field, which are blended only once.
    """
    _, nx, ny, nz = field.shape
    count = out.shape[2]
    cells, weights, gaps = np.empty(count, np.uint32), np.empty(count), np.empty(count)
    for k in range(count):
        z = origin[2] + steps[2] * k
        cells[k], weights[k], gaps[k] = _cell(z, nz)
    first, last = min(cells[0], cells[-1]), max(cells[0], cells[-1]) + 2
    rows = np.empty((3, nz), np.float32)
    for i in range(out.shape[0]):
        x = origin[0] + steps[0] * i
        a, u, gap_x = _cell(x, nx)
        for j in range(out.shape[1]):
            y = origin[1] + steps[1] * j
            b, v, gap_y = _cell(y, ny)
            fu, fv = np.float32(u), np.float32(v)
            for axis in range(3):
                for at in range(np.uintp(first), np.uintp(last)):
                    p, q = field[axis, a, b, at], field[axis, a + 1, b, at]
                    p += fv * (field[axis, a, b + 1, at] - p)
                    q += fv * (field[axis, a + 1, b + 1, at] - q)
                    rows[axis, at] = p + fu * (q - p)
            for k in range(count):
                beyond = gap_x * gap_x + gap_y * gap_y + gaps[k] * gaps[k]
                share = 1.0 if beyond == 0 else max(1.0 - np.sqrt(beyond) / fade, 0.0)
                low, high = np.uintp(cells[k]), np.uintp(cells[k] + 1)
                near, far = share * (1 - weights[k]), share * weights[k]
                px = x + near * rows[0, low] + far * rows[0, high]
                py = y + near * rows[1, low] + far * rows[1, high]
                pz = origin[2] + steps[2] * k + near * rows[2, low] + far * rows[2, high]
                for c in range(3):
                    out[i, j, k, c] = (
                        after[c, 0] * px + after[c, 1] * py + after[c, 2] * pz + after[c, 3]
                    )


@kernel(fastmath=REORDER, inline="always")
def _with_slopes(
    values: Array, first: int, ny: int, nz: int, u: float, v: float, w: float
) -> tuple[float, float, float, float]:
    """`_in_cell`, and its derivatives along the three axes."""
    one, a = np.uintp(1), np.uintp(first)
    b, c = a + np.uintp(nz), a + np.uintp(ny * nz)
    d = c + np.uintp(nz)
    dp, dq = values[a + one] - values[a], values[b + one] - values[b]
    dr, ds = values[c + one] - values[c], values[d + one] - values[d]
    p, q, r, s = values[a] + w * dp, values[b] + w * dq, values[c] + w * dr, values[d] + w * ds
    near, far = p + v * (q - p), r + v * (s - r)
    near_z, far_z = dp + v * (dq - dp), dr + v * (ds - dr)
    along_y = q - p + u * (s - r - q + p)
    return near + u * (far - near), far - near, along_y, near_z + u * (far_z - near_z)


@kernel(fastmath=REORDER)
def undo_displace(field: Array, fade: float, points: Array) -> None:
    """Replace each point by the one that `displace` moves onto it, or NaN if none is found.

    Newton's method with step halving, which starts from the answer for the point before.
    """
    _, nx, ny, nz = field.shape
    values, m = field.reshape(-1), np.empty((3, 4))
    shift_x = shift_y = shift_z = 0.0
    for n in range(len(points)):
        tx, ty, tz = points[n, 0], points[n, 1], points[n, 2]
        if np.isnan(tx + ty + tz):
            continue
        x, y, z = tx + shift_x, ty + shift_y, tz + shift_z
        dx = dy = dz = 0.0
        best, halvings, error = np.inf, 0, np.inf
        for _ in range(_MOST_STEPS * _MOST_HALVINGS):
            i, u, gap_x = _cell(x + dx, nx)
            j, v, gap_y = _cell(y + dy, ny)
            k, w, gap_z = _cell(z + dz, nz)
            gap = np.sqrt(gap_x * gap_x + gap_y * gap_y + gap_z * gap_z)
            share = max(1.0 - gap / fade, 0.0)
            fall = 1 / (gap * fade) if 0 < gap < fade else 0.0
            for axis in range(3):  # Each row of m: the displacement's slopes, and itself.
                first = ((axis * nx + i) * ny + j) * nz + k
                value, by_x, by_y, by_z = _with_slopes(values, first, ny, nz, u, v, w)
                m[axis, 0] = -fall * gap_x * value if gap_x else share * by_x
                m[axis, 1] = -fall * gap_y * value if gap_y else share * by_y
                m[axis, 2] = -fall * gap_z * value if gap_z else share * by_z
                m[axis, 3] = share * value
            rx, ry, rz = tx - x - dx - m[0, 3], ty - y - dy - m[1, 3], tz - z - dz - m[2, 3]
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
            a, b, c = m[0, 0] + 1, m[0, 1], m[0, 2]
            d, e, f = m[1, 0], m[1, 1] + 1, m[1, 2]
            g, h, p = m[2, 0], m[2, 1], m[2, 2] + 1
            scale = 1 / max(a * (e * p - f * h) - b * (d * p - f * g) + c * (d * h - e * g), 1e-3)
            dx = scale * (rx * (e * p - f * h) + ry * (c * h - b * p) + rz * (b * f - c * e))
            dy = scale * (rx * (f * g - d * p) + ry * (a * p - c * g) + rz * (c * d - a * f))
            dz = scale * (rx * (d * h - e * g) + ry * (b * g - a * h) + rz * (a * e - b * d))
            halvings = 0
        if error < (100 * _TOLERANCE) ** 2:
            shift_x, shift_y, shift_z = x - tx, y - ty, z - tz
        else:
            x = y = z = np.nan
        points[n, 0], points[n, 1], points[n, 2] = x, y, z
