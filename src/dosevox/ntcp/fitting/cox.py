"""Cox models of a table's columns."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Unpack

import numpy as np
from scipy.special import ndtr

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import quoted
from dosevox.io.tables.files import as_table
from dosevox.ntcp.fitting.regression import MAX_TERMS, term_handling
from dosevox.ntcp.models.cox import Baseline, CompetingHazard, CoxModel
from dosevox.ntcp.models.model import Table, Term, terms_of
from dosevox.ntcp.pipeline import Training
from dosevox.ntcp.tables.cohort_table import warn_of_exclusions
from dosevox.ntcp.tables.survival_table import EventCoding, SurvivalTable, read_survival_table
from dosevox.regression.cox import CoxFit, cox_regression
from dosevox.regression.cox_likelihood import Ties, baseline_hazard, risk_sets
from dosevox.regression.logistic import independent_columns
from dosevox.regression.survival_curves import Z_95

_EVENTS_PER_TERM = 10


def fit_cox(
    table: Table,
    *,
    time: str,
    event: str,
    predictors: Sequence[str],
    ties: Ties = "efron",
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
        Names of columns, each of which may be written as "log(x)", "spline(x)" or "spline(x, 4)".
    ties
        "efron" or "breslow".
    categorical, units
        As in ``fit_logistic``.
    **coding
        What the event column's values mean, such as ``events=["dead"]``. A competing event is given
        as ``competing=[2]`` or ``competing_column="died"``; the hazards are then cause-specific.
    """
    cohort = read_survival_table(
        as_table(table),
        time=time,
        event=event,
        predictors=predictors,
        complete=True,
        coding=coding,
        categorical=categorical,
        units=units,
    )
    require_estimable(cohort)
    model, fit = cox_model_of(cohort, cohort.training(), ties)
    warn_of_exclusions(cohort.excluded)
    if fit.unbounded.any():
        warnings.warn(model.notes[0], stacklevel=2)
    return model


def require_estimable(cohort: SurvivalTable) -> None:
    """Refuse, by name, terms that these patients cannot estimate."""
    design, terms = cohort.design, list(cohort.design)
    _require_few_enough(len(terms), cohort)
    varying = design.loc[:, design.nunique() > 1].fillna(design.median())
    usable = varying.columns[independent_columns(varying.to_numpy())]
    unusable = [term for term in terms if term not in usable]
    if unusable := unusable + [p.name for p in cohort.predictors if not p.terms]:
        raise DosevoxError(
            f"{quoted(unusable)} is empty or constant, or follows from earlier predictors.",
            fix="Leave it out, or merge its category with another.",
        )


def _require_few_enough(terms: int, cohort: SurvivalTable) -> None:
    if terms > (most := min(int(cohort.event.sum()), MAX_TERMS)):
        raise DosevoxError(
            f"There are {terms} terms for {cohort.event.sum()} events.",
            fix=f"Give far fewer than {most}, or let a selection choose.",
        )


def cox_model_of(
    cohort: SurvivalTable, training: Training, ties: Ties, *, centre_column: str | None = None
) -> tuple[CoxModel, CoxFit]:
    """The model of what a pipeline kept of all rows, in the columns' own units."""
    names, recipe = list(training.names), training.recipe
    _require_few_enough(len(names), cohort)
    x = training.x * recipe.scale[0] + recipe.shift[0]
    fit = cox_regression(x, cohort.time, cohort.event, ties=ties)
    terms = terms_of(names, {**wald_columns(fit), "sd": x.std(axis=0, ddof=1)})
    handling = term_handling(training, cohort.design)
    predictors = tuple(p for p in cohort.predictors if set(cohort.terms_of(p)) & set(names))
    rivals = cohort.outcome.competing
    model = CoxModel(
        outcome=cohort.outcome.name,
        endpoint=f"{cohort.outcome.name} over {cohort.time_column}",
        source=f"Fitted with dosevox on {len(x)} patients.",
        method=f"Cox regression, with {ties.capitalize()}'s method for ties",
        notes=_notes(fit, names, int(cohort.event.sum())),
        patients=len(x),
        events=int(cohort.event.sum()),
        predictors=predictors,
        terms={name: Term(**dict(terms[name]) | handling[name]) for name in names},
        centre_column=centre_column if recipe.centres else None,
        voxel=None,
        excluded=cohort.excluded,
        time=cohort.time_column,
        longest_time=cohort.time.max(),
        reference=x.mean(axis=0) @ fit.coefficients,
        transforms={
            p.name: cohort.transforms[p.name] for p in predictors if p.name in cohort.transforms
        },
        baseline=_baseline(fit, cohort.time, cohort.event, ties),
        competing=_competing(x, names, cohort.time, rivals, ties)
        if rivals is not None and rivals.any()
        else None,
    )
    return model, fit


def wald_columns(fit: CoxFit) -> dict[str, Array]:
    """Estimates with their limits, p and standard errors, which an unbounded one lacks."""
    se = np.where(fit.unbounded, np.nan, fit.standard_errors)
    return {
        "estimate": fit.coefficients,
        "lower": fit.coefficients - Z_95 * se,
        "upper": fit.coefficients + Z_95 * se,
        "p": 2 * ndtr(-np.abs(fit.coefficients / se)),
        "se": se,
    }


def _baseline(fit: CoxFit, time: Array, event: Array, ties: Ties) -> Baseline:
    (sets,) = risk_sets(time, event, None, ties)
    with np.errstate(all="ignore"):  # An unbounded coefficient sends late hazards to infinity.
        times, hazard = baseline_hazard(sets, time, fit.linear_predictor)
    return Baseline(time=times.tolist(), cumulative_hazard=np.nan_to_num(hazard).tolist())


def _competing(
    x: Array, names: list[str], time: Array, rival: Array, ties: Ties
) -> CompetingHazard:
    """With too few competing events to estimate the terms, all patients share one hazard."""
    fit, estimates = cox_regression(None, time, rival, ties=ties), np.zeros(len(names))
    with suppress(DosevoxError):
        if not (full := cox_regression(x, time, rival, ties=ties)).unbounded.any():
            fit, estimates = full, full.coefficients
    return CompetingHazard(
        estimates=dict(zip(names, estimates.tolist(), strict=True)),
        reference=x.mean(axis=0) @ estimates,
        baseline=_baseline(fit, time, rival, ties),
    )


def _notes(fit: CoxFit, names: list[str], events: int) -> tuple[str, ...]:
    notes = []
    if fit.unbounded.any():
        notes.append(
            f"{quoted(np.array(names)[fit.unbounded])} has no finite hazard ratio, as when a "
            "category has no events. Merge that category with another."
        )
    if events < _EVENTS_PER_TERM * len(names):
        notes.append(f"With under {_EVENTS_PER_TERM} events per term, the estimates are uncertain.")
    return tuple(notes)
