"""Zeros that stand for no calculation: what lies beyond a dose's calculation grid.

A dose that was resampled to its CT's grid is stored as 0 wherever it was not calculated. Where it
had faded before the grid's end, that is close to the truth. Where the grid cut through it, it is
not, and the dose there is unknown.
"""

import math
from dataclasses import replace

import numpy as np

from dosevox.clinical.course import Course
from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid, bounding_box
from dosevox.geometry.volume import Volume

# Dose is substantial from this share of its maximum, which a source's hot spot must not inflate.
_SUBSTANTIAL_SHARE, _SUBSTANTIAL_GY = 0.05, 3.5
# Interpolation leaves traces of this share of substantial dose, in place of zeros.
_TRACE = 1e-3
_LEAST_CUT_MM2, _LEAST_CUT_SHARE = 500.0, 0.25
# Dose also ends at the skin. But a cut has much the same outline as the section a little further
# in, which a curved skin or a thin couch has not.
_DEPTH_MM, _SAME_OUTLINE = 12.0, 0.75
# Nor does the body's section change much over a few times that depth, as it does behind a nose.
_SOLID_DEPTHS, _SOLID_SHARE = 4, 0.4
# Resampling blends a cut's last planes with the zeros. They then hold less than the next ones.
_BLENDED_MM, _MOST_BLENDED, _WHOLE_PLANE = 3.0, 4, 0.8
_DIRECTIONS = (("right", "left"), ("front", "back"), ("lower", "upper"))


def without_uncalculated(course: Course) -> Course:
    """The course with NaN beyond each cut through substantial dose, and a note that says so."""
    values, grid = course.dose.array, course.dose.grid
    peak = float(np.fmax.reduce(values, axis=None, initial=0))
    substantial = min(_SUBSTANTIAL_SHARE * peak, _SUBSTANTIAL_GY)
    dosed = values > _TRACE * substantial
    if (box := bounding_box(dosed)) is None:
        return course
    cuts = []
    for axis in range(3):
        for step in (1, -1):
            inside, stored = _planes(values[box], axis, step), _planes(values, axis, step)
            padding = box[axis].start if step > 0 else len(stored) - box[axis].stop
            if not padding or not (inside[: _MOST_BLENDED + 1] >= substantial).any():
                continue
            if np.isnan(stored[padding - 1]).all():
                continue
            if (blended := _cut_at(inside, grid, axis, substantial)) is not None:
                cuts.append((axis, step, padding + blended))
    if not cuts:
        return course
    known = values.copy()
    for axis, step, count in cuts:
        _planes(known, axis, step)[:count] = np.nan
    ends = " and ".join(_end_name(grid, axis, step) for axis, step, _ in cuts)
    note = (
        f"The calculation grid cuts through the dose at its {ends} end{'s' * (len(cuts) > 1)}, so "
        "the zeros stored beyond count as unknown."
    )
    return replace(course, dose=Volume(known, grid), notes=(*course.notes, note), is_cut=True)


def _planes(values: Array, axis: int, step: int) -> Array:
    """A view of the planes across an axis, from one end inwards."""
    return np.moveaxis(values, axis, 0)[::step]


def _cut_at(planes: Array, grid: Grid, axis: int, substantial: float) -> int | None:
    """The first whole plane, if the dose ends there in a cut."""
    step_mm = float(grid.spacing_mm[axis])
    if (depth := math.ceil(_DEPTH_MM / step_mm)) >= len(planes):
        return None
    most_blended = min(math.ceil(_BLENDED_MM / step_mm), depth - 1, _MOST_BLENDED)
    first = next(
        (n for n in range(most_blended + 1) if _is_whole(planes[n], planes[n + 1], substantial)), 0
    )
    face = planes[first]
    outline, deeper = (plane > _TRACE * substantial for plane in (face, planes[depth]))
    hot, pixel_mm2 = np.count_nonzero(face >= substantial), 1000 * grid.voxel_cc / step_mm
    is_wide = hot >= min(_LEAST_CUT_MM2 / pixel_mm2, _LEAST_CUT_SHARE * outline.sum())
    is_straight = (outline & deeper).sum() >= _SAME_OUTLINE * (outline | deeper).sum()
    if not (hot and is_wide and is_straight):
        return None
    sections = (planes[first : _SOLID_DEPTHS * depth] > _TRACE * substantial).sum(axis=(1, 2))
    is_solid = sections.min() >= _SOLID_SHARE * sections.max()
    return first if is_solid else None


def _is_whole(plane: Array, following: Array, substantial: float) -> bool:
    both = np.minimum(plane, following) > _TRACE * substantial
    return bool(both.any() and np.median(plane[both] / following[both]) >= _WHOLE_PLANE)


def _end_name(grid: Grid, axis: int, step: int) -> str:
    outwards = -step * grid.affine[:3, axis]
    nearest = int(np.abs(outwards).argmax())
    return _DIRECTIONS[nearest][int(outwards[nearest] > 0)]
