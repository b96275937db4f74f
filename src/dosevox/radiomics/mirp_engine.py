"""All use of mirp, whose internals tie dosevox to one of its minor releases."""

import importlib
import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.extras import import_extra
from dosevox.radiomics.autocorrelation import moran_and_geary
from dosevox.radiomics.options import RadiomicsOptions
from dosevox.radiomics.textures import co_occurrence, dependence, tone_difference

LOG_REACH_SIGMAS = 4.0
_MIRP_IMAGES = {
    "ct": ("ct_image", "CTImage", "ct"),
    "pet": ("pet_image", "PETImage", "pt"),
    "dose": ("rtdose_image", "RTDoseImage", "rtdose"),
}
_MIRP_IN_USE = threading.Lock()  # It keeps its intermediate results in global caches.


def require_mirp() -> ModuleType:
    """Import mirp, or say how to install it."""
    return import_extra("mirp", extra="radiomics")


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
        "laplacian_of_gaussian_kernel_truncate": LOG_REACH_SIGMAS,
        "separable_wavelet_families": options.wavelet,
        "separable_wavelet_set": [x + y + z for x in "lh" for y in "lh" for z in "lh"],
        "separable_wavelet_rotation_invariance": False,
    }
    if image == "ct" and options.ct_range_hu is not None:
        settings["resegmentation_intensity_range"] = [float(hu) for hu in options.ct_range_hu]
    return settings


def run_mirp(values: Array, mask: Array, image: str, options: RadiomicsOptions) -> dict[str, float]:
    """The features of a mask, on an image that is already resampled."""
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
    with _MIRP_IN_USE, _stand_ins(), _quiet():
        (table,) = require_mirp().extract_features(
            image=picture, mask=region, **mirp_settings(image, options)
        )
    described = ("sample_name", "image_")
    row = table.iloc[0].items()
    return {name: float(value) for name, value in row if not name.startswith(described)}


@contextmanager
def _stand_ins() -> Iterator[None]:
    """Replace the methods in which mirp spends most of its time, for as long as we use it."""
    with ExitStack() as undo:
        for (module, kind, method), ours in _STAND_INS.items():
            owner = getattr(importlib.import_module(f"mirp.{module}"), kind)
            undo.callback(setattr, owner, method, getattr(owner, method))
            setattr(owner, method, ours)
        yield


def _autocorrelation(result: Any, image: Any, mask: Any, **_: Any) -> None:
    """Exact, where mirp's own is an estimate from random samples."""
    voxels = image.get_voxel_grid(), mask.roi_intensity.get_voxel_grid()
    result.moran_i, result.geary_c = moran_and_geary(*voxels)


def _is_empty(mask: Any) -> bool:
    """Without decoding it: an encoded mask that is empty holds no data."""
    return mask.image_data is None or not (mask.image_encoded or mask.image_data.any())


_STAND_INS = {
    ("_features.morph_3d_data", "Data3DSpatial", "compute_spatial_information"): _autocorrelation,
    ("_features.cm_matrix", "MatrixCM", "compute"): co_occurrence,
    ("_features.ngldm_matrix", "MatrixNGLDM", "compute"): dependence,
    ("_features.ngtdm_matrix", "MatrixNGTDM", "compute"): tone_difference,
    ("_images.mask_image", "MaskImage", "is_empty_mask"): _is_empty,
}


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
