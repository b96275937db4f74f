"""Radiomic features of one contour on one image, as the IBSI defines them."""

import math
from typing import Any

import numpy as np
from scipy import ndimage

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.extras import import_extra
from dosevox.geometry.grid import Grid, bounding_box
from dosevox.geometry.volume import Volume
from dosevox.radiomics.features import Features
from dosevox.radiomics.mirp_engine import LOG_REACH_SIGMAS, require_mirp, run_mirp
from dosevox.radiomics.options import RadiomicsOptions
from dosevox.radiomics.window import grid_around, in_patient_order
from dosevox.structures.structure import Structure

# A block of 3 x 3 x 3 is the least in which a voxel has all of its neighbours.
FEWEST_VOXELS = 27
MOST_VOXELS = 12_000_000
ALL_FEATURES = "all features"
_PEAK_REACH_MM = 6.3


def radiomic_features(
    volume: Volume, structure: Structure, *, image: str = "ct", **options: Any
) -> Features:
    """Compute the radiomic features of a contour.

    Parameters
    ----------
    volume
        A CT in HU, a PET in SUV or a dose in Gy, in the contour's frame.
    structure
        The contour. One that is empty, tiny or not wholly covered gives no values, and a reason.
    image
        Which of "ct", "pet" and "dose" the volume is.
    **options
        Fields of ``RadiomicsOptions``.

    Returns
    -------
    Features
        Values under mirp's names, which state the filter, the feature and the grey levels.

    Examples
    --------
    >>> dv.radiomic_features(patient.ct, patient.structures["GTV"], wavelet="none").values
    """
    known = [name for name in RadiomicsOptions.declared() if name not in ("images", "structures")]
    if unknown := sorted(set(options) - set(known)):
        raise DosevoxError(f"'{unknown[0]}' is not an option.", fix=f"Use: {', '.join(known)}.")
    return extract(volume, structure, image, RadiomicsOptions(images=(image,), **options))


def extract(
    volume: Volume, structure: Structure, image: str, options: RadiomicsOptions
) -> Features:
    """``radiomic_features``, with options that are already checked."""
    require_mirp()
    if not structure.volume_cc:
        return _nothing("the contour is empty")
    # The IBSI's grid, centred on the whole image. Its axes are the patient's, so a feature does not
    # depend on how the file was stored, and only the part that the filters reach is computed.
    lattice = Grid.covering(volume.grid.bounds_mm, options.spacing_mm)
    grid = grid_around(structure, lattice, margin_mm=_reach_mm(options))
    if grid.size > MOST_VOXELS:
        return _nothing(f"its box holds over {MOST_VOXELS:,} voxels; choose a larger spacing_mm")
    mask, values = structure.mask(grid), in_patient_order(volume).resample(grid).array
    unknown = np.isnan(values)
    if unknown[mask].any():
        return _nothing(f"the {image} image does not cover the whole contour")
    counted = mask
    if image == "ct" and options.ct_range_hu is not None:
        low, high = options.ct_range_hu
        counted = mask & (values.round() >= low) & (values.round() <= high)
    if (voxels := counted.sum()) < FEWEST_VOXELS:
        return _nothing(f"the contour holds {voxels} usable voxels, and {FEWEST_VOXELS} are needed")
    known = bounding_box(~unknown)  # Beyond the image's edge, mirp's own rules apply.
    computed = run_mirp(_filled(values[known]), mask[known], image, options)
    undefined = [name for name, value in computed.items() if not math.isfinite(value)]
    return Features(
        {name: value for name, value in computed.items() if math.isfinite(value)},
        dict.fromkeys(undefined, "it is not defined for this contour's shape or grey levels"),
    )


def _nothing(reason: str) -> Features:
    return Features(missing={ALL_FEATURES: reason})


def _filled(values: Array) -> Array:
    """Unknown values beside the contour take the nearest known one: filters see no false edge."""
    if not (unknown := np.isnan(values)).any():
        return values
    nearest = ndimage.distance_transform_edt(unknown, return_distances=False, return_indices=True)
    return values[tuple(nearest)]


def _reach_mm(options: RadiomicsOptions) -> float:
    """How far beyond the contour a voxel can still change a feature."""
    reaches = [LOG_REACH_SIGMAS * sigma for sigma in options.log_sigmas_mm]
    if options.wavelet != "none":
        pywt = import_extra("pywt", extra="radiomics")
        if options.wavelet not in pywt.wavelist(kind="discrete"):
            raise DosevoxError(
                f"'{options.wavelet}' is not a wavelet.",
                fix='Give one of PyWavelets\' names, such as "coif1" or "haar", or "none".',
            )
        reaches.append(pywt.Wavelet(options.wavelet).dec_len / 2 * options.spacing_mm)
    return max(reaches, default=0.0) + _PEAK_REACH_MM * ("local_intensity" in options.families)
