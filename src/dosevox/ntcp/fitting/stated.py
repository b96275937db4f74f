"""Fits of a stated set of predictors."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Unpack

import pandas as pd

from dosevox.clinical.outcome import Outcome
from dosevox.io.tables.files import as_table
from dosevox.ntcp.fitting.cox import Cox
from dosevox.ntcp.fitting.fitter import Fitter, require_estimable
from dosevox.ntcp.fitting.linear import Linear
from dosevox.ntcp.fitting.logistic import Logistic
from dosevox.ntcp.fitting.ordinal import Ordinal
from dosevox.ntcp.models.cox import CoxModel
from dosevox.ntcp.models.linear import LinearModel
from dosevox.ntcp.models.logistic import LogisticModel
from dosevox.ntcp.models.model import Table
from dosevox.ntcp.models.ordinal import OrdinalModel
from dosevox.ntcp.options import SurvivalOptions
from dosevox.ntcp.tables.cohort_table import read_cohort, warn_of_exclusions
from dosevox.ntcp.tables.outcomes import EventCoding, OutcomeCoding, event_outcome, table_outcome
from dosevox.regression.cox_likelihood import Ties


def fit_logistic(
    table: Table,
    *,
    outcome: str,
    predictors: Sequence[str],
    firth: bool = True,
    categorical: Collection[str] = (),
    units: Mapping[str, str] | None = None,
    endpoint: str = "",
    **coding: Unpack[OutcomeCoding],
) -> LogisticModel:
    """Fit a logistic model, with profile-likelihood limits.

    Patients who lack a value are left out, named in a warning and listed in ``model.excluded``.

    Parameters
    ----------
    table
        A DataFrame or a file, with one row per patient.
    outcome, predictors
        Names of columns. Columns of words are categorical, with the commonest as the reference. A
        predictor may also be "log(x)", "spline(x)", "spline(x, 4)" or a product, "a*b".
    firth
        Use Firth's penalty, with p from the penalised likelihood ratio. Otherwise p is Wald's, and
        separation is refused.
    categorical
        Columns whose numbers are codes of categories.
    units, endpoint
        Each predictor's unit, and what counts as the event, for the model file.
    **coding
        What the outcome's values mean, such as ``event_from=2``.

    Returns
    -------
    LogisticModel
        With ``coefficients``, ``odds_ratios``, ``predict`` and ``save``.

    Examples
    --------
    >>> dv.fit_logistic(table, outcome="toxicity", predictors=["heart_Dmean", "age"]).odds_ratios
    """
    table = as_table(table)
    about = {"coding": coding, "categorical": categorical, "units": units, "endpoint": endpoint}
    return _fit(Logistic(firth), table, event_outcome(table, outcome, coding), predictors, about)


def fit_linear(
    table: Table,
    *,
    outcome: str,
    predictors: Sequence[str],
    categorical: Collection[str] = (),
    units: Mapping[str, str] | None = None,
    endpoint: str = "",
    **coding: Unpack[OutcomeCoding],
) -> LinearModel:
    """Fit a continuous outcome by least squares.

    Parameters
    ----------
    table, outcome, predictors, categorical, units, endpoint, **coding
        As in ``fit_logistic``.

    Returns
    -------
    LinearModel
        With Student's limits and p.

    Examples
    --------
    >>> dv.fit_linear(table, outcome="weight_loss", predictors=["age", "log(gtv_cc)"]).coefficients
    """
    table = as_table(table)
    scale = table_outcome(table, outcome, coding, continuous=True)
    about = {"categorical": categorical, "units": units, "endpoint": endpoint}
    return _fit(Linear(), table, scale, predictors, about | {"coding": coding})


def fit_ordinal(
    table: Table,
    *,
    outcome: str,
    predictors: Sequence[str],
    categorical: Collection[str] = (),
    units: Mapping[str, str] | None = None,
    endpoint: str = "",
    **coding: Unpack[OutcomeCoding],
) -> OrdinalModel:
    """Fit a proportional-odds model of ordered grades, with Wald's limits and p.

    Parameters
    ----------
    table, outcome, predictors, categorical, units, endpoint, **coding
        As in ``fit_logistic``.

    Returns
    -------
    OrdinalModel
        With ``odds_ratios``, and ``predict`` for the risk of each grade.

    Examples
    --------
    >>> model = dv.fit_ordinal(table, outcome="grade", predictors=["parotid_Dmean", "age"])
    >>> model.predict(table, grade=2)
    """
    table = as_table(table)
    grades = table_outcome(table, outcome, coding, ordinal=True)
    about = {"categorical": categorical, "units": units, "endpoint": endpoint}
    return _fit(Ordinal(), table, grades, predictors, about | {"coding": coding})


def fit_cox(
    table: Table,
    *,
    time: str,
    event: str,
    predictors: Sequence[str],
    ties: Ties = SurvivalOptions.ties,
    categorical: Collection[str] = (),
    units: Mapping[str, str] | None = None,
    **coding: Unpack[EventCoding],
) -> CoxModel:
    """Fit a Cox model, with Wald's limits and p.

    Patients who lack a value are left out, named in a warning and listed in ``model.excluded``.

    Parameters
    ----------
    table
        A DataFrame or a file, with one row per patient.
    time, event
        The columns of the time to the event or to the last follow-up, and of the event.
    predictors
        As in ``fit_logistic``.
    ties
        "efron" or "breslow".
    categorical, units
        As in ``fit_logistic``.
    **coding
        What the event column's values mean, such as ``events=["dead"]``. A competing event is given
        as ``competing=[2]`` or ``competing_column="died"``; the hazards are then cause-specific.

    Returns
    -------
    CoxModel
        With ``hazard_ratios``, and ``predict`` for the risk by a horizon.

    Examples
    --------
    >>> model = dv.fit_cox(table, time="months", event="died", predictors=["spline(age)"])
    >>> model.predict(table, horizon=24)
    """
    table, fitter = as_table(table), Cox(ties=SurvivalOptions(ties=ties).ties)
    about = {"coding": coding, "time": time, "categorical": categorical, "units": units}
    return _fit(fitter, table, event_outcome(table, event, coding, time=time), predictors, about)


def _fit(
    fitter: Fitter,
    table: pd.DataFrame,
    outcome: Outcome,
    predictors: Sequence[str],
    about: Mapping[str, Any],
) -> Any:
    cohort = read_cohort(table, outcome, predictors, complete=True, **about)
    require_estimable(cohort)
    model = fitter.model(cohort.training(), cohort)
    warn_of_exclusions(cohort.excluded)
    if model.notes and any(term.se is None for term in model.terms.values()):
        warnings.warn(model.notes[0], stacklevel=3)
    return model
