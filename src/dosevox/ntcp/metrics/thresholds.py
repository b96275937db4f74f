"""What follows from calling patients at or above a risk positive."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.ntcp.metrics.roc import checked_scores, roc_curve

THRESHOLDS = np.arange(1, 100) / 100
_MEASURES = ("sensitivity", "specificity", "ppv", "npv", "accuracy")


def _ratio(part: Array, whole: Array) -> Any:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.divide(part, whole)


@dataclass(frozen=True, eq=False)
class Classification:
    """The confusion matrix at one threshold, or at each of several. A ratio of nothing is NaN."""

    threshold: Any
    tp: Any
    fp: Any
    tn: Any
    fn: Any

    @property
    def patients(self) -> Any:
        return self.tp + self.fp + self.tn + self.fn

    @property
    def sensitivity(self) -> Any:
        return _ratio(self.tp, self.tp + self.fn)

    @property
    def specificity(self) -> Any:
        return _ratio(self.tn, self.tn + self.fp)

    @property
    def ppv(self) -> Any:
        return _ratio(self.tp, self.tp + self.fp)

    @property
    def npv(self) -> Any:
        return _ratio(self.tn, self.tn + self.fn)

    @property
    def accuracy(self) -> Any:
        return _ratio(self.tp + self.tn, self.patients)

    @property
    def net_benefit(self) -> Any:
        """True positives per patient, less false ones weighted by the threshold's odds."""
        return self._benefit(self.tp, self.fp)

    @property
    def net_benefit_treat_all(self) -> Any:
        return self._benefit(self.tp + self.fn, self.fp + self.tn)

    def _benefit(self, true: Any, false: Any) -> Any:
        return _ratio(true - false * _ratio(self.threshold, 1 - self.threshold), self.patients)

    def rates(self) -> dict[str, Any]:
        """The threshold and every measure, by name."""
        names = ("threshold", *_MEASURES, "net_benefit", "net_benefit_treat_all")
        return {name: getattr(self, name) for name in names}


def classify(
    observed: ArrayLike, predicted: ArrayLike, thresholds: ArrayLike = THRESHOLDS
) -> Classification:
    """Count true and false calls at each threshold: by default 0.01 to 0.99."""
    events, scores = checked_scores(observed, predicted)
    cuts = np.asarray(thresholds, dtype=float)[()]
    fn, tn = (np.sort(scores[group]).searchsorted(cuts) for group in (events, ~events))
    return Classification(cuts, events.sum() - fn, (~events).sum() - tn, tn, fn)


def youden(observed: ArrayLike, predicted: ArrayLike) -> Classification:
    """The calls that maximise sensitivity plus specificity; of several such, the most sensitive.

    The threshold lies midway between the lowest score called positive and the next below it.
    """
    curve = roc_curve(observed, predicted)
    index = (curve.true_positive_rate - curve.false_positive_rate).round(12)
    best = np.flatnonzero(index == index.max())[-1]
    lowest = curve.thresholds[best]
    midway = curve.thresholds[best : best + 2].mean()
    # Between neighbouring floats, the mean rounds onto one of them.
    return classify(observed, predicted, lowest if midway in curve.thresholds else midway)
