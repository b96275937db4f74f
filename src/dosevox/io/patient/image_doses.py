"""Doses in image files, which state no unit."""

from pathlib import Path

import numpy as np

from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.io.images.formats import read_volume
from dosevox.io.read_options import ReadOptions, setting

# Above any external-beam course in Gy, and below any in cGy.
HIGHEST_GY = 250.0
# Interpolation with splines leaves small negative values beside steep gradients.
_RINGING_SHARE = 0.1
# An implant in Gy exceeds the highest dose only in a few voxels, which fall off steeply.
_SOURCES_CC, _SOURCES_SHARE = 2.0, 0.05


def check_image_dose_options(path: Path, options: ReadOptions) -> None:
    if options.plans or options.delivered_fractions or options.plan_weights:
        raise DosevoxError(
            "Plans are chosen or weighted, but the dose is an image file, which has none.",
            fix="Remove that setting, or put the DICOM doses in place of this file.",
            file=path,
        )


def read_image_dose(path: Path, options: ReadOptions) -> Volume:
    """Read a dose in Gy, and refuse values that cannot be."""
    check_image_dose_options(path, options)
    dose = read_volume(path)
    values = dose.array
    if options.dose_unit == "cGy":
        values /= 100
    if options.dose_scale is not None:
        values *= options.dose_scale
    lowest, highest = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    if not np.isfinite([lowest, highest]).all() or lowest < -_RINGING_SHARE * highest:
        raise DosevoxError(
            f"The values run from {lowest:g} to {highest:g}, which is no dose.",
            fix="Save the dose in Gy, with NaN where it is unknown.",
            file=path,
        )
    if highest > HIGHEST_GY and options.dose_unit is None and not _peaks_at_sources(dose):
        unit = setting("dose_unit", '"cGy"')
        raise DosevoxError(
            f"The dose reaches {highest:,.0f}, which looks like cGy.",
            fix=f'Set {unit}, or "Gy" if these values are real.',
            file=path,
        )
    return dose


def _peaks_at_sources(dose: Volume) -> bool:
    hot, warm = (np.count_nonzero(dose.array > gy) for gy in (HIGHEST_GY, HIGHEST_GY / 10))
    return bool(hot * dose.grid.voxel_cc < _SOURCES_CC and hot < _SOURCES_SHARE * warm)
