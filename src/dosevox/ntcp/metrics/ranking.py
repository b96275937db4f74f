"""How well a score ranks the patients, for every kind of outcome, and how sure that is."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.ntcp.metrics.roc import Z95, auc

# Each patient both trains and tests, which adds to the variance of a held-out score. This factor
# is from simulations of region and table models: see benchmarks/model_validation.py.
_SHARED_PATIENTS = 1.3
# Models of fewer patients fall short of the final one. Efron's .632 rule gives the apparent score
# this weight.
_APPARENT_SHARE = 0.368


def rank_score(outcome: Outcome, score: Array) -> float:
    """The AUC, or Harrell's C, of a score that is higher where the outcome is worse.

    It is NaN if no two patients can be compared.
    """
    if outcome.traits.two_groups and score.size:
        return auc(outcome.values, score)
    if not comparable_pairs(outcome):
        return np.nan
    from dosevox.regression.concordance import concordance, continuous_concordance

    if outcome.traits.timed:
        return concordance(score, outcome.follow_up, outcome.values).c
    return continuous_concordance(score, outcome.values).c


def _partners(outcome: Outcome) -> tuple[Array, Array]:
    """For each patient, how many are known to have fared better, and how many worse."""
    order, seen = -outcome.values, np.ones(outcome.values.size, bool)
    if outcome.traits.timed:  # A patient censored at the time of another's event outlived them.
        seen = outcome.values == 1
        order = 2 * np.unique(outcome.follow_up, return_inverse=True)[1] + ~seen
    better = seen * (order.size - np.sort(order).searchsorted(order, "right"))
    return better, np.sort(order[seen]).searchsorted(order)


def comparable_pairs(outcome: Outcome) -> int:
    return int(_partners(outcome)[0].sum())


def _cells(groupings: Sequence[ArrayLike]) -> list[Array]:
    codes = [np.unique(np.asarray(labels), return_inverse=True)[1] for labels in groupings]
    cells = np.unique(codes, axis=1, return_inverse=True)[1].ravel()
    return [cells == cell for cell in np.unique(cells)]


def rank_score_within(outcome: Outcome, score: Array, *groupings: ArrayLike) -> float | None:
    """The score over those pairs of patients who share a group in every grouping, if any do."""
    groups = [(outcome.take(cell), score[cell]) for cell in _cells(groupings)]
    pairs = np.array([comparable_pairs(part) for part, _ in groups], dtype=float)
    scores = [rank_score(*group) for group, count in zip(groups, pairs, strict=True) if count]
    return float(np.average(scores, weights=pairs[pairs > 0])) if scores else None


def chance_variance(outcome: Outcome, *groupings: ArrayLike) -> float:
    """The variance of the score of random numbers, over pairs within any groupings (Kendall)."""
    parts = [outcome.take(cell) for cell in _cells(groupings)] if groupings else [outcome]
    better, worse = np.hstack([_partners(part) for part in parts]).astype(float)
    pairs = better.sum()
    return float((pairs + ((better - worse) ** 2).sum()) / (12 * pairs**2)) if pairs else np.nan


def held_out_interval(score: float, variance: float, apparent: float) -> tuple[float, float]:
    """95% limits for the final model's score in new patients, from its held-out score.

    They are Wilson's, with the number of patients that gives the ``chance_variance``. So they stay
    wide where every fold found nothing, or ranked its few patients perfectly.
    """
    weight = 4 * Z95**2 * _SHARED_PATIENTS * variance
    middle = (score + weight / 2) / (1 + weight)
    half = np.sqrt(weight * score * (1 - score) + weight**2 / 4) / (1 + weight)
    upper = middle + half + _APPARENT_SHARE * max(apparent - score, 0)
    return float(max(middle - half, 0)), float(min(upper, 1))
