"""From a posterior to values per tested voxel: the credible set, the region and the weights."""

from dataclasses import replace

import numpy as np

from dosevox.core.arrays import Array
from dosevox.inference.sources.candidates import Candidates
from dosevox.inference.sources.cells import Cells, Ellipsoids
from dosevox.inference.sources.posterior import Posterior

# Tissue may respond to its hottest part, or above a threshold, and not to its mean dose. Its centre
# then lies beside that of the best candidate. So this share of the probability strays, by a
# Gaussian of this many of the source's radii.
STRAY_SHARE, STRAY_RADII = 0.45, 0.5
_NEGLIGIBLE = 1e-7  # Of a draw's probability.


def painted(candidates: Candidates, posterior: Posterior, values: Array, *, smooth: bool) -> Array:
    """Per voxel, the total of the values of the candidates that hold it."""
    cells, count = candidates.cells, posterior.structures
    felt = np.flatnonzero(values[count:] > _NEGLIGIBLE * values.sum())
    of_cells = cells.paint(posterior.ellipsoids.take(felt), values[count:][felt])[:, 0].clip(0)
    totals = cells.at_voxels(of_cells) if smooth else of_cells[cells.of_voxel]
    for numbers, value in zip(candidates.structures.values(), values, strict=False):
        totals[numbers] += value * (value > _NEGLIGIBLE * values.sum())
    return totals


def voxel_shares(candidates: Candidates, posterior: Posterior) -> Array:
    """Each voxel's share in the source's dose."""
    density = painted(candidates, posterior, posterior.shares / posterior.sizes, smooth=False)
    shares = density * candidates.cells.voxel_sizes
    return shares / shares.sum()


def settled(posterior: Posterior) -> Posterior:
    """Without the structures, unless the source is more likely one of them than not.

    A structure that merely lies near the source would draw its region and its centre to itself.
    """
    probability = posterior.probability.copy()
    if probability[: posterior.structures].sum() <= 0.5:
        probability[: posterior.structures] = 0
    return replace(posterior, probability=probability / probability.sum())


def best_region(candidates: Candidates, posterior: Posterior) -> Array:
    """The voxels whose expected Dice with the source is greatest."""
    typical = _median(posterior.sizes, posterior.probability)
    # What a voxel adds to the expected Dice of a region of the typical size.
    gains = painted(
        candidates, posterior, posterior.probability / (posterior.sizes + typical), smooth=True
    )
    order = _falling(gains)
    sizes = candidates.cells.voxel_sizes[order]
    dice = np.cumsum(gains[order] * sizes) / (np.cumsum(sizes, dtype=float) + typical)
    return gains >= gains[order[dice.argmax()]]


def centre_density(candidates: Candidates, posterior: Posterior) -> Array:
    """Per unit of size, the probability that the source's centre lies in a voxel."""
    cells, count = candidates.cells, posterior.structures
    density = np.zeros(len(cells.of_voxel))
    if (total := (local := posterior.probability[count:]).sum()) > 0:
        radius_mm = cells.radius_mm(_median(posterior.sizes[count:], local))
        density = cells.at_voxels(_blurred(cells, posterior.ellipsoids, local / total, radius_mm))
        density *= total / (density * cells.voxel_sizes).sum()
    # A structure acts as a whole, so its probability is spread over all of it.
    per_size = posterior.probability[:count] / posterior.sizes[:count]
    for numbers, value in zip(candidates.structures.values(), per_size, strict=True):
        density[numbers] += value
    return density


def _blurred(cells: Cells, drawn: Ellipsoids, probability: Array, radius_mm: float) -> Array:
    exact = np.bincount(drawn.centres, probability, len(cells)) / cells.sizes
    strayed = cells.smooth(exact, STRAY_RADII * radius_mm)
    strayed /= (strayed * cells.sizes).sum()
    # Each draw stands for the room around it, which is more where draws are few.
    room = np.square(probability).sum() / (strayed * strayed * cells.sizes).sum()
    near = cells.smooth(exact, cells.radius_mm(room))
    return (1 - STRAY_SHARE) * near / (near * cells.sizes).sum() + STRAY_SHARE * strayed


def credible_set(candidates: Candidates, density: Array, level: float) -> Array:
    """The smallest set of voxels that holds this much of the probability."""
    order = _falling(density)
    held = np.cumsum(density[order] * candidates.cells.voxel_sizes[order])
    last = min(int(np.searchsorted(held, level)), len(order) - 1)
    return density >= density[order[last]]


def _median(values: Array, weights: Array) -> float:
    order = np.argsort(values)
    return float(values[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]])


def _falling(values: Array) -> Array:
    """The numbers of the values that matter, from the greatest down."""
    felt = np.flatnonzero(values > _NEGLIGIBLE * values.max())
    return felt[np.argsort(-values[felt])]
