"""A model applied to patients, whose predictors come from tables, DVHs or folders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key, quoted
from dosevox.io.outputs import FileOutput
from dosevox.io.tables.files import as_table, find_column, read_table
from dosevox.ntcp.models.cox import CoxModel
from dosevox.ntcp.models.dvh_matrix import Dvhs
from dosevox.ntcp.models.files import load_model
from dosevox.ntcp.models.lkb import GEUD, LkbModel
from dosevox.ntcp.models.model import RegressionModel, Table
from dosevox.ntcp.models.predictors import row_names
from dosevox.study.prediction.model_inputs import (
    PatientPredictors,
    Patients,
    patient_predictors,
    with_values,
)


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """Where the predictors come from. The fields are the parameters of ``predict_patients``."""

    table: Table | None = None
    patients: Patients | None = None
    dvhs: Dvhs | None = None
    structure: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)
    side_column: str = "side"
    options: Mapping[str, Any] = field(default_factory=dict)
    keep: Sequence[str] = ()
    extrapolate: bool = False
    n_jobs: int | None = None

    def read(self, model: RegressionModel) -> PatientPredictors:
        self._require_used(model)
        if isinstance(self.table, str | PathLike) and Path(self.table).is_dir():
            raise DosevoxError(
                "This is a folder, not a table.",
                file=self.table,
                fix="Give one patient's folder after --patient, or a cohort's after --patients.",
            )
        rows = None if self.table is None else as_table(self.table)
        if rows is not None:
            rows = rows.assign(**{n: rows[find_column(rows, c)] for n, c in self.columns.items()})
        if self.patients:
            return patient_predictors(
                model,
                self.patients,
                table=rows,
                values=self.values,
                side_column=self.side_column,
                options=self.options or None,
                keep=self.keep,
                extrapolate=self.extrapolate,
                n_jobs=self.n_jobs,
            )
        if self.options or self.keep:
            raise DosevoxError(
                "--plan, --read and --keep need patients' folders.", fix="Give --patient."
            )
        if self.dvhs is not None:
            if not isinstance(model, LkbModel):
                raise DosevoxError("--dvh is for an LKB model.", fix="Give a table of predictors.")
            rows = model.with_geud(organ_dvhs(self.dvhs, self.structure, self.n_jobs), rows)
        if rows is None and not self.values:
            needed = ", ".join(predictor.label for predictor in model.predictors)
            raise DosevoxError(
                f"There is nothing to predict from. The model needs {needed}.",
                fix="Give a table, --set for each predictor, --patient or --dvh.",
            )
        rows = pd.DataFrame(index=[0]) if rows is None else rows
        return PatientPredictors(with_values(rows, self.values), {})

    def versus(self, other: Any) -> "Inputs":
        """The same, with another source of dose."""
        if isinstance(self.patients, list | tuple):
            if len(self.patients) > 1:
                raise DosevoxError("--versus takes one --patient.", fix="For more, use --patients.")
            other = {Path(self.patients[0]).absolute().name: other}
        source = "patients" if self.patients else "table" if self.dvhs is None else "dvhs"
        return replace(self, **{source: other})

    def _require_used(self, model: RegressionModel) -> None:
        """A mistyped name would leave the table's own values in force."""
        predictors = [predictor.name for predictor in model.predictors]
        others = [model.centre_column, model.outcome, self.side_column, "patient_id"]
        used = {column_key(name) for name in [*predictors, *others] if name}
        if unused := [n for n in [*self.values, *self.columns] if column_key(n) not in used]:
            raise DosevoxError(
                f"The model has no predictor {quoted(unused)}.", fix=f"Use {quoted(predictors)}."
            )


def organ_dvhs(source: Dvhs, structure: str | None, n_jobs: int | None) -> Dvhs:
    """The DVHs as they are given or, of a study file, those of its patients' structure."""
    if not (isinstance(source, str | PathLike) and Path(source).suffix.lower() == ".toml"):
        return source
    if structure is None:
        raise DosevoxError("--dvh is a study file.", fix="Name the organ with --structure.")
    from dosevox.study.cohort.dvhs import cohort_dvhs

    return cohort_dvhs(source, structure, n_jobs=n_jobs)


def predict_patients(
    model: RegressionModel | str | PathLike[str],
    table: Table | None = None,
    *,
    plans: Sequence[str] = (),
    versus: Table | None = None,
    horizon: float | None = None,
    **inputs: Any,
) -> pd.DataFrame:
    """Give each patient's prediction or, for two plans, both and the second minus the first.

    Parameters
    ----------
    model
        A model, its file, or the name of a published one.
    table
        The predictors, one row per patient.
    plans, versus
        The labels of one or two plans in the patients' folders; or a second table, folder or file
        of DVHs, with the other plan.
    horizon
        For a Cox model, the time by which the risk is wanted.
    **inputs
        ``patients``, ``values``, ``side_column``, ``options``, ``keep``, ``extrapolate`` and
        ``n_jobs`` as in ``patient_predictors``; ``dvhs`` for an LKB model, or a study file with
        ``structure``; and ``columns``, which maps a predictor to its name in the table.

    Returns
    -------
    pandas.DataFrame
        ``patient_id``, any measured predictors, the prediction and a ``remark``. A refused patient
        has no prediction, and the reason as the remark.

    Examples
    --------
    >>> values = {"oesophagus_Dmean": 30, "concurrent_chemotherapy": "yes"}
    >>> ntcp = dv.predict_patients("huang_2012", values=values).ntcp
    """
    model = load_model(model) if isinstance(model, str | PathLike) else model
    if len(plans) + (versus is not None) > 2:
        raise DosevoxError(
            "It is not clear what to predict.", fix="Compare either two --plan or one --versus."
        )
    if horizon is not None and not isinstance(model, CoxModel):
        raise DosevoxError("--horizon is for a Cox model, and this is not one.", fix="Remove it.")
    given = Inputs(table=table, **inputs)
    sources = [replace(given, options={**given.options, "plans": [p]}) for p in plans] or [given]
    sources += [] if versus is None else [sources[0].versus(versus)]
    results = [_predictions(model, source, horizon) for source in sources]
    name = "risk" if horizon else model.predicted_name
    result = results[0] if len(results) == 1 else _difference(name, *results)
    result = result.rename_axis("patient_id").reset_index()
    if len(refused := refused_patients(result)) == len(result):
        reasons = "\n".join(f"  {name}: {why}" for name, why in refused.items())
        raise DosevoxError(f"No patient can be predicted:\n{reasons or '  The table has no rows.'}")
    return result


def _holds_predictions(path: Path) -> bool:
    columns = list(map(str, read_table(path).columns))
    predicted = ("ntcp", "risk", "relative_hazard", "predicted", "difference")
    ends = columns[0], columns[-1]
    return ends == ("patient_id", "remark") and columns[-2].startswith(predicted)


PREDICTION_TABLE = FileOutput("model predict", _holds_predictions)


def refused_patients(predictions: pd.DataFrame) -> dict[str, str]:
    refused = predictions[predictions.drop(columns="remark").isna().any(axis=1)]
    return dict(zip(refused.patient_id, refused.remark, strict=True))


def _predictions(model: RegressionModel, inputs: Inputs, horizon: float | None) -> pd.DataFrame:
    """By patient: the measured predictors, the prediction and any remark."""
    rows, refused = inputs.read(model)
    measured = [GEUD] * (inputs.dvhs is not None)
    measured += list(model.voxel["predictors"]) if inputs.patients and model.voxel else []
    options: dict[str, Any] = {"extrapolate": inputs.extrapolate}
    options |= {} if horizon is None else {"horizon": horizon}
    nobody = {model.predicted_name: np.empty(0)}
    predicted = model.predictions(rows, **options) if len(rows) else nobody
    notes = rows.attrs.get("notes", {}) if inputs.patients else {}
    remarks = [
        " ".join(filter(None, [remark, *notes.get(patient, ())]))
        for patient, remark in zip(row_names(rows), model.remarks(rows), strict=True)
    ]
    result = rows[measured].set_axis(row_names(rows)).assign(**predicted, remark=remarks)
    return pd.concat([result, pd.DataFrame({"remark": refused}, dtype=object)])


def _difference(name: str, first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    if not (first.index.is_unique and second.index.is_unique):
        raise DosevoxError("A patient is in two rows.", fix="Give each plan one row per patient.")
    both = first.add_suffix("_1").join(second.add_suffix("_2"), how="outer")
    remarks = [both.pop(f"remark_{n}").fillna("the patient is absent") for n in (1, 2)]
    remark = [
        "; ".join(f"plan {n}: {text}" for n, text in enumerate(texts, start=1) if text)
        for texts in zip(*remarks, strict=True)
    ]
    compared = {
        f"difference_{column}": column for column in first if column.startswith("ntcp_grade")
    }
    compared["difference"] = name
    changes = {title: both[f"{c}_2"] - both[f"{c}_1"] for title, c in compared.items()}
    return both.assign(**changes, remark=remark)
