"""A model applied to patients, whose predictors come from tables, DVHs or folders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key, quoted
from dosevox.io.outputs import FileOutput
from dosevox.io.tables.files import as_table, find_column, read_table
from dosevox.ntcp.models.cox import CoxModel
from dosevox.ntcp.models.dose_meaning import QUANTITY_COLUMN
from dosevox.ntcp.models.dvh_matrix import Dvhs
from dosevox.ntcp.models.files import as_model
from dosevox.ntcp.models.lkb import GEUD, LkbModel
from dosevox.ntcp.models.model import RegressionModel, Table
from dosevox.study.prediction.model_inputs import (
    FRACTIONS_COLUMN,
    SIDE_COLUMN,
    PatientPredictors,
    Patients,
    PlanRows,
    plan_rows,
    with_values,
)
from dosevox.study.prediction.plan_table import compared, predicted

_PREDICTED = ("ntcp", "risk", "relative_hazard", "predicted", "mean_grade", "difference")


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """Where the predictors come from. The fields are the parameters of ``predict_patients``."""

    table: Table | None = None
    patients: Patients | None = None
    dvhs: Dvhs | None = None
    structure: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)
    side_column: str = SIDE_COLUMN
    options: Mapping[str, Any] = field(default_factory=dict)
    keep: Sequence[str] = ()
    extrapolate: bool = False
    n_jobs: int | None = None

    def read(self, model: RegressionModel) -> PatientPredictors:
        (found,) = self.read_with(model, [])
        return PatientPredictors(found.table, found.refused)

    def read_with(
        self, model: RegressionModel, others: Sequence["Inputs"], *, pictures: bool = False
    ) -> list[PlanRows]:
        """This plan and others. Folders are read together, so that plans share a registration."""
        self._require_used(model)
        model.check_columns(self.columns)
        if not self.patients:
            return [plan._from_tables(model) for plan in (self, *others)]
        return plan_rows(
            model,
            [(plan.patients or (), plan.options) for plan in (self, *others)],
            self._rows(),
            values=self.values,
            side_column=self.side_column,
            keep=self.keep,
            extrapolate=self.extrapolate,
            n_jobs=self.n_jobs,
            renamed=self.columns,
            pictures=pictures,
        )

    def _rows(self) -> pd.DataFrame | None:
        if self.table is None:
            return None
        if isinstance(self.table, str | PathLike) and Path(self.table).is_dir():
            raise DosevoxError(
                "This is a folder, not a table.",
                file=self.table,
                fix="Give one patient's folder after --patient, or a cohort's after --patients.",
            )
        rows = as_table(self.table)
        return with_values(rows, {n: rows[find_column(rows, c)] for n, c in self.columns.items()})

    def _from_tables(self, model: RegressionModel) -> PlanRows:
        rows = self._rows()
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
        return PlanRows(with_values(rows, self.values), {}, [GEUD] * (self.dvhs is not None), {})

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
        others += [QUANTITY_COLUMN, FRACTIONS_COLUMN]  # A model checks its doses against these.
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
        ``patient_id``, any measured predictors, the prediction with its 95% limits if the model
        has any, and a ``remark``. A refused patient has no prediction, and the reason as the
        remark. From folders, ``unlike_cohort`` flags a strange pattern of dose, and two plans also
        get the mean dose of the sources and of each organ.

    Examples
    --------
    >>> values = {"oesophagus_Dmean": 30, "concurrent_chemotherapy": "yes"}
    >>> ntcp = dv.predict_patients("huang_2012", values=values).ntcp
    """
    model = as_model(model)
    return predict_plans(model, Inputs(table=table, **inputs), plans, versus, horizon)[0]


def predict_plans(
    model: RegressionModel,
    given: Inputs,
    plans: Sequence[str],
    versus: Table | None,
    horizon: float | None,
    *,
    pictures: bool = False,
) -> tuple[pd.DataFrame, list[PlanRows]]:
    """The table of `predict_patients`, and what was read of each plan."""
    if len(plans) + (versus is not None) > 2:
        raise DosevoxError(
            "It is not clear what to predict.", fix="Compare either two --plan or one --versus."
        )
    if horizon is not None and not isinstance(model, CoxModel):
        raise DosevoxError("--horizon is for a Cox model, and this is not one.", fix="Remove it.")
    sources = [replace(given, options={**given.options, "plans": [p]}) for p in plans] or [given]
    sources += [] if versus is None else [sources[0].versus(versus)]
    read = sources[0].read_with(model, sources[1:], pictures=pictures)
    each = [predicted(model, one, horizon=horizon, extrapolate=given.extrapolate) for one in read]
    result = each[0].table if len(each) == 1 else compared(model, each[0], each[1], horizon)
    result = result.rename_axis("patient_id").reset_index()
    if len(refused := refused_patients(result)) == len(result):
        reasons = "\n".join(f"  {name}: {why}" for name, why in refused.items())
        raise DosevoxError(f"No patient can be predicted:\n{reasons or '  The table has no rows.'}")
    return result, read


def _holds_predictions(path: Path) -> bool:
    columns = list(map(str, read_table(path).columns))
    ends = columns[0], columns[-1]
    return ends == ("patient_id", "remark") and columns[-2].startswith(_PREDICTED)


PREDICTION_TABLE = FileOutput("model predict", _holds_predictions)


def refused_patients(predictions: pd.DataFrame) -> dict[str, str]:
    last = [name for name in predictions if name in _PREDICTED][-1]
    refused = predictions[predictions[last].isna()]
    return dict(zip(refused.patient_id, refused.remark, strict=True))
