"""From training rows to coefficients, for every kind of outcome: the steps, then a regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.ntcp.pipeline import Step, Training, prepare
from dosevox.regression.logistic import independent_columns


class Estimates(NamedTuple):
    """A linear predictor, which is higher where the outcome is worse."""

    intercept: float
    slopes: Array


class Regression(Protocol):
    """All that fitting and resampling need to know of a kind of outcome."""

    def target(self, outcome: Outcome) -> Array:
        """One number per patient, by which steps choose."""

    def fit(self, training: Training) -> Estimates: ...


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
    """Run the steps, then regress on what they kept, less what follows from earlier columns."""
    training = replace(training, y=regression.target(training.outcome))
    training = prepare(steps, training, rng).complete()
    training = training.keep(independent_columns(training.x))
    return FittedPipeline(training, regression.fit(training))
