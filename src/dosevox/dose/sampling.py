"""How a dose is distributed over a structure."""

import math
from typing import NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.structures.boxes import Blocks
from dosevox.structures.structure import MaskStructure, Structure

_LEAST_BINS = 2000
_REDONE_BINS, _FINER = 1000, 10
_LEAST_PIECES = 20_000
_LEAST_STRIPS = 48


class Samples(NamedTuple):
    """Doses, the volume that gets each, and the extremes where those lie between the samples."""

    doses_gy: Array
    volumes_cc: Array
    extremes_gy: tuple[float, float] | None = None


NO_SAMPLES = Samples(np.empty(0), np.empty(0))


def sample_dose(dose: Volume, structure: Structure) -> Samples:
    """A mask on the dose's own voxels takes their values. All else integrates between them."""
    if not structure.volume_cc:
        return NO_SAMPLES
    if isinstance(structure, MaskStructure) and structure.voxels.grid.shares_lattice(dose.grid):
        return _voxel_values(dose, structure.voxels)
    voxel_mm, size_mm = dose.grid.spacing_mm.min(), np.ptp(structure.bounds_mm, axis=0).max()
    parts = min(math.ceil((_LEAST_PIECES * dose.grid.voxel_cc / structure.volume_cc) ** (1 / 3)), 8)
    strips = max(parts, math.ceil(_LEAST_STRIPS * voxel_mm / size_mm))
    blocks = structure.blocks(voxel_mm / strips, dose.grid.affine[:3, 3])
    if not len(blocks):
        return NO_SAMPLES
    if blocks.axes_in(dose.grid.affine) is None:
        step = max(voxel_mm / 3, size_mm / 200)
        dose = dose.resample(blocks.grid_around(step, border_mm=step))
        parts = 1
    samples = _integrate(dose, blocks, parts)
    scale = structure.volume_cc / blocks.volumes_cc.sum()
    return samples._replace(volumes_cc=samples.volumes_cc * scale)


def _voxel_values(dose: Volume, mask: Volume) -> Samples:
    change = np.linalg.solve(dose.grid.affine, mask.grid.affine).round().astype(np.intp)
    inside = np.nonzero(mask.array)
    places = [
        inside[source] * change[axis, source] + change[axis, 3]
        for axis, source in enumerate(np.abs(change[:3, :3]).argmax(axis=1))
    ]
    within = np.ones(len(places[0]), bool)
    for place, size in zip(places, dose.grid.shape, strict=True):
        within &= (place >= 0) & (place < size)
    doses = dose.array[tuple(place[within] for place in places)]
    return Samples(doses, mask.array[inside][within] * np.float64(mask.grid.voxel_cc))


def _integrate(dose: Volume, blocks: Blocks, parts: int) -> Samples:
    axes, indexed = blocks.axes_in(dose.grid.affine), blocks.in_frame(dose.grid.affine)
    assert axes is not None and indexed is not None
    array, extent = dose.array.transpose(axes), indexed.extent[:, axes]
    edge = np.subtract(array.shape, 0.5)
    if (extent[1] <= -0.5).any() or (extent[0] >= edge).any():
        return NO_SAMPLES
    # The outer half voxel has its centre's dose, which repeating that voxel gives.
    first = np.floor(np.maximum(extent[0], -0.5)).astype(int)
    last = np.floor(np.minimum(extent[1], edge)).astype(int) + 2
    crop = array[tuple(slice(max(a, 0), b) for a, b in zip(first, last, strict=True))]
    border = np.maximum(np.column_stack([-first, last - array.shape]), 0)
    values = np.pad(np.ascontiguousarray(crop.T, np.float32), border[::-1], mode="edge")
    lowest, highest = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    if np.isnan(highest):
        return NO_SAMPLES
    check_finite(np.array([lowest, highest]))
    lower, upper = (
        np.ascontiguousarray(np.clip(ends[:, axes], -0.5, edge) - first)
        for ends in (indexed.lower, indexed.upper)
    )
    boxes = values, lower, upper, blocks.shares, parts
    # Edges at round doses, so that V20Gy and its like need no interpolation.
    width = 10.0 ** math.floor(math.log10(max(float(max(highest, -lowest)), 1e-3) / _LEAST_BINS))
    doses, volumes, extremes = _binned(boxes, lowest, highest, width)
    # A hot spot, such as a source, makes bins too wide for the rest. So their lower end is redone.
    while len(doses) and width > _needed_width(doses, volumes):
        limit, width = _REDONE_BINS * width, width / _FINER
        fine = _binned(boxes, min(lowest, limit), limit, width)
        below, above = fine.doses_gy < limit, doses >= limit
        doses = np.concatenate([fine.doses_gy[below], doses[above]])
        volumes = np.concatenate([fine.volumes_cc[below], volumes[above]])
    assert extremes is not None
    return Samples(np.clip(doses, *extremes), volumes * dose.grid.voxel_cc, extremes)


def _binned(
    boxes: tuple[Array, Array, Array, Array, int], lowest: float, highest: float, width: float
) -> Samples:
    """The doses from ``lowest`` to a little over ``highest``, with their volumes in voxels."""
    from dosevox.dose.integration import accumulate

    start = math.floor(lowest / width) - 1
    bins = np.zeros((math.ceil(highest / width) - start + 3, 3))
    extremes = accumulate(*boxes, start, 1 / width, bins)
    spread, sharp, moments = bins[:, 0].cumsum(), bins[:, 1], bins[:, 2]
    real = np.flatnonzero(spread > 1e-13 * np.abs(bins[:, 0]).sum())
    doses = np.concatenate([(real + start + 0.5) * width, moments[sharp > 0] / sharp[sharp > 0]])
    return Samples(doses, np.concatenate([spread[real], sharp[sharp > 0]]), extremes)


def _needed_width(doses: Array, volumes: Array) -> float:
    """Bins that resolve the structure's low doses, short of chasing those that are next to none."""
    low, median, high = np.percentile(doses, [2, 50, 98], weights=volumes, method="inverted_cdf")
    width = max(low / 500, min(median / 200, 0.011), min(high / 2000, 0.0011))
    return float(width) if width > 0 else math.inf


def check_finite(doses: Array) -> None:
    if np.isinf(doses).any():
        raise DosevoxError("The dose has infinite values.", fix="Use NaN where it is unknown.")
