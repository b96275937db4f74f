"""The registered cohort as one value, and its place in a results folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array, unpack_mask
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid
from dosevox.results.study_result import load_results, study_folder
from dosevox.structures.walls.wall import Wall
from dosevox.study.doses.matrix import MATRICES, DoseMatrix
from dosevox.study.execution.cache import Cache, Entry
from dosevox.study.folder import ResultsFolder

_STAGE = "cohorts"


@dataclass(frozen=True, eq=False, repr=False)
class RegisteredDoses:
    """A cohort's doses in one anatomy, as a study tests them.

    Attributes
    ----------
    ids : tuple of str
        The patients, in the order of the rows.
    table : pandas.DataFrame
        Their rows of the study's table, in that order and indexed by id.
    doses : numpy.ndarray
        In Gy, as float32 of shape (patients, voxels of the mask in C order), with NaN where dose
        is unknown. It is mapped from disk, and read-only.
    mask : numpy.ndarray
        The analysis region, as booleans.
    grid : Grid
        Where the mask lies.
    structures : mapping of name to numpy.ndarray
        Booleans of the mask's shape.
    structure_voxels : mapping of name to float
        The size of each whole structure, which may reach beyond the grid.
    """

    matrix: DoseMatrix
    table: pd.DataFrame
    structures: Mapping[str, Array]
    structure_voxels: Mapping[str, float]

    @property
    def ids(self) -> tuple[str, ...]:
        return self.matrix.ids

    @property
    def doses(self) -> Array:
        return self.matrix.open()

    @property
    def mask(self) -> Array:
        return self.matrix.mask

    @property
    def grid(self) -> Grid:
        return self.matrix.grid

    def share_of(self, name: str, region: Array) -> float:
        """How much of a structure lies in a region."""
        inside = self.matrix.voxels_in(self.structures[name] & region)
        return inside / max(self.structure_voxels[name], 1)

    def __repr__(self) -> str:
        return "RegisteredDoses({:,} patients, {:,} voxels)".format(*self.doses.shape)


def load_doses(results: str | PathLike[str]) -> RegisteredDoses:
    """Open the doses that a study tested: registered, mirrored, converted and smoothed.

    Parameters
    ----------
    results
        The results folder of `run_study` or `analyse_maps`, with its cache. The patients' own
        folders are not needed.

    Returns
    -------
    RegisteredDoses
        Everyone who passed registration, also if one of their outcomes is unknown.

    Examples
    --------
    >>> cohort = dv.load_doses("results")
    >>> dv.permutation_test(cohort.doses, cohort.table["toxicity"], mask=cohort.mask)
    """
    load_results(results)  # Refuses what is no results folder at all.
    folder = ResultsFolder(study_folder(Path(results).absolute()))
    if (doses := stored_doses(folder.cache, folder.run_key or "")) is None:
        damaged = (folder.cache.folder / MATRICES).exists()
        raise DosevoxError(
            "The registered doses in the cache of these results are damaged or incomplete."
            if damaged
            else "These results have no cache of the registered doses.",
            file=results,
            fix="Run the study again into this folder (dosevox run, or dosevox test), which makes "
            "them again. A shareable copy never holds them.",
        )
    return doses


def store_doses(cache: Cache, run_key: str, doses: RegisteredDoses) -> None:
    table = doses.table.astype(object)
    values = {
        "files": [file.name for file in doses.matrix.files],
        "shape": doses.grid.shape,
        "affine": doses.grid.affine,
        "ids": doses.ids,
        "columns": {str(name): [_plain(cell) for cell in table[name]] for name in table},
        "structure_voxels": dict(doses.structure_voxels),
        "wall": (wall := doses.matrix.wall) and {"method": wall.method, **wall.to_arrays()},
    }
    structures = {name: np.packbits(mask) for name, mask in doses.structures.items()}
    cache.store(_STAGE, run_key, Entry(values, structures))


def _plain(cell: object) -> object:
    if isinstance(cell, str | int | float | np.number | np.bool_):
        return cell
    return np.nan if cell is None or cell is pd.NA or cell is pd.NaT else str(cell)


def stored_doses(cache: Cache, run_key: str) -> RegisteredDoses | None:
    """None if any part is absent or damaged."""
    if (entry := cache.load(_STAGE, run_key)) is None:
        return None
    values = entry.values
    grid, ids = Grid(values["shape"], values["affine"]), tuple(values["ids"])
    dose_file, mask_file = (cache.folder / MATRICES / name for name in values["files"])
    wall = values["wall"] and Wall.from_arrays(values["wall"], values["wall"]["method"])
    matrix = DoseMatrix(dose_file, mask_file, grid, ids, wall)
    if not matrix.intact:
        return None
    return RegisteredDoses(
        matrix,
        pd.DataFrame({"patient_id": list(ids), **values["columns"]}, index=list(ids)),
        {name: unpack_mask(bits, grid.shape) for name, bits in entry.arrays.items()},
        values["structure_voxels"],
    )
