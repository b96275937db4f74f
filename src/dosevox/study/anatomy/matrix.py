"""The patients' smoothed doses as one matrix on disk, a row per patient."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.geometry.smoothing import smooth_array
from dosevox.study.anatomy.alignment import DOSES
from dosevox.study.anatomy.frame import Frame
from dosevox.study.anatomy.packing import unpack_mask
from dosevox.study.anatomy.registering import RegisteredCohort
from dosevox.study.context import Run
from dosevox.study.execution.cache import content_key


@dataclass(frozen=True)
class DoseMatrix:
    """Columns are the voxels of ``mask`` in C order. NaN is unknown dose.

    It holds no array, so tasks carry it cheaply and each worker maps the same file.
    """

    key: str
    folder: Path
    grid: Grid
    ids: tuple[str, ...]

    @property
    def mask(self) -> Array:
        return unpack_mask(np.fromfile(self.folder / "mask", np.uint8), self.grid.shape)

    def open(self) -> Array:
        mapped = np.memmap(self.folder / "doses", np.float32, mode="r")
        return np.asarray(mapped).reshape(len(self.ids), -1)

    def rows_of(self, ids: Sequence[str]) -> Array:
        row = {id: number for number, id in enumerate(self.ids)}
        return np.array([row[id] for id in ids], np.intp)

    def inside(self, region: Array, ids: Sequence[str]) -> Iterator[Array]:
        """Each patient's doses in a region, one patient at a time."""
        doses, columns = self.open(), np.flatnonzero(region[self.mask])
        whole = len(columns) == doses.shape[1]
        return (doses[row] if whole else doses[row].take(columns) for row in self.rows_of(ids))

    def mean_doses(self, region: Array, ids: Sequence[str]) -> Array:
        return np.array([known_mean(doses) for doses in self.inside(region, ids)])


def known_mean(doses: Array) -> float:
    """The mean of the doses that are known; NaN if none is."""
    total = doses.sum(dtype=np.float64)
    if np.isnan(total):
        doses = doses[~np.isnan(doses)]
        total = doses.sum(dtype=np.float64)
    return float(total / len(doses)) if len(doses) else np.nan


def build_matrix(run: Run, cohort: RegisteredCohort, mask: Array, fwhm_mm: float) -> DoseMatrix:
    keys = [cohort.matches[id].dose_key for id in cohort.passed]
    bits = np.packbits(mask)
    key = content_key(cohort.passed, keys, bits, fwhm_mm)
    matrix = DoseMatrix(key, run.scratch / key, cohort.frame.grid, tuple(cohort.passed))
    if matrix.folder.exists():
        return matrix
    matrix.folder.mkdir(parents=True)
    (matrix.folder / "mask").write_bytes(bits.tobytes())
    task = partial(_row, cohort.frame, bits, fwhm_mm)
    # Written in order and not through a mapping, where a full disk would kill the process.
    with (matrix.folder / "doses").open("wb") as stream:
        for row in run.workers.map(task, keys, "Smoothing the doses", task_bytes=24 * mask.size):
            stream.write(row.data)
    return matrix


def _row(frame: Frame, bits: Array, fwhm_mm: float, key: str) -> Array:
    dose = frame.cache.require(DOSES, key).arrays["dose"]
    smoothed = smooth_array(dose, frame.grid.spacing_mm, fwhm_mm=fwhm_mm)
    return smoothed[unpack_mask(bits, frame.grid.shape)]
