"""Curves by group, as JSON values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.io.json_values import plain
from dosevox.regression.survival_curves import Curve, cumulative_incidence, kaplan_meier, log_rank

_MOST_TICKS = 8
_STEPS_PER_TICK = 12


def curves_by_group(
    outcome: Outcome, codes: Array, labels: Sequence[str], *, exact: bool = False
) -> dict[str, Any]:
    """Kaplan-Meier curves or, with competing events, cumulative incidences, and the log-rank test.

    ``codes`` gives each patient's position in ``labels``, or -1 for none. Unless ``exact``, curves
    are read off at even times, and so don't list the patients' own times.
    """
    assert outcome.time is not None
    ticks = _ticks(outcome.time.max())
    present = np.unique(codes[codes >= 0])
    curves = []
    for code in present:
        curve = curve_of(outcome.take(codes == code))
        times = np.append(0, curve.time)
        curves.append(
            {
                "label": labels[code],
                "patients": curve.at_risk[0],
                "events": curve.events.sum(),
                "median": [curve.median, *curve.median_ci],
                "at_risk": curve.at_risk_at(ticks),
                "time": times,
                "estimate": curve.at(times),
                "lower": curve.at(times, "lower"),
                "upper": curve.at(times, "upper"),
                "censored": 1 + np.flatnonzero(curve.censored),
            }
        )
    grouped, test = codes >= 0, None
    if present.size > 1:
        result = log_rank(outcome.time[grouped], outcome.values[grouped], codes[grouped])
        test = {"statistic": result.statistic, "df": result.df, "p": result.p}
    kind = "survival" if outcome.competing is None else "incidence"
    left_out = (~grouped).sum()
    found = {
        "kind": kind,
        "ticks": ticks,
        "curves": curves,
        "log_rank": test,
        "ungrouped": left_out,
    }
    found = plain(found | {"exact": True})
    return found if exact else coarsened(found)


def coarsened(content: Any) -> Any:
    """JSON values in which any exact curves are read off at even times, without censoring marks."""
    if isinstance(content, list):
        return list(map(coarsened, content))
    if not isinstance(content, dict):
        return content
    if not ("curves" in content and content.get("exact")):
        return {name: coarsened(part) for name, part in content.items()}
    ticks, curves = content["ticks"], []
    even = np.arange(len(ticks) * _STEPS_PER_TICK) * ticks[1] / _STEPS_PER_TICK
    for curve in content["curves"]:
        times = even[even <= curve["time"][-1]]
        steps = np.searchsorted(curve["time"], times, "right") - 1
        read = {
            part: [curve[part][step] for step in steps] for part in ("estimate", "lower", "upper")
        }
        curves.append(curve | read | {"time": times.tolist(), "censored": []})
    return content | {"curves": curves, "exact": False}


def curve_of(outcome: Outcome) -> Curve:
    """Survival, or the cumulative incidence where other events compete."""
    assert outcome.time is not None
    if outcome.competing is None:
        return kaplan_meier(outcome.time, outcome.values)
    return cumulative_incidence(outcome.time, outcome.values, outcome.competing)


def _ticks(longest: float) -> Array:
    """Round times from 0, at which the numbers at risk are given."""
    longest = longest or 1.0
    steps = 10 ** np.floor(np.log10(longest / _MOST_TICKS)) * np.array([1, 2, 5, 10, 20])
    step = steps[longest / steps < _MOST_TICKS][0]
    return step * np.arange(max(longest // step, 1) + 1)
