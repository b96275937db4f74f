"""Cross-validation that repeats every step, the making of features included, in each fold."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.parallel import thread_map
from dosevox.ntcp.metrics.roc import auc, roc_on_grid
from dosevox.ntcp.resampling.folds import training_rows
from dosevox.ntcp.resampling.learner import Learner, Learnt, Split

_STREAM = 1


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The performance on held-out folds.

    Attributes
    ----------
    fold_aucs
        NaN for a fold that holds one class only. A fold without a predictor scores 0.5.
    fold_columns
        The columns in each fold's model.
    predicted
        Each patient's held-out risk. An AUC of these, pooled over folds, would be biased low.
    roc
        The mean of the folds' sensitivities at ``ROC_GRID``.
    auc_within_centre
        From pairs of patients who share their fold and their centre.
    failures
        The reason for each fold in which no model could be built. Such a fold scores 0.5.
    """

    fold_aucs: Array
    fold_columns: tuple[Array, ...]
    predicted: Array
    roc: Array
    auc_within_centre: float | None
    failures: tuple[str, ...]

    @property
    def auc(self) -> float:
        """The mean of the folds' AUCs."""
        scored = self.fold_aucs[~np.isnan(self.fold_aucs)]
        return float(scored.mean()) if scored.size else np.nan

    @property
    def folds_with_predictor(self) -> int:
        return sum(columns.size > 0 for columns in self.fold_columns)


def cross_validate(
    learner: Learner,
    y: Array,
    folds: ArrayLike,
    *,
    centres: ArrayLike | None = None,
    seed: int = 0,
    n_jobs: int | None = 1,
) -> CrossValidation:
    """Build a model without each fold, and score it on that fold."""
    labels = np.asarray(folds)
    if labels.shape != y.shape or np.unique(labels).size < 2:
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
            odds = (y[rows].sum() + 0.5) / ((1 - y[rows]).sum() + 0.5)
            return Learnt(np.full(y.size, np.log(odds)), np.empty(0, int)), str(error)

    results = list(thread_map(learn, range(len(splits)), n_jobs=n_jobs))
    failures = tuple(failure for _, failure in results if failure)
    if len(failures) == len(splits):
        raise DosevoxError(f"No model could be built in any fold. {failures[0]}")
    held_out = [labels == fold for fold in np.unique(labels)]
    log_odds = np.empty(y.size)
    for here, (learnt, _) in zip(held_out, results, strict=True):
        log_odds[here] = learnt.log_odds[here]
    aucs = np.array([auc(y[here], log_odds[here]) for here in held_out])
    curves = [roc_on_grid(y[here], log_odds[here]) for here in held_out if np.ptp(y[here])]
    return CrossValidation(
        fold_aucs=aucs,
        fold_columns=tuple(learnt.columns for learnt, _ in results),
        predicted=expit(log_odds),
        roc=np.mean(curves, axis=0) if curves else np.empty(0),
        auc_within_centre=None if centres is None else auc_within(y, log_odds, labels, centres),
        failures=failures,
    )


def auc_within(y: Array, score: Array, *groupings: ArrayLike) -> float | None:
    """The AUC over those pairs of patients who share a group in every grouping, if any do."""
    codes = [np.unique(np.asarray(labels), return_inverse=True)[1] for labels in groupings]
    cells = np.unique(codes, axis=1, return_inverse=True)[1].ravel()
    pairs = np.bincount(cells, y) * np.bincount(cells, 1 - y)
    if not pairs.any():
        return None
    aucs = [auc(y[cells == cell], score[cells == cell]) for cell in np.flatnonzero(pairs)]
    return float(np.average(aucs, weights=pairs[pairs > 0]))
