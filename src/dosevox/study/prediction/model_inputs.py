"""The table that a model is applied to, with what must come from images or DVHs added to it."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key, is_missing, quoted
from dosevox.io.tables.files import (
    as_table,
    find_column,
    guess_id_column,
    has_column,
    match_ids,
    patient_ids,
)
from dosevox.ntcp.models.files import load_model
from dosevox.ntcp.models.model import RegressionModel, Table

# The folder that holds one folder per patient, or those folders in a list or by id.
Folder: TypeAlias = str | PathLike[str]
Patients: TypeAlias = Folder | Sequence[Folder] | Mapping[str, Folder]


class PatientPredictors(NamedTuple):
    """A row for each accepted patient, and the reason for each refused one.

    ``table.attrs["notes"]`` holds, by id, what the review remarks on an accepted patient.
    """

    table: pd.DataFrame
    refused: dict[str, str]


def patient_predictors(
    model: RegressionModel | str | PathLike[str],
    patients: Patients,
    *,
    table: Table | None = None,
    values: Mapping[str, Any] | None = None,
    side_column: str = "side",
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
    from dosevox.study.prediction.voxel_model import voxel_predictors
    from dosevox.study.review.patients import kept_ids

    model = load_model(model) if isinstance(model, str | PathLike) else model
    if model.voxel is None:
        raise DosevoxError(
            "This model has no region and anatomy, so it cannot read patients' folders.",
            fix="Give it a table of its predictors, as from dosevox features.",
        )
    folders = folders_by_id(patients)
    kept = kept_ids(keep, folders)
    rows = pd.DataFrame({"patient_id": list(folders)}) if table is None else as_table(table)
    rows = with_values(rows, values or {})
    rows, refused = _joined(rows, folders, whole_cohort=isinstance(patients, str | PathLike))
    measures_side = model.voxel["reading"].get("side_from")
    has_column = column_key(side_column) in map(column_key, rows.columns)
    is_asked = model.voxel.get("mirrored") and (has_column or not measures_side)
    sides = _sides(rows, side_column) if is_asked else None
    chosen = {patient: folders[patient] for patient in rows.index}
    measured, failed = voxel_predictors(
        model.voxel, chosen, sides=sides, options=options, kept=kept, n_jobs=n_jobs
    )
    notes = measured.attrs.pop("notes")
    if not extrapolate:
        far = _far_off(model, measured)
        measured, failed = measured.drop(list(far)), failed | far
    replaced = {column_key(name) for name in [*measured, "patient_id"]}
    rows = rows.drop(columns=[name for name in rows if column_key(name) in replaced])
    joined = rows.loc[measured.index].join(measured).rename_axis("patient_id").reset_index()
    joined.attrs["notes"] = {id: notes[id] for id in measured.index if notes[id]}
    return PatientPredictors(joined, refused | failed)


def with_values(table: pd.DataFrame, values: Mapping[str, Any]) -> pd.DataFrame:
    """The table with these columns set to one value each."""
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


def _sides(rows: pd.DataFrame, column: str) -> dict[str, str]:
    try:
        values = rows[find_column(rows, column)]
    except DosevoxError as error:
        raise DosevoxError(
            f"The model is from a mirrored study, and needs each patient's side in '{column}'.",
            fix="Add that column with left or right, name another, or give --set side=left.",
        ) from error
    return {str(patient): str(side) for patient, side in values.items() if not is_missing(side)}
