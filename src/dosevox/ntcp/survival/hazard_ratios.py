"""Tables of hazard ratios, and the tests of a fitted Cox model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.ntcp.fitting.cox import cox_columns
from dosevox.ntcp.models.cox import CoxModel
from dosevox.ntcp.models.predictors import Predictor
from dosevox.ntcp.tables.cohort_table import CohortTable
from dosevox.regression.cox import CoxFit, cox_regression
from dosevox.regression.cox_diagnostics import proportional_hazards_statistics
from dosevox.regression.cox_likelihood import Ties, risk_sets
from dosevox.regression.survival_curves import Z_95, chi_square_p

WHOLE_MODEL = "(whole model)"
_COLUMNS = ["term", "predictor", "hazard_ratio", "lower", "upper", "p", "p_overall", "sd"]


@dataclass(frozen=True, eq=False)
class ModelTests:
    """``splines`` holds, by predictor, the hazard ratio against its median over its usual range."""

    hazard_ratios: pd.DataFrame
    proportional_hazards: pd.DataFrame
    splines: dict[str, dict[str, Any]]


def univariable(cohort: CohortTable, predictors: Iterable[Predictor], ties: Ties) -> pd.DataFrame:
    """One model per predictor, on the patients who have its value. NaN where none can be fitted."""
    rows: list[list[Any]] = []
    for predictor in predictors:
        terms = cohort.terms_of(predictor)
        x = cohort.design[terms].to_numpy()
        known = ~np.isnan(x).any(axis=1)
        try:
            fit = cox_regression(x[known], cohort.time[known], cohort.event[known], ties=ties)
        except DosevoxError:
            rows += [[term, predictor.name, *[np.nan] * (len(_COLUMNS) - 2)] for term in terms]
            continue
        p = chi_square_p(2 * (fit.log_likelihood - fit.null_log_likelihood), len(terms))
        spreads = x[known].std(axis=0, ddof=1)
        rows += [
            [term, predictor.name, *ratios, p, sd]
            for term, ratios, sd in zip(terms, _ratios(fit), spreads, strict=True)
        ]
    return pd.DataFrame(rows, columns=_COLUMNS).set_index("term")


def model_tests(cohort: CohortTable, model: CoxModel, x: Array, ties: Ties) -> ModelTests:
    """``x`` holds the values of the model's terms."""
    names, time, event = list(model.terms), cohort.time, cohort.event
    fit = cox_regression(x, time, event, ties=ties)
    places = {
        predictor.name: [names.index(t) for t in model.terms_of(predictor) if t in model.terms]
        for predictor in model.predictors
    }
    places = {name: own for name, own in places.items() if own}
    places |= {name: [names.index(name)] for name in model.products}
    rows, ratios = [], _ratios(fit)
    for predictor, own in places.items():
        without = cox_regression(np.delete(x, own, axis=1), time, event, ties=ties)
        p = chi_square_p(2 * (fit.log_likelihood - without.log_likelihood), len(own))
        rows += [[names[k], predictor, *ratios[k], p, model.terms[names[k]].sd] for k in own]
    groups = places | {WHOLE_MODEL: list(range(len(names)))}
    statistics = [np.nan] * len(groups)
    if not fit.unbounded.any():
        sets = risk_sets(time, event, None, ties)
        statistics = proportional_hazards_statistics(
            sets, x, fit.linear_predictor, time, event, list(groups.values())
        )
    drift = [
        (name, statistic, len(own), chi_square_p(statistic, len(own)))
        for (name, own), statistic in zip(groups.items(), statistics, strict=True)
    ]
    return ModelTests(
        pd.DataFrame(rows, columns=_COLUMNS).set_index("term"),
        pd.DataFrame(drift, columns=["predictor", "statistic", "df", "p"]).set_index("predictor"),
        {
            name: _spline_effect(cohort, name, names, places[name], fit)
            for name, change in model.transforms.items()
            if change.knots and name in places and not fit.unbounded.any()
        },
    )


def _ratios(fit: CoxFit) -> Array:
    """Per term: the hazard ratio, its limits and p. All are NaN where the estimate is infinite."""
    wald = cox_columns(fit)
    logs = np.where(fit.unbounded, np.nan, [wald[part] for part in ("estimate", "lower", "upper")])
    with np.errstate(over="ignore"):
        return np.column_stack([*np.exp(logs), wald["p"]])


def _spline_effect(
    cohort: CohortTable, name: str, names: list[str], own: list[int], fit: CoxFit
) -> dict[str, Any]:
    change = cohort.transforms[name]
    low, median, high = np.nanquantile(cohort.columns[name], [0.025, 0.5, 0.975])
    values = np.linspace(low, high, 60)
    used = [change.terms(name).index(names[k]) for k in own]
    contrast = (change.apply(name, values) - change.apply(name, np.array([median])))[:, used]
    log_ratio = contrast @ fit.coefficients[own]
    margin = Z_95 * np.sqrt(((contrast @ fit.covariance[np.ix_(own, own)]) * contrast).sum(axis=1))
    ratio, lower, upper = np.exp([log_ratio, log_ratio - margin, log_ratio + margin])
    return {
        "median": median,
        "values": values,
        "hazard_ratio": ratio,
        "lower": lower,
        "upper": upper,
    }
