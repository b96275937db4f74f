"""Proportional-odds regression of ordered grades (McCullagh 1980).

With a and b the log odds of reaching a patient's own grade and the next, the grade's probability
is expit(a) * expit(-b) * (1 - exp(b - a)). So the likelihood is that of a logistic regression with
two rows per patient, times a term in the gaps between the intercepts.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.regression.logistic import Likelihood, Point, standardised_design


@dataclass(frozen=True, eq=False)
class OrdinalFit:
    """A fitted proportional-odds model. A positive coefficient goes with higher grades.

    Attributes
    ----------
    grades : numpy.ndarray
        The grades that occur, rising.
    intercepts : numpy.ndarray
        For each grade but the lowest, the log odds of reaching it at a linear predictor of 0.
    coefficients : numpy.ndarray
    covariance : numpy.ndarray
        Of the intercepts, then the coefficients.
    linear_predictor : numpy.ndarray
        Without an intercept, and with the offset.
    residuals : numpy.ndarray
        Each patient's score: the probability of a lower grade than theirs, less that of a higher.
    log_likelihood : float
        Less the ridge penalty, if there is one.
    separated : bool
        The likelihood keeps rising, so the coefficients mean nothing. The residuals stay valid.
    """

    grades: Array
    intercepts: Array
    coefficients: Array
    covariance: Array
    linear_predictor: Array
    residuals: Array
    log_likelihood: float
    separated: bool

    @property
    def standard_errors(self) -> Array:
        """Those of the coefficients."""
        return np.sqrt(np.abs(np.diag(self.covariance)))[len(self.intercepts) :]


class Steps(NamedTuple):
    """The logistic rows: patients reach their own grade, and fall short of the next."""

    patients: Array
    reached: Array
    intercepts: Array  # (rows, intercepts): 1 for the grade that a row is about.
    between: Array  # (gaps, patients): 1 where the patient's grade lies in that gap.
    start: Array  # The intercepts of the model without predictors.


def steps_of(values: Array) -> Steps:
    grades, level = np.unique(values, return_inverse=True)
    count = len(grades) - 1
    own, short = np.flatnonzero(level > 0), np.flatnonzero(level < count)
    return Steps(
        np.r_[own, short],
        np.r_[np.ones(len(own)), np.zeros(len(short))],
        np.eye(count)[np.r_[level[own] - 1, level[short]]],
        1.0 * (level == np.arange(1, count)[:, None]),
        logit((level[:, None] > np.arange(count)).mean(axis=0)),
    )


def gap_term(intercepts: Array, counts: Array) -> tuple[Array, Array, Array]:
    """The gaps' log likelihood, score and information. Leading axes hold separate models."""
    difference = -np.diff(np.eye(intercepts.shape[-1]), axis=0)
    gaps = intercepts @ difference.T
    with np.errstate(all="ignore"):
        value = (counts * np.log(-np.expm1(-np.maximum(gaps, 0)))).sum(axis=-1)
        slope = 1 / np.expm1(gaps)
        curvature = (difference.T * (counts * slope * (1 + slope))[..., None, :]) @ difference
        return value, (counts * slope) @ difference, curvature


@dataclass(frozen=True, eq=False, kw_only=True)
class _Likelihood(Likelihood):
    counts: Array
    ridge: Array

    def at(self, beta: Array) -> Point:
        point, gaps = super().at(beta), gap_term(beta[: len(self.counts) + 1], self.counts)[0]
        return point._replace(value=point.value + gaps - self.ridge @ beta**2 / 2)

    def slopes(self, point: Point, *, exact: bool = False) -> tuple[Array, Array]:
        gradient, curvature = super().slopes(point)
        first = slice(len(self.counts) + 1)
        _, score, information = gap_term(point.beta[first], self.counts)
        gradient[first] += score
        curvature[first, first] += information
        return gradient - self.ridge * point.beta, curvature + np.diag(self.ridge)


def ordinal_regression(
    design: ArrayLike | None,
    grades: ArrayLike,
    *,
    offset: ArrayLike | None = None,
    ridge: float = 0.0,
) -> OrdinalFit:
    """Maximise the proportional-odds likelihood.

    Parameters
    ----------
    design
        (patients, terms), without an intercept. None or no columns gives the intercepts alone.
    grades
        A number per patient. Only their order counts.
    offset
        A known part of each patient's log odds.
    ridge
        Half of this, times the sum of the squared coefficients per SD, is taken off the log
        likelihood.
    """
    values = np.asarray(grades, dtype=float)
    if values.ndim != 1 or not np.isfinite(values).all() or len(np.unique(values)) < 2:
        raise DosevoxError(
            "An ordinal model needs a grade for each patient, and at least two different grades.",
            fix="Leave out patients whose grade is unknown, and check how the outcome is coded.",
        )
    x, to_units = standardised_design(design, len(values))
    steps, terms = steps_of(values), x.shape[1] - 1
    count = len(steps.start)
    known = np.zeros(len(values)) + (0.0 if offset is None else np.asarray(offset, dtype=float))
    likelihood = _Likelihood(
        np.column_stack([steps.intercepts, x[steps.patients, 1:]]),
        steps.reached,
        firth=False,
        offset=known[steps.patients],
        counts=steps.between.sum(axis=1),
        ridge=np.r_[np.zeros(count), np.full(terms, ridge)],
    )
    best, at_rest = likelihood.maximise(np.r_[steps.start - known.mean(), np.zeros(terms)])
    units = np.eye(count + terms)
    units[:count, count:], units[count:, count:] = to_units[0, 1:], to_units[1:, 1:]
    estimates = units @ best.beta
    return OrdinalFit(
        grades=np.unique(values),
        intercepts=estimates[:count],
        coefficients=estimates[count:],
        covariance=units @ np.linalg.pinv(likelihood.slopes(best)[1], 0, hermitian=True) @ units.T,
        linear_predictor=x[:, 1:] @ best.beta[count:] - to_units[0, 1:] @ best.beta[count:] + known,
        residuals=np.bincount(steps.patients, steps.reached - expit(best.eta)),
        log_likelihood=float(best.value),
        separated=not at_rest,
    )


def grade_risks(intercepts: ArrayLike, linear_predictor: ArrayLike) -> Array:
    """The probability of each grade: (patients, grades)."""
    reached = expit(np.add.outer(np.asarray(linear_predictor), np.asarray(intercepts)))
    return -np.diff(reached, prepend=1, append=0, axis=-1)
