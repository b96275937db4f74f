"""The one way to build and validate a model, whatever the outcome and however it is asked for."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import quoted
from dosevox.ntcp.development.assess import Resampling, assess
from dosevox.ntcp.development.organ_doses import against_the_data, rising_doses
from dosevox.ntcp.development.result import Development
from dosevox.ntcp.estimation import FittedPipeline, fit_pipeline
from dosevox.ntcp.fitting.fitter import EVENTS_PER_TERM, Fitter
from dosevox.ntcp.models.model import RegressionModel
from dosevox.ntcp.models.transforms import transformed
from dosevox.ntcp.pipeline import Step, Training
from dosevox.ntcp.resampling.learner import PipelineLearner
from dosevox.ntcp.steps import Impute, PoolRare, Standardise
from dosevox.ntcp.tables.chosen_columns import refuse_validation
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
    searched: Collection[str] = (),
    allow_protective: bool | Sequence[str] = False,
) -> Development:
    """Run the steps and the regression on all patients, and again in each fold and resample.

    The coefficients of the ``searched`` predictors are shrunk.
    """
    if remake is None:
        refuse_validation(cohort.chosen)
    selects = not all(isinstance(step, Impute | PoolRare | Standardise) for step in steps)
    rising = rising_doses(cohort, allow_protective) if selects else []
    whole = replace(
        cohort.training(),
        all_rising=np.isin(cohort.candidates, rising)[cohort.owners],
        all_searched=cohort.terms_using(searched),
    )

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
    found = assess(
        model, predicted, cohort, learner(remake), fitter, plan, centre_learner=by_centre
    )
    methods = [step.description for step in steps]
    methods += _fitting_sentences(model, fitted)
    notes = [*found.notes, *_notes(cohort, whole, fitted)]
    if rising := [] if fitted.training.as_published else rising:
        methods.append(f"The doses {quoted(rising)} could not lower the risk.")
        notes += against_the_data(whole, fitted, fitter)
    return replace(
        found,
        methods=methods,
        selection=fitted.training.notes,
        notes=notes,
        rising=rising,
        searched=[*searched],
    )


def _fitting_sentences(model: RegressionModel, fitted: FittedPipeline) -> list[str]:
    method = model.method if model.method.startswith(("Cox", "Firth")) else model.method.lower()
    corrected = model.method.startswith("Firth") and not fitted.training.as_published
    sentences = [f"The coefficients are from {method}."]
    if (factor := fitted.estimates.shrinkage) < 1:
        sentences.append(
            f"Since a search chose the predictor, its coefficient was multiplied by {factor:.2f}."
        )
    return sentences + ["The intercept was set so that the mean risk is the observed."] * corrected


def _with_columns(whole: Training, columns: Columns, cohort: CohortTable) -> Training:
    made = {name: np.asarray(columns[name], dtype=float) for name in columns}
    for name, values in made.items():
        if name not in cohort.columns or values.shape != (len(cohort.ids),):
            raise DosevoxError(
                f"A fold's column '{name}' is not a numeric predictor, or does not have the "
                f"table's {len(cohort.ids)} values.",
                fix="Give one value per row of the table, held out or not.",
            )
    coded = cohort.columns.assign(**{name: values[cohort.rows] for name, values in made.items()})
    return replace(whole, x=transformed(coded, cohort.transforms, cohort.products).to_numpy())


def _notes(cohort: CohortTable, whole: Training, fitted: FittedPipeline) -> list[str]:
    """What a reader should know of the candidates."""
    varies = np.fmax.reduce(whole.x) > np.fmin.reduce(whole.x)
    terms, rare = fitted.columns.size, fitted.training.notes.get("rare")
    # A Cox model has a note of its own.
    plain = fitted.training.slopes is None and not cohort.outcome.traits.timed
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
        f"Too rare to estimate, and so counted with the reference: {quoted(rare or ())}.": rare,
        f"Duplicate columns, of which one at most is in a model: {quoted(twins)}.": twins,
        f"{imputed} patients lack the value of a candidate, which was imputed.": imputed,
        f"The model has {terms} terms, and the rarer outcome only {rarer} patients: its "
        "coefficients are uncertain.": plain and rarer < EVENTS_PER_TERM * terms,
    }
    return [note for note, applies in notes.items() if applies]
