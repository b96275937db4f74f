"""Where a dose lies against a patient's structures and body, in numbers that ignore its scale."""

import itertools
from typing import TypedDict

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.geometry.volume import Volume
from dosevox.structures.boxes import Blocks

_POINTS = 1000
# Steps of a sequence that fills a square evenly, from the plastic number.
_STEPS = np.array([0.7548776662466927, 0.5698402909980532])
_DOSE_STEP_MM, _CT_STEP_MM = 2.5, 8.0
_TISSUE_HU, _AIR_HU = -400.0, -950.0
_LEAST_KNOWN_SHARE = 0.02
_LEVEL_CC = 5.0
_HOT_SHARE, _MOSTLY = 0.8, 0.9
# Bolus, and the flash of a target beyond the skin, reach about this far.
_BOLUS_REACH_MM = 10.0 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])


class Fit(TypedDict):
    """How well a dose is aimed at one structure, judged where that dose is known.

    ``best_gy`` is the dose whose isodose holds the structure's volume: all of the structure would
    get that much, if the dose were made for it. ``aim`` is the share of it that the structure gets,
    with no credit for more. ``evenness`` is D90% over D10%. ``spill`` is the volume of the D90%
    isodose over the structure's. ``is_cut_off`` marks a structure with next to no known dose, where
    the dose is still at its height when it ends: it was cut short, rather than misplaced.
    """

    known_share: float
    is_cut_off: bool
    mean_gy: float
    d90_gy: float
    best_gy: float
    aim: float
    evenness: float
    spill: float


_UNKNOWN = Fit(
    known_share=0, is_cut_off=False, mean_gy=0, d90_gy=0, best_gy=0, aim=0, evenness=0, spill=0
)


class Placement:
    """A dose, ranked once, beside the patient's CT if there is one."""

    def __init__(self, dose: Volume, ct: Volume | None) -> None:
        self._dose, self._coarse = dose, _thinned(dose, _DOSE_STEP_MM)
        self._rising = np.sort(self._coarse.array[self._coarse.array > 0])
        self._ct = ct and _thinned(ct, _CT_STEP_MM)

    @cached
    def level_gy(self) -> float:
        """The scale of the treatment: the dose of its hottest few cc, which no hot spot sways."""
        return self._hottest(_LEVEL_CC)

    def fit(self, blocks: Blocks) -> Fit:
        """How the dose fits the structure that these boxes make up."""
        return self.fit_points(_spread_points(blocks), float(blocks.volumes_cc.sum()))

    def fit_points(self, points: Array, whole_cc: float) -> Fit:
        """The same for a structure of this volume, of which each point stands for an equal part."""
        doses = _nearest(self._dose, points)
        # No dose is calculated in the air that a margin reaches into.
        unreached = doses < 0.1 * self.level_gy
        if self._ct and 0 < unreached.mean() < 0.5:
            doses = doses[~(unreached & (_nearest(self._ct, points) < _AIR_HU))]
        known = np.sort(doses[~np.isnan(doses)]).astype(np.float64)
        if len(known) < _LEAST_KNOWN_SHARE * len(doses):
            return _UNKNOWN | {"is_cut_off": self._ends_at_its_height}
        volume_cc = whole_cc * len(known) / len(points)
        best, low, high = self._hottest(volume_cc), *known[[len(known) // 10, -len(known) // 10]]
        hotter = len(self._rising) - np.searchsorted(self._rising, np.float32(low))
        return Fit(
            known_share=len(known) / len(doses),
            is_cut_off=False,
            mean_gy=float(known.mean()),
            d90_gy=float(low),
            best_gy=best,
            aim=float(np.minimum(known / best, 1).mean()),
            evenness=float(low / high) if high > 0 else 0.0,
            spill=float(hotter * self._coarse.grid.voxel_cc / volume_cc),
        )

    def stray_share(self) -> float:
        """The share of the high dose that lies clear of the body; 0 if next to none, or no CT."""
        if self._ct is None:
            return 0.0
        values, grid = self._coarse.array, self._coarse.grid
        hot = np.flatnonzero(values >= _HOT_SHARE * self.level_gy)
        indices = np.column_stack(np.unravel_index(hot[:: len(hot) // _POINTS + 1], grid.shape))
        points = grid.to_world(indices)
        if np.mean(_nearest(self._ct, points) > _TISSUE_HU) > _MOSTLY:
            return 0.0
        body = _body(self._ct)
        inside = np.fmax.reduce([_nearest(body, points + step) for step in _BOLUS_REACH_MM])
        if np.isnan(inside).all():
            return 1.0
        at_edge = ((indices == 0) | (indices == np.subtract(grid.shape, 1))).any(axis=1)
        # A beam that was calculated through the air comes in from the grid's edge.
        enters_through_air = (at_edge & (inside == 0)).any() and (inside == 1).any()
        return 0.0 if enters_through_air else float(np.mean(inside == 0))

    @cached
    def _ends_at_its_height(self) -> bool:
        values = self._coarse.array
        unknown, high = np.isnan(values), values >= _MOSTLY * self.level_gy
        return any(
            (high & np.roll(unknown, step, axis)).any() for axis in range(3) for step in (1, -1)
        )

    def _hottest(self, volume_cc: float) -> float:
        count = min(max(round(volume_cc / self._coarse.grid.voxel_cc), 1), len(self._rising))
        return float(self._rising[-count] if count else np.nanmax(self._dose.array))


def _thinned(volume: Volume, step_mm: float) -> Volume:
    box = tuple(slice(None, None, max(int(step_mm / step), 1)) for step in volume.grid.spacing_mm)
    return Volume(volume.array[box], volume.grid.crop(box))


def _spread_points(blocks: Blocks) -> Array:
    """Points that each stand for an equal part of the volume, in LPS millimetres."""
    volumes = blocks.volumes_cc
    ends, numbers = volumes.cumsum(), np.arange(_POINTS) + 0.5
    places = numbers / _POINTS * ends[-1]
    chosen = np.searchsorted(ends, places)
    along = (ends[chosen] - places) / volumes[chosen]
    within = np.column_stack([along, np.outer(numbers, _STEPS) % 1])
    points = blocks.lower[chosen] + within * (blocks.upper[chosen] - blocks.lower[chosen])
    return points @ blocks.frame[:3, :3].T + blocks.frame[:3, 3]


def _nearest(volume: Volume, points_mm: Array) -> Array:
    """The value of the voxel that holds each point, or NaN beyond the grid."""
    indices = np.rint(volume.grid.to_index(points_mm)).astype(np.intp)
    within = ((indices >= 0) & (indices < volume.grid.shape)).all(axis=1)
    values = np.full(len(indices), np.nan, np.float32)
    values[within] = volume.array[tuple(indices[within].T)]
    return values


def _body(ct: Volume) -> Volume:
    """What has tissue on all four sides in its axial slice, as the lungs do. Unscanned counts."""
    values = np.ascontiguousarray(ct.array)
    tissue, inside = values > _TISSUE_HU, np.ones(values.shape, bool)
    upright = int(np.argmax(np.abs(ct.grid.affine[2, :3]) / ct.grid.spacing_mm))
    for axis in {0, 1, 2} - {upright}:
        for step in (1, -1):
            passed = np.moveaxis(tissue, axis, 0)[::step].copy()
            for earlier, plane in itertools.pairwise(passed):  # Far quicker than accumulate.
                plane |= earlier
            inside &= np.moveaxis(passed[::step], 0, axis)
    return Volume(inside | np.isnan(values), ct.grid)
