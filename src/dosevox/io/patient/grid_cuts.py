"""Zeros that stand for no calculation: what lies beyond a dose's calculation grid.

A dose that was resampled to its CT's grid is stored as 0 wherever it was not calculated. Where it
had faded before the grid's end, that is close to the truth. Where the grid cut through it, it is
not, and the dose there is unknown.
"""

import itertools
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
# A tilted cut is sought along lines this far apart, and next to none may have dose beyond it.
_LINES_APART_MM, _FEWEST_LINES, _LINES_BEYOND = 12.0, 20, 0.005
_TRIPLES = np.random.default_rng(0).random((64, 3))
_DIRECTIONS = (("right", "left"), ("front", "back"), ("lower", "upper"))


def without_uncalculated(course: Course) -> Course:
    """The course with NaN beyond each cut through substantial dose, and a note that says so."""
    values, grid = course.dose.array, course.dose.grid
    peak = float(np.fmax.reduce(values, axis=None, initial=0))
    substantial = min(_SUBSTANTIAL_SHARE * peak, _SUBSTANTIAL_GY)
    dosed = values > _TRACE * substantial
    if dosed.all() or (box := bounding_box(dosed)) is None:
        return course
    cuts = []
    for axis, step in itertools.product(range(3), (1, -1)):
        count = _straight_cut(course.dose, box, axis, step, substantial)
        if count is None:
            count = _tilted_cut(course.dose, axis, step, substantial)
        if count is not None:
            cuts.append((axis, step, count))
    if not cuts:
        return course
    known = values.copy()
    for axis, step, count in cuts:
        planes = _planes(known, axis, step)
        np.copyto(planes, np.nan, where=np.arange(len(planes))[:, None, None] < count)
    ends = " and ".join(_end_name(grid, axis, step) for axis, step, _ in cuts)
    note = (
        f"The calculation grid cuts through the dose at its {ends} end{'s' * (len(cuts) > 1)}, so "
        "the zeros stored beyond count as unknown."
    )
    dose = replace(course.dose, array=known)
    return replace(course, dose=dose, notes=(*course.notes, note), is_cut=True)


def _planes(values: Array, axis: int, step: int) -> Array:
    """A view of the planes across an axis, from one end inwards."""
    return np.moveaxis(values, axis, 0)[::step]


def _straight_cut(
    dose: Volume, box: tuple[slice, ...], axis: int, step: int, substantial: float
) -> int | Array | None:
    """How many planes lie beyond a cut across this end of the axis, if there is one."""
    inside, stored = _planes(dose.array[box], axis, step), _planes(dose.array, axis, step)
    padding = box[axis].start if step > 0 else len(stored) - box[axis].stop
    if not padding or not (inside[: _MOST_BLENDED + 1] >= substantial).any():
        return None
    if np.isnan(stored[padding - 1]).all():
        return None
    blended = _cut_at(inside, dose.grid, axis, substantial)
    return None if blended is None else padding + blended


def _tilted_cut(dose: Volume, axis: int, step: int, substantial: float) -> Array | None:
    """The same for each line of voxels, where the dose was resampled from a rotated grid."""
    strides = np.maximum(np.rint(_LINES_APART_MM / dose.grid.spacing_mm).astype(int), 1)
    strides[axis] = 1
    thin = tuple(slice(None, None, stride) for stride in strides.tolist())
    planes = _planes(dose.array[thin], axis, step)
    dosed = planes > _TRACE * substantial
    starts = dosed.argmax(axis=0)
    rows, columns = np.nonzero(starts)
    places, depths = np.column_stack([rows, columns, np.ones(len(rows))]), starts[rows, columns]
    inner = planes[np.minimum(depths + 1, len(planes) - 1), rows, columns]
    steep = (inner >= substantial) & ~np.isnan(planes[depths - 1, rows, columns])
    if (plane := _flat_part(places[steep], depths[steep])) is None:
        return None
    lines = np.indices(starts.shape)
    surface = np.tensordot(plane[:2], lines, 1) + plane[2]
    is_last = np.mean((starts < surface - 1.5)[dosed.any(axis=0)]) < _LINES_BEYOND
    if not is_last or np.ptp(places[steep] @ plane) < 1:
        return None
    levels = np.rint(surface + 0.5).astype(int) + np.arange(len(planes))[:, None, None]
    upright = np.take_along_axis(planes, levels.clip(0, len(planes) - 1), axis=0)
    reach = int(len(planes) - np.median(depths[steep]))
    if (blended := _cut_at(upright[:reach], dose.grid.crop(thin), axis, substantial)) is None:
        return None
    whole = np.indices(np.delete(dose.grid.shape, axis).tolist())
    surface = np.tensordot(plane[:2] / np.delete(strides, axis), whole, 1) + plane[2]
    return np.rint(surface + 0.5).astype(int) + blended


def _flat_part(places: Array, depths: Array) -> Array | None:
    """The plane that most of a surface's points lie in, from those through random triples."""
    if len(depths) < _FEWEST_LINES:
        return None
    triples = (_TRIPLES * len(depths)).astype(int)
    triples = triples[np.abs(np.linalg.det(places[triples])) > 0.5]
    planes = np.linalg.solve(places[triples], depths[triples, None])[..., 0]
    if not len(planes):
        return None
    plane = planes[(np.abs(planes @ places.T - depths) < 0.75).sum(axis=1).argmax()]
    for _ in range(2):
        near = np.abs(places @ plane - depths) < 0.75
        plane = np.linalg.lstsq(places[near], depths[near])[0]
    return plane if near.sum() >= _FEWEST_LINES else None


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
