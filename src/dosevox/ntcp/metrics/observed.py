"""The risk that a group of patients was seen to have, for every kind of outcome."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.ntcp.metrics.roc import Z95
from dosevox.regression.survival_curves import cumulative_incidence

_LEAST_GROUP, _MOST_GROUPS = 20, 8
_YEARS_IN_MONTHS = (6, 12, 24, 36, 60)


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


def usual_horizon(event_times: ArrayLike) -> float:
    """A round time by which up to three quarters of the events had come. It is nobody's own."""
    times = np.unique(event_times)
    most = np.quantile(times[times > 0], 0.75) if (times > 0).any() else 1.0
    decade = 10.0 ** np.floor(np.log10(most)) * np.array([1, 2, 3, 5])
    rounds = np.append(decade, _YEARS_IN_MONTHS) if most < 100 else decade
    return float(f"{rounds[rounds <= most].max():.12g}")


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
