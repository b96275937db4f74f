"""Fits of a stated set of predictors."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import quoted
from dosevox.io.json_values import plain
from dosevox.ntcp.models.model import LinearModel, LogisticModel, Table, Term, terms_of
from dosevox.ntcp.pipeline import FittedPipeline, Training, separation_error
from dosevox.ntcp.tables.cohort_table import (
    CohortTable,
    OutcomeCoding,
    read_cohort,
    warn_of_exclusions,
)
from dosevox.regression.logistic import independent_columns, standardised_design
from dosevox.regression.logistic_profile import profile

MAX_TERMS = 300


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
        Names of columns. Columns of words are categorical, with the first in order as reference.
    firth
        Use Firth's penalty, with p from the penalised likelihood ratio. Otherwise p is Wald's, and
        separation is refused.
    categorical
        Columns whose numbers are codes of categories.
    units, endpoint
        Each predictor's unit, and what counts as the event, for the model file.
    **coding
        What the outcome's values mean, such as ``event_from=2``.
    """
    cohort = read_cohort(
        table,
        outcome,
        predictors,
        complete=True,
        coding=coding,
        categorical=categorical,
        units=units,
        endpoint=endpoint,
    )
    terms = _logistic_terms(estimable_design(cohort), cohort.y, list(cohort.design), firth)
    warn_of_exclusions(cohort.excluded)
    fields = cohort.model_fields()
    return LogisticModel(predictors=cohort.predictors, terms=terms, method=_method(firth), **fields)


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
    """Fit a continuous outcome by least squares. The parameters are those of ``fit_logistic``."""
    cohort = read_cohort(
        table,
        outcome,
        predictors,
        complete=True,
        binary=False,
        coding=coding,
        categorical=categorical,
        units=units,
        endpoint=endpoint,
    )
    design = estimable_design(cohort)
    x, to_units = standardised_design(design, cohort.y.size)
    inverse, freedom = np.linalg.pinv(x), len(x) - x.shape[1]
    estimates = to_units @ inverse @ cohort.y
    variance = ((cohort.y - x @ (inverse @ cohort.y)) ** 2).sum() / freedom
    errors = np.sqrt(variance) * np.linalg.norm(to_units @ inverse, axis=1)
    margin = stdtrit(freedom, 0.975) * errors
    columns = {
        "estimate": estimates,
        "lower": estimates - margin,
        "upper": estimates + margin,
        "p": 2 * stdtr(freedom, -np.abs(estimates) / np.maximum(errors, 1e-150)),
        "se": errors,
        **_moments(design),
    }
    warn_of_exclusions(cohort.excluded)
    return LinearModel(
        predictors=cohort.predictors,
        terms=terms_of(["intercept", *cohort.design], columns),
        method="Least squares",
        **cohort.model_fields(binary=False),
    )


def estimable_design(cohort: CohortTable) -> Array:
    """The design, refusing by name any term that the data cannot estimate."""
    design = cohort.design.to_numpy()
    if design.shape[1] > min(len(design) - 2, MAX_TERMS):
        raise DosevoxError(
            f"There are {design.shape[1]} terms for {len(design)} patients.",
            fix=f"Give at most {min(len(design) - 2, MAX_TERMS)}, or let a selection choose.",
        )
    varying = {term for term in cohort.design if np.ptp(cohort.design[term]) > 0}
    if constant := [p.name for p in cohort.predictors if not varying & set(p.terms)]:
        raise DosevoxError(
            f"The predictor {quoted(constant)} is constant in these patients.", fix="Leave it out."
        )
    if dependent := list(cohort.design.columns.delete(independent_columns(design))):
        raise DosevoxError(
            f"The term {quoted(dependent)} is a duplicate of earlier ones, or follows from them.",
            fix="Leave it out, or merge its category with another.",
        )
    return design


def _moments(x: Array) -> dict[str, list[float | None]]:
    return {"mean": [None, *x.mean(axis=0)], "sd": [None, *x.std(axis=0, ddof=1)]}


def _method(firth: bool) -> str:
    return "Firth's logistic regression" if firth else "Logistic regression"


def _logistic_terms(x: Array, y: Array, names: Sequence[str], firth: bool) -> dict[str, Term]:
    found = profile(x, y, firth=firth)
    if found.fit.separated:
        raise separation_error(names)
    columns = {
        "estimate": found.fit.coefficients,
        "lower": found.lower,
        "upper": found.upper,
        "p": found.p,
        "se": found.fit.standard_errors,
        **_moments(x),
    }
    return terms_of(["intercept", *names], columns)


def model_of_pipeline(fitted: FittedPipeline, cohort: CohortTable, firth: bool) -> LogisticModel:
    """The pipeline as a model of the table's own columns, in their own units."""
    training, recipe = fitted.training, fitted.training.recipe
    shift, scale, names = recipe.shift[0], recipe.scale[0], ["intercept", *training.names]
    if training.synthetic:
        # Made-up rows would narrow the limits, so there are none.
        slopes = fitted.fit.coefficients[1:] / scale
        intercept = fitted.fit.coefficients[0] + training.intercept_correction - slopes @ shift
        real = training.x[: -training.synthetic] * scale + shift
        terms = terms_of(names, {"estimate": [intercept, *slopes], **_moments(real)})
    else:
        terms = _logistic_terms(training.x * scale + shift, training.y, training.names, firth)
    for name, handling in term_handling(training, cohort.design).items():
        terms[name] = Term(**dict(terms[name]) | handling)
    return LogisticModel(
        predictors=tuple(p.keeping(terms) for p in cohort.predictors if set(p.terms) & set(terms)),
        terms=terms,
        method=_method(firth),
        centre_column=cohort.centre_column if recipe.centres else None,
        **cohort.model_fields(),
    )


def term_handling(training: Training, design: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """By term, the ``fill`` and ``by_centre`` that repeat what the steps did to its column."""
    recipe = training.recipe
    fills = np.where(design.isna().any().to_numpy()[recipe.columns], recipe.fill, np.nan)
    factors = recipe.scale[0] / recipe.scale
    changes = {"offset": recipe.shift[0] - factors * recipe.shift, "factor": factors, "fill": fills}
    handling = {}
    for column, name in enumerate(training.names):
        by_centre = {
            str(centre): {field: values[row, column] for field, values in changes.items()}
            for row, centre in enumerate(recipe.centres, start=1)
        }
        handling[name] = {"fill": fills[0, column], "by_centre": by_centre or None}
    return plain(handling)
