"""Images averaged down to the spacing at which they are sampled."""

from dataclasses import dataclass

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.jit import kernel
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.registration.kernels.pyramid import block_grid
from dosevox.registration.prepare.scans import checked_ct, scanned_slices


@dataclass(frozen=True, eq=False)
class Scan:
    """A CT with NaN beyond the scan, and the lowest and highest z that it shows in full."""

    ct: Volume
    ends_mm: tuple[float, float]


def read_scan(patient: Patient, spacing_mm: float) -> Scan:
    """The patient's CT, checked, without its padding, and averaged down towards ``spacing_mm``."""
    ct = checked_ct(patient)
    axis, cut_off, ends_mm = scanned_slices(ct)
    return Scan(reduced(ct, spacing_mm, padding=(axis, cut_off)), ends_mm)


def reduced(volume: Volume, spacing_mm: float, padding: tuple[int, Array] | None = None) -> Volume:
    """Average blocks of voxels to about this spacing, so that sampling at it does not alias.

    ``padding`` gives an axis, and for each plane along it the value up to which voxels are unknown.
    """
    shape, factors = volume.grid.shape, block_factors(volume.grid, spacing_mm)
    if padding is None and factors == (1, 1, 1):
        return volume
    ceilings = [np.full(size, -np.inf, np.float32) for size in shape]
    if padding is not None:
        ceilings[padding[0]] = padding[1]
    grid = block_grid(volume.grid, np.array(factors))
    out = np.empty(grid.shape, np.float32)
    values = np.require(volume.array, np.float32, ["C", "W"])
    _known_means(values, ceilings[0], ceilings[1], ceilings[2], factors, out)
    return Volume(out, grid)


def block_factors(grid: Grid, spacing_mm: float) -> tuple[int, ...]:
    """How many voxels along each axis make up about this spacing."""
    return tuple(
        max(min(int(spacing_mm / step + 0.25), size // 2), 1)
        for step, size in zip(grid.spacing_mm.tolist(), grid.shape, strict=True)
    )


@kernel()
def _known_means(
    ct: Array, by_x: Array, by_y: Array, by_z: Array, factors: tuple[int, ...], out: Array
) -> None:
    """Block means, which are NaN if a voxel is at or below the padding value of its plane."""
    fx, fy, fz = factors
    count = out.shape[2] * fz
    row = np.empty(count, np.float32)
    scale = np.float32(1 / (fx * fy * fz))
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            for k in range(count):
                row[k] = 0
            for a in range(i * fx, i * fx + fx):
                for b in range(j * fy, j * fy + fy):
                    ceiling = max(by_x[a], by_y[b])
                    for k in range(count):
                        value = ct[a, b, k]
                        known = (value > ceiling) & (value > by_z[k]) & (value < np.inf)
                        row[k] += value if known else np.float32(np.nan)
            for k in range(out.shape[2]):
                out[i, j, k] = row[np.uintp(k * fz)] * scale
            for c in range(1, fz):
                for k in range(out.shape[2]):
                    out[i, j, k] += row[np.uintp(k * fz + c)] * scale
