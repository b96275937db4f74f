"""Trilinear interpolation, in which unknown values stay unknown."""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import kernel
from dosevox.geometry.grid import Grid

# Positions this close to a voxel's centre take its value, whatever its neighbours hold.
_SNAP = 1e-4


@kernel(inline="always")
def _within(position: float, size: int) -> bool:
    return -0.5 - _SNAP <= position <= size - 0.5 + _SNAP


@kernel(inline="always")
def _neighbours(position: float, size: int) -> tuple[int, int, float]:
    clamped = min(max(position, 0.0), size - 1.0)
    lower = int(clamped + _SNAP)
    weight = clamped - lower
    return lower, lower + (weight > _SNAP), weight


@kernel()
def interpolate(array: Array, x: float, y: float, z: float, outside: float) -> float:
    """The value at a continuous index. The image ends half a voxel beyond its outer centres."""
    nx, ny, nz = array.shape
    if not (_within(x, nx) and _within(y, ny) and _within(z, nz)):
        return outside
    i0, i1, u = _neighbours(x, nx)
    j0, j1, v = _neighbours(y, ny)
    k0, k1, w = _neighbours(z, nz)
    a = array[i0, j0, k0] + w * (array[i0, j0, k1] - array[i0, j0, k0])
    b = array[i0, j1, k0] + w * (array[i0, j1, k1] - array[i0, j1, k0])
    c = array[i1, j0, k0] + w * (array[i1, j0, k1] - array[i1, j0, k0])
    d = array[i1, j1, k0] + w * (array[i1, j1, k1] - array[i1, j1, k0])
    near = a + v * (b - a)
    return near + u * (c + v * (d - c) - near)


@kernel()
def _resample_oblique(array: Array, m: Array, outside: float, out: Array) -> None:
    nx, ny, nz = array.shape
    flat, one = array.reshape(-1), np.uint64(1)
    row, plane = np.uint64(nz), np.uint64(ny * nz)
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            x0 = m[0, 0] * i + m[0, 1] * j + m[0, 3]
            y0 = m[1, 0] * i + m[1, 1] * j + m[1, 3]
            z0 = m[2, 0] * i + m[2, 1] * j + m[2, 3]
            for k in range(out.shape[2]):
                x, y, z = x0 + m[0, 2] * k, y0 + m[1, 2] * k, z0 + m[2, 2] * k
                value = np.float32(np.nan)
                if 0 <= x < nx - 1 and 0 <= y < ny - 1 and 0 <= z < nz - 1:
                    u, v, w = np.float32(x - int(x)), np.float32(y - int(y)), np.float32(z - int(z))
                    p = np.uint64((int(x) * ny + int(y)) * nz + int(z))
                    a = _mix(flat[p], flat[p + one], w)
                    b = _mix(flat[p + row], flat[p + row + one], w)
                    c = _mix(flat[p + plane], flat[p + plane + one], w)
                    d = _mix(flat[p + plane + row], flat[p + plane + row + one], w)
                    value = _mix(_mix(a, b, v), _mix(c, d, v), u)
                if not np.isnan(value):
                    out[i, j, k] = value
                elif -1 < x < nx and -1 < y < ny and -1 < z < nz:  # At an edge of what is known.
                    out[i, j, k] = interpolate(array, x, y, z, outside)
                else:
                    out[i, j, k] = outside


@kernel(inline="always")
def _mix(a: np.float32, b: np.float32, weight: np.float32) -> np.float32:
    return a + weight * (b - a)


@kernel()
def _resample_upright(array: Array, m: Array, outside: float, out: Array) -> None:
    """For grids whose last axes run together: blend four whole rows, then pick along the blend."""
    nx, ny, nz = array.shape
    count = out.shape[2]
    below, above = np.empty(count, np.uint32), np.empty(count, np.uint32)
    weights, within = np.empty(count, np.float32), np.empty(count, np.bool_)
    for k in range(count):
        z = m[2, 2] * k + m[2, 3]
        below[k], above[k], weights[k] = _neighbours(z, nz)
        within[k] = _within(z, nz)
    blend = np.empty(nz, np.float32)
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            x, y = m[0, 0] * i + m[0, 1] * j + m[0, 3], m[1, 0] * i + m[1, 1] * j + m[1, 3]
            if not (_within(x, nx) and _within(y, ny)):
                out[i, j] = outside
                continue
            i0, i1, along_x = _neighbours(x, nx)
            j0, j1, along_y = _neighbours(y, ny)
            u, v = np.float32(along_x), np.float32(along_y)
            for k in range(nz):
                near = _mix(array[i0, j0, k], array[i0, j1, k], v)
                blend[k] = _mix(near, _mix(array[i1, j0, k], array[i1, j1, k], v), u)
            for k in range(count):
                value = _mix(blend[below[k]], blend[above[k]], weights[k])
                out[i, j, k] = value if within[k] else np.float32(outside)


def resample(array: Array, source: Grid, target: Grid, *, outside: float = np.nan) -> Array:
    """Interpolate an image at another grid's voxel centres, as float32."""
    out = np.empty(target.shape, np.float32)
    to_source = np.linalg.inv(source.affine) @ target.affine
    drift = (
        np.abs(to_source[:2, 2]).sum() * target.shape[2]
        + np.abs(to_source[2, :2]) @ target.shape[:2]
    )
    run = _resample_upright if drift < _SNAP else _resample_oblique
    run(np.ascontiguousarray(array, np.float32), to_source, float(outside), out)
    return out


@kernel()
def _values_at(array: Array, indices: Array, out: Array) -> None:
    for n in range(len(out)):
        out[n] = interpolate(array, indices[n, 0], indices[n, 1], indices[n, 2], np.nan)


def values_at(array: Array, grid: Grid, points_mm: Array) -> Array:
    """Interpolate an image at points (n, 3), as float32. Beyond the image they are NaN."""
    out = np.empty(len(points_mm), np.float32)
    _values_at(np.ascontiguousarray(array, np.float32), grid.to_index(points_mm), out)
    return out
