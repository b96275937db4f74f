"""The kernels of the demons iteration: forces, and the composition of fields.

Fields are float32 stacks (3, x, y, z) in voxels of their own grid, which is half as fine as the
images'. Work goes plane by plane, as flat runs that vectorise, and only the gathers are scalar.
"""

import math

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import REORDER, inner_kernel, kernel
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume

# Scaling and squaring starts from steps of at most this many voxels.
_LONGEST_STEP = 1.0
_RUN = 256


def compose(outer: Array, inner: Array) -> Array:
    """The displacement that results from following ``inner`` and then ``outer``."""
    out = np.empty_like(inner)
    _compose(outer, inner, out)
    return out


def exponential(velocity: Array) -> Array:
    """The displacement after unit time in a stationary velocity field, by scaling and squaring."""
    longest = max(float(velocity.max()), -float(velocity.min()), _LONGEST_STEP)
    squarings = math.ceil(math.log2(longest / _LONGEST_STEP))
    displacement = velocity * np.float32(0.5**squarings)
    for _ in range(squarings):
        displacement = compose(displacement, displacement)
    return displacement


def reslice(volume: Volume, grid: Grid, *, beyond: float) -> Array:
    """A working image on another grid, at a fraction of `Volume.resample`'s cost and precision.

    Outside the image, the result is NaN if ``beyond`` is, and the nearest edge's value if it is 0.
    """
    to_source = np.linalg.inv(volume.grid.affine) @ grid.affine - np.eye(4)
    out = np.empty(grid.shape, np.float32)
    _reslice(volume.array, to_source.astype(np.float32), np.float32(beyond), out)
    return out


def double(stack: Array) -> Array:
    """Interpolate a stack onto the grid that is twice as fine."""
    channels, nx, ny, nz = stack.shape
    out = np.empty((channels, 2 * nx, 2 * ny, 2 * nz), np.float32)
    _double(stack, out.reshape(channels, 2 * nx, -1))
    return out


@inner_kernel(fastmath=REORDER)
def _double_plane(
    coarse: Array, i: int, j0: int, k0: int, nz: int, rows: Array, line: Array, out: Array
) -> None:
    """Fine plane ``i`` of a coarse image, from coarse voxel (j0, k0) on, in rows of ``nz``."""
    cx, cy, cz = coarse.shape
    near, far = np.float32(0.75), np.float32(0.25)
    own, other = i // 2, min(max(i // 2 + 2 * (i % 2) - 1, 0), cx - 1)
    half, count = nz // 2, len(out) // nz // 2
    before, after = max(k0 - 1, 0), min(k0 + half, cz - 1)
    for row in range(count + 2):
        j = min(max(j0 + row - 1, 0), cy - 1)
        line[0] = near * coarse[own, j, before] + far * coarse[other, j, before]
        line[half + 1] = near * coarse[own, j, after] + far * coarse[other, j, after]
        for k in range(half):
            at = np.uintp(k0 + k)
            line[k + 1] = near * coarse[own, j, at] + far * coarse[other, j, at]
        for k in range(half):
            rows[row, 2 * k] = near * line[k + 1] + far * line[k]
            rows[row, 2 * k + 1] = near * line[k + 1] + far * line[k + 2]
    for j in range(2 * count):
        middle, side = j // 2 + 1, j // 2 + 2 * (j % 2)
        for k in range(nz):
            out[np.uintp(j * nz + k)] = near * rows[middle, k] + far * rows[side, k]


@kernel()
def _double(stack: Array, out: Array) -> None:
    channels, nx, ny, nz = stack.shape
    rows, line = np.empty((ny + 2, 2 * nz), np.float32), np.empty(nz + 2, np.float32)
    zero = nx - nx  # Not a literal, for which Numba would compile the plane's kernel once more.
    for c in range(channels):
        for i in range(2 * nx):
            _double_plane(stack[c], i, zero, zero, 2 * nz, rows, line, out[c, i])


@inner_kernel(fastmath=REORDER)
def _locate(
    shifts: Array,
    scale: np.float32,
    i: int,
    indices: Array,
    shape: tuple[int, int, int],
    beyond: np.float32,
    cells: Array,
) -> None:
    """Find the cell that each shifted voxel of plane ``i`` lands in.

    ``shifts`` become the weights within the cell. ``beyond`` is added to those outside the image.
    """
    nx, ny, nz = shape
    zero, half = np.float32(0), np.float32(0.5)
    xs, ys, zs, js, ks = shifts[0], shifts[1], shifts[2], indices[0], indices[1]
    top_x, top_y, top_z = np.float32(nx - 1), np.float32(ny - 1), np.float32(nz - 1)
    for n in range(len(cells)):
        x, y, z = np.float32(i) + scale * xs[n], js[n] + scale * ys[n], ks[n] + scale * zs[n]
        u = x if x > zero else zero
        v = y if y > zero else zero
        w = z if z > zero else zero
        u = u if u < top_x else top_x
        v = v if v < top_y else top_y
        w = w if w < top_z else top_z
        outside = abs(x - u) + abs(y - v) + abs(z - w) > half
        a = np.floor(u if u < top_x else top_x - half)
        b = np.floor(v if v < top_y else top_y - half)
        c = np.floor(w if w < top_z else top_z - half)
        cells[n] = (np.int32(a) * np.int32(ny) + np.int32(b)) * np.int32(nz) + np.int32(c)
        xs[n], ys[n], zs[n] = u - a + (beyond if outside else zero), v - b, w - c


@inner_kernel(fastmath=REORDER)
def _gather(
    image: Array, ny: int, nz: int, cells: Array, weights: Array, pairs: Array, out: Array
) -> None:
    """Interpolate a flat image in the located cells.

    Neighbours along z are first copied in pairs, one move each, so that the arithmetic vectorises.
    """
    one, row, plane = np.uintp(1), np.uintp(nz), np.uintp(ny * nz)
    for start in range(0, len(cells), _RUN):
        first, count = np.uintp(start), min(_RUN, len(cells) - start)
        for n in range(count):
            a = np.uintp(cells[first + np.uintp(n)])
            b, c, d = a + row, a + plane, a + plane + row
            p0, p1, q0, q1 = image[a], image[a + one], image[b], image[b + one]
            r0, r1, s0, s1 = image[c], image[c + one], image[d], image[d + one]
            pairs[0, 2 * n], pairs[0, 2 * n + 1] = p0, p1
            pairs[1, 2 * n], pairs[1, 2 * n + 1] = q0, q1
            pairs[2, 2 * n], pairs[2, 2 * n + 1] = r0, r1
            pairs[3, 2 * n], pairs[3, 2 * n + 1] = s0, s1
        for n in range(count):
            at = first + np.uintp(n)
            u, v, w = weights[0, at], weights[1, at], weights[2, at]
            p = pairs[0, 2 * n] + w * (pairs[0, 2 * n + 1] - pairs[0, 2 * n])
            q = pairs[1, 2 * n] + w * (pairs[1, 2 * n + 1] - pairs[1, 2 * n])
            r = pairs[2, 2 * n] + w * (pairs[2, 2 * n + 1] - pairs[2, 2 * n])
            s = pairs[3, 2 * n] + w * (pairs[3, 2 * n + 1] - pairs[3, 2 * n])
            p += v * (q - p)
            r += v * (s - r)
            out[at] = p + u * (r - p)


@kernel()
def _scratch(ny: int, nz: int, top: int, left: int) -> tuple[Array, Array, Array, Array]:
    """Room for a plane's shifts and cells and for the pairs of one run, and the plane's indices."""
    size = ny * nz
    indices, pairs = np.empty((2, size), np.float32), np.empty((4, 2 * _RUN + 16), np.float32)
    for j in range(ny):
        for k in range(nz):
            indices[0, j * nz + k], indices[1, j * nz + k] = top + j, left + k
    return np.empty((3, size), np.float32), np.empty(size, np.uint32), pairs, indices


@kernel(fastmath=REORDER)
def _compose(outer: Array, inner: Array, out: Array) -> None:
    _, nx, ny, nz = inner.shape
    size = ny * nz
    images = outer.reshape(3, nx * size)
    planes, results = inner.reshape(3, nx, size), out.reshape(3, nx, size)
    shifts, cells, pairs, indices = _scratch(ny, nz, nx - nx, nx - nx)  # No literals: see _double.
    for i in range(nx):
        for axis in range(3):
            for n in range(size):
                shifts[axis, n] = planes[axis, i, n]
        _locate(shifts, np.float32(1), i, indices, (nx, ny, nz), np.float32(0), cells)
        for axis in range(3):
            own, result = planes[axis, i], results[axis, i]
            _gather(images[axis], ny, nz, cells, shifts, pairs, result)
            for n in range(size):
                result[n] += own[n]


@kernel(fastmath=REORDER)
def _reslice(image: Array, shift: Array, beyond: np.float32, out: Array) -> None:
    nx, ny, nz = out.shape
    size = ny * nz
    shifts, cells, pairs, indices = _scratch(ny, nz, nx - nx, nx - nx)  # No literals: see _double.
    js, ks, planes = indices[0], indices[1], out.reshape(nx, size)
    for i in range(nx):
        for axis in range(3):
            start = shift[axis, 0] * np.float32(i) + shift[axis, 3]
            by_j, by_k = shift[axis, 1], shift[axis, 2]
            for n in range(size):
                shifts[axis, n] = start + by_j * js[n] + by_k * ks[n]
        _locate(shifts, np.float32(1), i, indices, image.shape, beyond, cells)
        _gather(image.reshape(-1), image.shape[1], image.shape[2], cells, shifts, pairs, planes[i])


@inner_kernel(fastmath=REORDER)
def _plane_forces(fixed: Array, warped: Array, i: int, nz: int, tuning: Array, sums: Array) -> None:
    """Add one plane's demons forces, and their weights, to ``sums``. NaN contributes nothing."""
    weight, noise, damping, along_z = tuning[0], tuning[1], tuning[2], tuning[3]
    zero, quarter = np.float32(0), np.float32(0.25)
    f0, f1, f2 = fixed[(i - 1) % 3], fixed[i % 3], fixed[(i + 1) % 3]
    m0, m1, m2 = warped[(i - 1) % 3], warped[i % 3], warped[(i + 1) % 3]
    xs, ys, zs, hs = sums[0], sums[1], sums[2], sums[3]
    one, row = np.uintp(1), np.uintp(nz)
    for index in range(len(f1) - 2 * nz):
        n = np.uintp(index) + row
        residual = f1[n] - m1[n]
        # The mean of both images' gradients makes the step accurate to second order.
        gx = quarter * (f2[n] + m2[n] - f0[n] - m0[n])
        gy = quarter * (f1[n + row] + m1[n + row] - f1[n - row] - m1[n - row])
        gz = along_z * quarter * (f1[n + one] + m1[n + one] - f1[n - one] - m1[n - one])
        steepness = gx * gx + gy * gy + gz * gz + damping * residual * residual
        share = weight / (steepness + noise)
        known = steepness >= zero
        pull = share * residual
        xs[n] += pull * gx if known else zero
        ys[n] += pull * gy if known else zero
        zs[n] += pull * gz if known else zero
        hs[n] += share * steepness if known else zero


@kernel(fastmath=REORDER)
def add_forces(
    fixed: Array, moving: Array, corner: Array, tuning: Array, field: Array, box: Array, out: Array
) -> None:
    """Add the forces between two images to ``out``: three components and their weight.

    The images cover part of the field's grid from ``corner`` on, at twice its resolution. Only
    ``box`` is done: its first and last 2x2x2 block. ``fixed`` is NaN on the box's y and z faces.
    ``tuning`` holds weight, noise, damping, the share of force along z, and `reslice`'s beyond.
    """
    first, last, top, left = box[0, 0], box[1, 0], 2 * box[0, 1], 2 * box[0, 2]
    nx, ny, nz = len(fixed), 2 * box[1, 1] - top, 2 * box[1, 2] - left
    i0, j0, k0 = corner[0], corner[1] + box[0, 1], corner[2] + box[0, 2]
    size, (_, whole_y, whole_z) = ny * nz, moving.shape
    image = moving.reshape(-1)
    shifts, cells, pairs, indices = _scratch(ny, nz, top, left)
    rows, line = np.empty((ny // 2 + 2, nz), np.float32), np.empty(nz + 2, np.float32)
    target, warped = np.empty((3, size), np.float32), np.empty((3, size), np.float32)
    sums = np.zeros((4, size), np.float32)
    for ahead in range(max(2 * first - 1, 0), 2 * last + 1):
        if ahead < nx:
            for axis in range(3):
                _double_plane(field[axis], 2 * i0 + ahead, j0, k0, nz, rows, line, shifts[axis])
            _locate(shifts, np.float32(2), ahead, indices, moving.shape, tuning[4], cells)
            _gather(image, whole_y, whole_z, cells, shifts, pairs, warped[ahead % 3])
            plane, source = target[ahead % 3], fixed[ahead]
            for j in range(ny):
                for k in range(nz):
                    plane[np.uintp(j * nz + k)] = source[np.uintp(top + j), np.uintp(left + k)]
        i = ahead - 1
        if i < 2 * first:
            continue
        if 0 < i < nx - 1:
            _plane_forces(target, warped, i, nz, tuning, sums)
        if i % 2:
            for c in range(4):
                total, result = sums[c], out[c, i0 + i // 2]
                for j in range(ny // 2):
                    for k in range(nz):
                        n = np.uintp(2 * j * nz + k)
                        line[k] = total[n] + total[n + np.uintp(nz)]
                    for k in range(nz // 2):
                        result[np.uintp(j0 + j), np.uintp(k0 + k)] += line[2 * k] + line[2 * k + 1]
                for k in range(size):
                    total[k] = 0


@kernel(fastmath=REORDER)
def advance(velocity: Array, step: Array, forces: Array, settings: Array) -> None:
    """Take a step along the weighted mean force. ``settings``: gain, momentum and least weight."""
    gain, momentum, floor = settings[0], settings[1], settings[2]
    moves, steps, pulls = velocity.reshape(3, -1), step.reshape(3, -1), forces.reshape(4, -1)
    weights = pulls[3]
    for axis in range(3):
        move, last, pull = moves[axis], steps[axis], pulls[axis]
        for n in range(len(move)):
            last[n] = momentum * last[n] + gain * pull[n] / (weights[n] + floor)
            move[n] += last[n]


@kernel(fastmath=REORDER)
def remaining(forces: Array, velocity: Array, start: Array, stiffness: np.float32) -> Array:
    """What is left of the forces that were measured at ``start``, if each node lies on an edge.

    A force then shrinks by its weight times the move along it, and the images need no new look.
    """
    out = np.empty(forces.shape, np.float32)
    pulls, left = forces.reshape(4, -1), out.reshape(4, -1)
    now, then = velocity.reshape(3, -1), start.reshape(3, -1)
    xs, ys, zs, weights, shares = pulls[0], pulls[1], pulls[2], pulls[3], left[3]
    u, v, w, u0, v0, w0 = now[0], now[1], now[2], then[0], then[1], then[2]
    for n in range(len(weights)):
        x, y, z = xs[n], ys[n], zs[n]
        along = x * (u[n] - u0[n]) + y * (v[n] - v0[n]) + z * (w[n] - w0[n])
        size = x * x + y * y + z * z + np.float32(1e-9)
        shares[n] = np.float32(1) - stiffness * weights[n] * along / size
    for axis in range(3):
        pull, rest = pulls[axis], left[axis]
        for n in range(len(weights)):
            rest[n] = shares[n] * pull[n]
    for n in range(len(weights)):
        shares[n] = weights[n]
    return out
