"""The 95% limits of predictions and of their differences, with the doubt about the sources."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.core.values import label
from dosevox.io.summary import SOURCES
from dosevox.ntcp.models.model import RegressionModel
from dosevox.ntcp.models.ordinal import OrdinalModel
from dosevox.ntcp.models.uncertainty import DRAWS

_TAILS = (0.025, 0.975)
_SOURCES_TERM = f"{SOURCES}_mean_dose"
# The posterior is of tissue in the common anatomy. A patient's own source is not exactly there, so
# its dose is off by a share of the cohort's SD, and a plan's change in it by a share of itself.
_DOSE_ERROR, _CHANGE_ERROR = 0.25, 0.25


def limited_columns(model: RegressionModel, horizon: float | None) -> dict[str, dict[str, Any]]:
    """The predictions that get limits, each with its keywords. The main one is last."""
    if horizon is not None:
        return {"risk": {"horizon": horizon}}
    grades = model.grades[1:] if isinstance(model, OrdinalModel) else ()
    steps = {f"ntcp_grade_{label(grade)}_or_more": {"grade": grade} for grade in grades}
    return steps | {model.predicted_name: {}}


def source_draws(
    model: RegressionModel, rows: pd.DataFrame, effects: Array, at: Mapping[str, Any]
) -> Array:
    """(draws, rows) of predictions, each draw with its own place and effect of the sources.

    ``effects`` is (posterior draws, rows). Draws of two plans pair up.
    """
    assert model.uncertainty is not None
    effects, level = np.resize(effects, (DRAWS, len(rows))), model.level(model.uncertainty, **at)
    effects = _in_one_patient(model, effects)
    values = model.term_values(rows, extrapolate=True).to_numpy(float)
    if len(model.slope_names) == 1:
        # The posterior's effects stand in for the model's only term. The level is the model's.
        term = model.terms[model.slope_names[0]]
        shift = effects - term.estimate * (values[:, 0] - (term.mean or 0))
        values = np.broadcast_to(level.centre, values.shape)
    else:
        # Beside other terms the effect is the model's own, so the posterior only adds its spread.
        shift = effects - np.nanmean(effects, axis=0)
    shift += model.uncertainty.deviations(values, level)
    return model.shifted(rows, shift, extrapolate=True, **at)


def _in_one_patient(model: RegressionModel, effects: Array) -> Array:
    normal = np.random.default_rng(1).normal(size=(2, DRAWS // 2, 1))
    offset, factor = np.concatenate([normal, -normal], axis=1)
    term = model.terms.get(_SOURCES_TERM) or model.terms[model.slope_names[0]]
    effect_per_sd = term.estimate * (term.sd or 0)
    return effects * np.exp(_CHANGE_ERROR * factor) + _DOSE_ERROR * effect_per_sd * offset


def limits_of(estimates: Array, draws: Array) -> Array:
    """(2, rows). They take in the estimate, which shrinking may have moved beyond the draws."""
    limits = np.full((2, len(estimates)), np.nan)
    if (known := ~np.isnan(draws).all(axis=0)).any():
        limits[:, known] = np.nanquantile(draws[:, known], _TAILS, axis=0)
    return np.array([np.minimum(limits[0], estimates), np.maximum(limits[1], estimates)])
