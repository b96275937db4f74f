"""A cohort's dose-surface maps, as the registered doses that every analysis starts from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.inference.prepared import fewest_covering
from dosevox.structures.walls.wall import Wall, mean_wall
from dosevox.study.cohort.subjects import Subject
from dosevox.study.cohort.unfolder import Unfolder, smooth_sheet, wall_dose
from dosevox.study.context import Run
from dosevox.study.doses.matrix import write_matrix
from dosevox.study.doses.registered import RegisteredDoses
from dosevox.study.execution.cache import Cache, Entry, content_key

WALLS = "walls"
# A row that fewer patients reach would show their own shape.
_LEAST_WALLS = 5
_NOTABLE_SHARE = 0.05


@dataclass(frozen=True)
class Surfaces:
    """``keys`` lead to each patient's own wall in the cache."""

    doses: RegisteredDoses
    wall: Wall
    unfolder: Unfolder
    fwhm_mm: float
    keys: dict[str, str]
    notes: dict[str, list[str]]

    def table(self) -> pd.DataFrame:
        """The mean organ, a row per cell."""
        row, column = np.indices(self.wall.area_cm2.shape).reshape(2, -1)
        place = dict(zip(("x_mm", "y_mm", "z_mm"), self.wall.points.reshape(-1, 3).T, strict=True))
        area = self.wall.area_cm2.ravel()
        return pd.DataFrame({"row": row, "column": column, **place, "area_cm2": area}).round(4)


def unfold_cohort(run: Run, given: Wall | None = None) -> Surfaces:
    """Every organ is unfolded like the first. All that cannot be are refused together.

    An earlier study's mean organ may be ``given``, in place of this cohort's.
    """
    unfolder, subjects, cache = Unfolder.of(run.study), list(run.subjects.values()), run.cache
    assert unfolder
    analysis = run.study.analysis
    task = partial(_unfold, cache, analysis.exclude_structures)
    if unfolder.options.method == "auto":
        tried = (task(unfolder, subject) for subject in subjects)
        if first := next((key for key in tried if isinstance(key, str)), None):
            unfolder = unfolder.like(stored_wall(cache, first))
    found = list(run.workers.map(partial(task, unfolder), subjects, "Unfolding"))
    raise_problems(problem for each in found if isinstance(each, tuple) for problem in each)
    keys = dict(zip(run.subjects, map(str, found), strict=True))

    needed = max(fewest_covering(len(keys), analysis.min_coverage), min(_LEAST_WALLS, len(keys)))
    wall = given or mean_wall((stored_wall(cache, key) for key in keys.values()), needed)
    if not (mask := wall.area_cm2[..., None] > 0).any():
        raise DosevoxError(
            f"No part of '{unfolder.organ}' is contoured in enough of the patients.",
            fix="Check the anchor under [surface], or lower min_coverage under [analysis].",
        )
    # No registration has blurred these doses, so "auto" has nothing to make up for.
    fwhm_mm = 0.0 if analysis.fwhm_mm == "auto" else analysis.fwhm_mm
    notes: dict[str, list[str]] = {}

    def rows() -> Iterator[Array]:
        for id, key in keys.items():
            dose = cache.require(WALLS, key).arrays["dose"]
            if (unknown := float(np.isnan(dose[mask]).mean())) > _NOTABLE_SHARE:
                notes[id] = [
                    f"{unknown:.0%} of the map of {unfolder.organ} is unknown: the contour or the "
                    "dose ends sooner, or an excluded structure lies there"
                ]
            yield smooth_sheet(dose, wall.grid, fwhm_mm)[mask]

    matrix = replace(write_matrix(cache, list(keys), rows(), mask, wall.grid), wall=wall)
    sectors = wall.sectors()
    cells = {name: matrix.voxels_in(sector) for name, sector in sectors.items()}
    doses = RegisteredDoses(matrix, run.cohort.table.loc[list(keys)], sectors, cells)
    return Surfaces(doses, wall, unfolder, fwhm_mm, keys, notes)


def stored_wall(cache: Cache, key: str) -> Wall:
    entry = cache.require(WALLS, key)
    return Wall.from_arrays(entry.arrays, entry.values["method"])


def _unfold(
    cache: Cache, excluded: tuple[str, ...], unfolder: Unfolder, subject: Subject
) -> str | tuple[Problem, ...]:
    """The key of the patient's wall and dose, or why there are none."""

    names = [*unfolder.names, *excluded]

    def compute() -> Entry:
        source = subject.source
        opened = source.open()
        patient = source.anatomy(names, ct=False, opened=opened)
        wall = unfolder.wall(patient)
        patient = replace(patient, dose=source.dose(opened=opened))
        dose = wall_dose(patient, wall, unfolder.organ, excluded)
        return Entry({"method": wall.method}, wall.to_arrays() | {"dose": dose})

    inputs = subject.anatomy_inputs(names), subject.dose_inputs()
    key = content_key(*inputs, unfolder.to_json(), excluded)
    try:
        subject.fetch(cache, WALLS, key, compute)
    except DosevoxError as error:
        return error.problems
    return key
