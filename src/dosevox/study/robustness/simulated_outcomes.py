"""Outcomes like a cohort's own, on which an effect of dose is planted."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit

from dosevox.clinical.kinds import Kind
from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.inference.design import Design
from dosevox.regression.families import Fit, family_of

_LOGISTIC_SD = np.pi / np.sqrt(3)


def simulated_outcome(
    design: Design, rows: Array, harm: Array, rng: np.random.Generator
) -> Outcome:
    """New outcomes for some rows of a design, which may repeat.

    ``harm`` is what each row's dose adds to the log odds or the log hazard. Covariates act as in
    the cohort's model without dose, and each stratum keeps its distribution of outcomes.
    """
    fit, own = family_of(design.outcome).fit(design), design.outcome.take(rows)
    strata, draw = design.strata[rows], _DRAWS[design.kind]
    places, parts = [], []
    for stratum in np.unique(strata):
        inside, pool = np.flatnonzero(strata == stratum), np.flatnonzero(design.strata == stratum)
        places.append(inside)
        parts.append(draw(design.outcome, fit, pool, rows[inside], harm[inside], rng))
    order = np.argsort(np.concatenate(places))
    drawn = np.concatenate(parts)[order]
    # Times come as the rows whose follow-up each patient takes over.
    return design.outcome.take(drawn) if own.traits.timed else replace(own, values=drawn)


def risks(log_odds: Array, share: float) -> Array:
    """Risks with these differences in log odds, and with ``share`` as their mean."""
    from scipy.optimize import brentq

    if share in (0, 1):
        return np.full(len(log_odds), share)
    reach = 50 + np.abs(log_odds).max()
    return expit(log_odds + brentq(lambda a: expit(log_odds + a).mean() - share, -reach, reach))


def _grades(
    outcome: Outcome, fit: Fit, pool: Array, rows: Array, harm: Array, rng: np.random.Generator
) -> Array:
    """By proportional odds. An event is the higher of two grades."""
    grades, luck = np.unique(outcome.values), rng.random(len(rows))
    log_odds = fit.linear_predictor[rows] + harm
    shares = (np.mean(outcome.values[pool] >= grade) for grade in grades[1:])
    return grades[np.sum([luck < risks(log_odds, share) for share in shares], axis=0)]


def _scale(
    outcome: Outcome, fit: Fit, pool: Array, rows: Array, harm: Array, rng: np.random.Generator
) -> Array:
    """The shift that has these log odds at any cut of the scale, if its errors are logistic."""
    expected = (outcome.values - fit.residuals)[rows]
    shift = harm * fit.residuals.std() / _LOGISTIC_SD
    return expected + shift + rng.choice(fit.residuals, len(rows))


def _times(
    outcome: Outcome, fit: Fit, pool: Array, rows: Array, harm: Array, rng: np.random.Generator
) -> Array:
    """Deal out the rows' own times, earliest first: events by hazard, other ends by chance."""
    waits = rng.exponential(size=len(rows)) / np.exp(fit.linear_predictor[rows] + harm)
    by_hazard, by_chance = iter(np.argsort(waits)), iter(rng.permutation(len(rows)))
    dealt = np.full(len(rows), -1)
    for row in rows[np.lexsort([-outcome.values[rows], outcome.follow_up[rows]])]:
        queue = by_hazard if outcome.values[row] else by_chance
        dealt[next(place for place in queue if dealt[place] < 0)] = row
    return dealt


_DRAWS: dict[Kind, Callable[[Outcome, Fit, Array, Array, Array, np.random.Generator], Array]] = {
    "binary": _grades,
    "ordinal": _grades,
    "continuous": _scale,
    "survival": _times,
}
