"""What a search for sources returns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.inference.sources import maps
from dosevox.inference.sources.candidates import Candidates
from dosevox.inference.sources.search import Located

_LEAST_PLACE = 0.02  # A part of a credible set with less of the probability is no place of its own.


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """A place whose dose explains the outcome, given the covariates and the other sources.

    Attributes
    ----------
    p : float
        Corrected for the search, and given the other sources.
    credible_set : numpy.ndarray
        A mask that holds the source's centre with the probability that was asked for.
    region : numpy.ndarray
        A mask: the best estimate of its tissue.
    structures : pandas.Series
        By name, the probability that the source is that structure as a whole. What is left of 1
        is the probability that it is something else, such as a part of one.
    volume_cc, credible_cc : float
        The volumes of the region and of the credible set.
    centre_mm : numpy.ndarray
        A voxel in the middle of the region, in LPS.
    places : int
        The number of separate parts of the credible set that have 2% of the probability or more.
    touches_edge : bool
        Whether the credible set reaches the edge of what was tested. The cause may lie beyond.
    slope : float
        The change in the linear predictor per Gy of the source's dose. It is negative where less
        dose goes with the outcome.
    shares : numpy.ndarray
        Each voxel's share in the source's dose, which is a weighted mean. They add up to 1.
    """

    p: float
    credible_set: Array
    region: Array
    structures: pd.Series
    volume_cc: float
    credible_cc: float
    centre_mm: Array
    places: int
    touches_edge: bool
    slope: float
    shares: Array

    def __repr__(self) -> str:
        return (
            f"Source(p={self.p:.3g}, volume_cc={self.volume_cc:.3g}, "
            f"credible_cc={self.credible_cc:.3g})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Sources:
    """The result of `locate_sources`. Its maps have the mask's shape, and 0 where none reaches.

    Attributes
    ----------
    sources : list of Source
        Strongest first, and empty if nothing is significant.
    probability : numpy.ndarray
        The probability that a voxel lies in a source.
    weights : numpy.ndarray
        The change in the linear predictor per Gy in a voxel: in log odds, in log hazard, or in the
        units of a continuous outcome.
    tested : numpy.ndarray
        The mask of the voxels in which sources were sought.
    """

    sources: list[Source]
    probability: Array
    weights: Array
    tested: Array

    def __repr__(self) -> str:
        return f"Sources({self.sources})"


def describe_sources(candidates: Candidates, located: list[Located], level: float) -> Sources:
    sources = [_source(candidates, each, level) for each in located]
    in_none, weights = np.ones(len(candidates.cells.of_voxel)), _expand(candidates, np.float32(0))
    for source, (posterior, _, _) in zip(sources, located, strict=True):
        inside = maps.painted(candidates, posterior, posterior.probability, smooth=True)
        in_none *= 1 - inside.clip(0, 1)
        weights += source.slope * source.shares
    probability = _expand(candidates, (1 - in_none).astype(np.float32))
    return Sources(sources, probability, weights, candidates.tested)


def _source(candidates: Candidates, located: Located, level: float) -> Source:
    posterior = located.posterior.for_prediction(candidates)
    grid, sizes = candidates.grid, candidates.cells.voxel_sizes
    credible, chances = maps.credible_set(candidates, posterior, level)
    region = maps.best_region(candidates, posterior)
    credible_set = _expand(candidates, credible)
    labels, _ = candidates.neighbourhood.label(credible_set)
    held = np.bincount(labels[credible_set], chances[credible])
    return Source(
        p=located.p,
        credible_set=credible_set,
        region=_expand(candidates, region),
        structures=pd.Series(
            posterior.probability[: posterior.structures],
            list(candidates.structures),
            float,
            "probability",
        ),
        volume_cc=float(sizes[region].sum(dtype=float)) * grid.voxel_cc,
        credible_cc=float(sizes[credible].sum(dtype=float)) * grid.voxel_cc,
        centre_mm=_middle_mm(candidates, region, chances),
        places=max(int(np.count_nonzero(held >= _LEAST_PLACE)), 1),
        touches_edge=_touches_edge(candidates, credible_set),
        slope=posterior.slope,
        shares=_expand(candidates, maps.voxel_shares(candidates, posterior).astype(np.float32)),
    )


def _expand(candidates: Candidates, values: Array | np.float32) -> Array:
    full = np.zeros(candidates.tested.shape, values.dtype)
    full[candidates.tested] = values
    return full


def _middle_mm(candidates: Candidates, region: Array, chances: Array) -> Array:
    """Of the region's most probable part, the voxel nearest its centroid."""
    mask = _expand(candidates, region)
    labels = candidates.neighbourhood.label(mask)[0]
    part = labels == np.bincount(labels[mask], chances[region] + 1e-30).argmax()
    grid = candidates.grid
    voxels = np.argwhere(part.reshape(grid.shape))
    offsets = voxels - voxels.mean(axis=0)
    for axis in np.flatnonzero(candidates.neighbourhood.periodic):  # The part may span the seam.
        turns = np.exp(2j * np.pi * voxels[:, axis] / grid.shape[axis])
        offsets[:, axis] = np.angle(turns * turns.sum().conj()) * grid.shape[axis] / (2 * np.pi)
    return grid.to_world(voxels[np.square(offsets @ grid.affine[:3, :3].T).sum(axis=1).argmin()])


def _touches_edge(candidates: Candidates, voxels: Array) -> bool:
    tested, around = candidates.tested, candidates.neighbourhood
    for axis, length in enumerate(tested.shape):
        if length == 1:
            continue
        for end, step in enumerate((1, -1)):
            beside = np.roll(tested, step, axis)
            if not (around.periodic and around.periodic[axis]):
                np.moveaxis(beside, axis, 0)[-end] = axis == 0 and around.poles[end]
            if (voxels & ~beside).any():
                return True
    return False
