"""Cross-validation that repeats every step, the making of features included, in each fold."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.parallel import thread_map
from dosevox.ntcp.estimation import Regression
from dosevox.ntcp.metrics.ranking import rank_score, rank_score_within
from dosevox.ntcp.metrics.roc import roc_on_grid
from dosevox.ntcp.resampling.bootstrap import Estimate, summarise
from dosevox.ntcp.resampling.learner import Learner, Split

_STREAM = 1


class _Fold(NamedTuple):
    held_out: Array
    linear_predictor: Array
    columns: Array


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The performance on held-out folds, for any kind of outcome.

    Attributes
    ----------
    folds
        Each patient's fold in each repeat: (repeats, patients).
    models
        Fold after fold: whom it holds, its linear predictor of all patients, and its columns.
    failures
        The reason for each fold in which no model could be built. Such a fold scores 0.5.
    """

    outcome: Outcome
    regression: Regression
    folds: Array
    centres: Array | None
    models: tuple[_Fold, ...]
    failures: tuple[str, ...]

    @cached_property
    def _held_out(self) -> list[tuple[Outcome, Array]]:
        return [(self.outcome.take(here), risk[here]) for here, risk, _ in self.models]

    @cached_property
    def fold_scores(self) -> Array:
        """The AUCs or C-indices. NaN for a fold without a comparable pair."""
        return np.array([rank_score(*part) for part in self._held_out])

    @property
    def score(self) -> float:
        """The mean of the folds' scores. One of predictions pooled over folds is biased low."""
        return summarise(self.fold_scores).value

    @cached_property
    def _fold_scores_within(self) -> Array:
        if self.centres is None:
            return np.full(len(self.models), np.nan)
        parts = zip(self._held_out, self.models, strict=True)
        scores = [rank_score_within(*part, self.centres[fold.held_out]) for part, fold in parts]
        return np.array(scores, dtype=float)

    @cached_property
    def within_centre(self) -> float | None:
        """The score of pairs of patients who share their fold and their centre."""
        if (centres := self.centres) is None:
            return None
        repeats = zip(self.linear_predictors, self.folds, strict=True)
        scores = [rank_score_within(self.outcome, *repeat, centres) for repeat in repeats]
        found = [score for score in scores if score is not None]
        return float(np.mean(found)) if found else None

    def gain_over(self, other: "CrossValidation", *, within_centre: bool = False) -> Estimate:
        """This score less another on the same folds, with Nadeau and Bengio's 95% limits."""
        if not np.array_equal(self.folds, other.folds):
            raise DosevoxError("Two models can be compared only on the same patients and folds.")
        own, theirs = (
            v._fold_scores_within if within_centre else v.fold_scores for v in (self, other)
        )
        gains = (own - theirs)[~np.isnan(own - theirs)]
        if gains.size < 2:
            return Estimate(np.nan, np.nan, np.nan)
        overlap = 1 / (len(self.models) / len(self.folds) - 1)
        error = np.sqrt(gains.var(ddof=1) * (1 / gains.size + overlap))
        gain, margin = float(gains.mean()), float(stdtrit(gains.size - 1, 0.975) * error)
        return Estimate(gain, gain - margin, gain + margin)

    @cached_property
    def calibration_slope(self) -> float:
        """Of all held-out predictions together. NaN if no fold has a predictor."""
        used = [(here, risk) for here, risk, columns in self.models if columns.size]
        if not used:
            return np.nan
        rows = np.concatenate([np.flatnonzero(here) for here, _ in used])
        # A fold's level is low just where its held-out patients fare badly, so levels are removed.
        centred = np.concatenate([risk[here] - risk[~here].mean() for here, risk in used])
        return float(self.regression.calibration(self.outcome.take(rows), centred)[1])

    @cached_property
    def brier(self) -> float:
        """The mean squared error of the held-out predictions: see the kind's ``squared_errors``."""
        errors = [
            self.regression.squared_errors(self.outcome, risk, np.flatnonzero(~here))[here]
            for here, risk, _ in self.models
        ]
        return float(np.concatenate(errors).mean())

    def _by_repeat(self, values: Iterable[Array]) -> Array:
        """From each fold's values for its own patients, all patients' in each repeat."""
        joined, turn = np.empty(self.folds.shape), np.zeros(self.folds.shape[1], int)
        for (here, *_), own in zip(self.models, values, strict=True):
            joined[turn[here], here] = own
            turn += here
        return joined

    @property
    def linear_predictors(self) -> Array:
        """Each patient's in each repeat, from the model that never saw them."""
        return self._by_repeat(risk for _, risk in self._held_out)

    @property
    def percentiles(self) -> Array:
        """Each patient's place, from 0 to 1, among those who trained their first fold's model."""

        def places(here: Array, risk: Array, columns: Array) -> Array:
            known = np.sort(risk[~here])
            below = known.searchsorted(risk[here]) + known.searchsorted(risk[here], "right")
            return below / (2 * known.size if columns.size else np.nan)

        return self._by_repeat(places(*fold) for fold in self.models)[0]

    @property
    def roc(self) -> Array:
        """The mean of the folds' sensitivities at ``ROC_GRID``, for a binary outcome."""
        curves = [roc_on_grid(o.values, risk) for o, risk in self._held_out if np.ptp(o.values)]
        return np.mean(curves, axis=0) if curves else np.empty(0)

    @property
    def fold_columns(self) -> list[Array]:
        return [fold.columns for fold in self.models]

    @property
    def folds_with_predictor(self) -> int:
        return sum(columns.size > 0 for columns in self.fold_columns)


def cross_validate(
    learner: Learner,
    regression: Regression,
    outcome: Outcome,
    folds: ArrayLike,
    *,
    centres: Array | None = None,
    seed: int = 0,
    n_jobs: int | None = 1,
) -> CrossValidation:
    """Build a model without each fold of each repeat, to be scored on that fold."""
    y, labels = outcome.values, np.atleast_2d(np.asarray(folds))
    if labels.shape[1:] != y.shape or any(np.unique(repeat).size < 2 for repeat in labels):
        raise DosevoxError(
            "Cross-validation needs a fold for each patient, and two folds or more.",
            fix=f"Give {y.size} fold numbers.",
        )
    held_out = [repeat == fold for repeat in labels for fold in np.unique(repeat)]

    def learn(number: int) -> tuple[_Fold, str]:
        here, rng = held_out[number], np.random.default_rng([seed, _STREAM, number])
        try:
            return _Fold(here, *learner(number, Split(np.flatnonzero(~here)), rng)), ""
        except DosevoxError as error:
            worse = (y[~here] > y.min()).sum() + 0.5
            level = np.log(worse / ((~here).sum() + 1 - worse))
            return _Fold(here, np.full(y.size, level), np.empty(0, int)), str(error)

    models, reasons = zip(*thread_map(learn, range(len(held_out)), n_jobs=n_jobs), strict=True)
    if all(reasons):
        raise DosevoxError(f"No model could be built in any fold. {reasons[0]}")
    failures = tuple(filter(None, reasons))
    return CrossValidation(outcome, regression, labels, centres, models, failures)
