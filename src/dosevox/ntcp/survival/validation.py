"""The cross-validated C-index, and risk groups of patients whom their model never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.parallel import thread_map
from dosevox.ntcp.pipeline import Step, Training, prepare
from dosevox.ntcp.tables.survival_table import SurvivalTable
from dosevox.regression.concordance import concordance
from dosevox.regression.cox import cox_regression
from dosevox.regression.cox_likelihood import Ties
from dosevox.regression.logistic import independent_columns

# The table's rows that are held out, and the columns that were made anew without them.
Fold: TypeAlias = tuple[ArrayLike, Mapping[str, ArrayLike]]


@dataclass(frozen=True, eq=False)
class SurvivalValidation:
    """The performance on held-out folds.

    Attributes
    ----------
    fold_scores
        Harrell's C. A fold without a model scores 0.5, and one without a comparable pair NaN.
    fold_terms
        The terms of each fold's model.
    percentiles
        Each analysed patient's place, from 0 to 1, among the risks of those who trained their
        fold's model. NaN where there was no model.
    """

    fold_scores: Array
    fold_terms: tuple[tuple[str, ...], ...]
    percentiles: Array
    failures: tuple[str, ...]

    @property
    def c_index(self) -> float:
        scored = self.fold_scores[~np.isnan(self.fold_scores)]
        return float(scored.mean()) if scored.size else np.nan


def select_terms(
    cohort: SurvivalTable,
    whole: Training,
    rows: Array,
    steps: Sequence[Step],
    rng: np.random.Generator,
) -> Training:
    """Run the steps on these rows. Their outcome is each patient's excess of events."""
    residuals = cox_regression(None, cohort.time[rows], cohort.event[rows]).martingale_residuals
    training = prepare(steps, replace(whole.take(rows), y=residuals), rng)
    return training.keep(independent_columns(training.x))


def cross_validate_cox(
    cohort: SurvivalTable,
    whole: Training,
    folds: Sequence[Fold],
    steps: Sequence[Step],
    *,
    ties: Ties,
    seed: int,
    n_jobs: int | None,
) -> SurvivalValidation:
    """Repeat the steps and the fit without each fold, and score the model on that fold."""
    held_out = [np.isin(cohort.rows, rows) for rows, _ in folds]
    if len(folds) < 2 or (np.sum(held_out, axis=0) != 1).any():
        raise DosevoxError("The folds must be two or more, and hold out each patient once.")

    def learn(fold: int) -> tuple[Array, tuple[str, ...], str]:
        table, rows = _with_columns(whole, cohort, folds[fold][1]), np.flatnonzero(~held_out[fold])
        try:
            training = select_terms(cohort, table, rows, steps, np.random.default_rng([seed, fold]))
            fit = cox_regression(training.x, cohort.time[rows], cohort.event[rows], ties=ties)
        except DosevoxError as error:
            return np.zeros(len(table.x)), (), str(error)
        # A matrix product could round equal rows differently, and so break their ties.
        risk = (training.recipe.apply(table.x, table.centres) * fit.coefficients).sum(axis=1)
        return risk, training.names, ""

    results = list(thread_map(learn, range(len(folds)), n_jobs=n_jobs))
    scores, percentiles = np.full(len(folds), np.nan), np.full(len(whole.x), np.nan)
    for fold, (here, (risk, terms, _)) in enumerate(zip(held_out, results, strict=True)):
        if here.any():
            scores[fold] = concordance(risk[here], cohort.time[here], cohort.event[here]).c
        if not terms:
            scores[fold] = 0.5
            continue
        known = np.sort(risk[~here])
        below, up_to = known.searchsorted(risk[here]), known.searchsorted(risk[here], "right")
        percentiles[here] = (below + up_to) / (2 * known.size)
    failures = tuple(failure for *_, failure in results if failure)
    return SurvivalValidation(
        scores, tuple(terms for _, terms, _ in results), percentiles, failures
    )


def _with_columns(
    whole: Training, cohort: SurvivalTable, columns: Mapping[str, ArrayLike]
) -> Training:
    if not columns:
        return whole
    x, names = whole.x.copy(), whole.names
    for name, values in columns.items():
        if name not in names or name in cohort.transforms:
            raise DosevoxError(f"A fold's column '{name}' is not a plain numeric predictor.")
        x[:, names.index(name)] = np.asarray(values, dtype=float)[cohort.rows]
    return replace(whole, x=x)
