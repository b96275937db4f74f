"""Seeded divisions of a cohort into folds."""

import numpy as np
from numpy.typing import ArrayLike

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError


def stratified_folds(
    strata: ArrayLike,
    folds: int = 5,
    *,
    seed: int | np.random.Generator = 0,
    groups: ArrayLike | None = None,
) -> Array:
    """Deal the rows into folds, each stratum as evenly as it goes.

    Parameters
    ----------
    strata
        A label per row, such as the outcome.
    folds
        How many. With two strata there are no more than the smaller has members, so that every
        fold holds both, and never fewer than two.
    groups
        A label per row. Rows of one group, such as the copies of a patient, share a fold.

    Returns
    -------
    The fold of each row, from 0.
    """
    if folds < 2:
        raise DosevoxError(f"The number of folds is {folds}.", fix="Give 2 or more.")
    labels = np.unique(np.asarray(strata), return_inverse=True)[1]
    member = np.arange(labels.size)
    if groups is not None:
        _, first, member = np.unique(np.asarray(groups), return_index=True, return_inverse=True)
        labels = labels[first]
    sizes = np.bincount(labels)
    folds = max(min(folds, sizes.min() if sizes.size == 2 else labels.size), 2)
    shuffled = np.random.default_rng(seed).permutation(labels.size)
    dealt = np.empty(labels.size, dtype=int)
    dealt[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(labels.size) % folds
    return dealt[member]


def outcome_strata(outcome: Outcome, size: int) -> Array:
    """The events, or groups of ``size`` patients with neighbouring values."""
    if outcome.traits.has_events:
        return outcome.values
    return np.argsort(np.argsort(outcome.values, kind="stable")) // size


def repeated_folds(outcome: Outcome, folds: int, repeats: int, seed: int) -> Array:
    """Each patient's fold in each repeat, (repeats, patients), stratified by the outcome."""
    # A fold of one patient has no pair to rank.
    folds = min(folds, max(outcome.values.size // 2, 2))
    strata, rng = outcome_strata(outcome, max(folds, 1)), np.random.default_rng(seed)
    return np.array([stratified_folds(strata, folds, seed=rng) for _ in range(repeats)])


def centre_folds(centres: ArrayLike) -> Array:
    """One fold per centre, numbered in the sorted order of their labels."""
    return np.unique(np.asarray(centres), return_inverse=True)[1]


def training_rows(folds: ArrayLike) -> list[Array]:
    """For each fold in sorted order, the rows outside it."""
    labels = np.asarray(folds)
    return [np.flatnonzero(labels != fold) for fold in np.unique(labels)]
