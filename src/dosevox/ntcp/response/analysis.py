"""Dose-response and constraints from a table, a study or a model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from dosevox.clinical.terms import term_columns
from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key, quoted
from dosevox.io.tables.files import TABLE_SUFFIXES, as_table, find_column
from dosevox.ntcp.fitting.fitter import require_estimable
from dosevox.ntcp.fitting.kinds import FITTERS
from dosevox.ntcp.models.files import as_model
from dosevox.ntcp.models.model import RegressionModel, Table
from dosevox.ntcp.response import describe
from dosevox.ntcp.response.result import RISKS, DoseResponse, level_of
from dosevox.ntcp.tables.cohort_table import CohortTable, read_cohort, warn_of_exclusions
from dosevox.ntcp.tables.outcomes import EventCoding, event_outcome, table_outcome

if TYPE_CHECKING:
    from dosevox.results.study_result import StudyResult

_REGIONS = ("sources", "tfce", "whole_region")


def dose_response(
    source: "Table | RegressionModel | StudyResult",
    *,
    outcome: str | None = None,
    dose: str | None = None,
    covariates: Sequence[str] = (),
    at: Mapping[str, Any] | None = None,
    risks: Sequence[float] = RISKS,
    ordinal: bool = False,
    grade: float | None = None,
    time: str | None = None,
    horizon: float | None = None,
    categorical: Collection[str] = (),
    **coding: Unpack[EventCoding],
) -> DoseResponse:
    """Find how the risk follows a dose, and the dose at which it reaches stated limits.

    Parameters
    ----------
    source
        A table with ``outcome`` and ``dose``; a study's results or their folder; or a model, its
        file or its published name.
    outcome, time, ordinal, categorical, **coding
        For a table: as in ``fit_logistic``, ``fit_cox`` and ``fit_ordinal``.
    dose
        A table's column, also as "log(x)" or "spline(x)"; a model's predictor; or a study's region,
        by default its sources.
    covariates
        For a table, the columns to adjust for. A study uses its own.
    at
        The covariates' values. Others are at their mean, or their reference category.
    risks
        The risks whose doses are listed in ``constraints``.
    grade, horizon
        The risk is that of this grade or worse (by default 2), or of the event by this time (by
        default a round one, by which most events had come).

    Returns
    -------
    DoseResponse
        The ``curve``, ``observed`` rates, ``shape_p``, ``d50``, ``gamma50``, ``ratios``, and
        ``constraint(risk)``. No dose beyond the observed ones is given.

    Examples
    --------
    >>> found = dv.dose_response(table, outcome="toxicity", dose="heart_Dmean", covariates=["age"])
    >>> found.constraint(0.2), dv.dose_response("demo/results").d50
    """
    if outcome is not None and isinstance(source, pd.DataFrame | str | PathLike):
        if not isinstance(source, pd.DataFrame) and Path(source).is_dir():
            raise DosevoxError(
                "A study's results take no outcome.",
                file=source,
                fix="For a further outcome, give its own folder, under outcomes/.",
            )
        table = as_table(source)
        if ordinal:
            read = table_outcome(table, outcome, coding, time=time, ordinal=True)
        else:
            read = event_outcome(table, outcome, coding, time=time)
        if dose is None:
            raise DosevoxError("The dose's column is not known.", fix="Name it as dose.")
        about: Any = {"coding": coding, "time": time or "", "categorical": categorical}
        cohort = read_cohort(table, read, [dose, *covariates], complete=True, **about)
        name = find_column(table, term_columns(dose, table.columns)[0])
        found = _of_cohort(cohort, name, grade, horizon)
        warn_of_exclusions(cohort.excluded)
    elif isinstance(source, pd.DataFrame) or _suffix(source) in TABLE_SUFFIXES:
        raise DosevoxError("The outcome's column is not known.", fix="Name it as outcome.")
    elif outcome or covariates or ordinal or time or categorical or any(coding.values()):
        raise DosevoxError(
            "A model or a study has its own outcome and covariates.",
            fix="Give only dose, at, risks, grade and horizon, or give a table.",
        )
    else:
        found = _of_finished(source, dose)
    level = found.fitted.level
    if grade is not None or horizon is not None:
        level = level_of(found.model, grade, horizon)
    found = replace(found, fitted=replace(found.fitted, stated=at or {}, level=level), risks=risks)
    for risk in (0.5, *risks):  # Wrong values are refused here, and not on first use.
        found.constraint(risk)
    return found


def _suffix(source: object) -> str:
    return Path(source).suffix.lower() if isinstance(source, str | PathLike) else ""


def _of_cohort(
    cohort: CohortTable, dose: str, grade: float | None, horizon: float | None
) -> DoseResponse:
    require_estimable(cohort)
    if not any(predictor.range for predictor in cohort.predictors if predictor.name == dose):
        raise DosevoxError(
            f"'{dose}' holds categories, not doses.", fix="Name a column of numbers."
        )
    fitter, searched = FITTERS[cohort.outcome.kind](), dose in cohort.chosen
    model = (
        describe.region_model(cohort, dose) if searched else fitter.model(cohort.training(), cohort)
    )
    return describe.cohort_response(
        model, dose, cohort, fitter, searched=searched, grade=grade, horizon=horizon
    )


def _of_finished(source: Any, dose: str | None) -> DoseResponse:
    if isinstance(source, str | PathLike) and Path(source).is_dir():
        from dosevox.results.study_result import load_results

        source = load_results(source)
    if isinstance(source, str | PathLike | RegressionModel):
        model = as_model(source)
        level_of(model)
        doses = describe.dose_predictors(model)
        numbers = {column_key(p.name): p for p in model.predictors if p.range}
        if (chosen := numbers.get(column_key(dose or ""))) or (not dose and len(doses) == 1):
            return describe.model_response(model, chosen or doses[0])
        names = quoted(predictor.name for predictor in numbers.values())
        raise DosevoxError(
            "It is not clear which predictor is the dose.", fix=f"Name one of {names}."
        )
    models = source.summary["models"]
    stored = {
        name: own["dose_response"] for name, own in models.items() if own.get("dose_response")
    }
    name = dose or next((region for region in _REGIONS if region in stored), "")
    if name not in stored:
        raise DosevoxError(
            f"These results have no dose-response{f' of the region {name!r}' * bool(dose)}.",
            fix=f"Use one of {quoted(stored)}."
            if stored
            else "A continuous outcome has none. Otherwise run the study again, or give a model.",
        )
    return DoseResponse.from_summary(stored[name])
