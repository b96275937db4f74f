"""The candidates' doses. Nothing here depends on the outcome, so all folds of a study share it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.core.parallel import thread_map
from dosevox.geometry.grid import Grid
from dosevox.inference.neighbourhood import Neighbourhood
from dosevox.inference.prepared import Prepared
from dosevox.inference.sources.cells import Cells, Ellipsoids, gather_cells
from dosevox.inference.sources.kernels import add_deviations
from dosevox.inference.sources.shapes import covering_balls, prior_forms

_PATIENTS_AT_ONCE = 16
# A patient whose dose ends is taken to differ from the cohort as at the nearest known cells, less
# and less over this distance.
_CARRIES_MM = 60.0


@dataclass(frozen=True, eq=False)
class Candidates:
    """All doses here are a patient's mean over a candidate, less the cohort's: (..., patients).

    Attributes
    ----------
    tested : numpy.ndarray
        The mask of the voxels that sources may hold.
    means_gy : numpy.ndarray
        The cohort's mean dose in each of them.
    table : numpy.ndarray
        Running sums over the cells, with a column per patient and a last one of sizes.
    forms : numpy.ndarray
        The shapes that the prior allows.
    structures : dict of name to numpy.ndarray
        The numbers of each structure's voxels among the tested ones.
    screen : numpy.ndarray
        The doses of the structures, and then of balls that cover the cells. Tests use these.
    nearest : numpy.ndarray
        (ball sizes, cells): the rows of ``screen`` that lie nearest each cell.
    typical_spread : float
        How much dose varies between patients in a cell where it varies well, as an SD.
    """

    tested: Array
    grid: Grid
    neighbourhood: Neighbourhood
    cells: Cells
    means_gy: Array
    table: Array
    forms: Array
    structures: dict[str, Array]
    screen: Array
    nearest: Array
    typical_spread: float

    def doses(self, ellipsoids: Ellipsoids) -> tuple[Array, Array]:
        """The ellipsoids' doses and their sizes."""
        return _means(self.cells.sums(ellipsoids, self.table))


def prepare_candidates(
    prepared: Prepared,
    grid: Grid,
    structures: Mapping[str, Any] | None = None,
    n_jobs: int | None = 1,
) -> Candidates:
    """Gather the tested voxels' doses. The rows of ``prepared`` become the patients."""
    tested = prepared.tested
    if not isinstance(grid, Grid):
        raise DosevoxError(
            f"The grid is a {type(grid).__name__}.",
            fix="Give a Grid, such as volume.grid or dv.Grid.aligned(mask.shape, spacing_mm).",
        )
    if (*tested.shape, 1, 1)[:3] != grid.shape:
        raise DosevoxError(
            f"The mask has shape {tested.shape}, which does not fit the grid's {grid.shape}.",
            fix="Give the grid on which the mask and the doses lie.",
        )
    members = _members(structures or {}, tested)
    cells = gather_cells(tested, grid, prepared.neighbourhood)
    table, whole = _cell_table(prepared, cells, list(members.values()), n_jobs)
    values = table[cells.slots[:: len(cells) // 2000 + 1]]
    spread = float(np.quantile(_means(values)[0].std(axis=1), 0.75))
    cells.accumulate(table)
    balls, nearest = covering_balls(cells)
    screen = np.vstack([whole, _means(cells.sums(balls, table))[0]])
    return Candidates(
        tested,
        grid,
        prepared.neighbourhood,
        cells,
        prepared.matrix.mean[prepared.columns],
        table,
        prior_forms(cells),
        members,
        screen,
        nearest + len(members),
        spread,
    )


def _means(sums: Array) -> tuple[Array, Array]:
    return sums[:, :-1] / sums[:, -1:], sums[:, -1].astype(np.float64)


def _members(structures: Mapping[str, Any], tested: Array) -> dict[str, Array]:
    if not hasattr(structures, "items"):
        raise DosevoxError(
            f"The structures are a {type(structures).__name__}.",
            fix="Give a dict from each name to a bool array of the mask's shape.",
        )
    members, problems = {}, []
    for name, structure in structures.items():
        array = np.asarray(getattr(structure, "array", structure))
        if array.shape != tested.shape or array.dtype.kind not in "biuf":
            cause = f"has shape {array.shape} ({array.dtype}), and the mask {tested.shape}"
            fix = "Give a bool array on the mask's grid."
        elif not (inside := array if array.dtype == bool else array >= 0.5).any():
            cause, fix = "is empty", "Leave it out, or check its contours."
        elif not (numbers := np.flatnonzero(inside[tested])).size:
            cause = (
                "is untested: it lies outside the mask, or where dose is unknown or the same in "
                "all patients"
            )
            fix = "Leave it out, or widen the mask."
        else:
            members[name] = numbers
            continue
        problems.append(Problem(f"Structure '{name}' {cause}.", fix))
    raise_problems(problems)
    return members


def _cell_table(
    prepared: Prepared, cells: Cells, members: list[Array], n_jobs: int | None
) -> tuple[Array, Array]:
    """The table before it is accumulated, and the structures' doses."""
    matrix, columns, sizes = prepared.matrix, prepared.columns, cells.voxel_sizes
    patients, means = len(matrix.rows), matrix.mean[columns]
    table = np.zeros((cells.slots[-1] + 1, patients + 1), np.float32)
    table[cells.slots, -1] = cells.sizes
    whole = np.empty((len(members), patients), np.float32)
    parts = [_StructureCells(cells, numbers, columns, means) for numbers in members]
    neighbours = cells.neighbours() if prepared.partial.any() else None

    def fill(first: int) -> None:
        rows = matrix.rows[first : first + _PATIENTS_AT_ONCE]
        block = np.empty((len(rows), len(cells)), np.float32)
        for place, row in enumerate(rows):
            dose, sums = matrix.doses[row], np.zeros((len(cells), 2), np.float32)
            add_deviations(dose, columns, means, sizes, cells.of_voxel, sums)
            with np.errstate(invalid="ignore"):
                np.divide(sums[:, 0], sums[:, 1], out=block[place])
            if neighbours is not None:
                _fill_unknown(block[place], neighbours, cells)
            whole[:, first + place] = [part.mean(dose, block[place]) for part in parts]
        block *= cells.sizes.astype(np.float32)
        table[cells.slots, first : first + len(rows)] = block.T

    list(thread_map(fill, range(0, patients, _PATIENTS_AT_ONCE), n_jobs=n_jobs))
    return table, whole


class _StructureCells:
    """A structure as whole cells, and the single voxels of the cells that it shares."""

    def __init__(self, cells: Cells, numbers: Array, columns: Array, means: Array) -> None:
        held = np.bincount(cells.of_voxel[numbers], minlength=len(cells))
        full = held == np.bincount(cells.of_voxel)
        rim = numbers[~full[cells.of_voxel[numbers]]]
        self.full, self.rim_cells = np.flatnonzero(full), cells.of_voxel[rim]
        self.columns, self.means = columns[rim], means[rim]
        sizes = np.concatenate([cells.sizes[self.full], cells.voxel_sizes[rim]])
        self.shares = sizes / sizes.sum()

    def mean(self, dose: Array, of_cells: Array) -> float:
        rim = dose[self.columns] - self.means
        rim = np.where(np.isnan(rim), of_cells[self.rim_cells], rim)
        return float((np.concatenate([of_cells[self.full], rim]) * self.shares).sum())


def _fill_unknown(deviations: Array, neighbours: Array, cells: Cells) -> None:
    """Fill one patient's unknown cells from the edge of the known ones inwards."""
    unknown = np.flatnonzero(np.isnan(deviations))
    fading = np.exp(-cells.spacing_mm[cells.long_axes].mean() / _CARRIES_MM) if unknown.size else 0
    while unknown.size:
        around = deviations[neighbours[:, unknown]]
        known = np.count_nonzero(~np.isnan(around), axis=0)
        if not (reached := known > 0).any():
            deviations[unknown] = 0  # Cut off from all known cells: as the cohort's mean.
            return
        deviations[unknown[reached]] = fading * np.nansum(around, axis=0)[reached] / known[reached]
        unknown = unknown[~reached]
