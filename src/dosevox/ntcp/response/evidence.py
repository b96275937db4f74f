"""What the patients say beside a dose-response curve. No figure is of fewer than ten of them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from dosevox.clinical.outcome import Outcome
from dosevox.clinical.terms import spline_basis, spline_knots
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import label
from dosevox.ntcp.fitting.fitter import Fitter
from dosevox.ntcp.metrics.observed import observed_risk
from dosevox.ntcp.models.model import RegressionModel
from dosevox.ntcp.pipeline import Training
from dosevox.regression.logistic import independent_columns
from dosevox.regression.survival_curves import chi_square_p

_LEAST_GROUP, _MOST_GROUPS = 10, 6
_SHAPE_POINTS = 41
# With this many in the rarer outcome, the spline gets a fourth knot.
_AMPLE = 50


def level_key(level: Mapping[str, Any]) -> str:
    return "".join(map(label, level.values()))


def observed_groups(doses: Array, outcome: Outcome, level: Mapping[str, Any]) -> list[Any]:
    """In groups of rising dose: the mean dose, and the risk that was seen with its limits."""
    count = min(doses.size // _LEAST_GROUP, _MOST_GROUPS, int(np.sqrt(doses.size) / 2) + 1)
    groups = np.array_split(np.argsort(doses, kind="stable"), count) if count else []
    return [
        {"dose": float(f"{doses[rows].mean():.3g}"), "patients": rows.size}
        | observed_risk(outcome.take(rows), **level)._asdict()
        for rows in groups
    ]


def crude_ratio(doses: Array, outcome: Outcome, fitter: Fitter) -> dict[str, float] | None:
    """Per unit of dose alone."""
    return plain_ratio(doses[:, None], 0, outcome, fitter)


def plain_ratio(x: Array, place: int, outcome: Outcome, fitter: Fitter) -> dict[str, float] | None:
    """One column's odds or hazard ratio in the unshrunk fit of all."""
    try:
        columns = fitter.inference(x, Training.of_outcome(x, outcome))
    except DosevoxError:
        return None
    place += fitter.model_type.has_intercept
    with np.errstate(over="ignore"):
        ratio = {name: np.exp(columns[name][place]) for name in ("estimate", "lower", "upper")}
    return ratio | {"p": columns["p"][place]}


def shape_check(
    model: RegressionModel,
    dose: str,
    doses: Array,
    x: Array,
    outcome: Outcome,
    fitter: Fitter,
    span: tuple[float, float],
) -> dict[str, Any] | None:
    """The likelihood-ratio test of a spline in dose, and how it would move the linear predictor."""
    change = model.transforms.get(dose)
    rarer = doses.size - np.unique(outcome.values, return_counts=True)[1].max()
    knots = spline_knots(doses, 4 if rarer >= _AMPLE else 3)
    if knots is None or (change and change.knots):
        return None
    grid = np.linspace(*span, _SHAPE_POINTS)
    bends, on_grid = (spline_basis(d, knots)[:, int(change is None) :] for d in (doses, grid))
    wider = np.column_stack([x, bends])
    if independent_columns(wider).size < wider.shape[1]:
        return None
    with suppress(DosevoxError):
        gain = fitter.log_likelihood(wider, outcome) - fitter.log_likelihood(x, outcome)
        check = {"knots": len(knots), "p": chi_square_p(max(2 * gain, 0), bends.shape[1])}
        term = f"log({dose})" if change else dose
        if model.products or term not in model.terms:
            return check
        slopes = fitter.fit(Training.of_outcome(wider, outcome)).slopes
        extra = slopes[model.slope_names.index(term)] - model.terms[term].estimate
        form = np.log if change else np.asarray
        moved = extra * (form(grid) - form(doses).mean())
        moved += (on_grid - bends.mean(axis=0)) @ slopes[x.shape[1] :]
        return check | {"doses": grid, "shift": moved.round(3)}
    return None
