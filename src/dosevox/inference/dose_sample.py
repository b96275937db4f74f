"""The doses of a few hundred voxels, which is enough to see what goes with dose."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.inference.matrix import checked_doses
from dosevox.inference.space import space_of
from dosevox.regression.adjustment import Adjustment, stratum_means

_VOXELS = 500
_SHUFFLES = 399


def sample_doses(doses: Any, mask: Any, rows: Any, patients: int) -> Array:
    """(patients, voxels), spread over the mask and centred. Unknown dose counts as the mean."""
    space = space_of(mask)
    array, chosen = checked_doses(doses, space, rows, patients)
    count = min(_VOXELS, space.voxels)
    # At random, since even steps can fall in line with the grid.
    voxels = np.sort(np.random.default_rng(0).choice(space.voxels, count, replace=False))
    places: tuple[Array, ...] = (voxels,)
    if array.shape[1:] == space.mask.shape:
        places = np.unravel_index(np.flatnonzero(space.mask)[voxels], space.mask.shape)
    with np.errstate(over="ignore"):
        sample = array[(chosen[:, None], *places)].astype(np.float32).astype(float)
    known = np.isfinite(sample)
    sample[~known] = 0
    mean = sample.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    sample = (sample - mean) * known
    return sample[:, (known.mean(axis=0) >= 0.5) & (sample.std(axis=0) > 1e-6 * abs(mean))]


@dataclass(frozen=True, eq=False)
class DoseSample:
    """What the strata and covariates leave of some voxels' doses, as columns of length 1."""

    columns: Array
    strata: Array

    @classmethod
    def left_by(cls, given: Adjustment, sample: Array) -> "DoseSample":
        rest = sample - given.basis @ (given.basis.T @ sample)
        lengths = np.linalg.norm(rest, axis=0)
        varying = lengths > 1e-5 * np.linalg.norm(sample, axis=0)
        return cls(rest[:, varying] / lengths[varying], given.strata)

    def best_fitting(self, residuals: Array) -> Array:
        """The dose that best explains the residuals: the voxels' mean, weighted by likelihood."""
        # Not matrix products: an interaction's residuals would depend on BLAS's threads.
        z = np.einsum("p,pv->v", residuals / residuals.std(), self.columns)
        dose = np.einsum("pv,v->p", self.columns, np.sign(z) * np.exp((z * z - (z * z).max()) / 2))
        return dose / dose.std()

    def p_of_tie(self, values: Array) -> float:
        """The max-T test of whether one value per patient goes with the dose anywhere."""
        rest = values - stratum_means(values, self.strata)
        shuffled = (rest / (rest.std() or 1)).astype(np.float32)[self._shuffles]
        largest = abs(shuffled @ self.columns.astype(np.float32)).max(axis=1)
        return float(np.mean(largest >= largest[0] * (1 - 1e-4)))

    def z_of(self, values: Array, other: Array) -> float:
        """How strongly two values per patient go together in the strata, as a normal deviate."""
        a, b = (x - stratum_means(x, self.strata) for x in (values, other))
        return float(a @ b / (np.linalg.norm(a) * b.std() or np.inf))

    @cached
    def _shuffles(self) -> Array:
        """The identity, and shuffles within strata. No seed moves them, nor what they detect."""
        rng = np.random.default_rng(0)
        rows = np.tile(np.arange(len(self.strata), dtype=np.int32), (_SHUFFLES + 1, 1))
        for stratum in range(self.strata.max() + 1):
            members = self.strata == stratum
            rows[1:, members] = rng.permuted(rows[1:, members], axis=1)
        return rows


def ranks(values: Array) -> Array:
    """Equal values share their mean rank."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[level]
