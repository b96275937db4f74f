"""From training rows to coefficients, for every kind of outcome: the steps, then a regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.ntcp.pipeline import Step, Training, prepare
from dosevox.regression.logistic import independent_columns

# A searched column whose squared t is this has its coefficient halved. In simulations on real doses
# that gave a calibration slope near 1 in new patients: see benchmarks/model_validation.py.
_HALVING_T_SQUARED = 12.5


class Estimates(NamedTuple):
    """A linear predictor, which is higher where the outcome is worse.

    ``shrinkage`` is the factor by which the coefficients of searched columns were multiplied.
    """

    intercept: float
    slopes: Array
    shrinkage: float = 1.0


class Regression(Protocol):
    """All that fitting and resampling need to know of a kind of outcome."""

    def target(self, outcome: Outcome) -> Array:
        """One number per patient, by which steps choose."""

    def fit(self, training: Training) -> Estimates: ...

    def level(self, outcome: Outcome, linear_predictor: Array) -> float:
        """The intercept that makes these predictions right on average."""

    def calibration(self, outcome: Outcome, linear_predictor: Array) -> tuple[float, float]:
        """The intercept and slope of the outcome on the predictor. NaN where there is none."""

    def squared_errors(self, outcome: Outcome, linear_predictor: Array, trained: Array) -> Array:
        """Each patient's part of the Brier score, by the model of the rows ``trained``."""


@dataclass(frozen=True, eq=False)
class FittedPipeline:
    """The training rows after all steps, and the regression on them."""

    training: Training
    estimates: Estimates

    @property
    def columns(self) -> Array:
        """The original columns that are in the model."""
        return self.training.recipe.columns

    def linear_predictor(self, x: Array, centres: Array | None = None) -> Array:
        # A matrix product could round equal rows differently, and so break their ties.
        terms = self.training.recipe.apply(x, centres) * self.estimates.slopes
        return self.estimates.intercept + terms.sum(axis=1)


def fit_pipeline(
    steps: Sequence[Step], regression: Regression, training: Training, rng: np.random.Generator
) -> FittedPipeline:
    """Run the steps, then take their coefficients or regress on what they kept."""
    training = prepare(steps, replace(training, y=regression.target(training.outcome)), rng)
    if training.slopes is not None:
        estimates = Estimates(0.0, training.slopes)
    else:
        training, estimates = _regress(regression, training.complete())
    if not training.as_published:
        real = slice(training.y.size - training.synthetic)
        estimates = _shrunk(estimates, training.take(np.arange(training.y.size)[real]))
        level = regression.level(training.outcome.take(real), training.x[real] @ estimates.slopes)
        estimates = estimates._replace(intercept=level)
    return FittedPipeline(training, estimates)


def _regress(regression: Regression, training: Training) -> tuple[Training, Estimates]:
    """Columns that follow from earlier ones go, and so do those that must rise and would fall."""
    training = training.keep(independent_columns(training.x))
    estimates = regression.fit(training)
    while (falls := np.minimum(estimates.slopes, 0) * training.rising).any():
        training = training.keep(np.arange(falls.size) != (falls * training.x.std(axis=0)).argmin())
        estimates = regression.fit(training)
    return training, estimates


def _shrunk(estimates: Estimates, training: Training) -> Estimates:
    """A search keeps what chance has flattered, and the more so the weaker its finding."""
    searched, x = training.all_searched[training.recipe.columns], training.x
    if not searched.any():
        return estimates
    t_squared = (partial_t(training.y, x[:, searched], x[:, :0]) ** 2).max()
    factor = max(float(t_squared**2 / (t_squared**2 + _HALVING_T_SQUARED**2)), 0.01)
    slopes = estimates.slopes * np.where(searched, factor, 1)
    if (
        training.slopes is None
    ):  # The other columns take over what they share with the removed part.
        others = x[:, ~searched] - x[:, ~searched].mean(axis=0)
        slopes[~searched] += np.linalg.lstsq(others, x @ (estimates.slopes - slopes))[0]
    return Estimates(estimates.intercept, slopes, factor)


def partial_t(y: Array, columns: Array, given: Array) -> Array:
    """The t of each column's correlation with y, once both are freed of the ``given`` columns."""
    basis = np.linalg.qr(np.column_stack([np.ones(y.size), given]))[0]
    both = np.column_stack([y, columns])
    rest = both - basis @ (basis.T @ both)
    lengths = np.linalg.norm(rest, axis=0)
    rest /= np.where(lengths > 1e-9 * np.linalg.norm(both, axis=0), lengths, np.inf)
    r = rest[:, 0] @ rest[:, 1:]
    return r * np.sqrt(max(y.size - basis.shape[1] - 1, 0) / np.maximum(1 - r**2, 1e-12))
