"""What the regression of each kind of outcome provides, and the model that is made of its fit."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import ndtr

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import quoted
from dosevox.io.json_values import plain
from dosevox.ntcp.estimation import Estimates
from dosevox.ntcp.metrics.roc import Z95
from dosevox.ntcp.models.model import RegressionModel, Term
from dosevox.ntcp.models.uncertainty import MOST_TERMS, Uncertainty
from dosevox.ntcp.pipeline import Training
from dosevox.ntcp.tables.cohort_table import CohortTable
from dosevox.regression.cox_likelihood import Ties
from dosevox.regression.logistic import independent_columns

MAX_TERMS = 300
EVENTS_PER_TERM = 10
_PENALISED = "Penalised {} regression"


@dataclass(frozen=True)
class Fitter(ABC):
    """One kind of outcome's regression. Each heeds the options that concern it."""

    model_type: ClassVar[type[RegressionModel]]
    family: ClassVar[str]

    firth: bool = True
    ties: Ties = "efron"

    @property
    def method(self) -> str:
        return f"{self.family.capitalize()} regression"

    def target(self, outcome: Outcome) -> Array:
        return outcome.values

    @abstractmethod
    def fit(self, training: Training) -> Estimates:
        """The coefficients alone, as resampling needs them."""

    def level(self, outcome: Outcome, linear_predictor: Array) -> float:
        return 0.0

    def calibration(self, outcome: Outcome, linear_predictor: Array) -> tuple[float, float]:
        training = Training.of_outcome(linear_predictor, outcome)
        try:
            intercept, (slope,), _ = self.fit(training)
        except DosevoxError:
            return np.nan, np.nan
        return intercept if self.model_type.has_intercept else np.nan, slope

    @abstractmethod
    def squared_errors(self, outcome: Outcome, linear_predictor: Array, trained: Array) -> Array:
        """Each patient's part of the Brier score, by the model of the rows ``trained``."""

    @abstractmethod
    def inference(self, x: Array, training: Training) -> dict[str, Array]:
        """The estimates of the columns ``x`` with their limits, p and se: any intercept's first."""

    @abstractmethod
    def uncertainty(self, x: Array, outcome: Outcome, slopes: Array) -> Uncertainty | None:
        """That of the plain fit of the columns ``x``, for a model with these slopes."""

    @abstractmethod
    def log_likelihood(self, x: Array, outcome: Outcome) -> float:
        """Its maximum, without a penalty."""

    def own_fields(self, x: Array, terms: dict[str, Term], cohort: CohortTable) -> dict[str, Any]:
        """What this kind of model holds beyond its terms."""
        return {}

    def notes(self, terms: dict[str, Term], cohort: CohortTable) -> list[str]:
        """What a reader should know of a plain fit's estimates."""
        return []

    def model(
        self, training: Training, cohort: CohortTable, estimates: Estimates | None = None
    ) -> RegressionModel:
        """The model of what the steps kept of all rows, in the columns' own units."""
        require_few_enough(len(training.names), cohort)
        shift, scale = training.recipe.shift[0], training.recipe.scale[0]
        x, first = (training.x * scale + shift)[: cohort.y.size], int(self.model_type.has_intercept)
        # A penalty, or made-up rows, would make limits too narrow.
        plain_fit = training.slopes is None and not training.synthetic
        columns: dict[str, Any] = dict(self.inference(x, training)) if plain_fit else {}
        if estimates is not None:
            slopes = estimates.slopes / scale
            shipped = np.append([estimates.intercept - slopes @ shift] * first, slopes)
            searched = np.append([False] * first, training.all_searched[training.recipe.columns])
            columns = _moved(columns, shipped, searched.astype(bool), estimates.shrinkage)
        columns["mean"] = [None] * first + [*x.mean(axis=0)]
        columns["sd"] = [None] * first + [*x.std(axis=0, ddof=1)]
        handling, names = term_handling(training, cohort.design), ["intercept"] * first
        rows = zip([*names, *training.names], *plain(list(columns.values())), strict=True)
        terms = {
            name: Term(**dict(zip(columns, row, strict=True)), **handling.get(name, {}))
            for name, *row in rows
        }
        products = {name: parts for name, parts in cohort.products.items() if name in terms}
        needed = {*terms, *(part for parts in products.values() for part in parts)}
        used = [p for p in cohort.predictors if needed & {*p.terms, *cohort.terms_of(p)}]
        uncertainty, own = None, np.array([terms[name].estimate for name in training.names])
        if 0 < own.size <= MOST_TERMS:
            with suppress(DosevoxError):  # A penalty can keep terms that no plain fit tells apart.
                uncertainty = self.uncertainty(x, cohort.outcome, own)
        return self.model_type(
            uncertainty=uncertainty,
            predictors=tuple(predictor.keeping(needed) for predictor in used),
            terms=terms,
            transforms={n: t for n, t in cohort.transforms.items() if n in {p.name for p in used}},
            products=products,
            notes=tuple(self.notes(terms, cohort) if plain_fit else ()),
            method=self.method if training.slopes is None else _PENALISED.format(self.family),
            centre_column=cohort.centre_column if training.recipe.centres else None,
            **cohort_fields(cohort),
            **self.own_fields(x, terms, cohort),
        )


def _moved(
    columns: dict[str, Any], shipped: Array, searched: Array, shrinkage: float
) -> dict[str, Any]:
    """Limits move with their estimate. A shrunk one's span its shrunk and its plain limits."""
    moved = {**columns, "estimate": shipped}
    for name, outer in {"lower": np.minimum, "upper": np.maximum}.items() if columns else ():
        limit = columns[name]
        spanning = outer(limit, limit * shrinkage)
        moved[name] = np.where(searched, spanning, limit + shipped - columns["estimate"])
    return moved


def wald_columns(estimates: Array, errors: Array) -> dict[str, Array]:
    return {
        "estimate": estimates,
        "lower": estimates - Z95 * errors,
        "upper": estimates + Z95 * errors,
        "p": 2 * ndtr(-np.abs(estimates / errors)),
        "se": errors,
    }


def cohort_fields(cohort: CohortTable) -> dict[str, Any]:
    """What a model records of its cohort."""
    return {
        "outcome": cohort.outcome.name,
        "endpoint": cohort.endpoint,
        "coding": cohort.coding,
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
