"""The largest statistic of each permutation."""

from collections.abc import Iterator
from queue import Empty, SimpleQueue
from threading import Lock

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.parallel import thread_map
from dosevox.core.progress import track
from dosevox.inference.kernels.basins import CHUNK
from dosevox.inference.kernels.max_t import raise_maxima
from dosevox.inference.kernels.products import PANEL, Contrasts, t_of
from dosevox.inference.kernels.simd import aligned_zeros
from dosevox.inference.kernels.tfce import Enhancer
from dosevox.inference.methods import PERMUTED_METHODS
from dosevox.inference.options import InferenceOptions
from dosevox.inference.permutations import Shuffles, contrasts_of
from dosevox.inference.prepared import Prepared

# These keep a task, for which Ctrl-C waits, well under a second, and its scratch small.
_PRODUCTS_PER_TASK = 10_000_000_000
_VOXELS_PER_TASK = 24_000_000
_WEIGHTS_AT_ONCE = 5_000_000
_DRAWN_AT_ONCE = 500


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
    if options.permuted == ["max_t"] and not prepared.partial.any():
        return {"max_t": _screened(prepared, shuffles, options, numbers, n_jobs)}
    maxima = _from_maps(prepared, shuffles, options, numbers, n_jobs)
    return {method: maxima[PERMUTED_METHODS.index(method)] for method in options.permuted}


def _pieces(numbers: range, size: int) -> list[range]:
    return [numbers[first : first + size] for first in range(0, len(numbers), size)]


def _contrasts(shuffles: Shuffles, numbers: range) -> Contrasts:
    """Made in pieces, since the work takes several times the room of the result."""
    pieces = _pieces(numbers, _DRAWN_AT_ONCE)
    made = [contrasts_of(shuffles.design, shuffles.rows(p.start, p.stop)) for p in pieces]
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
    design, tiles = prepared.design, prepared.tiles
    rounds = _pieces(numbers, min(_WEIGHTS_AT_ONCE // design.patients, 10_000))
    step = max(_PRODUCTS_PER_TASK // (tiles[0].size * design.patients * len(rounds[0])), 1)
    # The leading tiles go one by one, so that all threads soon have high maxima to compare with.
    parts = np.split(tiles, [*range(1, len(tiles))[:1], *range(2, len(tiles), min(step, 16))])
    best, lock = np.full(len(numbers), -np.inf, np.float32), Lock()

    def each_round(piece: range) -> Iterator[None]:
        contrasts = _contrasts(shuffles, piece)
        so_far = best[piece.start - numbers.start :][: len(piece)]

        def work(part: Array) -> None:
            # However stale the maxima that it reads, they only decide what is skipped.
            found = raise_maxima(prepared.matrix, part, contrasts, options.signs, so_far)
            with lock:
                np.maximum(so_far, found, out=so_far)

        return thread_map(work, parts, n_jobs=n_jobs)

    steps = (step for piece in rounds for step in each_round(piece))
    list(track(steps, "Permuting", total=len(rounds) * len(parts)))
    return t_of(best, design.freedom).astype(np.float64)


def _from_maps(
    prepared: Prepared,
    shuffles: Shuffles,
    options: InferenceOptions,
    numbers: range,
    n_jobs: int | None,
) -> Array:
    """A row per permuted method. One pass over the doses makes the maps of a batch."""
    design, lattice = prepared.design, prepared.lattice(options.connectivity)
    slots = len(prepared.starts) * PANEL
    # A quarter of the matrix, except where that is too little to matter.
    room = max(design.patients // 4, 1_000_000 // slots)
    batch = 6 * max(min(room, _VOXELS_PER_TASK // slots, 96) // 6, 1)
    clustered = not {"cluster_extent", "cluster_mass"}.isdisjoint(options.methods)
    floor = options.cluster_floor(design.freedom) if clustered else 0.0
    idle: SimpleQueue[tuple[Array, Enhancer]] = SimpleQueue()

    def work(rows: Array) -> Array:
        try:
            maps, enhancer = idle.get_nowait()
        except Empty:
            maps, enhancer = aligned_zeros(batch, slots + CHUNK), Enhancer(lattice, options)
        prepared.fill_maps(rows, maps)
        maxima = np.zeros((len(PERMUTED_METHODS), len(rows)))
        for values, found in zip(maps, maxima.T, strict=False):
            found[0] = enhancer.place(values)
            if "tfce" in options.methods:
                found[1] = enhancer.largest_tfce()
            if clustered:
                found[2:] = enhancer.largest_cluster(floor)
        idle.put((maps, enhancer))
        return maxima

    batches = (
        rows[first : first + batch]
        for piece in _pieces(numbers, batch * (_DRAWN_AT_ONCE // batch))
        for rows in [shuffles.rows(piece.start, piece.stop)]
        for first in range(0, len(rows), batch)
    )
    done = thread_map(work, batches, n_jobs=n_jobs)
    return np.hstack(list(track(done, "Permuting", total=-(-len(numbers) // batch))))
