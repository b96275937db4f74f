"""A small sample of the posterior, which carries the doubt about the sources to a new dose."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.inference.sources.candidates import Candidates
from dosevox.inference.sources.posterior import Posterior, systematic_draws

DRAWS = 200
_PAINTED_AT_ONCE = 25


@dataclass(frozen=True, eq=False)
class SourceDraws:
    """Equally likely accounts of the sources: for each, a set of voxels and an effect per Gy.

    Nothing in it belongs to a single patient.

    Attributes
    ----------
    reach : numpy.ndarray
        The mask of the voxels that any draw holds.
    members : numpy.ndarray
        (sources, draws, bytes): which voxels of ``reach`` each holds, as packed bits.
    sizes : numpy.ndarray
        Of the voxels of ``reach``. Only a surface's differ.
    slopes : numpy.ndarray
        (sources, draws): the change in the linear predictor per Gy of mean dose, adjusted for the
        study's covariates.
    usual_gy : numpy.ndarray
        (sources, draws): the cohort's mean dose there.
    """

    reach: Array
    members: Array
    sizes: Array
    slopes: Array
    usual_gy: Array

    def mean_doses(self, dose: Array) -> Array:
        """(sources, draws): a map's mean over each draw's known voxels, or NaN if it has none."""
        values = dose[self.reach]
        weights = np.where(np.isnan(values), 0, self.sizes)
        terms = np.column_stack([np.nan_to_num(values) * weights, weights]).astype(np.float64)
        sums = np.array(
            [
                terms[np.unpackbits(bits, count=len(values)).view(bool)].sum(axis=0)
                for bits in self.members.reshape(self.slopes.size, -1)
            ]
        )
        with np.errstate(invalid="ignore"):
            return (sums[:, 0] / sums[:, 1]).reshape(self.slopes.shape)

    def effects(self, dose: Array) -> Array:
        """Per draw, the linear predictor of this map less that of the cohort's mean dose."""
        return (self.slopes * (self.mean_doses(dose) - self.usual_gy)).sum(axis=0)

    @property
    def doubt_gy(self) -> float:
        """The SD over the draws of the sources' usual dose, each weighted by its effect."""
        weights = abs(self.slopes.mean(axis=1))
        return float(np.nanstd(np.average(self.usual_gy, axis=0, weights=weights)))

    def to_arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "SourceDraws":
        return cls(**arrays)


class CarriedSources(NamedTuple):
    """All that places the sources on a new patient, in the model's anatomy."""

    region: Array
    credible_set: Array
    draws: SourceDraws


def draw_sources(candidates: Candidates, posteriors: list[Posterior], seed: int) -> SourceDraws:
    rng, sizes = np.random.default_rng(seed), candidates.cells.voxel_sizes
    slopes, members = [], []
    for posterior in posteriors:
        picks = rng.permutation(systematic_draws(posterior.probability, DRAWS, rng))
        slopes.append(rng.normal(posterior.slopes[picks], posterior.errors[picks]))
        members += [np.packbits(inside) for inside in _voxels(candidates, posterior, picks)]

    def unpacked(bits: Array) -> Array:
        return np.unpackbits(bits, count=len(sizes)).view(bool)

    used = np.flatnonzero(unpacked(np.bitwise_or.reduce(members)))
    kept = np.array([np.packbits(unpacked(bits)[used]) for bits in members])
    numbers = np.flatnonzero(candidates.tested)[used]
    reach, usual = np.zeros(candidates.tested.shape, bool), np.zeros(candidates.tested.shape)
    reach.flat[numbers], usual.flat[numbers] = True, candidates.means_gy[used]
    parts = reach, kept.reshape(len(posteriors), DRAWS, -1), sizes[used], np.array(slopes)
    return SourceDraws(*parts, SourceDraws(*parts, np.empty(0)).mean_doses(usual))


def _voxels(candidates: Candidates, posterior: Posterior, picks: Array) -> Iterator[Array]:
    """Which tested voxels each picked candidate holds."""
    cells, structures = candidates.cells, list(candidates.structures.values())
    for part in np.split(picks, range(_PAINTED_AT_ONCE, len(picks), _PAINTED_AT_ONCE)):
        ellipsoids = posterior.ellipsoids.take(np.maximum(part - len(structures), 0))
        for pick, held in zip(part, cells.paint(ellipsoids, np.eye(len(part))).T > 0, strict=True):
            if pick < len(structures):
                inside = np.zeros(len(cells.of_voxel), bool)
                inside[structures[pick]] = True
                yield inside
            else:
                yield held[cells.of_voxel]
