"""The posterior of one source over all candidates, by importance sampling."""

from dataclasses import dataclass, replace

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.parallel import thread_map
from dosevox.inference.design import Design
from dosevox.inference.sources.candidates import Candidates
from dosevox.inference.sources.cells import Ellipsoids
from dosevox.inference.sources.evidence import Evidence, Judge, judge_for
from dosevox.inference.sources.shapes import typical_radius_mm

# The prior odds of a lone structure against all ellipsoids. Each of n has 1 / sqrt(n) of this, so
# five hold about a third of the prior, and twenty about half.
STRUCTURE_ODDS = 0.25
# No source is exactly a candidate, and that misfit does not average out over patients as chance
# does. So the likelihood is raised to 1 / (1 + log Bayes factor / _SHARPEST).
_SHARPEST = 500.0
# Where dose varies by less than this share of what is typical, a source would need an implausible
# effect per Gy, and so gets less of the prior.
_FAINT = 0.2
_FIRST_ROUND = 0.3  # The share of the draws that are guided by the balls alone.
_DRAWS_AT_ONCE = 1400


@dataclass(frozen=True, eq=False)
class Posterior:
    """Arrays hold the structures and then the ellipsoids. Slopes are per Gy.

    ``dose`` is, for every patient of the candidates, the weighted mean dose of the source less the
    cohort's. ``shares`` are its weights, and its product with ``slope`` is the expected effect.
    """

    ellipsoids: Ellipsoids
    probability: Array
    slopes: Array
    errors: Array
    sizes: Array
    shares: Array
    slope: float
    dose: Array

    @property
    def structures(self) -> int:
        return len(self.probability) - len(self.ellipsoids.centres)

    def for_prediction(self, candidates: Candidates) -> "Posterior":
        """A structure that is likelier than all else together stands alone as the predictor.

        The posterior's mean leaves weight on tissue that only correlates, and so would reward a
        plan for sparing it. The doubt stays in ``probability``, and in the intervals drawn from it.
        """
        if not self.structures or self.probability[: self.structures].max() <= 0.5:
            return self
        best = int(self.probability[: self.structures].argmax())
        shares = (np.arange(len(self.shares)) == best).astype(self.shares.dtype)
        dose = candidates.screen[best].astype(np.float64)
        return replace(self, shares=shares, slope=float(self.slopes[best]), dose=dose)


def sample_posterior(
    candidates: Candidates,
    design: Design,
    rows: Array,
    signs: tuple[float, ...],
    draws: int,
    rng: np.random.Generator,
    n_jobs: int | None = 1,
) -> Posterior:
    """Weigh every structure, and ellipsoids drawn where the evidence so far points."""
    cells, count = candidates.cells, len(candidates.structures)
    screen = candidates.screen[:, rows]
    rough = Judge(design, signs).roughly(screen).log_factor
    judge = judge_for(design, signs, screen[rough.argmax()])
    whole_sizes = [cells.voxel_sizes[numbers].sum() for numbers in candidates.structures.values()]
    doses, sizes = [candidates.screen[:count]], [np.array(whole_sizes, float)]
    weighed = [judge.exactly(screen[:count])]
    strongest = max(judge.exactly(screen[[rough.argmax()]]).log_factor[0], 0)
    power = 1 / (1 + strongest / _SHARPEST)

    def weigh(ellipsoids: Ellipsoids) -> tuple[Array, Array, Evidence]:
        dose, size = candidates.doses(ellipsoids)
        return dose, size, judge.exactly(dose[:, rows])

    prior = cells.sizes / cells.sizes.sum()
    guide = np.exp(0.7 * power * (rough - rough.max()))[candidates.nearest].mean(axis=0)
    offered = np.zeros(len(cells))  # How many draws each cell could expect in all rounds.
    centres, shapes = np.empty((2, 0), np.intp)
    for wanted in (round(draws * _FIRST_ROUND), draws - round(draws * _FIRST_ROUND)):
        chance = 0.97 * (prior * guide) / (prior * guide).sum() + 0.03 * prior
        drawn = systematic_draws(chance, wanted, rng)
        picked = rng.integers(len(candidates.forms), size=wanted)
        new, firsts = Ellipsoids(drawn, candidates.forms[picked]), range(0, wanted, _DRAWS_AT_ONCE)
        batches = [new.take(slice(first, first + _DRAWS_AT_ONCE)) for first in firsts]
        for dose, size, found in thread_map(weigh, batches, n_jobs=n_jobs if batches[1:] else 1):
            doses.append(dose)
            sizes.append(size)
            weighed.append(found)
        offered += wanted * chance
        centres, shapes = np.append(centres, new.centres), np.append(shapes, picked)
        evidence = Evidence(*map(np.concatenate, zip(*weighed, strict=True)))
        weights = _plausibility(evidence, candidates) * np.exp(
            power * (evidence.log_factor - evidence.log_factor.max())
        )
        weights[count:] *= prior[centres] / offered[centres]
        # The credible set's edge lies in the tails, so the next round is spread wider.
        density = np.bincount(centres, weights[count:], len(cells)) / prior
        guide = cells.smooth(density, typical_radius_mm(candidates.cells) / 3) ** 0.6 + 1e-300

    weights[:count] *= STRUCTURE_ODDS / np.sqrt(max(count, 1))
    probability = weights / weights.sum()
    effects = probability * evidence.slope
    # One direction only, so that the source's dose is a mean, in Gy.
    effects *= effects * (probability @ np.sign(evidence.slope)) > 0
    shares = effects / effects.sum()
    parts = np.split(shares.astype(np.float32), np.cumsum([len(dose) for dose in doses])[:-1])
    mean = np.sum([part @ dose for part, dose in zip(parts, doses, strict=True)], axis=0)
    return Posterior(
        Ellipsoids(centres, candidates.forms[shapes]),
        probability,
        evidence.slope,
        evidence.error,
        np.concatenate(sizes),
        shares,
        float(effects.sum()),
        mean.astype(np.float64),
    )


def systematic_draws(chances: Array, count: int, rng: np.random.Generator) -> Array:
    """Numbers in rising order, each as often as its chance says, give or take one."""
    totals = np.cumsum(chances)
    points = (np.arange(count) + rng.random()) / count * totals[-1]
    return np.minimum(np.searchsorted(totals, points, side="right"), len(chances) - 1)


def _plausibility(evidence: Evidence, candidates: Candidates) -> Array:
    variance = np.square(evidence.spread, dtype=np.float64)
    return variance / (variance + (_FAINT * candidates.typical_spread) ** 2)
