"""Smooth the registered doses into one matrix."""

from functools import partial

import numpy as np

from dosevox.core.arrays import Array, unpack_mask
from dosevox.geometry.smoothing import smooth_array
from dosevox.study.anatomy.alignment import DOSES
from dosevox.study.anatomy.common import CommonAnatomy
from dosevox.study.anatomy.frame import Frame
from dosevox.study.anatomy.packing import unpack_smooth
from dosevox.study.doses.matrix import DoseMatrix, write_matrix
from dosevox.study.execution.cache import Cache
from dosevox.study.execution.workers import Workers


def build_matrix(
    anatomy: CommonAnatomy, fwhm_mm: float, into: Cache, workers: Workers
) -> DoseMatrix:
    cohort, mask = anatomy.registered, anatomy.region
    keys = [cohort.matches[id].dose_key for id in cohort.passed]
    task = partial(_row, cohort.frame, np.packbits(mask), fwhm_mm)
    rows = workers.map(task, keys, "Smoothing the doses", task_bytes=24 * mask.size)
    return write_matrix(into, cohort.passed, rows, mask, anatomy.grid)


def _row(frame: Frame, bits: Array, fwhm_mm: float, key: str) -> Array:
    dose = unpack_smooth(frame.cache.require(DOSES, key).arrays["dose"])
    smoothed = smooth_array(dose, frame.grid.spacing_mm, fwhm_mm=fwhm_mm)
    return smoothed[unpack_mask(bits, frame.grid.shape)]
