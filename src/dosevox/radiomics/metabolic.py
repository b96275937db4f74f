"""SUV statistics, metabolic tumour volume (MTV) and total lesion glycolysis (TLG)."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.radiomics.features import Features
from dosevox.radiomics.options import PetOptions
from dosevox.radiomics.window import grid_around
from dosevox.structures.structure import Structure

ALL_METRICS = "metabolic metrics"
_PEAK_RADIUS_MM = (3000 / (4 * np.pi)) ** (1 / 3)  # A sphere of 1 cc.
_EMPTY = "the contour is empty"
_TINY = "the contour fills less than half of any PET voxel"
_UNCOVERED = "the PET does not cover the whole contour"


@dataclass(frozen=True, eq=False)
class _Lesion:
    suv: Volume
    inside: Array
    segmented: Array


def metabolic_metrics(
    suv: Volume,
    tumour: Structure,
    *,
    lesions: Iterable[Structure] = (),
    threshold_percent: float = PetOptions.threshold_percent,
    threshold_suv: float | None = None,
) -> Features:
    """Measure a tumour's uptake, on the PET's own voxels.

    Parameters
    ----------
    suv
        Body-weight SUV, in the contours' frame.
    tumour, lesions
        The primary tumour, and further lesions for the whole body's figures. Voxels that several
        contours share count once.
    threshold_percent, threshold_suv
        Each connected part of a contour is segmented at this share of its own maximum or, if
        given, at this SUV.

    Returns
    -------
    Features
        suv_max and suv_peak (the highest mean in a sphere of 1 cc centred inside the contour);
        suv_mean, mtv_cc and tlg_g of the segmented tumour; mtv_whole_body_cc and tlg_whole_body_g.

    Examples
    --------
    >>> dv.metabolic_metrics(suv, patient.structures["GTV"]).values["mtv_cc"]
    """
    options = PetOptions(threshold_percent=threshold_percent, threshold_suv=threshold_suv)
    primary = _segment(suv, tumour, options)
    if isinstance(primary, str):
        return Features(missing={ALL_METRICS: f"{tumour.name or 'tumour'}: {primary}"})
    return Features.joined(
        [_tumour_metrics(primary), _whole_body_metrics(suv, primary, lesions, options)]
    )


def _segment(suv: Volume, contour: Structure, options: PetOptions) -> _Lesion | str:
    """The lesion, or the reason why there is none."""
    if not contour.volume_cc:
        return _EMPTY
    around = suv.resample(grid_around(contour, suv.grid, margin_mm=_PEAK_RADIUS_MM))
    inside = contour.mask(around.grid)
    if not inside.any():
        return _TINY
    if np.isnan(around.array[inside]).any():
        return _UNCOVERED
    threshold = options.threshold_suv
    if threshold is None:
        parts, count = ndimage.label(inside, np.ones((3, 3, 3)))
        maxima = np.zeros(count + 1)
        np.maximum.at(maxima, parts[inside], around.array[inside])
        threshold = maxima[parts] * options.threshold_percent / 100
    return _Lesion(around, inside, inside & (around.array >= threshold))


def _tumour_metrics(tumour: _Lesion) -> Features:
    suv, voxel_cc = tumour.suv.array.astype(float), tumour.suv.grid.voxel_cc
    active = suv[tumour.segmented]
    sphere, known = _sphere(tumour.suv.grid), ~np.isnan(suv)
    sums, weights = (ndimage.correlate(a, sphere) for a in (np.nan_to_num(suv), 1.0 * known))
    values = {
        "suv_max": suv[tumour.inside].max(),
        **({"suv_mean": active.mean()} if active.size else {}),
        "suv_peak": (sums[tumour.inside] / weights[tumour.inside]).max(),
        "mtv_cc": active.size * voxel_cc,
        "tlg_g": active.sum() * voxel_cc,
    }
    missing = {} if active.size else {"suv_mean": "no voxel reaches the threshold"}
    return Features({name: float(value) for name, value in values.items()}, missing)


def _sphere(grid: Grid, *, steps: int = 11) -> Array:
    """The share of each voxel that lies in the peak's sphere."""
    sizes = 2 * np.ceil(_PEAK_RADIUS_MM / grid.spacing_mm - 0.5).astype(int) + 1
    x, y, z = np.ix_(
        *(
            ((np.arange(size * steps) + 0.5) / steps - size / 2) * step
            for size, step in zip(sizes, grid.spacing_mm, strict=True)
        )
    )
    inside = x**2 + y**2 + z**2 <= _PEAK_RADIUS_MM**2
    return inside.reshape([n for size in sizes for n in (size, steps)]).mean(axis=(1, 3, 5))


def _whole_body_metrics(
    suv: Volume, tumour: _Lesion, others: Iterable[Structure], options: PetOptions
) -> Features:
    lesions, notes = [tumour], []
    for contour in others:
        lesion = _segment(suv, contour, options)
        if lesion == _UNCOVERED:
            return Features(missing={"whole-body MTV and TLG": f"{contour.name}: {lesion}"})
        if isinstance(lesion, str):
            notes.append(f"{contour.name} adds nothing to the whole body's MTV: {lesion}.")
        else:
            lesions.append(lesion)
    places = np.concatenate(
        [part.suv.grid.to_world(np.argwhere(part.segmented)) for part in lesions]
    )
    voxels = np.unique(np.rint(suv.grid.to_index(places)).astype(int), axis=0)
    values = {
        "mtv_whole_body_cc": len(voxels) * suv.grid.voxel_cc,
        "tlg_whole_body_g": float(suv.array[tuple(voxels.T)].sum(dtype=float)) * suv.grid.voxel_cc,
    }
    return Features(values, notes=tuple(notes))
