"""Exact TFCE and cluster statistics: of every voxel of one map, or the largest of each of many."""

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.inference.kernels.basins import (
    CHUNK,
    LINKS_PER_CHUNK,
    Graph,
    join_basins,
    list_voxels,
    trace,
)
from dosevox.inference.kernels.cluster_scores import Clusters, flood, measure, merge_basins
from dosevox.inference.kernels.lattice import Lattice, build_lattice
from dosevox.inference.kernels.simd import aligned_zeros
from dosevox.inference.kernels.tfce_bounds import LEVELS, place_blob, score_bound
from dosevox.inference.options import InferenceOptions
from dosevox.inference.space import space_of

_NO_ENTRIES = np.empty(0)


def tfce(array: ArrayLike, *, connectivity: int = 6, e: float = 0.5, h: float = 2.0) -> Array:
    """Threshold-free cluster enhancement, integrated exactly.

    A voxel's score is the integral, from 0 to its own height, of extent^e * height^h, where the
    extent counts the voxels of its cluster at that height.

    Parameters
    ----------
    array
        A map of up to three axes. NaN belongs to no cluster, and stays NaN.
    connectivity
        6, 18 or 26 neighbours.
    e, h
        The exponents of extent and height.

    Returns
    -------
    numpy.ndarray
        The scores. Positive and negative values are enhanced apart, and keep their sign.

    Examples
    --------
    >>> dv.tfce(t_map, connectivity=26)
    """
    options = InferenceOptions(connectivity=connectivity, tfce_e=e, tfce_h=h)
    try:
        values = np.asarray(array, np.float32)
    except (TypeError, ValueError) as error:
        raise DosevoxError(f"The map must be an array of numbers ({error}).") from error
    if np.isinf(values).any():
        raise DosevoxError("The map holds infinite values.", fix="Set them to NaN.")
    known = ~np.isnan(values)
    if not known.any():
        return values.astype(np.float64)
    space = space_of(known)
    lattice = build_lattice(space.box, np.arange(space.voxels), connectivity)
    return space.expand(Enhancer(lattice, options).tfce_scores(values[known]))


class Enhancer:
    """One thread's scratch arrays, and what can be computed of the map that lies in them."""

    def __init__(self, lattice: Lattice, options: InferenceOptions) -> None:
        self._lattice, self._signs = lattice, options.signs
        self._power = options.tfce_h + 1.0
        voxels, chunks = len(lattice.places), lattice.size // CHUNK
        self._extents = np.arange(voxels + 1.0) ** options.tfce_e
        self._box = aligned_zeros(lattice.size)
        self._counts = np.empty((len(lattice.blobs), 2 * LEVELS), np.uint32)
        self._voxels = np.empty((voxels, 2), np.uint32)
        self._trunk = np.empty(voxels + CHUNK, np.float32)
        segments = min(voxels, len(lattice.chunks) * CHUNK // 2)  # No two start side by side.
        self._graph = Graph(
            np.empty(chunks, np.uint32),
            np.empty(chunks, np.uint16),
            np.empty(segments, np.float32),
            np.empty(segments, np.uint32),
            np.empty(segments, np.uint32),
            *_room_for_links(voxels // 4 + LINKS_PER_CHUNK),
        )
        self._clusters = _room_for_basins(1)

    def place(self, values: Array) -> float:
        """Take in a map in the order of its slots, and give its largest signed value.

        The map needs a chunk of room beyond its last slot.
        """
        extremes = [
            place_blob(values, blob.runs, self._box, self._trunk, counts)
            for blob, counts in zip(self._lattice.blobs, self._counts, strict=True)
        ]
        return max(sign * value for pair in extremes for value in pair for sign in self._signs)

    def largest_tfce(self) -> float:
        """The largest score of the placed map.

        Taking each blob and sign as one cluster bounds its scores, and most are skipped for that.
        """
        parts = [
            (score_bound(counts, sign, self._extents, self._power), sign, blob.chunks)
            for blob, counts in zip(self._lattice.blobs, self._counts, strict=True)
            for sign in self._signs
        ]
        best = 0.0
        for bound, sign, chunks in sorted(parts, key=lambda part: -part[0]):
            if bound <= best:
                break
            basins, merged, trunk = self._merge(chunks, sign)
            voxels, trunk_heights = self._list(chunks, sign, 0.0)
            _sort(voxels)
            trunk_heights.view(np.uint32).sort()
            best = max(best, self._flood(basins, merged, voxels, trunk, trunk_heights, _NO_ENTRIES))
        return best / self._power

    def largest_cluster(self, floor: float) -> tuple[float, float]:
        """The largest extent and the largest mass among the placed map's clusters."""
        extent = mass = 0.0
        for sign in self._signs:
            basins = self._measure(sign, floor)[0]
            extent = self._clusters.sizes[:basins].max(initial=extent)
            mass = self._clusters.sums[:basins].max(initial=mass)
        return extent, mass

    def tfce_scores(self, values: Array) -> Array:
        """The signed score of each voxel, of values in the voxels' order."""
        self._box[self._lattice.places] = values
        scores = np.zeros(len(values))
        for sign in (1.0, -1.0):
            basins, merged, trunk = self._merge(self._lattice.chunks, sign)
            self._clusters.caps[:basins] = 0  # Every voxel needs an entry, so none is the trunk's.
            voxels, no_heights = self._list(self._lattice.chunks, sign, 0.0)
            order = np.argsort(voxels.view(np.uint64)[:, 0])
            voxels, entries = voxels[order], np.empty(len(order))
            self._flood(basins, merged, voxels, trunk, no_heights, entries)
            found = np.maximum(self._clusters.scores[voxels[:, 0]] - entries, 0) / self._power
            scores[np.flatnonzero(sign * values > 0)[order]] = sign * found
        return scores

    def cluster_scores(self, values: Array, floor: float) -> tuple[Array, Array]:
        """The signed extent and mass of each voxel's cluster, or 0 outside all clusters."""
        self._box[self._lattice.places] = values
        extents, masses = np.zeros((2, len(values)))
        for sign in (1.0, -1.0):
            clusters, inside = self._measure(sign, floor)[1], sign * values > np.float32(floor)
            extents[inside] = sign * self._clusters.sizes[clusters]
            masses[inside] = sign * self._clusters.sums[clusters]
        return extents, masses

    def _reduce(self, chunks: Array, sign: float, floor: float) -> tuple[int, int, int]:
        """Fill the graph, and give its numbers of segments, basins and links."""
        cut = np.float32(sign), np.float32(floor)
        while True:
            segments, links = trace(self._box, chunks, self._lattice.steps, *cut, self._graph)
            if links >= 0:
                break
            self._graph = Graph(*self._graph[:-2], *_room_for_links(2 * len(self._graph.links)))
        basins, links = join_basins(self._graph, segments, links)
        if basins > len(self._clusters.sizes):
            self._clusters = _room_for_basins(2 * basins)
        return segments, basins, links

    def _list(self, chunks: Array, sign: float, floor: float) -> tuple[Array, Array]:
        cut, lists = (np.float32(sign), np.float32(floor)), (self._voxels, self._trunk)
        counts = list_voxels(self._box, chunks, *cut, self._graph, self._clusters.caps, *lists)
        return self._voxels[: counts[0]], self._trunk[: counts[1]]

    def _merge(self, chunks: Array, sign: float) -> tuple[int, int, int]:
        """Give the numbers of basins and of merges, and the trunk's basin."""
        segments, basins, links = self._reduce(chunks, sign, 0.0)
        _sort(self._graph.links[:links])
        return basins, *merge_basins(self._graph, segments, basins, links, self._clusters)

    def _flood(
        self, basins: int, merged: int, voxels: Array, trunk: int, heights: Array, entries: Array
    ) -> float:
        parents, terms = self._graph.parents[:basins], (self._extents, self._power)
        return flood(parents, self._clusters, merged, voxels, trunk, heights, *terms, entries)

    def _measure(self, sign: float, floor: float) -> tuple[int, Array]:
        """Give the number of basins, and the cluster of each voxel above the floor."""
        _, basins, links = self._reduce(self._lattice.chunks, sign, floor)
        self._clusters.caps[:basins] = 0
        voxels = self._list(self._lattice.chunks, sign, floor)[0]
        measure(self._graph, basins, links, voxels, np.float32(floor), self._clusters)
        return basins, voxels[:, 0]


def _sort(pairs: Array) -> None:
    """Sort rows by their second value, a positive float, with NumPy's vectorised sort."""
    pairs.view(np.uint64).reshape(-1).sort()


def _room_for_links(count: int) -> tuple[Array, Array]:
    return np.empty((count, 2), np.uint32), np.empty((count, 2), np.float32)


def _room_for_basins(count: int) -> Clusters:
    (sums, scores), (caps, levels) = np.zeros((2, count)), np.zeros((2, count), np.float32)
    sizes, merges = np.zeros(count, np.uint32), np.zeros((count, 2), np.uint32)
    return Clusters(sizes, sums, scores, caps, merges, levels)
