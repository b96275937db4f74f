"""Harrell's C: the share of comparable pairs of patients that a score puts in the right order."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.jit import kernel
from dosevox.regression.cox import checked_follow_up
from dosevox.regression.survival_curves import Z_95


@dataclass(frozen=True)
class Concordance:
    """C with its infinitesimal jackknife standard error. Both are NaN if no pair is comparable."""

    c: float
    se: float
    pairs: int

    @property
    def ci(self) -> tuple[float, float]:
        """The 95% interval, symmetric on the logit scale."""
        if not 0 < self.c < 1:
            return self.c, self.c
        odds, factor = self.c / (1 - self.c), math.exp(Z_95 * self.se / (self.c * (1 - self.c)))
        return odds / (odds + factor), odds / (odds + 1 / factor)


def concordance(risk: ArrayLike, time: ArrayLike, event: ArrayLike | None = None) -> Concordance:
    """Harrell's C for a score that is higher where the event comes earlier.

    Tied scores count half. A patient censored at the time of another's event outlived them, and
    two events at one time are not compared. Without ``event``, nobody is censored.

    Parameters
    ----------
    risk
        A score for each patient.
    time
        The time to the event or to censoring.
    event
        1 for the event, and 0 for censoring.

    Returns
    -------
    Concordance
        The index and its uncertainty.

    Examples
    --------
    >>> dv.concordance([0.9, 0.4, 0.1], time=[3, 10, 24], event=[1, 1, 0])
    """
    times, events = checked_follow_up(time, np.ones(np.shape(time)) if event is None else event)
    return _concordance(risk, 2 * _ranks(times) + ~events, events)


def continuous_concordance(predicted: ArrayLike, observed: ArrayLike) -> Concordance:
    """Harrell's C for a prediction that is higher where a continuous outcome is higher."""
    values = np.asarray(observed, dtype=float)
    if values.ndim != 1 or not np.isfinite(values).all():
        raise DosevoxError("The C-index needs one finite outcome for each patient.")
    return _concordance(predicted, _ranks(-values), np.ones(values.size, bool))


def _ranks(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1].astype(np.int64)


def _concordance(risk: ArrayLike, exit_order: Array, event: Array) -> Concordance:
    score = np.asarray(risk, dtype=float)
    if score.shape != event.shape or np.isnan(score).any():
        raise DosevoxError(f"The C-index needs a score for each of the {event.size} patients.")
    as_earlier = event * _compare_with_later(exit_order, _ranks(score), np.ones_like(event))
    as_later = _compare_with_later(-exit_order, _ranks(-score), event)
    pairs, net = as_earlier.sum(axis=1)
    if not pairs:
        return Concordance(math.nan, math.nan, 0)
    own_pairs, own_net = as_earlier + as_later
    influence = (own_net - own_pairs * (net / pairs)) / (2 * pairs)
    return Concordance(float(1 + net / pairs) / 2, float(np.linalg.norm(influence)), int(pairs))


@kernel()
def _compare_with_later(key: Array, rank: Array, counted: Array) -> Array:
    """Per patient: the counted patients with a higher key, and those ranked lower less higher."""
    order = np.argsort(-key)
    tree = np.zeros(key.size + 1, np.int64)  # Fenwick's tree of counts by rank.
    result = np.zeros((2, key.size), np.int64)
    entered = total = 0
    for patient in order:
        while key[order[entered]] > key[patient]:
            if counted[order[entered]]:
                total += 1
                node = rank[order[entered]] + 1
                while node < tree.size:
                    tree[node] += 1
                    node += node & -node
            entered += 1
        result[0, patient] = total
        result[1, patient] = -total
        for node in (rank[patient], rank[patient] + 1):
            while node > 0:
                result[1, patient] += tree[node]
                node -= node & -node
    return result
