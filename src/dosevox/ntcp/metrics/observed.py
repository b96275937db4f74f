"""The risk that a group of patients was seen to have, for every kind of outcome."""

from typing import NamedTuple

import numpy as np

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.ntcp.metrics.roc import Z95
from dosevox.regression.survival_curves import cumulative_incidence

_LEAST_GROUP, _MOST_GROUPS = 20, 8


class ObservedRisk(NamedTuple):
    risk: float
    lower: float
    upper: float


def observed_risk(
    outcome: Outcome, *, grade: float | None = None, horizon: float | None = None
) -> ObservedRisk:
    """The share with the event or ``grade``, or the Aalen-Johansen incidence by ``horizon``.

    The limits are Wilson's: for an incidence, with the number of patients that gives its variance.
    """
    if horizon is None:
        reached = outcome.values >= (1 if grade is None else grade)
        return _wilson(float(reached.mean()), reached.size)
    time, rivals = outcome.follow_up, outcome.competing
    rivals = np.zeros(time.size, bool) if rivals is None else rivals
    curve = cumulative_incidence(time, outcome.values, rivals)
    risk = float(np.clip(curve.at(horizon), 0, 1))
    error = np.append(0, curve.se)[np.searchsorted(curve.time, horizon, "right")]
    if 0 < risk < 1 and error > 0:
        return _wilson(risk, min(risk * (1 - risk) / error**2, time.size))
    return _wilson(risk, max(((time >= horizon) | (outcome.values == 1) | rivals).sum(), 1))


def round_horizon(time: float) -> float:
    """Two digits, rounded down, which stays within follow-up and is no patient's own time."""
    step = 10.0 ** (np.floor(np.log10(time)) - 1) if time > 0 else 1.0
    return float(f"{np.floor(time / step + 1e-9) * step:.12g}")


def usual_horizon(outcome: Outcome) -> float:
    """The median time of all patients or, if that is later, of the events."""
    time = outcome.follow_up
    return round_horizon(max(np.median(time), np.median(time[outcome.values == 1])))


def _wilson(share: float, size: float) -> ObservedRisk:
    middle = (share * size + Z95**2 / 2) / (size + Z95**2)
    half = Z95 * np.sqrt(size * share * (1 - share) + Z95**2 / 4) / (size + Z95**2)
    return ObservedRisk(
        share, float(np.maximum(middle - half, 0)), float(np.minimum(middle + half, 1))
    )


def calibration_groups(
    outcome: Outcome, predicted: Array, **level: float
) -> dict[str, list[float]]:
    """In groups of rising prediction: ``patients``, and the ``events`` seen and ``expected``.

    Of a continuous outcome, those are the sums of its values. A group that was not followed to the
    horizon is left out.
    """
    count = int(np.clip(predicted.size // _LEAST_GROUP, 1, _MOST_GROUPS))
    order = np.argsort(predicted, kind="stable")
    ends = predicted[order].searchsorted(
        [predicted[r[-1]] for r in np.array_split(order, count)], "right"
    )
    found: dict[str, list[float]] = {"patients": [], "events": [], "expected": []}
    for rows in np.split(order, np.unique(ends)[:-1]):
        own = outcome.take(rows)
        is_risk = outcome.traits.effect_is_ratio
        if not np.isnan(seen := observed_risk(own, **level).risk if is_risk else own.values.mean()):
            for name, value in zip(found, (1, seen, predicted[rows].mean()), strict=True):
                found[name].append(float(value * rows.size))
    return found
