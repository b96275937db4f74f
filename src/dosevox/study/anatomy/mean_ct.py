"""The cohort's mean CT, before and after the deformable step."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.volume import Volume
from dosevox.study.anatomy.alignment import CTS
from dosevox.study.anatomy.packing import unpack_smooth
from dosevox.study.anatomy.registering import RegisteredCohort
from dosevox.study.context import Run
from dosevox.study.execution.cache import Cache, Entry, content_key

# Where fewer scans reach, their mean would show a single patient.
_FEWEST_SCANS = 3
_SCANS_PER_TASK = 12


def mean_cts(run: Run, cohort: RegisteredCohort) -> dict[str, Volume]:
    """``ct`` and ``ct_before``, NaN where too few scans reach."""
    keys = [cohort.matches[id].ct_key for id in cohort.passed]

    def compute() -> Entry:
        batches = [keys[i : i + _SCANS_PER_TASK] for i in range(0, len(keys), _SCANS_PER_TASK)]
        totals: dict[str, Array] = {}
        for sums in run.workers.map(partial(_sums, run.cache), batches, "Averaging the CTs"):
            for name, part in sums.items():
                totals[name] = totals.get(name, 0) + part.astype(np.int64)
        return Entry(arrays={name: _mean(*total) for name, total in totals.items()})

    arrays = run.cache.fetch("mean-cts", content_key(keys), compute).arrays
    return {name: Volume(array, cohort.frame.grid) for name, array in arrays.items()}


def _sums(cache: Cache, keys: Sequence[str]) -> dict[str, Array]:
    """Sums of whole HU and counts of scans. Integers add up alike in any order."""
    sums: dict[str, Array] = {}
    for key in keys:
        for name, packed in cache.require(CTS, key).arrays.items():
            ct = unpack_smooth(packed)
            if name not in sums:
                sums[name] = np.zeros((2, *ct.shape), np.int32)
            unknown = np.isnan(ct)
            np.copyto(ct, 0, where=unknown)
            sums[name][0] += ct.astype(np.int32)
            sums[name][1] += ~unknown
    return sums


def _mean(total: Array, scans: Array) -> Array:
    mean = np.where(scans >= _FEWEST_SCANS, total / np.maximum(scans, 1), np.nan)
    return mean.astype(np.float32)
