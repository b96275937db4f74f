"""Random signs for a time to event (Lin, Wei and Ying, Biometrika 1993).

A patient's score compares their dose with that of the patients still at risk. Where follow-up goes
with dose, flipping the bare residuals ignores this, and makes the test reject too seldom.
"""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.regression.adjustment import Adjustment


def risk_set_shares(given: Adjustment, predictor: Array, signs: Array) -> Array:
    """What to take from each flipped residual: its part of every risk set's flipped total.

    ``signs`` is (draws, patients). With no sign flipped, the shares are 0.
    """
    time, events = given.outcome.follow_up, given.outcome.values
    shares = np.zeros(signs.shape)
    for stratum in np.unique(given.strata):
        rows = np.flatnonzero(given.strata == stratum)
        rows = rows[np.argsort(time[rows], kind="stable")]
        first, past = (np.searchsorted(time[rows], time[rows], side) for side in ("left", "right"))
        own, hazard = signs[:, rows], np.exp((predictor[rows] - predictor[rows].max()).clip(-50))
        at_risk, flipped = (
            np.cumsum(each[..., ::-1], axis=-1)[..., ::-1][..., first]
            for each in (hazard, own * hazard)
        )
        steps = events[rows] * (own - flipped / at_risk) / at_risk
        shares[:, rows] = hazard * np.cumsum(steps, axis=1)[:, past - 1]
    return shares
