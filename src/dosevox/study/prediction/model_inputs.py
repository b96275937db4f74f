"""The table that a model is applied to, with what must come from images or DVHs added to it."""

from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key, is_missing, quoted, to_numbers
from dosevox.io.tables.files import (
    as_table,
    find_column,
    guess_id_column,
    has_column,
    match_ids,
    patient_ids,
)
from dosevox.ntcp.models.files import as_model
from dosevox.ntcp.models.model import RegressionModel, Table
from dosevox.study.cohort.sides import read_sides

if TYPE_CHECKING:
    from dosevox.study.prediction.measuring import MeasuredPlan

SIDE_COLUMN, FRACTIONS_COLUMN = "side", "fractions"

# The folder that holds one folder per patient, or those folders in a list or by id.
Folder: TypeAlias = str | PathLike[str]
Patients: TypeAlias = Folder | Sequence[Folder] | Mapping[str, Folder]


class PatientPredictors(NamedTuple):
    """A row for each accepted patient, and the reason for each refused one.

    ``table.attrs["notes"]`` holds, by id, what the review remarks on an accepted patient.
    """

    table: pd.DataFrame
    refused: dict[str, str]


class PlanRows(NamedTuple):
    """One plan's predictors. ``columns`` names those that were measured, and not given."""

    table: pd.DataFrame
    refused: dict[str, str]
    columns: list[str]
    measured: Mapping[str, "MeasuredPlan"]


def patient_predictors(
    model: RegressionModel | str | PathLike[str],
    patients: Patients,
    *,
    table: Table | None = None,
    values: Mapping[str, Any] | None = None,
    side_column: str = SIDE_COLUMN,
    options: Mapping[str, Any] | None = None,
    keep: Sequence[str] = (),
    extrapolate: bool = False,
    n_jobs: int | None = None,
) -> PatientPredictors:
    """Register patients to a voxel model's anatomy, and measure its imaging predictors.

    Parameters
    ----------
    model
        A study's model, or its file.
    patients
        The folder that holds one folder per patient, or patients' folders in a list or by id.
    table
        Other predictors and outcomes, joined by patient id.
    values
        Further columns, each with one value for all patients.
    side_column
        The table's column of sides, for a model from a mirrored study.
    options
        How to read the folders, such as ``{"plans": ["Protons"]}``.
    keep
        Patients to accept although their dose looks like a blunder. Others are refused for it.
    extrapolate
        Accept patients whose measured dose is far outside the model's range.
    n_jobs
        The cores to use; by default all.

    Returns
    -------
    PatientPredictors
        A table for the model's ``predict``, and the reason for each refused patient.

    Examples
    --------
    >>> model = dv.load_model("demo/results/models/tfce.json")
    >>> model.predict(dv.patient_predictors(model, ["demo/patients/P001"]).table)
    """
    model = as_model(model)
    (found,) = plan_rows(
        model,
        [(patients, options or {})],
        None if table is None else as_table(table),
        values=values or {},
        side_column=side_column,
        keep=keep,
        extrapolate=extrapolate,
        n_jobs=n_jobs,
    )
    return PatientPredictors(found.table, found.refused)


def plan_rows(
    model: RegressionModel,
    plans: Sequence[tuple[Patients, Mapping[str, Any]]],
    table: pd.DataFrame | None,
    *,
    values: Mapping[str, Any],
    side_column: str,
    keep: Sequence[str],
    extrapolate: bool,
    n_jobs: int | None,
    renamed: Collection[str] = (),
    pictures: bool = False,
) -> list[PlanRows]:
    """`patient_predictors` for one or two plans, each given as folders and how to read them.

    ``renamed`` holds the names under which the user has asked for other columns to be read.
    """
    from dosevox.study.prediction.measuring import Plan, measure_plans
    from dosevox.study.review.patients import kept_ids

    if model.voxel is None:
        raise DosevoxError(
            "This model has no region and anatomy, so it cannot read patients' folders.",
            fix="Give it a table of its predictors, as from dosevox features.",
        )
    rules, tables, wanted, everyone = model.voxel["reading"], [], [], set[str]()
    # Two plans may differ in their fractions, and the study's column has one number for both.
    fractions_column = rules.get("fractions_column") if len(plans) == 1 else None
    if FRACTIONS_COLUMN in map(column_key, [*values, *renamed]):
        fractions_column = FRACTIONS_COLUMN
    for patients, options in plans:
        folders = folders_by_id(patients)
        rows = pd.DataFrame({"patient_id": list(folders)}) if table is None else table
        is_cohort = isinstance(patients, str | PathLike)
        rows, refused = _joined(with_values(rows, values), folders, whole_cohort=is_cohort)
        is_sided = model.voxel.get("mirrored") and "side" not in options
        sides, ruled_out = _sides(rows, side_column, rules) if is_sided else ({}, {})
        rows, refused = rows.drop(list(ruled_out)), refused | ruled_out
        stated = _fractions(rows, fractions_column)
        wanted.append(
            {
                id: Plan(folders[id], {**stated.get(id, {}), **options}, sides.get(id))
                for id in rows.index
            }
        )
        tables.append((rows, refused))
        everyone.update(folders)
    kept = kept_ids(keep, everyone)
    found = measure_plans(model.voxel, wanted, kept=kept, pictures=pictures, n_jobs=n_jobs)
    return [
        _with_measured(model, rows, measured, refused | failed, extrapolate)
        for (rows, refused), (measured, failed) in zip(tables, found, strict=True)
    ]


def _with_measured(
    model: RegressionModel,
    rows: pd.DataFrame,
    plans: Mapping[str, "MeasuredPlan"],
    refused: dict[str, str],
    extrapolate: bool,
) -> PlanRows:
    names = list(model.voxel["predictors"] if model.voxel else ())
    measured = pd.DataFrame([own.predictors for own in plans.values()], [*plans], names, float)
    far = {} if extrapolate else _far_off(model, measured)
    plans = {id: plan for id, plan in plans.items() if id not in far}
    replaced = {column_key(name) for name in [*names, "patient_id", "dose_quantity"]}
    rows = rows.drop(columns=[name for name in rows if column_key(name) in replaced])
    joined = rows.loc[[*plans]].join(measured).rename_axis("patient_id").reset_index()
    joined.attrs["notes"] = {id: plan.notes for id, plan in plans.items() if plan.notes}
    return PlanRows(joined, refused | far, names, plans)


def with_values(table: pd.DataFrame, values: Mapping[str, Any]) -> pd.DataFrame:
    """The table with these columns set, however it spells their names."""
    names = {name: find_column(table, name) if has_column(table, name) else name for name in values}
    return table.assign(**{names[name]: value for name, value in values.items()})


def _far_off(model: RegressionModel, measured: pd.DataFrame) -> dict[str, str]:
    """Measured doses have no unit to get wrong, so such a patient stops no one else."""
    return {
        str(patient): f"{predictor.label} is {value:.3g}, far outside the model's range"
        for predictor in model.predictors
        if predictor.name in measured
        for patient, value in measured[predictor.name].items()
        if predictor.far_off(np.array([value]))[0]
    }


def folders_by_id(patients: Patients) -> dict[str, Path]:
    from dosevox.study.cohort.folders import patient_folders

    if isinstance(patients, str | PathLike):
        folders = patient_folders(Path(patients))
    elif isinstance(patients, Mapping):
        folders = {patient: Path(folder) for patient, folder in patients.items()}
    else:
        folders = {Path(folder).absolute().name: Path(folder) for folder in patients}
        if len(folders) < len(patients):
            raise DosevoxError("Two patients' folders have one name.", fix="Name each by its id.")
    if not folders:
        raise DosevoxError("There are no patients' folders.", fix="Give one folder per patient.")
    return folders


def _joined(
    table: pd.DataFrame, folders: Mapping[str, Path], *, whole_cohort: bool
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The rows that have a folder, indexed by its name, and who has only one of the two."""
    ids = patient_ids(table, guess_id_column(table) or "patient_id")
    matches = match_ids(ids, folders)
    if not matches:
        raise DosevoxError(
            f"No id ({quoted(ids, most=3)}) names a folder ({quoted(folders, most=3)}).",
            fix="Name each patient's folder by the id.",
        )
    matched = set(matches.values())
    refused = {
        name: "the table has no row for this folder" for name in folders if name not in matched
    }
    if whole_cohort:
        refused |= {patient: "there is no folder" for patient in ids if patient not in matches}
    rows = table[np.array([patient in matches for patient in ids])]
    return rows.set_axis([matches[patient] for patient in ids if patient in matches]), refused


def _sides(
    rows: pd.DataFrame, asked: str, rules: Mapping[str, Any]
) -> tuple[dict[str, str], dict[str, str]]:
    """Each patient's side, and the reason for each one whom the study's rules exclude.

    They come from the column that was asked for or, with none by the default name, the study's.
    """
    names = [asked, rules.get("side_column")] if asked == SIDE_COLUMN else [asked]
    if not (column := next((name for name in names if name and has_column(rows, name)), None)):
        if rules.get("side_from") and asked == SIDE_COLUMN:
            return {}, {}
        raise DosevoxError(
            f"The model is from a mirrored study, and needs each patient's side in '{asked}'.",
            fix="Add that column with left or right, name another, or give --set side=left.",
        )
    column = find_column(rows, column)
    cells = rows[column].to_dict()
    cells = {id: c for id, c in cells.items() if not (rules.get("side_from") and is_missing(c))}
    sides, excluded, _ = read_sides(cells, column, rules.get("side_rules", {}))
    as_written = {str(id): str(cell) for id, cell in cells.items() if not is_missing(cell)}
    reasons = {id: f"the study left out patients whose {why}" for id, why in excluded.items()}
    return as_written | sides, reasons


def _fractions(rows: pd.DataFrame, column: str | None) -> dict[str, dict[str, float]]:
    """By patient, the reading option that a column of fractions gives."""
    if not column or not has_column(rows, column):
        return {}
    counts = pd.Series(to_numbers(rows[find_column(rows, column)], name=column), rows.index)
    return {str(id): {"fractions": float(count)} for id, count in counts.dropna().items()}
