"""Regressions of the outcome on the dose of each of many voxels, fitted side by side.

``dose`` is (patients, voxels), standardised and 0 where ``known`` is 0. Coefficients are
(voxels, terms), with the dose's last.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.regression.adjustment import Adjustment
from dosevox.regression.cox_likelihood import RiskSets, risk_sets
from dosevox.regression.ordinal import gap_term, steps_of

_MOST_STEPS = 50
_RIDGE = 1e-12  # Holds still a term that the voxel's patients say nothing about.


class Derivatives(NamedTuple):
    log_likelihood: Array
    score: Array
    information: Array


@dataclass(frozen=True)
class Model:
    """A log likelihood of (dose, known, coefficients). ``unit`` is that of its coefficients."""

    at: Callable[[Array, Array, Array], Derivatives]
    terms: int
    unit: float = 1.0
    start: Array | float = 0.0

    def without_dose(self, patients: int) -> Array:
        """The best coefficients while the dose's is held at 0."""
        dose, known = np.zeros((patients, 1)), np.ones((patients, 1))
        start = np.zeros((1, self.terms)) + self.start
        with np.errstate(all="ignore"):
            at = self.at(dose, known, start)
            return maximise(self, dose, known, start, at, self.terms - 1)[0]


def newton_step(at: Derivatives, free: int) -> Array:
    """The step of the first ``free`` coefficients; the others get 0."""
    step = np.zeros_like(at.score)
    information = at.information[:, :free, :free] + _RIDGE * np.eye(free)
    step[:, :free] = np.linalg.solve(information, at.score[:, :free, None])[:, :, 0]
    return step


def maximise(
    model: Model, dose: Array, known: Array, start: Array, at: Derivatives, free: int
) -> Array:
    """Newton's method with step halving. The dose's coefficient is NaN where it has no maximum."""
    found = np.full_like(start, np.nan)
    active, best, height = np.arange(len(start)), start, at.log_likelihood
    better, step = np.ones(len(start), bool), np.zeros_like(start)
    for _ in range(_MOST_STEPS):
        step = np.where(better[:, None], newton_step(at, free), step / 2)
        gain = np.where(better, (step * at.score).sum(axis=1), np.inf)
        # At a maximum the last step is tiny. Towards an infinite one it never shrinks.
        settled = (gain < 1e-6) & (abs(step[:, -1]) < 1e-3)
        found[active[settled]] = (best + step)[settled]
        going = ~settled & (gain > 1e-9)
        if not going.all():
            active, best, height, step = active[going], best[going], height[going], step[going]
            dose, known = dose[:, going], known[:, going]
        if not active.size:
            break
        at = model.at(dose, known, best + step)
        better = np.isfinite(at.information.sum(axis=(1, 2))) & (at.log_likelihood >= height - 1e-9)
        at.information[~better] = np.eye(start.shape[1])
        best = np.where(better[:, None], best + step, best)
        height = np.where(better, at.log_likelihood, height)
    return found


def logistic(given: Adjustment) -> Model:
    return _logistic(given.basis, given.outcome.values[:, None])


def proportional_odds(given: Adjustment) -> Model:
    """The coefficients start with the intercepts. See `regression.ordinal` for the likelihood."""
    steps = steps_of(given.outcome.values)
    first = slice(len(steps.start))
    # The intercepts take the place of the first stratum's mean.
    basis = np.column_stack([steps.intercepts, given.basis[steps.patients, 1:]])
    stacked = _logistic(basis, steps.reached[:, None])

    def model(dose: Array, known: Array, coefficients: Array) -> Derivatives:
        fit, score, information = stacked.at(
            dose[steps.patients], known[steps.patients], coefficients
        )
        # Where no patient of a grade covers a voxel, a trace of one keeps the intercepts in order.
        counts = np.maximum(steps.between @ known, 1e-3).T
        gaps = gap_term(coefficients[:, first], counts)
        score[:, first] += gaps[1]
        information[:, first, first] += gaps[2]
        return Derivatives(fit + gaps[0], score, information)

    return Model(model, stacked.terms, start=np.r_[steps.start, np.zeros(given.basis.shape[1])])


def _logistic(basis: Array, y: Array) -> Model:
    def parts(eta: Array, known: Array) -> tuple[Array, Array, Array]:
        odds_against = np.exp(np.minimum((1 - 2 * y) * eta, 600))
        right = 1 / (1 + odds_against)  # The probability of the outcome that was seen.
        wrong = odds_against * right * known
        return _dot(np.log(right), known), (2 * y - 1) * wrong, wrong * right

    return _generalised_linear(basis, parts)


def linear(given: Adjustment) -> Model:
    values = given.outcome.values
    y = ((values - values.mean()) / values.std())[:, None]

    def parts(eta: Array, known: Array) -> tuple[Array, Array, Array]:
        residuals = (y - eta) * known
        return -_dot(residuals, residuals) / 2, residuals, known

    return _generalised_linear(given.basis, parts, unit=values.std())


def _generalised_linear(
    basis: Array, parts: Callable[[Array, Array], tuple[Array, Array, Array]], unit: float = 1.0
) -> Model:
    """``parts`` gives the log likelihood, the residuals and the weights at a linear predictor."""
    terms = basis.shape[1]
    pairs = (basis[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)

    def model(dose: Array, known: Array, coefficients: Array) -> Derivatives:
        eta = basis @ coefficients[:, :-1].T + dose * coefficients[:, -1]
        fit, residuals, weights = parts(eta, known)
        weighted = weights * dose
        information = np.empty((dose.shape[1], terms + 1, terms + 1))
        information[:, :-1, :-1] = (weights.T @ pairs).reshape(-1, terms, terms)
        information[:, -1, :-1] = information[:, :-1, -1] = weighted.T @ basis
        information[:, -1, -1] = _dot(weighted, dose)
        score = np.column_stack([residuals.T @ basis, _dot(residuals, dose)])
        return Derivatives(fit, score, information)

    return Model(model, terms + 1, unit)


def proportional_hazards(given: Adjustment) -> Model:
    """Cox regression on the covariates and the dose, with Efron's handling of ties."""
    sets = risk_sets(given.outcome.follow_up, given.outcome.values == 1, given.strata, "efron")

    def model(dose: Array, known: Array, coefficients: Array) -> Derivatives:
        parts = [
            _one_stratum(s, given.covariates[s.rows], dose[s.rows], known[s.rows], coefficients)
            for s in sets
        ]
        return Derivatives(*(np.sum(part, axis=0) for part in zip(*parts, strict=True)))

    return Model(model, given.covariates.shape[1] + 1)


def _one_stratum(
    s: RiskSets, covariates: Array, dose: Array, known: Array, coefficients: Array
) -> Derivatives:
    eta = covariates @ coefficients[:, :-1].T + dose * coefficients[:, -1]
    eta -= eta.max(axis=0)
    risk, seen = np.exp(eta) * known, known[s.events]
    has_ties = len(s.tie_starts) < len(s.events)

    def of_tie(values: Array) -> Array:
        return np.add.reduceat(values, s.tie_starts)[s.tie]

    def at_risk(values: Array) -> Array:
        total = _running(values)[s.last_at_risk]
        return total - share * of_tie(values[s.events]) if has_ties else total

    if has_ties:
        # Efron's shares count only the tied events that cover the voxel.
        earlier = _running(seen) - seen
        share = (earlier - earlier[s.tie_starts[s.tie]]) / np.maximum(of_tie(seen), 1)
    total = np.where(seen > 0, at_risk(risk), 1)
    steps = seen / total
    hazard = np.vstack([_running(steps[::-1])[::-1], np.zeros(dose.shape[1])])[s.later_events]
    if has_ties:
        hazard[s.events] -= of_tie(steps * share)
    exposure = risk * hazard
    columns = [*(np.broadcast_to(column[:, None], dose.shape) for column in covariates.T), dose]
    means = [at_risk(risk * column) * steps for column in columns]
    score = np.empty_like(coefficients)
    information = np.empty((*score.shape, len(columns)))
    for j, column in enumerate(columns):
        weighted = exposure * column
        score[:, j] = _dot(seen, column[s.events]) - weighted.sum(axis=0)
        for k in range(j + 1):
            spread = _dot(weighted, columns[k]) - _dot(means[j], means[k])
            information[:, j, k] = information[:, k, j] = spread
    return Derivatives(_dot(seen, eta[s.events] - np.log(total)), score, information)


def _running(values: Array) -> Array:
    """The running sum of the rows. np.cumsum goes down one column at a time, which is slower."""
    sums = values.copy()
    for row in range(1, len(sums)):
        sums[row] += sums[row - 1]
    return sums


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("pv,pv->v", a, b)
