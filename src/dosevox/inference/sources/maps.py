"""From a posterior to values per tested voxel: the credible set, the region and the weights."""

from itertools import combinations

import numpy as np

from dosevox.core.arrays import Array
from dosevox.inference.sources.candidates import Candidates
from dosevox.inference.sources.posterior import Posterior
from dosevox.inference.sources.shapes import typical_radius_mm

# Tissue need not respond to its mean dose, nor be an ellipsoid, so its centre may lie beside the
# best candidate's. The probability is shared among three accounts: near that centre; towards less
# dose, as when the hottest part decides; and anywhere in the candidate. Lengths are in its radii.
_NEAR, _COOLER, _ANYWHERE = 0.57, 0.3, 0.13
_BLUR_RADII, _COOLER_RADII = 0.35, 0.55
# If a few draws hold all the probability, it is because the evidence is sharp. They count as this
# many, or the set would grow with the evidence.
_FEWEST_DRAWS = 8
_RULED_OUT = 0.01  # Ellipsoids with less probability than this add nothing to a credible set.
_ADJOINING = 0.08  # The cosine of two blurred sources. Balls that just touch have 0.11.
_CONTENDS = 0.25  # The probability from which a structure shapes the region.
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


def any_adjoin(candidates: Candidates, posteriors: list[Posterior]) -> bool:
    """Whether two touch or overlap, as the parts of one source that is no ellipsoid do."""
    cells, shapes = candidates.cells, []
    for each in posteriors:
        inside = painted(candidates, each, each.probability / each.sizes, smooth=False)
        radius_mm = min(
            cells.radius_mm(_median(each.sizes, each.probability)), typical_radius_mm(cells)
        )
        shape = cells.smooth(np.bincount(cells.of_voxel, inside), radius_mm / 2)
        shapes.append(shape / np.linalg.norm(shape))
    return any(first @ second > _ADJOINING for first, second in combinations(shapes, 2))


def best_region(candidates: Candidates, posterior: Posterior) -> Array:
    """The voxels whose expected Dice with the source is greatest."""
    probability = posterior.probability.copy()
    # A structure that merely lies near the source would draw the region to itself.
    if probability[: posterior.structures].max(initial=0) < _CONTENDS:
        probability[: posterior.structures] = 0
    typical = _median(posterior.sizes, probability)
    # What a voxel adds to the expected Dice of a region of the typical size.
    gains = painted(candidates, posterior, probability / (posterior.sizes + typical), smooth=True)
    order = _falling(gains)
    sizes = candidates.cells.voxel_sizes[order]
    dice = np.cumsum(gains[order] * sizes) / (np.cumsum(sizes, dtype=float) + typical)
    return gains >= gains[order[dice.argmax()]]


def credible_set(candidates: Candidates, posterior: Posterior, level: float) -> tuple[Array, Array]:
    """The voxels that hold the source's centre with this probability, and each voxel's chance.

    It is the smallest such set for an ellipsoid, and takes in any structure that the source more
    likely is than not. So it holds whichever of the two is true.
    """
    cells, count = candidates.cells, posterior.structures
    in_structure, chances = np.zeros((2, len(cells.of_voxel)))
    wholes = zip(
        candidates.structures.values(), posterior.probability, posterior.sizes, strict=False
    )
    for numbers, probability, size in wholes:
        in_structure[numbers] += probability
        chances[numbers] += probability / size
    inside = in_structure > 0.5
    if (local := posterior.probability[count:].sum()) >= _RULED_OUT or not inside.any():
        density = cells.at_voxels(_centre_density(candidates, posterior))
        density /= (density * cells.voxel_sizes).sum()
        order = _falling(density)
        held = np.cumsum(density[order] * cells.voxel_sizes[order])
        inside |= density >= density[order[min(int(np.searchsorted(held, level)), len(order) - 1)]]
        chances += local * density
    return inside, chances * cells.voxel_sizes


def _centre_density(candidates: Candidates, posterior: Posterior) -> Array:
    """Per cell and unit of size, given that the source is no structure."""
    cells, drawn, count = candidates.cells, posterior.ellipsoids, posterior.structures
    probability, sizes = posterior.probability[count:] + 1e-300, posterior.sizes[count:]
    probability /= probability.sum()
    radius_mm = cells.radius_mm(_median(sizes, probability))

    def around(centres: Array, sigma_mm: float) -> Array:
        density = cells.smooth(
            np.bincount(centres, probability, len(cells)) / cells.sizes, sigma_mm
        )
        return density / (density * cells.sizes).sum()

    # Each draw stands for the room around it, which is more where draws are few.
    spread = around(drawn.centres, radius_mm / 2)
    share = min(np.square(probability).sum(), 1 / _FEWEST_DRAWS)
    room = share / (spread * spread * cells.sizes).sum()
    sigma_mm = max(_BLUR_RADII * radius_mm, cells.radius_mm(room))
    usual_gy = np.bincount(cells.of_voxel, candidates.means_gy) / np.bincount(cells.of_voxel)
    cooler = cells.downhill(cells.smooth(usual_gy, radius_mm / 3), _COOLER_RADII * radius_mm)
    felt = np.flatnonzero(probability > _NEGLIGIBLE)
    return (
        _NEAR * around(drawn.centres, sigma_mm)
        + _COOLER * around(cooler[drawn.centres], sigma_mm)
        + _ANYWHERE * cells.paint(drawn.take(felt), (probability / sizes)[felt])[:, 0].clip(0)
    )


def _median(values: Array, weights: Array) -> float:
    order = np.argsort(values)
    return float(values[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]])


def _falling(values: Array) -> Array:
    """The numbers of the values that matter, from the greatest down."""
    felt = np.flatnonzero(values > _NEGLIGIBLE * values.max())
    return felt[np.argsort(-values[felt])]
