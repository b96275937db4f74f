"""From image files and a table to a study's results."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.inference.result import PermutationTest
from dosevox.io.images.formats import image_stem, read_mask, read_volume
from dosevox.io.tables.files import find_column, guess_id_column, patient_ids, read_table
from dosevox.report.study.document import write_report
from dosevox.results.study_result import StudyResult
from dosevox.study.analysis.job import Job, Origin
from dosevox.study.cohort.design import try_tests
from dosevox.study.cohort.outcomes import outcome_rows
from dosevox.study.doses.matrix import write_matrix
from dosevox.study.doses.registered import RegisteredDoses, store_doses
from dosevox.study.execution.workers import Workers
from dosevox.study.folder import ResultsFolder, claim
from dosevox.study.maps.files import File, dose_rows, join_maps, place_mask
from dosevox.study.outputs import analyse_outcomes
from dosevox.study.settings.inputs import OutcomeSettings
from dosevox.study.settings.stages import AnalysisSettings
from dosevox.study.settings.study import Study

# These need the patients' own structures, or the maps before they were smoothed.
_NOT_FOR_MAPS = {"region", "exclude_structures", "fwhm_mm", "replicate", "surface"}


@dataclass(frozen=True, eq=False, repr=False)
class MapAnalysis(StudyResult):
    """The result of `analyse_maps`: a `StudyResult`, with its `PermutationTest` as ``test``."""

    test: PermutationTest = field(kw_only=True)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a results folder with its report, replacing an earlier test's results there."""
        with _claimed(folder) as claimed:
            self._publish(claimed, "without doses")

    def _publish(self, folder: ResultsFolder, key: str) -> None:
        self.write_files(folder.staging)
        write_report(self, folder.staging)
        folder.publish(key)

    def __repr__(self) -> str:
        patients, analysis = self.summary["patients"], self.summary["analysis"]
        shares = (f"{name} {share:.1%}" for name, share in analysis["tested_share"].items())
        lines = [f"{patients['analysed']} patients, with maps joined by {patients['joined_by']}."]
        lines += [f"Left out {id}: {reason}." for id, reason in patients["excluded"].items()]
        lines += [*self.summary["notes"], f"Tested share: {', '.join(shares)}.", repr(self.test)]
        return "\n".join([*lines, "", super().__repr__()])


def analyse_maps(
    maps: File | Sequence[File] = (),
    *,
    mask: File,
    table: File | pd.DataFrame,
    outcome: str,
    time: str | None = None,
    covariates: Sequence[str] = (),
    categorical: Sequence[str] = (),
    strata: str | None = None,
    centre: str | None = None,
    id_column: str | None = None,
    map_column: str | None = None,
    structures: Sequence[File] = (),
    ct: File | None = None,
    dose_unit: str | None = None,
    effects: bool = True,
    out: File | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> MapAnalysis:
    """Run a study's analysis on dose maps that already share one anatomy.

    Parameters
    ----------
    maps
        One 4-D NIfTI file in the order of the table's rows. Or files named by their patients' ids,
        a folder of them, or a .txt list of them.
    mask, structures
        Image files: the voxels to test, and organs by which to describe the regions.
    table
        A CSV or XLSX file or a DataFrame, with a row per patient.
    outcome, time, covariates, strata, id_column
        Columns of the table. Patients who lack a value are left out and listed.
    categorical
        Covariates whose numbers stand for categories.
    centre
        The column that names each patient's hospital.
    map_column
        In place of ``maps``: the column with each patient's file, relative to the table.
    ct
        An image file of the maps' anatomy, which the report draws them on.
    dose_unit
        "Gy" or "cGy". Absent: Gy, and maps that look like cGy are refused.
    effects
        Whether to fit the slope, odds ratio or hazard ratio in each voxel.
    out
        A folder for the results, the report, and the doses that `load_doses` opens.
    n_jobs
        Threads. By default, all cores.
    **options
        The keys of a study's ``[analysis]``, such as permutations, methods, min_coverage and seed,
        and those of its ``[outcome]``, such as event_from and continuous.

    Returns
    -------
    MapAnalysis

    Examples
    --------
    >>> found = dv.analyse_maps("warped", mask="lungs.nii.gz", table="table.csv", outcome="rp")
    >>> found.tables["clusters"]
    """
    if dose_unit not in (None, "Gy", "cGy"):
        raise DosevoxError(f"dose_unit is {dose_unit!r}.", fix='Give "Gy" or "cGy".')
    if isinstance(table, pd.DataFrame):
        rows, table_file = table, Path()
    else:
        texts = [name for name in (id_column, map_column) if name]
        rows, table_file = read_table(table, text_columns=texts), Path(table)
    id_column = id_column or guess_id_column(rows)
    numbers = [f"row {row + 1}" for row in range(len(rows))]
    ids = patient_ids(rows, id_column) if id_column else numbers
    rows = rows.set_axis(ids).drop(columns=find_column(rows, id_column) if id_column else [])

    adjusted = [*_several(covariates), *_several(categorical)]
    study = _study(
        {"table": table_file, "categorical": _several(categorical), "centre_column": centre},
        {"column": outcome, "time_column": time},
        {"covariates": adjusted, "strata": strata},
        options,
    )
    patients = outcome_rows(outcome, study.outcome, study, rows, {}, measurable=False)
    try_tests(patients, study.analysis)  # Refuses a bad design before any map is read.
    listed = rows[find_column(rows, map_column)] if map_column else None
    sources, joined_by = join_maps(
        _several(maps), listed, table_file.parent, ids, set(patients.ids), has_ids=bool(id_column)
    )
    files = {id: source.maps.path for source in sources for id in source.patients if id}
    grid, region, mask_share, notes = place_mask(Path(mask), sources[0].maps.grid)
    organs = {image_stem(f) or "": read_mask(f, "").mask(grid) for f in _several(structures)}
    template = {"ct": read_volume(ct).resample(grid, outside=-1024)} if ct else {}
    inputs = [mask, table_file, *files.values(), *_several(structures), *filter(None, [ct])]

    with _claimed(out) as folder:
        folder.refuse_to_replace(map(Path, inputs))
        read = dose_rows(sources, grid, region, dose_unit, n_jobs)
        matrix = write_matrix(folder.cache, patients.ids, read, region, grid)
        voxels = {name: int(inside.sum()) for name, inside in organs.items()}
        doses = RegisteredDoses(matrix, patients.table, organs, voxels)
        described = {
            "patient_id": matrix.ids,
            "file": [str(files[id]) for id in matrix.ids],
            "outcome": patients.values,
            "covered_share": [mask_share * np.mean(~np.isnan(row)) for row in doses.doses],
        }
        origin = Origin(
            len(ids),
            mask_share=mask_share,
            template=template,
            tables={"patients": pd.DataFrame(described)},
            notes=notes,
        )
        workers = Workers(n_jobs)
        job = Job(doses, {outcome: patients}, study, origin, folder.cache, workers, n_jobs, effects)
        ((found, test),) = analyse_outcomes(job)
        found.summary["patients"]["joined_by"] = joined_by
        settings = found.summary["settings"]
        for section in settings.keys() - {"outcome", "analysis", "robustness"}:
            del settings[section]
        settings["dose"] = {"dose_unit": dose_unit or "Gy"}
        result = MapAnalysis(**{**vars(found), "folder": out and Path(out)}, test=test)
        if out is not None:
            store_doses(folder.cache, matrix.key, doses)
            result._publish(folder, matrix.key)
            matrix.drop_others()
    return result


def _several(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | PathLike) else list(given)


def _study(
    cohort: dict[str, Any],
    outcome: dict[str, Any],
    analysis: dict[str, Any],
    options: dict[str, Any],
) -> Study:
    """The settings of a study, with each option put in the section that declares it."""
    for key, value in options.items():
        if key in OutcomeSettings.model_fields:
            outcome[key] = value
        elif key in AnalysisSettings.model_fields.keys() - _NOT_FOR_MAPS:
            analysis[key] = value
        else:
            raise DosevoxError(f"'{key}' is not an option of analyse_maps.")
    columns = filter(None, [outcome["time_column"], *analysis["covariates"]])
    real_values = dict.fromkeys(columns, outcome.get("real_values", ()))
    sections = {
        "cohort": {**cohort, "patients": Path(), "real_values": real_values},
        "outcome": outcome,
        "analysis": {**analysis, "fwhm_mm": 0},
    }
    return Study.model_validate(sections)


@contextmanager
def _claimed(out: File | None) -> Iterator[ResultsFolder]:
    if out is None:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            yield ResultsFolder(Path(scratch))
    else:
        with claim(Path(out), "test") as folder:
            yield folder
