"""Least squares, for a continuous outcome."""

import numpy as np
from scipy.special import stdtr, stdtrit

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.ntcp.estimation import Estimates
from dosevox.ntcp.fitting.fitter import Fitter
from dosevox.ntcp.models.linear import LinearModel
from dosevox.ntcp.models.uncertainty import Uncertainty, uncertainty_of
from dosevox.ntcp.pipeline import Training
from dosevox.regression.logistic import standardised_design


class Linear(Fitter):
    """Its limits and p are Student's."""

    model_type, family = LinearModel, "linear"
    method = "Least squares"

    def fit(self, training: Training) -> Estimates:
        estimates = self.inference(training.x, training)["estimate"]
        return Estimates(estimates[0], estimates[1:])

    def level(self, outcome: Outcome, linear_predictor: Array) -> float:
        return float(np.mean(outcome.values - linear_predictor))

    def squared_errors(self, outcome: Outcome, linear_predictor: Array, trained: Array) -> Array:
        """As a share of the outcome's variance, so that their mean is 1 − R²."""
        return (linear_predictor - outcome.values) ** 2 / outcome.values.var()

    def uncertainty(self, x: Array, outcome: Outcome, slopes: Array) -> Uncertainty | None:
        estimates, covariance, freedom = _least_squares(x, outcome.values)
        return uncertainty_of(covariance, estimates[1:] - slopes, critical=stdtrit(freedom, 0.975))

    def log_likelihood(self, x: Array, outcome: Outcome) -> float:
        y, estimates = outcome.values, _least_squares(x, outcome.values)[0]
        return float(-y.size / 2 * (np.log(2 * np.pi * np.var(y - x @ estimates[1:])) + 1))

    def inference(self, x: Array, training: Training) -> dict[str, Array]:
        estimates, covariance, freedom = _least_squares(x, training.y)
        errors = np.sqrt(covariance.diagonal())
        margin = stdtrit(freedom, 0.975) * errors
        return {
            "estimate": estimates,
            "lower": estimates - margin,
            "upper": estimates + margin,
            "p": 2 * stdtr(freedom, -np.abs(estimates) / np.maximum(errors, 1e-150)),
            "se": errors,
        }


def _least_squares(design: Array, y: Array) -> tuple[Array, Array, int]:
    """The estimates, their covariance and its degrees of freedom."""
    x, to_units = standardised_design(design, y.size)
    inverse, freedom = np.linalg.pinv(x), max(len(x) - x.shape[1], 1)
    variance, weights = ((y - x @ (inverse @ y)) ** 2).sum() / freedom, to_units @ inverse
    return weights @ y, variance * weights @ weights.T, freedom
