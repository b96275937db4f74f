"""How well each candidate's dose explains the outcome, as a Bayes factor against no effect."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.inference.design import Design
from dosevox.regression.batched import Derivatives, Model, maximise, newton_step
from dosevox.regression.families import family_of

# The prior SD of a log odds or log hazard ratio, per SD of a source's dose.
EFFECT_SD = 2.0
_LOOSE = 1e-5  # The prior precision of other terms: it only keeps them finite.
_MOST_TERMS = 30  # With more strata than this, the likelihood is slow and no longer the better.
_VALUES_AT_ONCE = 60_000  # The arrays of one step stay in cache.
_HOPELESS = 14.0  # A log Bayes factor so far below the best needs no refining.
_MOST_STEPS = 5


class Evidence(NamedTuple):
    """Per candidate. The slope and its error are per Gy, and ``spread`` is the dose's SD."""

    log_factor: Array
    slope: Array
    error: Array
    spread: Array


class _Standardised(NamedTuple):
    dose: Array  # (candidates, patients): what the design leaves of it, with an SD of 1.
    scale: Array
    spread: Array
    r: Array


@dataclass(frozen=True, eq=False)
class Judge:
    """Weighs candidates for one design. `judge_for` makes it."""

    design: Design
    signs: tuple[float, ...]
    model: Model | None = None
    anchor: Array | None = None  # The coefficients of the best candidate,
    anchor_r: float = 0.0  # its correlation with the outcome,
    baseline: float = 0.0  # and the log likelihood without dose.

    def roughly(self, doses: Array) -> Evidence:
        """From the correlation with the residuals, which is exact for a continuous outcome."""
        return self._linear(self._standardised(doses))

    def exactly(self, doses: Array) -> Evidence:
        """From the outcome's own likelihood, by Laplace's approximation."""
        given = self._standardised(doses)
        found = self._linear(given)
        if self.model is None or self.anchor is None:
            return found
        best = self._linear_factor(np.array(self.anchor_r))
        hopeful = np.flatnonzero(found.log_factor > best - _HOPELESS - best / 2)
        log_factor = np.minimum(found.log_factor, best - _HOPELESS)
        slope, error = np.zeros((2, len(doses)))
        size = max(_VALUES_AT_ONCE // (self.design.patients + self.model.terms**2), 128)
        for first in range(0, len(hopeful), size):
            part = hopeful[first : first + size]
            start = np.tile(self.anchor, (len(part), 1))
            start[:, -1] *= np.clip(given.r[part] / self.anchor_r, -1.2, 1.2)
            dose = np.ascontiguousarray(given.dose[part].T, np.float64)
            height, slope[part], error[part] = _laplace(self.model, dose, start)
            log_factor[part] = height - self.baseline
        return Evidence(log_factor, slope / given.scale, error / given.scale, given.spread)

    def _standardised(self, doses: Array) -> _Standardised:
        basis, patients = self.design.basis.astype(np.float32), self.design.patients
        centred = doses - doses.mean(axis=1, keepdims=True)
        spread = np.sqrt(np.einsum("cp,cp->c", centred, centred) / patients)
        if basis.shape[1] > 1:
            centred -= centred @ basis @ basis.T
        scale = np.sqrt(np.einsum("cp,cp->c", centred, centred) / patients)
        # Of a dose that follows from the design, only rounding is left.
        scale = np.where(scale > 1e-3 * spread, scale, np.inf)
        centred /= scale[:, None]
        residuals = self._residuals()
        r = centred @ (residuals / residuals.std() / patients).astype(np.float32)
        return _Standardised(centred, scale, spread, r.astype(np.float64))

    def _residuals(self) -> Array:
        return self.design.rest(self.design.residuals)

    def _linear(self, given: _Standardised) -> Evidence:
        patients, r = self.design.patients, given.r
        allowed = np.isin(np.sign(r), self.signs)
        per_gy = self._residuals().std() / given.scale
        error = per_gy * np.sqrt(np.maximum(1 - r * r, 0) / self.design.freedom)
        log_factor = np.where(allowed, self._linear_factor(r), -np.inf)
        return Evidence(log_factor, r * per_gy * patients / (patients + 1), error, given.spread)

    def _linear_factor(self, r: Array) -> Array:
        """Under Zellner's prior, with the weight of one patient."""
        patients, freedom = self.design.patients, self.design.freedom
        unexplained = np.log1p(patients * np.maximum(1 - r * r, 0))
        return (freedom * np.log1p(patients) - (freedom + 1) * unexplained) / 2


def judge_for(design: Design, signs: tuple[float, ...], best_dose: Array) -> Judge:
    """``best_dose`` is that of a leading candidate, from whose fit those of the others start."""
    judge = Judge(design, signs)
    if not design.outcome.traits.effect_is_ratio or design.basis.shape[1] > _MOST_TERMS:
        return judge
    model = _with_prior(family_of(design.outcome).batched(design))
    best = judge._standardised(best_dose[None])
    dose, known = best.dose.T.astype(np.float64), np.ones((design.patients, 1))
    with np.errstate(all="ignore"):
        start = model.without_dose(design.patients)[None]
        at = model.at(dose, known, start)
        anchor = maximise(model, dose, known, start, at, model.terms)[0]
    if not (np.isfinite(anchor).all() and best.r[0]):
        return judge
    return Judge(design, signs, model, anchor, float(best.r[0]), float(at.log_likelihood[0]))


def _with_prior(model: Model) -> Model:
    precision = np.append(np.full(model.terms - 1, _LOOSE), EFFECT_SD**-2)

    def at(dose: Array, known: Array, coefficients: Array) -> Derivatives:
        plain, pull = model.at(dose, known, coefficients), coefficients * precision
        return Derivatives(
            plain.log_likelihood - (pull * coefficients).sum(axis=1) / 2,
            plain.score - pull,
            plain.information + np.diag(precision),
        )

    return replace(model, at=at)


def _laplace(model: Model, dose: Array, start: Array) -> tuple[Array, Array, Array]:
    """The log of the likelihood's mean over the effect's prior, the effect, and its error.

    Most starts are so near the peak that Newton's own estimate of what is left to gain will do.
    """
    height = np.full(len(start), -np.inf)
    effect, error = np.zeros(len(start)), np.full(len(start), EFFECT_SD)
    active = np.arange(len(start))
    for _ in range(_MOST_STEPS):
        with np.errstate(all="ignore"):
            at = model.at(dose, np.ones_like(dose), start)
            step = newton_step(at, model.terms)
            gain = (step * at.score).sum(axis=1) / 2
            going, near = gain > 1, gain <= 1
            reached = at.log_likelihood + np.where(near, gain, 0)
            better = near | (reached > height[active])
            height[active[better]] = reached[better]
            effect[active[better]] = (start + step * near[:, None])[better, -1]
            error[active[better]] = at.information[better, -1, -1] ** -0.5
            if not going.any():
                break
            start = (start + step * np.minimum(np.sqrt(8 / gain), 1)[:, None])[going]
        active, dose = active[going], dose[:, going]
    return height + np.log(error / EFFECT_SD), effect, error
