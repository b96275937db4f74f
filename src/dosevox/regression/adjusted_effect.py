"""The effect of one dose per patient, adjusted for strata and covariates."""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtri, stdtrit

from dosevox.core.arrays import Array
from dosevox.regression.adjustment import Adjustment
from dosevox.regression.batched import maximise
from dosevox.regression.families import family_of

_MOST_ERRORS = 20  # A limit further from the estimate than this many standard errors is not sought.


def adjusted_effect(given: Adjustment, dose: Array) -> dict[str, float] | None:
    """The odds ratio, hazard ratio or slope per Gy, with its 95% limits; None if not finite.

    A ratio's limits are by profile likelihood, since Wald's fail for a strong effect.
    """
    model, is_ratio = family_of(given.outcome).batched(given), given.outcome.traits.effect_is_ratio
    column, known = ((dose - dose.mean()) / dose.std())[:, None], np.ones((len(dose), 1))

    def fitted(start: Array, free: int) -> Array:
        return maximise(model, column, known, start, model.at(column, known, start), free)

    with np.errstate(all="ignore"):
        best = fitted(model.without_dose(len(dose))[None], model.terms)
        if np.isnan(best).any():
            return None
        at = model.at(column, known, best)
        covariance, peak = np.linalg.pinv(at.information[0]), at.log_likelihood[0]
        error = np.sqrt(covariance[-1, -1])

        def beyond_limit(errors: float) -> float:
            held = fitted(best + errors * covariance[-1] / error, model.terms - 1)
            return float(
                2 * (peak - model.at(column, known, held).log_likelihood[0]) - chdtri(1, 0.05)
            )

        if is_ratio:
            reach = [_root(beyond_limit, -1), _root(beyond_limit, 1)]
        else:  # The linear model's likelihood is that of unit variance.
            freedom = len(dose) - model.terms
            half = stdtrit(freedom, 0.975) * np.sqrt(-2 * peak / freedom)
            reach = [-half, half]
        limits = (best[0, -1] + np.array([0, *reach]) * error) * model.unit / dose.std()
        values = np.exp(limits) if is_ratio else limits
    if not np.isfinite(values).all():
        return None
    return dict(zip(("estimate", "lower", "upper"), values.tolist(), strict=True))


def _root(function: Callable[[float], float], side: int) -> float:
    from scipy.optimize import brentq

    for errors in range(1, _MOST_ERRORS + 1):
        if np.isnan(value := function(side * errors)):
            break
        if value > 0:
            return float(brentq(function, side * (errors - 1), side * errors, xtol=1e-6))
    return np.nan
