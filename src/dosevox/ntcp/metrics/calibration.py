"""Whether predicted risks match the observed shares of events."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, expit, logit

from dosevox.core.arrays import Array
from dosevox.ntcp.metrics.roc import checked_scores
from dosevox.regression.logistic import Likelihood, logistic_regression
from dosevox.regression.lowess import lowess

# Risks of exactly 0 or 1 have no log odds.
_NEAREST = 1e-12


@dataclass(frozen=True, eq=False)
class RiskGroups:
    """Patients in groups of rising risk, with their observed and expected events."""

    edges: Array
    patients: Array
    events: Array
    expected: Array


@dataclass(frozen=True)
class HosmerLemeshow:
    statistic: float
    degrees_of_freedom: int
    p: float


@dataclass(frozen=True)
class CalibrationLine:
    """The regression of the outcome on the predicted log odds. NaN where it has no estimate.

    ``in_the_large`` is the intercept with the slope held at 1.
    """

    intercept: float
    slope: float
    intercept_se: float
    slope_se: float
    in_the_large: float
    in_the_large_se: float
    log_likelihood: float


def log_odds_of(risk: Array) -> Array:
    return logit(np.clip(risk, _NEAREST, 1 - _NEAREST))


def risk_groups(observed: ArrayLike, predicted: ArrayLike, groups: int = 10) -> RiskGroups:
    """Split at quantiles of risk. Equal risks stay together, so there may be fewer groups."""
    events, risk = checked_scores(observed, predicted)
    edges = np.unique(np.quantile(risk, np.arange(groups + 1) * (1 / groups)))
    group = np.maximum(edges.searchsorted(risk) - 1, 0)
    patients, found, expected = (np.bincount(group, weights) for weights in (None, events, risk))
    used = patients > 0
    return RiskGroups(edges, patients[used], found[used].astype(int), expected[used])


def hosmer_lemeshow(groups: RiskGroups) -> HosmerLemeshow:
    """Hosmer and Lemeshow's test, with two degrees of freedom fewer than groups."""
    variance = np.maximum(groups.expected * (1 - groups.expected / groups.patients), _NEAREST)
    statistic = float(((groups.events - groups.expected) ** 2 / variance).sum())
    freedom = groups.patients.size - 2
    p = float(chdtrc(freedom, statistic)) if freedom > 0 else np.nan
    return HosmerLemeshow(statistic, max(freedom, 0), p)


def _has_line(y: Array, log_odds: Array) -> bool:
    cases, controls = log_odds[y == 1], log_odds[y == 0]
    if not (cases.size and controls.size):
        return False
    overlap = cases.min() < controls.max() and controls.min() < cases.max()
    return bool(overlap and np.ptp(log_odds) > 1e-9)


def calibration_line(y: Array, log_odds: Array) -> CalibrationLine:
    """Logistic recalibration."""
    large = logistic_regression(None, y, offset=log_odds)
    line, value = [np.nan] * 4, np.nan
    if _has_line(y, log_odds):
        fit = logistic_regression(log_odds, y)
        line, value = (
            [*fit.coefficients.tolist(), *fit.standard_errors.tolist()],
            fit.log_likelihood,
        )
    intercept, slope, intercept_se, slope_se = line
    shift, shift_se = float(large.coefficients[0]), float(large.standard_errors[0])
    return CalibrationLine(intercept, slope, intercept_se, slope_se, shift, shift_se, value)


def intercept_and_slope(y: Array, log_odds: Array) -> Array:
    """The calibration line alone, without the checks and errors that resampling has no use for."""
    if not _has_line(y, log_odds):
        return np.full(2, np.nan)
    likelihood = Likelihood(np.column_stack([np.ones(y.size), log_odds]), y, firth=False)
    # The least-squares slope starts Newton's method about two steps nearer its end.
    share, level = y.mean(), log_odds.mean()
    centred = log_odds - level
    slope = (centred @ y) / (centred @ centred) / (share * (1 - share))
    return likelihood.maximise(np.array([logit(share) - slope * level, slope]))[0].beta


def calibration_indices(y: Array, risk: Array) -> dict[str, float]:
    """Harrell's indices of discrimination and unreliability, lowess errors, Spiegelhalter's z."""
    log_odds, patients = log_odds_of(risk), y.size
    given = _deviance(y, log_odds)
    null = _deviance(y, np.full(patients, logit(y.mean())))
    refitted = -2 * calibration_line(y, log_odds).log_likelihood
    errors = np.abs(risk - lowess(risk, y, risk))
    risk = expit(log_odds)
    spread = np.sqrt(((1 - 2 * risk) ** 2 * risk * (1 - risk)).sum())
    z = ((y - risk) * (1 - 2 * risk)).sum() / spread if spread else np.nan
    indices = {
        "nagelkerke_r2": np.expm1((given - null) / patients) / np.expm1(-null / patients),
        "discrimination": (null - given - 1) / patients,
        "discrimination_chi2": null - given,
        "discrimination_p": chdtrc(1, np.maximum(null - given, 0)),
        "unreliability": (given - refitted - 2) / patients,
        "unreliability_chi2": given - refitted,
        "unreliability_p": chdtrc(2, np.maximum(given - refitted, 0)),
        "error_max": errors.max(),
        "error_90": np.quantile(errors, 0.9),
        "error_mean": errors.mean(),
        "spiegelhalter_z": z,
        "spiegelhalter_p": chdtrc(1, z**2),
    }
    return {name: float(value) for name, value in indices.items()}


def _deviance(y: Array, log_odds: Array) -> float:
    return float(2 * (np.logaddexp(0, log_odds) - y * log_odds).sum())
