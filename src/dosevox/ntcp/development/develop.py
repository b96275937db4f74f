"""Select, fit and validate a model, with every step repeated inside the resampling."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import quoted
from dosevox.io.tables.files import as_table, find_column
from dosevox.ntcp.development.result import Development, Resampling, assess
from dosevox.ntcp.fitting.regression import MAX_TERMS, estimable_design, model_of_pipeline
from dosevox.ntcp.models.model import Table
from dosevox.ntcp.pipeline import Step, Training
from dosevox.ntcp.resampling.folds import centre_folds
from dosevox.ntcp.resampling.learner import PipelineLearner, Split
from dosevox.ntcp.selection.named import steps_for
from dosevox.ntcp.tables.cohort_table import (
    CohortTable,
    OutcomeCoding,
    outcome_values,
    read_cohort,
    warn_of_exclusions,
)

Columns: TypeAlias = Mapping[str, ArrayLike]
# From a split's number and its training rows, the columns that are made anew for it.
_Remake: TypeAlias = Callable[[int, Array], Columns]

MAX_CANDIDATES = 20_000
_EVENTS_PER_TERM = 10


def develop_model(
    table: Table,
    *,
    outcome: str,
    candidates: Sequence[str],
    selection: str | Sequence[Step] = "elastic_net",
    bootstraps: int | Sequence[Split] = 1000,
    folds: int | ArrayLike = 5,
    centre: str | None = None,
    features: Callable[[Array], Columns] | None = None,
    firth: bool = True,
    impute: bool = True,
    inner_folds: ArrayLike | None = None,
    categorical: Collection[str] = (),
    units: Mapping[str, str] | None = None,
    endpoint: str = "",
    seed: int = 0,
    n_jobs: int | None = None,
    **coding: Unpack[OutcomeCoding],
) -> Development:
    """Select predictors, fit them, and validate the whole procedure.

    Parameters
    ----------
    table
        A DataFrame or a file, with one row per patient.
    outcome, candidates
        Names of columns.
    selection
        "elastic_net", "forward" or "none", or a sequence of steps.
    bootstraps
        The number of resamples, or the resamples themselves.
    folds
        The number of cross-validation folds, or each row's fold.
    centre
        The column of centres, for within-centre and leave-one-centre-out AUCs.
    features
        Makes candidates that depend on the outcome, such as a region's dose. It takes the places of
        the training rows, and gives each such column's values for all rows, NaN if it has none.
    impute
        Fill missing values inside the resampling. Otherwise those patients are left out.
    inner_folds
        Each row's fold in the elastic net's own cross-validation on all patients.
    firth, categorical, units, endpoint, **coding
        As in ``fit_logistic``.
    """
    plan, table = Resampling(bootstraps, folds, seed, n_jobs), as_table(table)
    candidates = [candidates] if isinstance(candidates, str) else list(candidates)
    if features is not None:
        made = features(np.flatnonzero(~np.isnan(outcome_values(table, outcome, coding))))
        table = table.assign(**{name: np.asarray(made[name], dtype=float) for name in made})
        candidates += list(made)
    if not 0 < len(candidates) <= MAX_CANDIDATES:
        raise DosevoxError(
            f"There are {len(candidates):,} candidates.", fix=f"Give 1 to {MAX_CANDIDATES:,}."
        )
    cohort = read_cohort(
        table,
        outcome,
        candidates,
        complete=not impute,
        coding=coding,
        categorical=categorical,
        units=units,
        centre=centre,
        endpoint=endpoint,
    )
    if selection == "none" and not impute:
        estimable_design(cohort)
    remake = None if features is None else lambda _, rows: features(cohort.rows[rows])
    inner = None if inner_folds is None else np.asarray(inner_folds)[cohort.rows]
    found = _develop(cohort, steps_for(selection), plan, remake, remake, firth=firth, inner=inner)
    warn_of_exclusions(cohort.excluded)
    return found


def develop_on_folds(
    table: Table,
    *,
    outcome: str,
    candidates: Sequence[str],
    folds: ArrayLike,
    fold_features: Sequence[Columns] | None = None,
    selection: str | Sequence[Step] = "none",
    centre: str | None = None,
    centre_features: Sequence[Columns] | None = None,
    units: Mapping[str, str] | None = None,
    endpoint: str = "",
    seed: int = 0,
    n_jobs: int | None = 1,
) -> Development:
    """As ``develop_model``, on given folds for which some candidates were made beforehand.

    Parameters
    ----------
    table
        Holds those candidates as made from all patients: all NaN for one that could not be made.
    folds
        Each row's fold.
    fold_features
        For each fold in sorted order, those candidates for all rows, as made without that fold.
    centre_features
        The same for each of ``centre_folds``. If only ``fold_features`` are given, there is no
        leave-one-centre-out AUC.
    """
    table = as_table(table)
    cohort = read_cohort(
        table,
        outcome,
        candidates,
        complete=False,
        coding={},
        units=units,
        centre=centre,
        endpoint=endpoint,
    )
    plan = Resampling(0, folds, seed, n_jobs)
    by_fold = _prepared(fold_features, folds, plan.fold_labels(cohort))
    by_centre = None
    if centre is not None and centre_features is not None and cohort.centres is not None:
        listed = centre_folds(table[find_column(table, centre)].to_numpy())[cohort.rows]
        # The caller numbered the centres by their own labels, which need not sort as text does.
        order = listed[np.unique(cohort.centres, return_index=True)[1]]
        by_centre = _prepared([centre_features[fold] for fold in order], order, order)
    return _develop(cohort, steps_for(selection), plan, by_fold, by_centre)


def _prepared(made: Sequence[Columns] | None, listed: ArrayLike, used: Array) -> _Remake | None:
    if made is None:
        return None
    labels = np.unique(np.asarray(listed))
    if len(made) != labels.size:
        raise DosevoxError(f"There are {labels.size} folds, and features for {len(made)}.")
    places = labels.searchsorted(np.unique(used))
    return lambda fold, _: made[places[fold]]


def _develop(
    cohort: CohortTable,
    steps: Sequence[Step],
    plan: Resampling,
    remake: _Remake | None,
    remake_by_centre: _Remake | None,
    *,
    firth: bool = True,
    inner: Array | None = None,
) -> Development:
    whole = cohort.training()

    def learner(source: _Remake | None) -> PipelineLearner:
        def features(number: int, rows: Array) -> Training:
            return whole if source is None else _with_columns(whole, source(number, rows), cohort)

        return PipelineLearner(features, steps, firth)

    everyone = Split(np.arange(cohort.y.size), inner)
    fitted, log_odds = learner(None).fit(0, everyone, np.random.default_rng(plan.seed))
    if fitted.columns.size > min(cohort.y.size - 2, MAX_TERMS):
        raise DosevoxError(
            f"The model has {fitted.columns.size} terms for {cohort.y.size} patients.",
            fix="Give fewer candidates, or a selection that keeps fewer.",
        )
    model = model_of_pipeline(fitted, cohort, firth)
    # Columns made from all patients have seen every centre's outcomes.
    by_centre = None if remake and not remake_by_centre else learner(remake_by_centre)
    found = assess(model, log_odds, cohort, learner(remake), plan, centre_learner=by_centre)
    methods = [step.description for step in steps]
    methods.append(f"The coefficients are from {model.method.replace('Log', 'log')}.")
    notes = [*found.notes, *_notes(cohort, whole, fitted.columns.size)]
    return replace(found, methods=methods, selection=fitted.training.notes, notes=notes)


def _with_columns(whole: Training, columns: Columns, cohort: CohortTable) -> Training:
    x, names = whole.x.copy(), list(whole.names)
    for name in columns:
        values = np.asarray(columns[name], dtype=float)
        if name not in names or values.shape != (cohort.listed,):
            raise ValueError(f"'{name}' must be a numeric candidate with {cohort.listed} values")
        x[:, names.index(name)] = values[cohort.rows]
    return replace(whole, x=x)


def _notes(cohort: CohortTable, whole: Training, terms: int) -> list[str]:
    """What a reader should know of the candidates."""
    varies = np.fmax.reduce(whole.x) > np.fmin.reduce(whole.x)
    usable = set(cohort.owners[varies])
    constant = [p.name for place, p in enumerate(cohort.predictors) if place not in usable]
    first: dict[bytes, str] = {}
    twins = [
        f"{name} = {twin}"
        for name, column in zip(np.array(whole.names)[varies], whole.x.T[varies], strict=True)
        if (twin := first.setdefault(column.tobytes(), name)) != name
    ]
    imputed = np.isnan(whole.x[:, varies]).any(axis=1).sum()
    rarer = int(min(cohort.y.sum(), (1 - cohort.y).sum()))
    notes = {
        f"Constant or empty, and so left out: {quoted(constant)}.": constant,
        f"Duplicate columns, of which one at most is in a model: {quoted(twins)}.": twins,
        f"{imputed} patients lack the value of a candidate, which was imputed.": imputed,
        f"The model has {terms} terms, and the rarer outcome only {rarer} patients: its "
        "coefficients are uncertain.": rarer < _EVENTS_PER_TERM * terms,
    }
    return [note for note, applies in notes.items() if applies]
