"""Steps that prepare the candidates: imputation, z-scores and screening by rank correlation."""

from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.ntcp.pipeline import Training

_BLOCK = 256


@dataclass(frozen=True)
class Impute:
    """Fill missing values with the training median, or the most frequent category."""

    @property
    def description(self) -> str:
        return "Missing values were replaced by the median, or by the most frequent category."

    def __call__(self, training: Training, rng: np.random.Generator) -> Training:
        ordered = np.sort(training.x, axis=0)
        known = (~np.isnan(ordered)).sum(axis=0)
        middle = np.take_along_axis(ordered, np.array([(known - 1) // 2, known // 2]), axis=0)
        values, factors = middle.mean(axis=0), training.factors
        for factor in set(factors[factors >= 0]):
            columns = np.flatnonzero(factors == factor)
            counts = np.nansum(training.x[:, columns], axis=0)
            mode = np.argmax([known[columns[0]] - counts.sum(), *counts])
            values[columns] = np.arange(1, columns.size + 1) == mode
        return training.filled(values)


@dataclass(frozen=True)
class PoolRare:
    """Count a category with the reference if it has under ``least`` patients.

    In large cohorts the limit rises to 1% of them, up to four times ``least``. A term for so few
    could separate them, or be kept for their sake alone.
    """

    least: int = 5

    @property
    def description(self) -> str:
        return "Any rare category was counted with the reference, which was the commonest."

    def __call__(self, training: Training, rng: np.random.Generator) -> Training:
        if not (coded := training.indicators).any():
            return training
        rows = np.unique(training.patients, return_index=True)[1]
        x, rare = training.x[rows][:, coded], coded.copy()
        sizes = np.minimum((x > 0).sum(axis=0), (x == 0).sum(axis=0))
        rare[coded] = sizes < max(self.least, min(rows.size / 100, 4 * self.least))
        names = np.array(training.names)[rare].tolist()
        return training.keep(~rare).noting(rare=names) if names else training


@dataclass(frozen=True)
class Standardise:
    """Turn columns into z-scores, and drop those that are constant."""

    @property
    def description(self) -> str:
        return "Candidates were standardised to z-scores."

    def __call__(self, training: Training, rng: np.random.Generator) -> Training:
        varying = training.keep(np.fmax.reduce(training.x) > np.fmin.reduce(training.x))
        x = varying.x
        if np.isnan(x).any():
            return varying.rescaled(np.nanmean(x, axis=0), np.nanstd(x, axis=0, ddof=1))
        return varying.rescaled(x.mean(axis=0), x.std(axis=0, ddof=1))


@dataclass(frozen=True)
class SpearmanScreen:
    """Of candidates whose rank correlation exceeds the limit, keep the one nearer the outcome."""

    limit: float = 0.85

    @property
    def description(self) -> str:
        return (
            f"Where two candidates had a Spearman correlation above {self.limit:g}, the one less "
            "correlated with the outcome was dropped."
        )

    def __call__(self, training: Training, rng: np.random.Generator) -> Training:
        training = training.complete()
        outcome = unit_ranks(training.y[:, None])[:, 0]
        screened = screen_correlated(training, unit_ranks(training.x), outcome, self.limit)
        return screened.noting(screened=list(screened.names))


def screen_correlated(training: Training, unit_x: Array, unit_y: Array, limit: float) -> Training:
    """Keep columns in order of their tie to the outcome, unless too like one already kept.

    The products of the unit columns are the correlations.
    """
    limit += 1e-12  # Ranks can correlate at exactly the limit.
    strength = np.abs(unit_y @ unit_x).round(12)
    remaining, kept = np.argsort(-strength, kind="stable"), []
    while remaining.size:
        # In blocks, since all pairs of thousands of columns would fill the memory.
        block, remaining = remaining[:_BLOCK], remaining[_BLOCK:]
        alike = np.abs(unit_x[:, block].T @ unit_x[:, block]) > limit
        stays = np.ones(block.size, dtype=bool)
        for place in range(block.size):
            if stays[place]:
                stays[place + 1 :] &= ~alike[place, place + 1 :]
        kept += block[stays].tolist()
        to_kept = np.abs(unit_x[:, block[stays]].T @ unit_x[:, remaining])
        remaining = remaining[(to_kept <= limit).all(axis=0)]
    return training.keep(np.sort(kept))


def unit_ranks(x: Array) -> Array:
    """Each column's mid-ranks, centred and of length 1: their products are Spearman's rho."""
    order = np.argsort(x, axis=0)
    ordered = np.take_along_axis(x, order, axis=0)
    place = np.arange(len(x))[:, None]
    starts = np.ones(x.shape, dtype=bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    ends = np.roll(starts, -1, axis=0)
    first = np.maximum.accumulate(np.where(starts, place, 0))
    last = np.minimum.accumulate(np.where(ends, place, len(x))[::-1])[::-1]
    ranks = np.empty(x.shape)
    np.put_along_axis(ranks, order, first + last - (len(x) - 1), axis=0)
    return ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1)
