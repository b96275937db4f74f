"""What the regression of each kind of outcome provides, and the model that is made of its fit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import quoted
from dosevox.io.json_values import plain
from dosevox.ntcp.estimation import Estimates
from dosevox.ntcp.models.model import RegressionModel, Term
from dosevox.ntcp.pipeline import Training
from dosevox.ntcp.tables.cohort_table import CohortTable
from dosevox.regression.cox_likelihood import Ties
from dosevox.regression.logistic import independent_columns

MAX_TERMS = 300
EVENTS_PER_TERM = 10


@dataclass(frozen=True)
class Fitter(ABC):
    """One kind of outcome's regression. Each heeds the options that concern it."""

    model_type: ClassVar[type[RegressionModel]]

    firth: bool = True
    ties: Ties = "efron"

    @property
    @abstractmethod
    def method(self) -> str:
        """The regression's name."""

    def target(self, outcome: Outcome) -> Array:
        return outcome.values

    @abstractmethod
    def fit(self, training: Training) -> Estimates:
        """The coefficients alone, as resampling needs them."""

    @abstractmethod
    def inference(self, x: Array, training: Training) -> dict[str, Array]:
        """The estimates of the columns ``x`` with their limits, p and se: any intercept's first."""

    def own_fields(self, x: Array, terms: dict[str, Term], cohort: CohortTable) -> dict[str, Any]:
        """What this kind of model holds beyond its terms."""
        return {}

    def model(
        self, training: Training, cohort: CohortTable, estimates: Estimates | None = None
    ) -> RegressionModel:
        """The model of what the steps kept of all rows, in the columns' own units."""
        require_few_enough(len(training.names), cohort)
        shift, scale = training.recipe.shift[0], training.recipe.scale[0]
        x, first = (training.x * scale + shift)[: cohort.y.size], int(self.model_type.has_intercept)
        columns: dict[str, Any] = {}
        if estimates is not None and training.synthetic:  # Made-up rows would narrow the limits.
            slopes = estimates.slopes / scale
            columns = {"estimate": [estimates.intercept - slopes @ shift] * first + [*slopes]}
        else:
            columns.update(self.inference(x, training))
        columns["mean"] = [None] * first + [*x.mean(axis=0)]
        columns["sd"] = [None] * first + [*x.std(axis=0, ddof=1)]
        handling, names = term_handling(training, cohort.design), ["intercept"] * first
        rows = zip([*names, *training.names], *plain(list(columns.values())), strict=True)
        terms = {
            name: Term(**dict(zip(columns, row, strict=True)), **handling.get(name, {}))
            for name, *row in rows
        }
        used = [p for p in cohort.predictors if set(cohort.terms_of(p)) & set(terms)]
        return self.model_type(
            predictors=tuple(predictor.keeping(terms) for predictor in used),
            terms=terms,
            transforms={n: t for n, t in cohort.transforms.items() if n in {p.name for p in used}},
            method=self.method,
            centre_column=cohort.centre_column if training.recipe.centres else None,
            **cohort_fields(cohort),
            **self.own_fields(x, terms, cohort),
        )


def cohort_fields(cohort: CohortTable) -> dict[str, Any]:
    """What a model records of its cohort."""
    return {
        "outcome": cohort.outcome.name,
        "endpoint": cohort.endpoint,
        "source": f"Fitted with dosevox on {cohort.y.size} patients.",
        "patients": cohort.y.size,
        "events": int(cohort.y.sum()) if cohort.outcome.traits.has_events else None,
        "excluded": cohort.excluded,
    }


def require_few_enough(terms: int, cohort: CohortTable) -> None:
    timed, events = cohort.outcome.traits.timed, int(cohort.event.sum())
    if terms > (most := min(events if timed else cohort.y.size - 2, MAX_TERMS)):
        size = f"{events} events" if timed else f"{cohort.y.size} patients"
        raise DosevoxError(
            f"There are {terms} terms for {size}.",
            fix=f"Give far fewer than {most}, or let a selection choose.",
        )


def require_estimable(cohort: CohortTable) -> None:
    """Refuse, by name, terms that these patients cannot estimate."""
    design = cohort.design
    require_few_enough(design.shape[1], cohort)
    varying = set(design.columns[design.nunique() > 1])
    if constant := [p.name for p in cohort.predictors if not varying & set(cohort.terms_of(p))]:
        raise DosevoxError(
            f"The predictor {quoted(constant)} is constant or empty in these patients.",
            fix="Leave it out.",
        )
    independent = independent_columns(design.fillna(design.median()).to_numpy())
    if dependent := list(design.columns.delete(independent)):
        raise DosevoxError(
            f"The term {quoted(dependent)} is a duplicate of earlier ones, or follows from them.",
            fix="Leave it out, or merge its category with another.",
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
