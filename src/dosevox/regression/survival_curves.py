"""Kaplan-Meier and cumulative incidence curves, median follow-up and the log-rank test."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.regression.cox import checked_follow_up

Z_95 = 1.959963984540054


@dataclass(frozen=True, eq=False)
class Curve:
    """A step function with pointwise 95% limits, at each distinct time of event or censoring.

    ``start`` is its value before the first time: 1 for survival and 0 for incidence.
    """

    time: Array
    at_risk: Array
    events: Array
    censored: Array
    estimate: Array
    se: Array
    lower: Array
    upper: Array
    start: float

    def at(
        self, times: ArrayLike, part: Literal["estimate", "lower", "upper"] = "estimate"
    ) -> Array:
        """The curve at these times. Beyond follow-up it is NaN, unless nobody was left by then."""
        wanted = np.asarray(times, dtype=float)
        values = np.append(self.start, getattr(self, part))
        unknown = (wanted > self.time[-1]) & (self.censored[-1] > 0)
        return np.where(unknown, np.nan, values[np.searchsorted(self.time, wanted, "right")])

    def at_risk_at(self, times: ArrayLike) -> Array:
        """The numbers of patients who are still followed just before these times."""
        return np.append(self.at_risk, 0)[np.searchsorted(self.time, times)]

    @property
    def median(self) -> float:
        """The time at which the curve passes one half, or NaN if it never does."""
        return self._halfway(self.estimate)

    @property
    def median_ci(self) -> tuple[float, float]:
        """The times at which the limits pass one half."""
        early, late = (self.lower, self.upper) if self.start else (self.upper, self.lower)
        return self._halfway(early), self._halfway(late)

    def _halfway(self, values: Array) -> float:
        moved = np.abs(values - self.start)
        reached, passed = self.time[moved >= 0.5 - 1e-9], self.time[moved > 0.5 + 1e-9]
        if not reached.size:
            return math.nan
        # A curve that rests at exactly one half has its median in the middle of that stretch.
        return float(reached[0] + (passed[0] if passed.size else self.time[-1])) / 2


@dataclass(frozen=True, eq=False)
class LogRank:
    """The log-rank test, with each group's observed and expected events."""

    groups: list[Any]
    observed: Array
    expected: Array
    statistic: float
    df: int
    p: float


def kaplan_meier(
    time: ArrayLike, event: ArrayLike, *, interval: Literal["log-log", "log"] = "log-log"
) -> Curve:
    """Estimate the share of patients who are still free of the event.

    Parameters
    ----------
    time, event
        The time to the event or to censoring, and 1 for an event.
    interval
        The scale on which Greenwood's limits are symmetric. R's default is "log".

    Returns
    -------
    Curve
        The share free of the event over time, with its confidence band.

    Examples
    --------
    >>> dv.kaplan_meier([3, 10, 24], event=[1, 1, 0])
    """
    if interval not in ("log-log", "log"):
        raise DosevoxError(f"Unknown interval: {interval!r}.", fix='Use "log-log" or "log".')
    times, at_risk, leaving, events = _life_table(*checked_follow_up(time, event))
    survival = np.cumprod(1 - events / at_risk)
    with np.errstate(divide="ignore", invalid="ignore"):
        se = survival * np.sqrt(np.cumsum(events / (at_risk * (at_risk - events))))
        if interval == "log":
            factor = np.exp(Z_95 * se / survival)
            limits = survival / factor, np.minimum(survival * factor, 1)
        else:
            limits = _log_log_limits(survival, se)
    return Curve(times, at_risk, events, leaving - events, survival, se, *limits, start=1.0)


def cumulative_incidence(time: ArrayLike, event: ArrayLike, competing: ArrayLike) -> Curve:
    """Estimate the share of patients who have had the event, when another can prevent it.

    This is Aalen and Johansen's estimator. One minus Kaplan-Meier would overstate the share.

    Parameters
    ----------
    time
        The time to the event, the competing event or censoring, whichever came first.
    event, competing
        1 for the event, and 1 for the competing event, such as death. Where both are 1, the event
        came first.

    Returns
    -------
    Curve
        The share with the event over time, with its confidence band.

    Examples
    --------
    >>> dv.cumulative_incidence([3, 10, 24], event=[1, 0, 0], competing=[0, 1, 0])
    """
    follow_up, happened = checked_follow_up(time, event)
    prevented = checked_follow_up(time, competing)[1] & ~happened
    times, n, leaving, events, others = _life_table(follow_up, happened, prevented)
    ended = events + others
    free_before = np.cumprod(np.append(1.0, 1 - ended / n))[:-1]
    incidence = np.cumsum(free_before * events / n)
    # The delta method's sums over earlier times, with the squares multiplied out.
    greenwood = ended / (n * np.maximum(n - ended, 1))
    cross = free_before * events / n**2
    variance = (
        incidence**2 * np.cumsum(greenwood)
        - 2 * incidence * np.cumsum(incidence * greenwood + cross)
        + np.cumsum(incidence * (incidence * greenwood + 2 * cross))
        + np.cumsum(free_before * cross * (n - events) / n)
    )
    se = np.sqrt(np.maximum(variance, 0))
    limits = _log_log_limits(incidence, se)
    return Curve(times, n, events, leaving - ended, incidence, se, *limits, start=0.0)


def median_follow_up(time: ArrayLike, event: ArrayLike) -> float:
    """The median follow-up by the reverse Kaplan-Meier method, or NaN if it is not reached.

    Parameters
    ----------
    time
        The time to the event or to censoring.
    event
        1 for the event, and 0 for censoring.

    Returns
    -------
    float
        In the unit of ``time``.

    Examples
    --------
    >>> dv.median_follow_up([3, 10, 24], event=[1, 1, 0])
    24.0
    """
    times, events = checked_follow_up(time, event)
    return kaplan_meier(times, ~events).median


def log_rank(time: ArrayLike, event: ArrayLike, groups: ArrayLike) -> LogRank:
    """Test whether groups differ in their hazard. ``p`` is NaN if no event tells them apart.

    Parameters
    ----------
    time
        The time to the event or to censoring.
    event
        1 for the event, and 0 for censoring.
    groups
        A label for each patient.

    Returns
    -------
    LogRank
        The test's statistic and its p.

    Examples
    --------
    >>> dv.log_rank([3, 10, 24, 30], [1, 1, 0, 1], ["high", "high", "low", "low"]).p
    """
    import pandas as pd

    times, happened = checked_follow_up(time, event)
    codes, labels = pd.factorize(pd.Series(groups), sort=True)
    if codes.shape != times.shape or (codes < 0).any():
        raise DosevoxError(f"The log-rank test needs a group for all {times.size} patients.")
    if len(labels) < 2:
        raise DosevoxError(
            "The log-rank test needs two groups or more, but all patients share one."
        )
    members = codes == np.arange(len(labels))[:, None]
    _, n, _, events, *leaving = _life_table(times, happened, *members)
    share = np.cumsum(np.array(leaving)[:, ::-1], axis=1)[:, ::-1] / n
    observed, expected = (members & happened).sum(axis=1), share @ events
    weighted = share * (events * (n - events) / np.maximum(n - 1, 1))
    variance = np.diag(weighted.sum(axis=1)) - weighted @ share.T
    spread, axes = np.linalg.eigh(variance)
    informative = spread > 1e-9 * max(spread[-1], 1)
    statistic = float(
        np.sum(((observed - expected) @ axes)[informative] ** 2 / spread[informative])
    )
    df = int(informative.sum())
    return LogRank(labels.tolist(), observed, expected, statistic, df, chi_square_p(statistic, df))


def chi_square_p(statistic: float, df: int) -> float:
    """The upper tail of the chi-square distribution; NaN without degrees of freedom."""
    from scipy.special import chdtrc

    return float(chdtrc(df, max(statistic, 0.0))) if df else math.nan


def _life_table(time: Array, *marks: Array) -> list[Array]:
    """The distinct times, the numbers at risk and leaving, and the count of each mark."""
    times, slot, leaving = np.unique(time, return_inverse=True, return_counts=True)
    counts = [np.bincount(slot[mark], minlength=times.size) for mark in marks]
    return [times, np.cumsum(leaving[::-1])[::-1], leaving, *counts]


def _log_log_limits(share: Array, se: Array) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):
        power = np.exp(Z_95 * se / np.abs(share * np.log(share)))
        return np.where(se == 0, share, share**power), np.where(
            se == 0, share, share ** (1 / power)
        )
