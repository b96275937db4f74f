"""Two plans of one patient, with a page that shows both."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.io.outputs import FileOutput
from dosevox.ntcp.models.files import as_model
from dosevox.ntcp.models.model import RegressionModel, Table
from dosevox.report.planning.plans import TITLE, PlanPage, ShownPlan, write_plan_report
from dosevox.study.prediction.limits import limited_columns
from dosevox.study.prediction.measuring import SOURCES_ESTIMATE
from dosevox.study.prediction.plan_table import can_rank, dose_changes, model_regions
from dosevox.study.prediction.predictions import Inputs, predict_plans


def _is_plan_report(path: Path) -> bool:
    with path.open("rb") as stream:
        head = stream.read(2048)
    return f"<title>{TITLE}".encode() in head and b"Content-Security-Policy" in head


PLAN_REPORT = FileOutput("model predict --report", _is_plan_report)


@dataclass(frozen=True, eq=False)
class PlanComparison:
    """What a voxel model makes of two plans for one patient.

    Attributes
    ----------
    table : pandas.DataFrame
        The patient's row, as from `predict_patients`.
    doses : pandas.DataFrame
        By structure, ``mean_gy_1``, ``mean_gy_2`` and ``change_gy``: in the best estimate of the
        sources, and in each of the patient's organs and targets.
    can_rank : bool
        False for the model of a significance region, whose difference says nothing about plans.
    """

    table: pd.DataFrame
    doses: pd.DataFrame
    can_rank: bool
    _page: PlanPage = field(repr=False)

    @property
    def difference(self) -> float:
        """The second plan's prediction minus the first's."""
        return float(self.table["difference"].iloc[0])

    @property
    def limits(self) -> tuple[float, float]:
        """The difference's 95% limits. NaN if the model cannot rank plans."""
        lower, upper = self.table.reindex(columns=["difference_lower", "difference_upper"]).iloc[0]
        return float(lower), float(upper)

    def write_report(self, path: str | PathLike[str]) -> Path:
        """Write one HTML page, with both plans over the patient's CT."""
        PLAN_REPORT.check(path)
        return write_plan_report(self._page, Path(path))


def compare_plans(
    model: RegressionModel | str | PathLike[str],
    patient: str | PathLike[str],
    *,
    plans: Sequence[str] = (),
    versus: str | PathLike[str] | None = None,
    table: Table | None = None,
    horizon: float | None = None,
    **inputs: Any,
) -> PlanComparison:
    """Compare two plans of one patient by a study's model of the sources.

    The limits include the doubt about where the sources lie. Plans on one CT are registered once.

    Parameters
    ----------
    model
        A study's model, or its file. Only ``sources.json``, or a model built on it, ranks plans.
    patient
        The patient's folder.
    plans, versus
        The labels of two plans in that folder; or a second folder, with the other plan.
    table
        The model's other predictors, if it has any.
    horizon
        For a Cox model, the time by which the risk is wanted.
    **inputs
        ``values``, ``side_column``, ``options``, ``keep`` and ``extrapolate``, as in
        `patient_predictors`.

    Returns
    -------
    PlanComparison
        Both predictions and their difference with limits, the doses that changed, and the report.

    Examples
    --------
    >>> model, folder = "demo/results/models/sources.json", "demo/patients/P001"
    >>> dv.compare_plans(model, folder, versus=folder).write_report("plans.html")
    """
    model = as_model(model)
    if len(plans) < 2 and versus is None:
        raise DosevoxError("There are not two plans.", fix="Give two --plan, or one --versus.")
    if not model_regions(model):
        raise DosevoxError(
            "This model has no region to show on a patient.",
            fix="Give a study's models/sources.json, or compare without --report.",
        )
    given = Inputs(table=table, patients=[patient], **inputs)
    result, read = predict_plans(model, given, plans, versus, horizon, pictures=True)
    result = result[result["difference"].notna()]
    folders = [Path(path).absolute().name for path in (patient, versus or patient)]
    labels = [*plans, *folders[len(plans) :]]
    shown = []
    for label, each in zip(labels, read, strict=True):
        (measured,) = each.measured.values()
        assert measured.shown and measured.dose
        shown.append(ShownPlan(label, measured.shown, measured.dose))
    doses = dose_changes(result)[1].drop(columns="patient_id").set_index("structure")
    named = doses.rename({SOURCES_ESTIMATE: "Sources, best estimate"})
    columns = list(limited_columns(model, horizon))
    page = PlanPage(model, horizon, shown, result.iloc[0], columns, named, can_rank(model))
    return PlanComparison(result, doses, can_rank(model), page)
