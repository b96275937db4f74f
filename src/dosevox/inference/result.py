"""From the observed map and the null maxima to p-values and regions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dosevox.clinical.kinds import Kind
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.inference.methods import METHODS
from dosevox.inference.neighbourhood import Neighbourhood
from dosevox.inference.null import exceedances
from dosevox.inference.observed import Observed
from dosevox.inference.options import InferenceOptions
from dosevox.inference.permutations import Shuffles
from dosevox.inference.prepared import Prepared
from dosevox.inference.safeguards import Safeguards
from dosevox.io.summary import MethodSummary

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class MethodResult:
    """What one method found. Maps have the mask's shape, with NaN where nothing was tested.

    Attributes
    ----------
    score : numpy.ndarray
        The signed statistic: t, the TFCE score, or the extent or mass of the voxel's cluster.
    p : numpy.ndarray
        Corrected for all voxels, except with the method "uncorrected".
    region, region_less : numpy.ndarray
        The significant voxels with more dose, and with less dose, where the event is more likely
        or the outcome higher.
    global_p : float or None
        The smallest corrected p, which tests whether dose matters anywhere.
    global_p_interval : tuple or None
        Its 95% Monte Carlo interval (Clopper-Pearson).
    observed_max : float
        The largest score in the tested directions.
    threshold : float or None
        The size that a score must exceed to be significant: T* for "max_t".
    null_max : numpy.ndarray or None
        The largest score of each permutation.
    """

    score: Array
    p: Array
    region: Array
    region_less: Array
    observed_max: float
    global_p: float | None = None
    global_p_interval: tuple[float, float] | None = None
    threshold: float | None = None
    null_max: Array | None = None

    def summary(self) -> MethodSummary:
        interval = self.global_p_interval
        return MethodSummary(
            global_p=self.global_p,
            global_p_interval=None if interval is None else list(interval),
            observed_max=self.observed_max,
            threshold=self.threshold,
        )

    def __repr__(self) -> str:
        found = f"{self.region.sum():,} voxels of more dose, {self.region_less.sum():,} of less"
        if self.global_p is None:
            return found
        low, high = self.global_p_interval or (0, 0)
        interval = f" (95% interval {low:.2g} to {high:.2g})" * (low < high)
        return f"global p = {self.global_p:.3g}{interval}; {found}"


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest(Mapping[str, MethodResult]):
    """A voxel-wise test. Index it by a method's name for that method's `MethodResult`.

    Attributes
    ----------
    t : numpy.ndarray
        Student's t, positive for more dose with the event. NaN where nothing was tested.
    tested : numpy.ndarray
        Which voxels were tested.
    coverage : numpy.ndarray
        The share of the patients whose dose is known.
    tested_voxels, constant_voxels, uncovered_voxels : int
        Together they make up the mask.
    permutations : int
    enumerated : bool
        Whether these were all of the distinct permutations, so that each p is exact.
    kind : str
        The kind of outcome, such as "binary".
    options : InferenceOptions
    safeguards : Safeguards
        What was detected in the design, and what was done about it.
    neighbourhood : Neighbourhood
        Which voxels touch.
    """

    t: Array
    tested: Array
    coverage: Array
    tested_voxels: int
    constant_voxels: int
    uncovered_voxels: int
    permutations: int
    enumerated: bool
    kind: Kind
    options: InferenceOptions
    safeguards: Safeguards
    neighbourhood: Neighbourhood
    _methods: Mapping[str, MethodResult]

    def __getitem__(self, method: str) -> MethodResult:
        if method not in self._methods:
            raise _NotRunError(f"Method {method!r} was not run.", fix="Name it in methods.")
        return self._methods[method]

    def __iter__(self) -> Iterator[str]:
        return iter(self._methods)

    def __len__(self) -> int:
        return len(self._methods)

    def null_table(self) -> "pd.DataFrame":
        """The null maxima: a row per permutation, and a column per method that has them."""
        import pandas as pd

        return pd.DataFrame({method: self[method].null_max for method in self.options.permuted})

    def __repr__(self) -> str:
        head = (
            f"{self.kind.capitalize()} outcome, {self.options.alternative}, "
            f"{'all ' * self.enumerated}{self.permutations:,} permutations. "
            f"Tested {self.tested_voxels:,} voxels; left out {self.constant_voxels:,} constant "
            f"and {self.uncovered_voxels:,} uncovered."
        )
        methods = (f"{name}: {found!r}" for name, found in self.items())
        return "\n".join([head, *methods, *self.safeguards.measures(), *self.safeguards.cautions()])


class _NotRunError(DosevoxError, KeyError):
    pass


def conclude(
    prepared: Prepared,
    shuffles: Shuffles,
    options: InferenceOptions,
    null: Mapping[str, Array],
    *,
    n_jobs: int | None = 1,
) -> PermutationTest:
    """Finish a test, given the null maxima of all its permutations.

    The false discovery rate needs each voxel's own p, and so makes the permutations once more.
    """
    seen = Observed(prepared, options)
    methods = {
        name: _against_maxima(seen, name, np.asarray(null[name], float), shuffles)
        if METHODS[name].permuted
        else _false_discoveries(seen, shuffles, n_jobs)
        if METHODS[name].controls
        else _voxel_by_voxel(seen, seen.uncorrected_p)
        for name in options.methods
    }
    return PermutationTest(
        prepared.t,
        prepared.tested,
        prepared.coverage,
        prepared.tested_voxels,
        prepared.constant_voxels,
        prepared.uncovered_voxels,
        shuffles.count,
        shuffles.enumerated,
        prepared.design.kind,
        options,
        prepared.design.safeguards,
        prepared.neighbourhood,
        methods,
    )


def sought_regions(
    prepared: Prepared,
    shuffles: Shuffles,
    options: InferenceOptions,
    null: Mapping[str, Array],
    n_jobs: int | None,
) -> dict[str, Array]:
    """Only the regions of `conclude`, in the sought direction, which spares most of its time."""
    seen, regions = Observed(prepared, options), {}
    for name in options.methods:
        if METHODS[name].permuted:
            ranks = _ranks(seen, name, np.sort(np.asarray(null[name], float)))
            passed = (_p_of_rank(shuffles) <= options.alpha)[ranks]
        elif METHODS[name].controls:
            passed = _false_discovery_p(seen, shuffles, n_jobs) <= options.alpha
        else:
            passed = seen.passes_uncorrected
        regions[name] = np.zeros_like(prepared.tested)
        regions[name][prepared.space.mask] = passed & (max(options.signs) * seen.t > 0)
    return regions


def _p_of_rank(shuffles: Shuffles) -> Array:
    # An enumeration already holds the observed outcome.
    count, own = shuffles.count, 0 if shuffles.enumerated else 1
    return np.maximum(count - np.arange(count + 1) + own, 1) / (count + own)


def _ranks(seen: Observed, name: str, ranked: Array) -> Array:
    """How many of the sorted null maxima lie below each voxel's score."""
    method = METHODS[name]
    sizes = seen.oriented(method.scores(seen))
    ranks = np.zeros(len(sizes), np.intp)
    candidates = sizes > ranked[0]
    least = sizes[candidates].astype(np.float64)
    least -= abs(least) * np.minimum(method.rounding(seen, abs(seen.t[candidates])), 0.6)
    ranks[candidates] = np.searchsorted(ranked, least)
    return ranks


def _against_maxima(seen: Observed, name: str, null: Array, shuffles: Shuffles) -> MethodResult:
    from scipy.special import betaincinv

    method, count = METHODS[name], shuffles.count
    if null.shape != (count,):
        raise ValueError(f"{name} has {null.size} null maxima for {count} permutations")
    scores = method.scores(seen)
    sizes = seen.oriented(scores)
    ranked = np.sort(null)
    p_of_rank, ranks = _p_of_rank(shuffles), _ranks(seen, name, ranked)
    global_p, beaten = float(p_of_rank[ranks.max()]), count - int(ranks.max())
    interval = (global_p, global_p)
    if not shuffles.enumerated:
        interval = (
            float(betaincinv(beaten, count - beaten + 1, 0.025)) if beaten else 0.0,
            float(betaincinv(beaten + 1, count - beaten, 0.975)) if beaten < count else 1.0,
        )
    allowed = shuffles.most_exceeding(seen.options.alpha)
    threshold = float(ranked[count - 1 - allowed]) if allowed >= 0 else None
    maps = _maps(seen, scores, p_of_rank[ranks])
    return MethodResult(*maps, float(sizes.max()), global_p, interval, threshold, null)


def _false_discoveries(seen: Observed, shuffles: Shuffles, n_jobs: int | None) -> MethodResult:
    p = _false_discovery_p(seen, shuffles, n_jobs)
    return _voxel_by_voxel(seen, p, float(p.min()))


def _false_discovery_p(seen: Observed, shuffles: Shuffles, n_jobs: int | None) -> Array:
    """Benjamini and Hochberg's method. With few events, t's own p would be too small."""
    own = 0 if shuffles.enumerated else 1
    reached = exceedances(seen.prepared, shuffles, seen.options, n_jobs=n_jobs)
    counts = np.maximum(reached + own, 1)
    # There are few distinct p-values, so they are tallied and not sorted.
    ranks = np.maximum(np.cumsum(np.bincount(counts)), 1)
    steps = np.arange(len(ranks)) * len(counts) / ((shuffles.count + own) * ranks)
    return np.minimum.accumulate(steps[::-1])[::-1][counts]


def _voxel_by_voxel(seen: Observed, p: Array, global_p: float | None = None) -> MethodResult:
    sizes = seen.oriented(seen.t)
    passed = sizes[p <= seen.options.alpha]
    return MethodResult(
        *_maps(seen, seen.t, p),
        observed_max=float(sizes.max()),
        global_p=global_p,
        threshold=float(passed.min()) if passed.size else None,
    )


def _maps(seen: Observed, scores: Array, p: Array) -> tuple[Array, Array, Array, Array]:
    prepared = seen.prepared
    p_map = prepared.space.expand(p)
    significant = p_map <= seen.options.alpha
    more, less = (
        significant & side & (sign in seen.options.signs)
        for sign, side in ((1, prepared.t > 0), (-1, prepared.t < 0))
    )
    score_map = prepared.t if scores is prepared.t_values else prepared.space.expand(scores)
    return score_map, p_map, more, less
