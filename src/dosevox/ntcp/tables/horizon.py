"""A time-to-event outcome as a binary one."""

import numpy as np
from numpy.typing import ArrayLike

from dosevox.clinical.outcome import Outcome, read_outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError


def event_by_horizon(
    time: ArrayLike, event: ArrayLike, horizon: float, *, competing: ArrayLike | None = None
) -> Array:
    """Whether each patient had the event by a fixed time.

    Parameters
    ----------
    time, event
        The time to the event or to censoring, and 1 for an event.
    horizon
        In the unit of ``time``. An event at the horizon itself counts.
    competing
        1 for patients in whom another event, such as death, has ruled this one out.

    Returns
    -------
    1 or 0, and NaN for a patient who was censored before the horizon, whose fate is unknown.

    Examples
    --------
    >>> dv.event_by_horizon([5, 30, 10], [1, 1, 0], 24)
    """
    outcome = read_outcome(np.asarray(event), time=np.asarray(time), allow_constant=True)
    if competing is None:
        return outcome_by_horizon(outcome, horizon)
    rival = read_outcome(np.asarray(competing), name="competing", allow_constant=True).values == 1
    timed = Outcome(outcome.name, "survival", outcome.values, outcome.time, rival)
    return outcome_by_horizon(timed, horizon)


def outcome_by_horizon(outcome: Outcome, horizon: float) -> Array:
    """``event_by_horizon`` of an outcome that is already read."""
    if outcome.time is None or not 0 < horizon < np.inf:
        raise DosevoxError(
            f"A horizon of {horizon:g} cannot be applied.",
            fix="Name the time column, and give a positive horizon in its unit.",
        )
    had = (outcome.values == 1) & (outcome.time <= horizon)
    settled = had | (outcome.time >= horizon)
    if outcome.competing is not None:
        settled |= outcome.competing
    return np.where(settled & outcome.known, had, np.nan)
