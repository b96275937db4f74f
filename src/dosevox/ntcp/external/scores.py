"""A model of times, grades or a scale, scored on a cohort."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import label
from dosevox.io.json_values import plain
from dosevox.ntcp.fitting.kinds import FITTERS
from dosevox.ntcp.metrics.observed import calibration_groups, observed_risk
from dosevox.ntcp.pipeline import Training
from dosevox.regression.concordance import concordance, continuous_concordance
from dosevox.regression.survival_curves import kaplan_meier

# Times this much longer than the model's follow-up are in another unit.
_FAR_LONGER = 5


@dataclass(frozen=True, eq=False)
class Scores:
    """What ``Evaluation`` is to a binary outcome.

    Attributes
    ----------
    values
        The figures by name, such as ``c_index`` and ``calibration_slope``.
    groups
        By label, the calibration in groups of rising prediction.
    """

    observed: Array
    values: Mapping[str, Any]
    groups: Mapping[str, Any]

    @property
    def c_index(self) -> float:
        return float(self.values["c_index"])

    @property
    def calibration_slope(self) -> float:
        return float(self.values["calibration_slope"])

    def figures(self) -> dict[str, Any]:
        return plain(self.values)

    def summary(self) -> dict[str, Any]:
        return plain({**self.values, "groups": self.groups})


def score_model(
    model: Any, outcome: Outcome, table: pd.DataFrame, level: Mapping[str, float]
) -> Scores:
    """Harrell's C and the calibration slope, and what else the kind of outcome has."""
    linear = model.linear_predictor(table, extrapolate=True)
    own, groups = _BY_KIND[outcome.kind](model, outcome, table, **level)
    if outcome.traits.timed:
        ranking = concordance(linear, outcome.follow_up, outcome.values)
    else:
        ranking = continuous_concordance(linear, outcome.values)
    if not ranking.pairs:
        raise DosevoxError("No two patients can be compared.", fix="Add patients or follow-up.")
    values = {
        "patients": linear.size,
        "c_index": ranking.c,
        "c_index_ci": ranking.ci,
        "c_index_variance": ranking.se**2,
        "pairs": ranking.pairs,
    }
    return Scores(outcome.values, values | _slope(outcome, linear) | own, groups)


def _slope(outcome: Outcome, linear: Array) -> dict[str, Any]:
    training = Training.of_outcome(linear, outcome)
    try:
        found = FITTERS[outcome.kind]().inference(linear[:, None], training)
        slope, lower, upper, error = (found[n][-1] for n in ("estimate", "lower", "upper", "se"))
    except DosevoxError:  # All patients have one prediction.
        slope = lower = upper = error = np.nan
    return {
        "calibration_slope": np.nan if np.isnan(error) else slope,
        "calibration_slope_ci": (lower, upper),
        "calibration_slope_variance": error**2,
    }


def _by_horizon(model: Any, outcome: Outcome, table: pd.DataFrame, horizon: float) -> Any:
    """The Brier score is Graf's. A competing event settles that the event will not come."""
    time, event = outcome.follow_up, outcome.values == 1
    if time.max() < horizon or np.median(time) > _FAR_LONGER * model.longest_time:
        raise DosevoxError(
            f"Follow-up here ends at {time.max():g}, the model's at {model.longest_time:g}, and "
            f"the horizon is {horizon:g}.",
            fix=f"Give times in the unit of '{model.time}', and a horizon that both cohorts reach.",
        )
    has_rivals = outcome.competing is not None and outcome.competing.any()
    risk = model.predict(table, horizon=horizon, extrapolate=True)
    if has_rivals and model.competing is None:  # Such a model's risk is that without the rival.
        outcome = replace(outcome, competing=None)
    ended = event if outcome.competing is None else event | outcome.competing
    settled, seen = ended & (time <= horizon), observed_risk(outcome, horizon=horizon)
    followed = kaplan_meier(time, ~ended).at(
        np.nextafter(np.where(settled, time, horizon), -np.inf)
    )
    weights = (settled | (time >= horizon)) / np.maximum(followed, 0.01)
    figures = {
        "events": event.sum(),
        "horizon": horizon,
        "allows_for_competing": outcome.competing is not None and has_rivals,
        "observed_risk": seen.risk,
        "observed_risk_ci": seen[1:],
        "expected_risk": risk.mean(),
        "observed_over_expected": seen.risk / risk.mean() if risk.any() else np.nan,
        "brier": np.mean(weights * ((settled & event) - risk) ** 2),
    }
    return figures, {f"By {horizon:g}": calibration_groups(outcome, risk, horizon=horizon)}


def _by_grade(model: Any, outcome: Outcome, table: pd.DataFrame) -> Any:
    """The Brier score is the mean over the steps up the scale."""
    grades, groups, errors = {}, {}, []
    for grade in model.grades[1:]:
        risk, reached = model.predict(table, grade=grade, extrapolate=True), outcome.values >= grade
        grades[label(grade)] = {"events": reached.sum(), "expected_events": risk.sum()}
        groups[f"Grade {label(grade)} or worse"] = calibration_groups(outcome, risk, grade=grade)
        errors.append((risk - reached) ** 2)
    return {"grades": grades, "brier": np.mean(errors)}, groups


def _on_scale(model: Any, outcome: Outcome, table: pd.DataFrame) -> Any:
    y, predicted = outcome.values, model.predict(table, extrapolate=True)
    squared = np.mean((y - predicted) ** 2)
    figures = {
        "mean_error": np.mean(y - predicted),
        "rmse": np.sqrt(squared),
        "r2": 1 - squared / y.var(),
        "outcome_mean": y.mean(),
        "outcome_sd": y.std(),
    }
    return figures, {"Model": calibration_groups(outcome, predicted)}


_BY_KIND: dict[str, Callable[..., Any]] = {
    "survival": _by_horizon,
    "ordinal": _by_grade,
    "continuous": _on_scale,
}
