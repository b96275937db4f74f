"""ROC curves, the area under them, and DeLong's variance and comparison of areas."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtr

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.regression.logistic import checked_outcome

ROC_GRID = np.linspace(0, 1, 101)
Z95 = float(ndtri(0.975))


@dataclass(frozen=True, eq=False)
class RocCurve:
    """One point per threshold, from infinity down. A score at the threshold is called positive."""

    false_positive_rate: Array
    true_positive_rate: Array
    thresholds: Array


@dataclass(frozen=True)
class AucEstimate:
    """An AUC with its variance."""

    auc: float
    variance: float

    @property
    def interval(self) -> tuple[float, float]:
        """95% limits."""
        low, high = np.clip(self.auc + np.array([-Z95, Z95]) * np.sqrt(self.variance), 0, 1)
        return float(low), float(high)


@dataclass(frozen=True)
class AucComparison:
    """The first AUC minus the second.

    ``p`` is from the normal distribution. For separate cohorts, ``p_student`` is from Student's
    with Welch's ``degrees_of_freedom``.
    """

    difference: float
    interval: tuple[float, float]
    z: float
    p: float
    degrees_of_freedom: float

    @property
    def p_student(self) -> float:
        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.z)))


def checked_scores(observed: ArrayLike, score: ArrayLike) -> tuple[Array, Array]:
    """Events as booleans and scores as floats, refusing anything else."""
    events = checked_outcome(observed) == 1
    try:
        scores = np.asarray(score, dtype=float)
    except (TypeError, ValueError) as error:
        raise DosevoxError(f"The predictions must be numbers ({error}).") from error
    if scores.shape != events.shape:
        raise DosevoxError(
            f"There are {events.size} outcomes, and predictions of shape {scores.shape}.",
            fix="Give one of each per patient, in the same order.",
        )
    if missing := np.isnan(scores).sum():
        raise DosevoxError(
            f"{missing} of the {scores.size} predictions are missing.",
            fix="Complete those patients' predictors, or leave them out of both lists.",
        )
    return events, scores


def _share_below(values: Array, others: Array) -> Array:
    """For each value, the share of the others that lie below it, with ties counting half."""
    ordered = np.sort(others)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2 / others.size


def auc(observed: ArrayLike, score: ArrayLike) -> float:
    """The chance that a patient with the event outscores one without. NaN if either is absent."""
    events, scores = checked_scores(observed, score)
    if events.all() or not events.any():
        return np.nan
    return float(_share_below(scores[events], scores[~events]).mean())


def roc_curve(observed: ArrayLike, score: ArrayLike) -> RocCurve:
    """The empirical ROC curve."""
    events, scores = _with_both_classes(observed, score)
    order = np.argsort(-scores)
    ordered = scores[order]
    ends = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], True))
    true = np.append(0, events[order].cumsum()[ends])
    false = np.append(0, ends + 1) - true
    return RocCurve(false / false[-1], true / true[-1], np.append(np.inf, ordered[ends]))


def roc_on_grid(observed: ArrayLike, score: ArrayLike) -> Array:
    """The sensitivity at each false-positive rate of ``ROC_GRID``, so curves can be averaged."""
    curve = roc_curve(observed, score)
    # The nudge reads the top of a vertical step.
    return np.interp(ROC_GRID + 1e-12, curve.false_positive_rate, curve.true_positive_rate)


def delong(observed: ArrayLike, score: ArrayLike) -> AucEstimate:
    """The AUC with DeLong's variance, which needs two patients of each class."""
    return _estimate(*_placements(observed, score))


def compare_aucs(
    observed: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    *,
    second_observed: ArrayLike | None = None,
) -> AucComparison:
    """DeLong's test of two AUCs.

    Parameters
    ----------
    observed
        The outcomes, 0 or 1.
    first, second
        Two models' predictions for those patients.
    second_observed
        The outcomes that go with ``second``, if it is from another cohort.

    Returns
    -------
    AucComparison
        The first AUC less the second, with its limits and p.

    Examples
    --------
    >>> dv.compare_aucs(table.toxicity, first.predict(table), second.predict(table)).p
    """
    if second_observed is None:
        one, two = _placements(observed, first), _placements(observed, second)
        gap, freedom = _estimate(one[0] - two[0], one[1] - two[1]), np.inf
    else:
        a, b = delong(observed, first), delong(second_observed, second)
        gap = AucEstimate(a.auc - b.auc, a.variance + b.variance)
        spread = a.variance**2 / (np.size(first) - 1) + b.variance**2 / (np.size(second) - 1)
        freedom = gap.variance**2 / spread if spread else np.inf
    error = float(np.sqrt(gap.variance))
    with np.errstate(divide="ignore"):
        z = float(np.divide(gap.auc, error)) if gap.auc else 0.0
    interval = (gap.auc - Z95 * error, gap.auc + Z95 * error)
    return AucComparison(gap.auc, interval, z, float(2 * ndtr(-abs(z))), float(freedom))


def _with_both_classes(observed: ArrayLike, score: ArrayLike) -> tuple[Array, Array]:
    events, scores = checked_scores(observed, score)
    if events.all() or not events.any():
        raise DosevoxError(
            f"{'Every' if events[0] else 'No'} patient has the event, so there is no ROC curve.",
            fix="Check how the outcome is coded.",
        )
    return events, scores


def _placements(observed: ArrayLike, score: ArrayLike) -> tuple[Array, Array]:
    events, scores = _with_both_classes(observed, score)
    cases, controls = scores[events], scores[~events]
    return _share_below(cases, controls), 1 - _share_below(controls, cases)


def _estimate(cases: Array, controls: Array) -> AucEstimate:
    parts = [
        part.var(ddof=1) / part.size if part.size > 1 else np.nan for part in (cases, controls)
    ]
    return AucEstimate(float(cases.mean()), float(sum(parts)))
