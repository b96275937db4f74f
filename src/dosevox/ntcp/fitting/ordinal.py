"""Proportional-odds regression, for ordered grades."""

from typing import Any

import numpy as np
from scipy.special import expit

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.ntcp.estimation import Estimates
from dosevox.ntcp.fitting.fitter import Fitter, wald_columns
from dosevox.ntcp.models.model import Term
from dosevox.ntcp.models.ordinal import OrdinalModel
from dosevox.ntcp.models.uncertainty import Uncertainty, uncertainty_of
from dosevox.ntcp.pipeline import Training
from dosevox.ntcp.tables.cohort_table import CohortTable
from dosevox.regression.ordinal import OrdinalFit, ordinal_regression

# Under separation, a normal prior with an SD of 2.5 on each standardised slope keeps it finite.
_RIDGE = 1 / 2.5**2


class Ordinal(Fitter):
    """Its limits and p are Wald's."""

    model_type, family = OrdinalModel, "proportional-odds"

    def fit(self, training: Training) -> Estimates:
        return Estimates(0.0, _finite(training.x, training.y)[0].coefficients)

    def uncertainty(self, x: Array, outcome: Outcome, slopes: Array) -> Uncertainty | None:
        fit, separated = _finite(x, outcome.values)
        steps = tuple(fit.grades[1:])
        return (
            None if separated else uncertainty_of(fit.covariance, fit.coefficients - slopes, steps)
        )

    def log_likelihood(self, x: Array, outcome: Outcome) -> float:
        return ordinal_regression(x, outcome.values).log_likelihood

    def inference(self, x: Array, training: Training) -> dict[str, Array]:
        fit, separated = _finite(x, training.y)
        return wald_columns(fit.coefficients, fit.standard_errors * (np.nan if separated else 1))

    def squared_errors(self, outcome: Outcome, linear_predictor: Array, trained: Array) -> Array:
        """The mean over the steps up the scale: the ranked probability score."""
        reached = outcome.values[:, None] >= np.unique(outcome.values)[1:]
        return ((self.step_risks(outcome, linear_predictor, trained) - reached) ** 2).mean(axis=1)

    def step_risks(self, outcome: Outcome, linear_predictor: Array, trained: Array) -> Array:
        """The risk of reaching each grade but the lowest, by the model of the rows ``trained``."""
        y, steps = outcome.values, np.unique(outcome.values)[1:]
        seen, intercepts = np.unique(y[trained]), np.empty(0)
        if seen.size > 1:
            intercepts = ordinal_regression(
                None, y[trained], offset=linear_predictor[trained]
            ).intercepts
        intercepts = np.r_[np.inf, intercepts, -np.inf][seen.searchsorted(steps)]
        return expit(linear_predictor[:, None] + intercepts)

    def own_fields(self, x: Array, terms: dict[str, Term], cohort: CohortTable) -> dict[str, Any]:
        slopes = np.array([term.estimate for term in terms.values()])
        fit = ordinal_regression(None, cohort.y, offset=x @ slopes)
        return {"grades": fit.grades.tolist(), "intercepts": fit.intercepts.tolist()}

    def notes(self, terms: dict[str, Term], cohort: CohortTable) -> list[str]:
        if all(term.se is not None for term in terms.values()):
            return []
        return [
            "The predictors tell some grades apart perfectly, as when a category has only the "
            "lowest. A slight penalty keeps the estimates finite, and they have no limits."
        ]


def _finite(x: Array, grades: Array) -> tuple[OrdinalFit, bool]:
    fit = ordinal_regression(x, grades)
    return ordinal_regression(x, grades, ridge=_RIDGE) if fit.separated else fit, fit.separated
