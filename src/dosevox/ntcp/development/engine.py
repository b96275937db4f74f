"""The one way to build and validate a model, whatever the outcome and however it is asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import quoted
from dosevox.ntcp.development.assess import Resampling, assess
from dosevox.ntcp.development.result import Development
from dosevox.ntcp.estimation import fit_pipeline
from dosevox.ntcp.fitting.fitter import EVENTS_PER_TERM, Fitter
from dosevox.ntcp.pipeline import Step, Training
from dosevox.ntcp.resampling.learner import PipelineLearner
from dosevox.ntcp.tables.cohort_table import CohortTable

Columns: TypeAlias = Mapping[str, ArrayLike]
# From a split's number and its training rows, the columns that are made anew for it.
Remake: TypeAlias = Callable[[int, Array], Columns]


def develop(
    cohort: CohortTable,
    steps: Sequence[Step],
    fitter: Fitter,
    plan: Resampling,
    *,
    remake: Remake | None = None,
    remake_by_centre: Remake | None = None,
    inner_folds: Array | None = None,
) -> Development:
    """Run the steps and the regression on all patients, and again in each fold and resample."""
    whole = cohort.training()

    def learner(source: Remake | None) -> PipelineLearner:
        def features(number: int, rows: Array) -> Training:
            return whole if source is None else _with_columns(whole, source(number, rows), cohort)

        return PipelineLearner(features, steps, fitter)

    everyone = whole.take(np.arange(cohort.y.size), inner_folds)
    fitted = fit_pipeline(steps, fitter, everyone, np.random.default_rng(plan.seed))
    model = fitter.model(fitted.training, cohort, fitted.estimates)
    # Columns made from all patients have seen every centre's outcomes.
    by_centre = None if remake and not remake_by_centre else learner(remake_by_centre)
    predicted = fitted.linear_predictor(whole.x, whole.centres)
    found = assess(model, predicted, cohort, learner(remake), plan, centre_learner=by_centre)
    methods = [step.description for step in steps]
    methods.append(f"The coefficients are from {model.method.replace('Log', 'log')}.")
    notes = [*found.notes, *_notes(cohort, whole, fitted.columns.size)]
    return replace(found, methods=methods, selection=fitted.training.notes, notes=notes)


def _with_columns(whole: Training, columns: Columns, cohort: CohortTable) -> Training:
    x, names = whole.x.copy(), list(whole.names)
    for name in columns:
        values = np.asarray(columns[name], dtype=float)
        if name not in names or name in cohort.transforms or values.shape != (len(cohort.ids),):
            raise DosevoxError(
                f"A fold's column '{name}' is not a plain numeric predictor, or does not have the "
                f"table's {len(cohort.ids)} values.",
                fix="Give one value per row of the table, held out or not.",
            )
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
    rarer = cohort.y.size - np.unique(cohort.y, return_counts=True)[1].max()
    notes = {
        f"Constant or empty, and so left out: {quoted(constant)}.": constant,
        f"Duplicate columns, of which one at most is in a model: {quoted(twins)}.": twins,
        f"{imputed} patients lack the value of a candidate, which was imputed.": imputed,
        f"The model has {terms} terms, and the rarer outcome only {rarer} patients: its "
        "coefficients are uncertain.": rarer < EVENTS_PER_TERM * terms,
    }
    return [note for note, applies in notes.items() if applies]
