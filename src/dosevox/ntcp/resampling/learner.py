"""What resampling repeats: everything from the training rows to a prediction for all rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from dosevox.core.arrays import Array
from dosevox.ntcp.estimation import Regression, fit_pipeline
from dosevox.ntcp.pipeline import Step, Training


class Split(NamedTuple):
    """Training rows. ``inner_folds`` fixes the folds of a step's own cross-validation."""

    rows: Array
    inner_folds: Array | None = None


class Learnt(NamedTuple):
    """The linear predictor of every row of the table, and the columns that the model uses."""

    linear_predictor: Array
    columns: Array


class Learner(Protocol):
    """Builds a model on the rows of the split with this number."""

    def __call__(self, number: int, split: Split, rng: np.random.Generator) -> Learnt: ...


@dataclass(frozen=True, eq=False)
class PipelineLearner:
    """Steps and a regression, on the table that ``features(number, training_rows)`` gives."""

    features: Callable[[int, Array], Training]
    steps: Sequence[Step]
    regression: Regression

    def __call__(self, number: int, split: Split, rng: np.random.Generator) -> Learnt:
        table = self.features(number, split.rows)
        fitted = fit_pipeline(self.steps, self.regression, table.take(*split), rng)
        return Learnt(fitted.linear_predictor(table.x, table.centres), fitted.columns)
