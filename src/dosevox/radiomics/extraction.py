"""Radiomic features of one contour on one image, computed by mirp."""

import importlib
import logging
import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np
from scipy import ndimage

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.extras import import_extra
from dosevox.geometry.grid import Grid, bounding_box
from dosevox.geometry.volume import Volume
from dosevox.radiomics.autocorrelation import moran_and_geary
from dosevox.radiomics.features import Features
from dosevox.radiomics.options import RadiomicsOptions
from dosevox.radiomics.window import grid_around, in_patient_order
from dosevox.structures.structure import Structure

# A block of 3 x 3 x 3 is the least in which a voxel has all of its neighbours.
FEWEST_VOXELS = 27
MOST_VOXELS = 12_000_000
ALL_FEATURES = "all features"
_LOG_REACH_SIGMAS = 4.0
_PEAK_REACH_MM = 6.3
_MIRP_IMAGES = {
    "ct": ("ct_image", "CTImage", "ct"),
    "pet": ("pet_image", "PETImage", "pt"),
    "dose": ("rtdose_image", "RTDoseImage", "rtdose"),
}
_MIRP_IN_USE = threading.Lock()  # It keeps its intermediate results in global caches.


def require_mirp() -> ModuleType:
    """Import mirp, or say how to install it."""
    return import_extra("mirp", extra="radiomics")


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
    Values under mirp's names, which state the filter, the feature and the grey levels.
    """
    known = [f.name for f in fields(RadiomicsOptions) if f.name not in ("images", "structures")]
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
    computed = _run_mirp(_filled(values[known]), mask[known], image, options)
    undefined = [name for name, value in computed.items() if not math.isfinite(value)]
    return Features(
        {name: value for name, value in computed.items() if math.isfinite(value)},
        dict.fromkeys(undefined, "it is not defined for this contour's shape or grey levels"),
    )


def mirp_settings(image: str, options: RadiomicsOptions) -> dict[str, Any]:
    """The keywords for mirp that these options stand for, resampling aside."""
    widths = {
        "ct": options.bin_width_hu,
        "pet": options.bin_width_suv,
        "dose": options.bin_width_gy,
    }
    on_filtered = [family for family in options.families if family != "morphology"]
    kernels = ["laplacian_of_gaussian"] * bool(options.log_sigmas_mm)
    kernels += ["separable_wavelet"] * (options.wavelet != "none")
    extents = list(dict.fromkeys(name.split("_")[0] for name in options.aggregations))
    settings = {
        "base_feature_families": list(options.families),
        "base_discretisation_method": "fixed_bin_size",
        "base_discretisation_bin_width": float(widths[image]),
        **{f"{name}_spatial_method": list(options.aggregations) for name in ("glcm", "glrlm")},
        **{f"{name}_spatial_method": extents for name in ("glszm", "gldzm", "ngtdm", "ngldm")},
        "filter_kernels": kernels if kernels and on_filtered else None,
        "response_map_feature_families": on_filtered or "none",
        "response_map_discretisation_n_bins": int(options.filtered_bins),
        "laplacian_of_gaussian_sigma": [float(sigma) for sigma in options.log_sigmas_mm],
        "laplacian_of_gaussian_kernel_truncate": _LOG_REACH_SIGMAS,
        "separable_wavelet_families": options.wavelet,
        "separable_wavelet_set": [x + y + z for x in "lh" for y in "lh" for z in "lh"],
        "separable_wavelet_rotation_invariance": False,
    }
    if image == "ct" and options.ct_range_hu is not None:
        settings["resegmentation_intensity_range"] = [float(hu) for hu in options.ct_range_hu]
    return settings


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
    reaches = [_LOG_REACH_SIGMAS * sigma for sigma in options.log_sigmas_mm]
    if options.wavelet != "none":
        pywt = import_extra("pywt", extra="radiomics")
        if options.wavelet not in pywt.wavelist(kind="discrete"):
            raise DosevoxError(
                f"'{options.wavelet}' is not a wavelet.",
                fix='Give one of PyWavelets\' names, such as "coif1" or "haar", or "none".',
            )
        reaches.append(pywt.Wavelet(options.wavelet).dec_len / 2 * options.spacing_mm)
    return max(reaches, default=0.0) + _PEAK_REACH_MM * ("local_intensity" in options.families)


def _run_mirp(
    values: Array, mask: Array, image: str, options: RadiomicsOptions
) -> dict[str, float]:
    from mirp._features.morph_3d_data import Data3DSpatial
    from mirp._masks.base_mask import BaseMask

    module, kind, modality = _MIRP_IMAGES[image]
    place = {
        "sample_name": "patient",
        "image_origin": (0.0, 0.0, 0.0),
        "image_orientation": np.eye(3),
        "image_spacing": (float(options.spacing_mm),) * 3,
        "image_dimensions": mask.T.shape,  # Its arrays run z, y, x.
    }
    picture = getattr(importlib.import_module(f"mirp._images.{module}"), kind)(
        image_data=np.ascontiguousarray(values.T, float), image_modality=modality, **place
    )
    region = BaseMask("region", image_data=mask.T, image_modality="generic_mask", **place)
    exact = mock.patch.object(Data3DSpatial, "compute_spatial_information", _autocorrelation)
    with _MIRP_IN_USE, exact, _quiet():
        (table,) = require_mirp().extract_features(
            image=picture, mask=region, **mirp_settings(image, options)
        )
    described = ("sample_name", "image_")
    row = table.iloc[0].items()
    return {name: float(value) for name, value in row if not name.startswith(described)}


def _autocorrelation(result: Any, image: Any, mask: Any, **_: Any) -> None:
    """Stands in for mirp's estimate from random samples, which takes most of its time."""
    voxels = image.get_voxel_grid(), mask.roi_intensity.get_voxel_grid()
    result.moran_i, result.geary_c = moran_and_geary(*voxels)


@contextmanager
def _quiet() -> Iterator[None]:
    """mirp would point the whole program's logging at standard output, unless it has a handler."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    finally:
        logging.root.removeHandler(handler)
