"""The largest statistic of each permutation, and how often each voxel's own is reached."""

from collections.abc import Iterator
from threading import Lock

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.parallel import thread_map
from dosevox.core.progress import track
from dosevox.core.spares import Spares
from dosevox.inference.kernels.cubes import TILE, tiles_of
from dosevox.inference.kernels.enhancer import Enhancer
from dosevox.inference.kernels.max_t import Screen
from dosevox.inference.kernels.products import Contrasts
from dosevox.inference.methods import PERMUTED_METHODS
from dosevox.inference.observed import Observed
from dosevox.inference.options import InferenceOptions
from dosevox.inference.permutations import Shuffles, contrasts_of
from dosevox.inference.prepared import Prepared

# These keep a task, for which Ctrl-C waits, well under a second, and its scratch small.
_PRODUCTS_PER_TASK = 10_000_000_000
_VOXELS_PER_TASK = 24_000_000
_WEIGHTS_AT_ONCE = 5_000_000
DRAWN_AT_ONCE = 250


def null_maxima(
    prepared: Prepared,
    shuffles: Shuffles,
    options: InferenceOptions,
    start: int = 0,
    stop: int | None = None,
    *,
    n_jobs: int | None = None,
) -> dict[str, Array]:
    """Per method, the maxima of a range of the permutations.

    Their bits depend neither on the range, nor on ``n_jobs``, nor on the other methods.
    """
    numbers = range(shuffles.count)[start:stop]
    if not (options.permuted and numbers):
        return {method: np.empty(0) for method in options.permuted}
    if options.permuted == ["max_t"]:
        return {"max_t": _screened(prepared, shuffles, options, numbers, n_jobs)}
    maps = MapMaxima(prepared, options)
    batches = (
        rows[first : first + maps.batch]
        for piece in pieces(numbers, maps.batch * (2 * DRAWN_AT_ONCE // maps.batch))
        for rows in [shuffles.rows(piece.start, piece.stop)]
        for first in range(0, len(rows), maps.batch)
    )
    done = thread_map(maps.of_rows, batches, n_jobs=n_jobs)
    maxima = np.hstack(list(track(done, "Permuting", total=-(-len(numbers) // maps.batch))))
    return {method: maxima[PERMUTED_METHODS.index(method)] for method in options.permuted}


def exceedances(
    prepared: Prepared,
    shuffles: Shuffles,
    options: InferenceOptions,
    start: int = 0,
    stop: int | None = None,
    *,
    n_jobs: int | None = None,
) -> Array:
    """Per tested voxel: how many of a range of the permutations are at least as extreme there."""
    seen, reached = Observed(prepared, options), np.zeros(prepared.inside.size, np.float32)
    sizes = seen.oriented(seen.t)
    reached[prepared.slots] = sizes - np.maximum(abs(sizes), 1) * np.minimum(
        seen.rounding(sizes), 0.6
    )

    def count(piece: range) -> Array:
        counts = np.empty(len(reached), np.uint8)
        for slots, maps in prepared.strips(_contrasts(shuffles, piece)):
            extreme = seen.oriented(maps[:, : slots.stop - slots.start]) >= reached[slots]
            extreme.view(np.uint8).sum(axis=0, out=counts[slots])
        return counts

    parts = pieces(range(shuffles.count)[start:stop], DRAWN_AT_ONCE)  # Each count fits a byte.
    counts = track(thread_map(count, parts, n_jobs=n_jobs), "Permuting", total=len(parts))
    return sum(counts, np.zeros(len(reached), np.int32))[prepared.slots]


def pieces(numbers: range, size: int) -> list[range]:
    return [numbers[first : first + size] for first in range(0, len(numbers), size)]


class MapMaxima:
    """Makes whole maps, a batch per pass over the doses, and takes their maxima on any thread."""

    def __init__(self, prepared: Prepared, options: InferenceOptions) -> None:
        self._prepared, self._options, slots = prepared, options, prepared.inside.size
        # A quarter of a large matrix and half of a small one, unless that is too little to matter.
        quarter = prepared.design.patients // 4
        room = max(quarter, min(2 * quarter, 8_000_000 // slots), 1_000_000 // slots)
        self.batch = batch = 6 * max(min(room, _VOXELS_PER_TASK // slots, 96) // 6, 1)
        lattice = prepared.lattice
        self._spares = Spares(lambda: (prepared.new_maps(batch), Enhancer(lattice, options)))
        self._observed_peak = Observed(prepared, options).oriented(prepared.t_values).max()

    def of_rows(self, rows: Array) -> Array:
        """A row per permuted method, for up to a batch of permutations."""
        with self._spares.borrowed() as (maps, enhancer):
            self._prepared.fill_maps(contrasts_of(self._prepared.design, rows), maps)
            return self._maxima(maps[: len(rows)], enhancer)

    def observed(self) -> Array:
        """Per permuted method, the maximum of the map that was not permuted."""
        with self._spares.borrowed() as (maps, enhancer):
            maps[0] = np.nan
            maps[0, self._prepared.slots] = self._prepared.t_values
            return self._maxima(maps[:1], enhancer)[:, 0]

    def _maxima(self, maps: Array, enhancer: Enhancer) -> Array:
        options, (peaks, bounds) = self._options, enhancer.bounds(maps)
        maxima = np.zeros((len(PERMUTED_METHODS), len(maps)))
        maxima[0] = peaks.max(axis=(1, 2))
        if "tfce" in options.methods:
            # A permutation that gives the observed map again must tie with it to the last digits.
            alike = np.isclose(maxima[0], self._observed_peak, rtol=1e-4)
            for b, exact in enumerate(alike):
                maxima[1, b] = enhancer.largest_tfce(maps[b], peaks[b], bounds[b], exact=exact)
        if not {"cluster_extent", "cluster_mass"}.isdisjoint(options.methods):
            floor = options.cluster_floor(self._prepared.design.freedom)
            maxima[2:] = np.transpose([enhancer.largest_cluster(each, floor) for each in maps])
        return maxima


def _contrasts(shuffles: Shuffles, numbers: range) -> Contrasts:
    """Made in pieces, since the work takes several times the room of the result."""
    parts = pieces(numbers, 2 * DRAWN_AT_ONCE)
    made = [contrasts_of(shuffles.design, shuffles.rows(part.start, part.stop)) for part in parts]
    return made[0]._replace(
        weights=np.vstack([each.weights for each in made]),
        members=np.vstack([each.members for each in made]),
    )


def _screened(
    prepared: Prepared,
    shuffles: Shuffles,
    options: InferenceOptions,
    numbers: range,
    n_jobs: int | None,
) -> Array:
    """Max-T alone. Threads share out the voxels, so each voxel is bounded only once per round."""
    patients, voxels = prepared.design.patients, tiles_of(prepared.space.box)
    tiles, freedom = (
        prepared.columns.astype(np.uint32)[voxels],
        prepared.freedom[voxels].max(axis=1),
    )
    rounds = pieces(numbers, min(_WEIGHTS_AT_ONCE // patients, 10_000))
    step = min(max(_PRODUCTS_PER_TASK // (TILE * patients * len(rounds[0])), 1), 16)
    # The leading tiles go one by one, so that all threads soon have high maxima to compare with.
    parts = np.split(
        np.arange(len(tiles)), [*range(1, len(tiles))[:1], *range(2, len(tiles), step)]
    )
    best, lock = np.full(len(numbers), -np.inf, np.float32), Lock()

    def each_round(piece: range) -> Iterator[None]:
        screen = Screen(prepared.source, _contrasts(shuffles, piece), options.signs)
        so_far = best[piece.start - numbers.start :][: len(piece)]

        def work(part: Array) -> None:
            # However stale the maxima that it reads, they only decide what is skipped.
            found = screen.raise_maxima(tiles[part], freedom[part], so_far)
            with lock:
                np.maximum(so_far, found, out=so_far)

        return thread_map(work, parts, n_jobs=n_jobs)

    steps = (step for piece in rounds for step in each_round(piece))
    list(track(steps, "Permuting", total=len(rounds) * len(parts)))
    return best.astype(np.float64)
