"""Centres as strata: their plans and their scoring differ, so patients are compared within them."""

import numpy as np

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.regression.adjustment import stratum_means

_FEWEST_PATIENTS = 5
_ALMOST_ALL = 0.85


def cross_with_centres(strata: Array, centres: Array) -> tuple[Array, int]:
    """Split each stratum by centre. Also count the centres that were too small to stand alone.

    The tiny centres of a stratum are pooled, and a patient who would be left alone joins the
    smallest of the others. So everyone is compared with someone, and never across strata.
    """
    parts = centres.copy()
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        sizes = np.bincount(centres[rows])
        tiny = rows[sizes[centres[rows]] < _FEWEST_PATIENTS]
        smallest = np.where(sizes < _FEWEST_PATIENTS, np.inf, sizes).argmin()
        parts[tiny] = smallest if len(tiny) == 1 else -1
    crossed = np.unique(strata * (centres.max() + 2) + parts + 1, return_inverse=True)[1]
    return crossed, int((np.bincount(centres) < _FEWEST_PATIENTS).sum())


def lies_in_one_centre(outcome: Outcome, centres: Array) -> bool:
    """Whether the centre all but settles the outcome, beyond what its size would explain."""
    from scipy.special import bdtrc

    values, sizes = outcome.values, np.bincount(centres)
    if np.ptp(values) == 0:
        return False
    within = np.sum((values - stratum_means(values, centres)) ** 2) / max(
        len(values) - len(sizes), 1
    )
    if within < 0.25 * values.var() and len(values) >= 2 * len(sizes):
        return True
    # Those with the event or any grade, or those without if they are the fewer.
    affected = values > values.min()
    rarer = affected if affected.mean() <= 0.5 else ~affected
    held = np.bincount(centres, rarer).astype(int)
    chance = bdtrc(held.max() - 1, held.sum(), sizes[held.argmax()] / len(values))
    return bool(held.max() >= _ALMOST_ALL * held.sum() and chance < 0.01)
