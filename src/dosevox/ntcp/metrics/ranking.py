"""How well a score ranks the patients, for every kind of outcome."""

import numpy as np
from numpy.typing import ArrayLike

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.ntcp.metrics.roc import auc


def rank_score(outcome: Outcome, score: Array) -> float:
    """The AUC, or Harrell's C, of a score that is higher where the outcome is worse.

    It is NaN if no two patients can be compared.
    """
    if not comparable_pairs(outcome):
        return np.nan
    if outcome.traits.two_groups:
        return auc(outcome.values, score)
    from dosevox.regression.concordance import concordance, continuous_concordance

    if outcome.traits.timed:
        return concordance(score, outcome.follow_up, outcome.values).c
    return continuous_concordance(score, outcome.values).c


def comparable_pairs(outcome: Outcome) -> int:
    """The number of pairs in which one patient is known to have fared worse."""
    order, seen = -outcome.values, np.ones(outcome.values.size, bool)
    if outcome.traits.timed:  # A patient censored at the time of another's event outlived them.
        seen = outcome.values == 1
        order = 2 * np.unique(outcome.follow_up, return_inverse=True)[1] + ~seen
    return int((order.size - np.sort(order).searchsorted(order[seen], "right")).sum())


def rank_score_within(outcome: Outcome, score: Array, *groupings: ArrayLike) -> float | None:
    """The score over those pairs of patients who share a group in every grouping, if any do."""
    codes = [np.unique(np.asarray(labels), return_inverse=True)[1] for labels in groupings]
    cells = np.unique(codes, axis=1, return_inverse=True)[1].ravel()
    groups = [(outcome.take(cells == cell), score[cells == cell]) for cell in np.unique(cells)]
    pairs = np.array([comparable_pairs(part) for part, _ in groups], dtype=float)
    scores = [rank_score(*group) for group, count in zip(groups, pairs, strict=True) if count]
    return float(np.average(scores, weights=pairs[pairs > 0])) if scores else None
