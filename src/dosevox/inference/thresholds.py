"""The regions of a test without its p-values, for searches that are repeated many times.

A region depends only on the few largest null maxima. A permutation whose bound lies below them is
dropped unfinished, and a method stops once so many exceed its observed maximum that it can find
nothing. Neither changes a region.
"""

from dataclasses import replace

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.parallel import thread_map, worker_count
from dosevox.inference.kernels.tfce_bounds import add_powers, no_powers, score_bounds
from dosevox.inference.methods import PERMUTED_METHODS
from dosevox.inference.null import DRAWN_AT_ONCE, MapMaxima, null_maxima, pieces
from dosevox.inference.options import InferenceOptions
from dosevox.inference.permutations import Shuffles, contrasts_of
from dosevox.inference.prepared import Prepared
from dosevox.inference.result import sought_regions

_BOUNDED = ("max_t", "tfce")


def significant_regions(
    prepared: Prepared, shuffles: Shuffles, options: InferenceOptions, *, n_jobs: int | None = None
) -> dict[str, Array]:
    """Per method, the whole test's ``region``, or its ``region_less`` if only that is sought."""
    null, hopeless = {}, set()
    if "tfce" in options.permuted and set(options.permuted) <= set(_BOUNDED):
        tails = _Tails(prepared, shuffles, options, n_jobs)
        null = tails.find()
        hopeless = set(options.permuted) - set(null)
    regions = {method: np.zeros_like(prepared.tested) for method in options.methods}
    if left := [method for method in options.methods if method not in hopeless]:
        if others := [method for method in left if method not in null]:
            null |= null_maxima(prepared, shuffles, replace(options, methods=others), n_jobs=n_jobs)
        regions |= sought_regions(prepared, shuffles, replace(options, methods=left), null, n_jobs)
    return regions


class _Tails:
    """The null maxima of max-T, and those of TFCE or bounds on them."""

    def __init__(
        self, prepared: Prepared, shuffles: Shuffles, options: InferenceOptions, n_jobs: int | None
    ) -> None:
        self._prepared, self._shuffles, self._options = prepared, shuffles, options
        self._threads, self._maps = worker_count(n_jobs), MapMaxima(prepared, options)
        self._observed = dict(zip(PERMUTED_METHODS, self._maps.observed(), strict=True))
        self._allowed = shuffles.most_exceeding(options.alpha)
        self._null = {method: np.full(shuffles.count, -np.inf) for method in _BOUNDED}
        self._exact = np.zeros(shuffles.count, bool)  # Whether TFCE's is more than a bound.

    def find(self) -> dict[str, Array]:
        """For the methods that may have a region, maxima that give the same one."""
        numbers = range(self._shuffles.count)
        hopeful = self._options.permuted
        # Most searches that find nothing end after the first piece.
        first, rest = numbers[:DRAWN_AT_ONCE], numbers[DRAWN_AT_ONCE:]
        for piece in (first, *pieces(rest, 3 * DRAWN_AT_ONCE * self._threads)):
            parts = pieces(piece, -(-len(piece) // self._threads))
            list(thread_map(self._bound, parts, n_jobs=self._threads))
            may_reach = np.count_nonzero(self._null["tfce"] >= self._observed["tfce"])
            if "tfce" in hopeful and may_reach > self._allowed:
                self._refine(self._observed["tfce"])
            if not (hopeful := [method for method in hopeful if self._may_find(method)]):
                return {}
        if "tfce" in hopeful:
            self._refine(-np.inf)
        return {method: self._null[method] for method in hopeful}

    def _may_find(self, method: str) -> bool:
        known = self._null[method][self._exact if method == "tfce" else slice(None)]
        return int(np.count_nonzero(known >= self._observed[method])) <= self._allowed

    def _bound(self, numbers: range) -> None:
        prepared, options, powers = self._prepared, self._options, no_powers(len(numbers))
        rows = self._shuffles.rows(numbers.start, numbers.stop)
        for slots, maps in prepared.strips(contrasts_of(prepared.design, rows)):
            add_powers(maps, np.array([[0, 0, slots.stop - slots.start]]), powers)
        powers = powers[:, [int(sign < 0) for sign in options.signs]]
        bounds = score_bounds(powers, options.tfce_e, options.tfce_h, prepared.lattice.largest_size)
        self._null["max_t"][numbers.start : numbers.stop] = powers[..., 0].max(axis=1)
        self._null["tfce"][numbers.start : numbers.stop] = bounds.max(axis=1)

    def _refine(self, least: float) -> None:
        """Replace the highest bounds by maxima, until none that is left can matter.

        That is once they lie below ``least``, or below the maximum that is the threshold.
        """
        null, exact, batch = self._null["tfce"], self._exact, self._maps.batch
        while True:
            known = np.sort(null[exact & (null >= least)])
            lacking = self._allowed + 1 - len(known)
            if lacking <= 0 and least > -np.inf:
                return
            bar = least if lacking > 0 else known[-lacking]
            if not len(waiting := np.flatnonzero(~exact & (null >= bar))):
                return
            # A few more than are lacking, since each round costs a pass over the doses.
            chosen = waiting[np.argsort(-null[waiting])][: max(lacking, 0) + batch // 2]
            chosen.sort()
            parts = np.array_split(
                chosen, min(max(-(-len(chosen) // batch), self._threads), len(chosen))
            )
            found = thread_map(self._maxima, parts, n_jobs=self._threads)
            null[chosen], exact[chosen] = np.concatenate(list(found)), True

    def _maxima(self, numbers: Array) -> Array:
        return self._maps.of_rows(self._shuffles.picked(numbers))[PERMUTED_METHODS.index("tfce")]
