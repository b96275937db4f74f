"""The regression that belongs to each kind of outcome."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dosevox.clinical.kinds import Kind, outcome_kind
from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.regression import batched
from dosevox.regression.adjustment import Adjustment, stratum_means
from dosevox.regression.cox import cox_regression
from dosevox.regression.logistic import logistic_regression
from dosevox.regression.ordinal import ordinal_regression


class Fit(NamedTuple):
    """A regression on an adjustment's strata and covariates.

    ``residuals`` are each patient's score: their product with a further predictor is the slope of
    the log likelihood in that predictor's coefficient (for a linear model, up to its variance).
    """

    residuals: Array
    linear_predictor: Array
    log_likelihood: float


@dataclass(frozen=True)
class Family:
    """``fit`` is the model without dose. ``batched`` adds each of many doses to it in turn."""

    fit: Callable[[Adjustment], Fit]
    batched: Callable[[Adjustment], batched.Model]


def _logistic(given: Adjustment) -> Fit:
    values, strata = given.outcome.values, given.strata
    if not given.covariates.size:
        residuals = values - stratum_means(values, strata)
        return Fit(residuals, np.zeros(len(values)), float(np.log1p(-abs(residuals)).sum()))
    fit = logistic_regression(given.predictors, values)
    return Fit(values - fit.fitted, fit.linear_predictor, fit.log_likelihood)


def _ordinal(given: Adjustment) -> Fit:
    fit = ordinal_regression(given.predictors, given.outcome.values)
    return Fit(fit.residuals, fit.linear_predictor, fit.log_likelihood)


def _linear(given: Adjustment) -> Fit:
    values = given.outcome.values
    if given.covariates.size:
        predictor = values - (residuals := given.rest(values))
    else:
        predictor, residuals = np.zeros(len(values)), values - stratum_means(values, given.strata)
    variance = max(float(np.mean(residuals**2)), 1e-300)
    return Fit(residuals, predictor, -len(values) / 2 * (np.log(2 * np.pi * variance) + 1))


def _cox(given: Adjustment) -> Fit:
    outcome = given.outcome
    fit = cox_regression(given.covariates, outcome.follow_up, outcome.values, strata=given.strata)
    return Fit(fit.martingale_residuals, fit.linear_predictor, fit.log_likelihood)


_FAMILIES: dict[Kind, Family] = {
    "binary": Family(_logistic, batched.logistic),
    "continuous": Family(_linear, batched.linear),
    "survival": Family(_cox, batched.proportional_hazards),
    "ordinal": Family(_ordinal, batched.proportional_odds),
}


def family_of(outcome: Outcome) -> Family:
    return _FAMILIES[outcome_kind(outcome.kind).name]
