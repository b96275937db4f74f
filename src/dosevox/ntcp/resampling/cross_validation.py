"""Cross-validation that repeats every step, the making of features included, in each fold."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.parallel import thread_map
from dosevox.ntcp.metrics.ranking import rank_score, rank_score_within
from dosevox.ntcp.metrics.roc import roc_on_grid
from dosevox.ntcp.resampling.folds import training_rows
from dosevox.ntcp.resampling.learner import Learner, Learnt, Split

_STREAM = 1


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The performance on held-out folds, for any kind of outcome.

    Attributes
    ----------
    folds
        Each patient's fold, from 0.
    models
        Each fold's linear predictor of all patients, and the columns in its model.
    failures
        The reason for each fold in which no model could be built. Such a fold scores 0.5.
    """

    outcome: Outcome
    folds: Array
    centres: Array | None
    models: tuple[Learnt, ...]
    failures: tuple[str, ...]

    def _held_out(self) -> list[tuple[Outcome, Array]]:
        return [
            (self.outcome.take(self.folds == fold), model.linear_predictor[self.folds == fold])
            for fold, model in enumerate(self.models)
        ]

    @property
    def fold_scores(self) -> Array:
        """The AUCs or C-indices. NaN for a fold without a comparable pair."""
        return np.array([rank_score(*part) for part in self._held_out()])

    @property
    def score(self) -> float:
        """The mean of the folds' scores. One of predictions pooled over folds is biased low."""
        scores = self.fold_scores
        return np.nan if np.isnan(scores).all() else float(scores[~np.isnan(scores)].mean())

    @property
    def within_centre(self) -> float | None:
        """The score of pairs of patients who share their fold and their centre."""
        if self.centres is None:
            return None
        return rank_score_within(self.outcome, self.linear_predictor, self.folds, self.centres)

    @property
    def linear_predictor(self) -> Array:
        """Each patient's, from the model that never saw them."""
        return np.array([m.linear_predictor for m in self.models])[
            self.folds, range(self.folds.size)
        ]

    @property
    def predicted(self) -> Array:
        """Each patient's held-out risk of a binary outcome."""
        return expit(self.linear_predictor)

    @property
    def percentiles(self) -> Array:
        """Each patient's place, from 0 to 1, among those who trained their fold's model, if any."""
        places = np.full(self.folds.size, np.nan)
        for fold, (risk, columns) in enumerate(self.models):
            if columns.size:
                here = self.folds == fold
                known = np.sort(risk[~here])
                below = known.searchsorted(risk[here]) + known.searchsorted(risk[here], "right")
                places[here] = below / (2 * known.size)
        return places

    @property
    def roc(self) -> Array:
        """The mean of the folds' sensitivities at ``ROC_GRID``, for a binary outcome."""
        curves = [roc_on_grid(o.values, risk) for o, risk in self._held_out() if np.ptp(o.values)]
        return np.mean(curves, axis=0) if curves else np.empty(0)

    @property
    def fold_columns(self) -> list[Array]:
        return [model.columns for model in self.models]

    @property
    def folds_with_predictor(self) -> int:
        return sum(columns.size > 0 for columns in self.fold_columns)


def cross_validate(
    learner: Learner,
    outcome: Outcome,
    folds: ArrayLike,
    *,
    centres: Array | None = None,
    seed: int = 0,
    n_jobs: int | None = 1,
) -> CrossValidation:
    """Build a model without each fold, to be scored on that fold."""
    y, labels = outcome.values, np.unique(np.asarray(folds), return_inverse=True)[1]
    if labels.shape != y.shape or not labels.any():
        raise DosevoxError(
            "Cross-validation needs a fold for each patient, and two folds or more.",
            fix=f"Give {y.size} fold numbers.",
        )
    splits = training_rows(labels)

    def learn(fold: int) -> tuple[Learnt, str]:
        rows = splits[fold]
        try:
            return learner(fold, Split(rows), np.random.default_rng([seed, _STREAM, fold])), ""
        except DosevoxError as error:
            events = (y[rows] > y.min()).sum()
            odds = (events + 0.5) / (rows.size - events + 0.5)
            return Learnt(np.full(y.size, np.log(odds)), np.empty(0, int)), str(error)

    models, reasons = zip(*thread_map(learn, range(len(splits)), n_jobs=n_jobs), strict=True)
    if all(reasons):
        raise DosevoxError(f"No model could be built in any fold. {reasons[0]}")
    return CrossValidation(outcome, labels, centres, models, tuple(filter(None, reasons)))
