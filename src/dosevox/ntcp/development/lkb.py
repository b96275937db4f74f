"""Fitting and validating the Lyman-Kutcher-Burman model by maximum likelihood.

For a given n the model is a probit regression on the gEUD, so only n needs a search.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Unpack

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import chdtri, log_ndtr

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.io.tables.files import as_table
from dosevox.ntcp.development.assess import Resampling, assess
from dosevox.ntcp.development.result import Development
from dosevox.ntcp.fitting.fitter import cohort_fields
from dosevox.ntcp.fitting.logistic import Logistic
from dosevox.ntcp.models.dvh_matrix import DvhMatrix, Dvhs, read_dvhs
from dosevox.ntcp.models.lkb import GEUD, LkbModel, probit_log_odds
from dosevox.ntcp.models.model import Table, Term
from dosevox.ntcp.models.uncertainty import Uncertainty, uncertainty_of
from dosevox.ntcp.options import ResamplingOptions
from dosevox.ntcp.resampling.learner import Learnt, Split
from dosevox.ntcp.tables.cohort_table import CohortTable, read_cohort, warn_of_exclusions
from dosevox.ntcp.tables.outcomes import OutcomeCoding, event_outcome

_N_RANGE = (0.02, 4.0)
_FINE, _COARSE = np.geomspace(*_N_RANGE, 161), np.geomspace(*_N_RANGE, 25)
_DROP = chdtri(1, 0.05) / 2


def fit_lkb(
    table: Table,
    *,
    outcome: str,
    dvhs: Dvhs,
    n: float | None = None,
    bootstraps: int = ResamplingOptions.bootstraps,
    folds: int = ResamplingOptions.folds,
    repeats: int | None = ResamplingOptions.repeats,
    centre: str | None = None,
    endpoint: str = "",
    seed: int = ResamplingOptions.seed,
    n_jobs: int | None = None,
    **coding: Unpack[OutcomeCoding],
) -> Development:
    """Fit TD50, m and n with profile-likelihood limits, and validate the fit.

    Parameters
    ----------
    dvhs
        One organ's DVH for each patient: ``DVH`` objects by id or in the table's order, or a table
        with patient_id, dose_gy and a cumulative volume_percent or volume_cc.
    n
        Fixes the volume effect: 1 is the mean dose. Otherwise it is fitted, from 0.02 to 4.
    table, outcome, bootstraps, folds, repeats, centre, endpoint, seed, n_jobs, **coding
        As in ``develop_model``.

    Returns
    -------
    Development
        Its ``model`` is an ``LkbModel``.

    Examples
    --------
    >>> dv.fit_lkb(table, outcome="toxicity", dvhs="dvhs.csv").model.coefficients
    """
    if n is not None and not _N_RANGE[0] <= n <= _N_RANGE[1]:
        raise DosevoxError(f"n is {n}.", fix="Give a value from {} to {}.".format(*_N_RANGE))
    plan, table = Resampling(bootstraps, folds, seed, n_jobs, repeats), as_table(table)
    listed, read = read_dvhs(dvhs).for_rows(table), event_outcome(table, outcome, coding)

    def cohort_at(volume_effect: float) -> CohortTable:
        rows = table.assign(**{GEUD: listed.geud(volume_effect)[:, 0]})
        return read_cohort(
            rows, read, [GEUD], complete=True, coding=coding, centre=centre, endpoint=endpoint
        )

    cohort = cohort_at(1.0)
    y, matrix = cohort.y, DvhMatrix(listed.shares[cohort.rows], None)
    terms = _estimate(matrix, y, n)
    cohort = cohort_at(terms["n"].estimate)
    method = "Lyman-Kutcher-Burman model"
    model = LkbModel(
        predictors=cohort.predictors,
        terms=terms,
        method=method,
        uncertainty=_uncertainty(cohort.design[GEUD].to_numpy(), terms),
        **cohort_fields(cohort),
    )
    geuds = matrix.geud(n or _COARSE).T

    def learner(number: int, split: Split, rng: np.random.Generator) -> Learnt:
        lines, values = _probit(_with_ones(geuds[:, split.rows]), y[split.rows])
        best = values.argmax()
        return Learnt(probit_log_odds(lines[best, 0] + lines[best, 1] * geuds[best]), np.arange(1))

    log_odds = model.linear_predictor(cohort.design)
    found = assess(model, log_odds, cohort, learner, Logistic(), plan, centre_learner=learner)
    fitted = "TD50, m and n were fitted" if n is None else f"With n = {n:g}, TD50 and m were fitted"
    free = [name for name in terms if name != "n" or n is None]
    open_ended = [name for name in free if None in (terms[name].lower, terms[name].upper)]
    notes = [f"These data do not bound {name} on both sides." for name in open_ended]
    warn_of_exclusions(cohort.excluded)
    return replace(
        found, methods=[f"{fitted} by maximum likelihood."], notes=[*found.notes, *notes]
    )


def _uncertainty(geuds: Array, terms: dict[str, Term]) -> Uncertainty | None:
    """That of the probit line, from its Fisher information."""
    x, z = _with_ones(geuds), (geuds / terms["td50_gy"].estimate - 1) / terms["m"].estimate
    weights = np.exp(-(z**2) - log_ndtr(z) - log_ndtr(-z)) / (2 * np.pi)
    return uncertainty_of(np.linalg.pinv((x.T * weights) @ x), np.zeros(1))


def _with_ones(geuds: Array) -> Array:
    return np.stack([np.ones_like(geuds), geuds], axis=-1)


def _probit(x: Array, y: Array, offset: float = 0.0) -> tuple[Array, Array]:
    """Probit fits of many designs (fits, patients, terms): coefficients and log-likelihoods."""
    sign, beta = 2 * y - 1, np.zeros((len(x), x.shape[2], 1))
    for _ in range(50):
        z = sign * ((x @ beta)[..., 0] + offset)
        log_chance = log_ndtr(z)
        hazard = np.exp(-(z**2) / 2 - log_chance) / np.sqrt(2 * np.pi)
        gradient = x.mT @ (sign * hazard)[..., None]
        curvature = x.mT @ (x * (hazard * (hazard + z))[..., None])
        step = np.linalg.solve(curvature + 1e-9 * np.eye(x.shape[2]), gradient)
        if (step * gradient).sum(axis=1).max() < 1e-12:
            break
        beta += step
    return beta[..., 0], log_chance.sum(axis=1)


def _estimate(matrix: DvhMatrix, y: Array, fixed: float | None) -> dict[str, Term]:
    def at_n(n: float) -> float:
        return float(_probit(_with_ones(matrix.geud(n).T), y)[1][0])

    n = fixed
    if n is None:
        best = int(_probit(_with_ones(matrix.geud(_FINE).T), y)[1].argmax())
        near = _FINE[max(best - 1, 0) : best + 2][[0, -1]]
        n = float(minimize_scalar(lambda n: -at_n(n), bounds=near, options={"xatol": 1e-8}).x)
    geuds = matrix.geud(n if fixed else np.append(n, _FINE)).T
    ((intercept, slope),), (highest,) = _probit(_with_ones(geuds[:1]), y)
    if geuds[0, y == 0].max() <= geuds[0, y == 1].min():
        raise DosevoxError(
            "Separation: the gEUD tells all patients with the event from those without, or is "
            "the same in all, so m has no estimate.",
            fix="Fit Firth's logistic regression on a dose metric instead.",
        )
    if slope <= 0 or intercept >= 0:
        raise DosevoxError(
            "The risk does not rise with the gEUD from under 50% at no dose, so no LKB model fits.",
            fix="Check the organ and the outcome's coding, or fit a logistic model.",
        )

    def at_td50(td50: float) -> float:
        slopes, values = _probit((geuds / td50 - 1)[..., None], y)
        return float(np.where(slopes[:, 0] > 0, values, y.size * np.log(0.5)).max())

    def at_m(m: float) -> float:
        return float(_probit(geuds[..., None], y, -1 / m)[1].max())

    td50, m, floor = -intercept / slope, -1 / intercept, highest - _DROP
    return {
        "td50_gy": _profiled(td50, at_td50, floor, (td50 / 100, td50 * 100)),
        "m": _profiled(m, at_m, floor, (m / 100, m * 100)),
        "n": Term(estimate=n) if fixed else _profiled(n, at_n, floor, _N_RANGE),
    }


def _profiled(
    estimate: float, height: Callable[[float], float], floor: float, ends: tuple[float, float]
) -> Term:
    """The values on either side at which the likelihood falls to the floor, where it does."""
    lower, upper = (
        np.exp(
            brentq(lambda t: height(np.exp(t)) - floor, np.log(estimate), np.log(end), xtol=1e-7)
        )
        if height(end) < floor
        else None
        for end in ends
    )
    return Term(estimate=estimate, lower=lower, upper=upper)
