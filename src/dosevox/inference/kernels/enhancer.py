"""TFCE and cluster statistics: of every voxel of one map, or the largest of each of many."""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.inference.kernels.basins import (
    LINKS_PER_WORD,
    WORD,
    Links,
    Segments,
    join_basins,
    link_joints,
    trace,
)
from dosevox.inference.kernels.cluster_scores import (
    flood,
    list_voxels,
    merge_basins,
    room_for_basins,
)
from dosevox.inference.kernels.lattice import Blob, Lattice
from dosevox.inference.kernels.layers import BINS, CHUNK, codes_per_height, fill_layers, place_blob
from dosevox.inference.kernels.simd import aligned_zeros
from dosevox.inference.kernels.tfce_bounds import add_powers, no_powers, score_bounds
from dosevox.inference.options import InferenceOptions

_NOTHING = np.empty(0)
_MOST_ADDED = 200_000  # Voxels per sum in float32, whose rounding the bounds allow for.
_MOST_SORTED = 20_000  # In a blob of more voxels, the trunk's are counted in layers.


class Enhancer:
    """One thread's scratch arrays, and what can be computed with them.

    Maps come in the order of their slots, with NaN in the others and a chunk of room at the end.
    """

    def __init__(self, lattice: Lattice, options: InferenceOptions) -> None:
        self._lattice, self._signs = lattice, options.signs
        self._e, self._h = float(options.tfce_e), float(options.tfce_h)
        voxels, words = len(lattice.places), lattice.size // WORD + 1
        self._box, self._placed = aligned_zeros(words * WORD), lattice.whole
        self._codes = np.empty(voxels + CHUNK, np.int32)
        self._bins, self._layers = np.empty(BINS, np.int64), np.empty((BINS, 2))
        self._firsts, self._recent = np.empty(BINS + 1, np.uint32), np.empty(2048, np.uint32)
        self._keys, self._ordered, self._voxels = np.empty((3, voxels, 2), np.uint32)
        valleys, summits, self._parents, self._basins = np.empty((4, voxels + WORD), np.uint32)
        before, starts = np.empty(words, np.uint32), np.zeros(words, np.int64)
        self._segments = Segments(before, starts, valleys, summits, np.empty(voxels, np.float32))
        self._make_room_for_links(voxels // 3 + LINKS_PER_WORD)
        self._clusters = room_for_basins(1)
        self._owners, self._count = self._basins[:0], 0  # Each segment's basin, and their number.

    def bounds(self, maps: Array) -> tuple[Array, Array]:
        """Per map, blob and tested sign: the largest height, and a bound on the TFCE scores."""
        powers = np.array([no_powers(len(maps)) for _ in self._lattice.blobs])
        for blob, own in zip(self._lattice.blobs, powers, strict=True):
            runs = blob.runs if len(powers) > 1 else self._lattice.span
            for part in np.array_split(runs, blob.voxels // _MOST_ADDED + 1):
                add_powers(maps, part, own)
        powers = powers.swapaxes(0, 1)[:, :, [int(sign < 0) for sign in self._signs]]
        return powers[..., 0], score_bounds(powers, self._e, self._h, self._lattice.largest_size)

    def largest_tfce(self, values: Array, peaks: Array, bounds: Array, *, exact: bool) -> float:
        """A map's largest score, given its part of `bounds`. Most blobs and signs are skipped."""
        best, parts = 0.0, enumerate(bounds.ravel().tolist())
        for part, bound in sorted(parts, key=lambda each: -each[1]):
            number, side = divmod(part, len(self._signs))
            if bound <= best:
                break
            blob = self._lattice.blobs[number]
            layered = not exact and blob.voxels > _MOST_SORTED and self._lattice.sizes is None
            scale = codes_per_height(peaks[number, side]) if layered else None
            self._place(values, blob, self._signs[side], scale)
            best = max(best, self._enhance(scale)[0])
        return best

    def largest_cluster(self, values: Array, floor: float) -> tuple[float, float]:
        """The largest extent and the largest mass among a map's clusters."""
        extent = mass = 0.0
        for sign in self._signs:
            self._place(values, self._lattice.whole, sign)
            extents, masses, _, _ = self._measure(floor)
            extent, mass = max(extent, extents.max(initial=0)), max(mass, masses.max(initial=0))
        return extent, mass

    def tfce_scores(self, values: Array) -> Array:
        """The signed score of each voxel, of values in the voxels' order."""
        scores = np.zeros(self._lattice.size)
        for sign in (1.0, -1.0):
            self._box[self._lattice.places], self._placed = sign * values, self._lattice.whole
            entries = np.empty(len(values))
            basins, places = self._enhance(None, entries)[1].T
            found = self._clusters.scores[basins] - entries[: len(basins)]
            scores[places] = sign * np.maximum(found, 0) / (self._h + 1)
        return scores[self._lattice.places]

    def cluster_scores(self, values: Array, floor: float) -> tuple[Array, Array]:
        """The signed extent and mass of each voxel's cluster, or 0 outside all clusters."""
        scores = np.zeros((2, self._lattice.size))
        for sign in (1.0, -1.0):
            self._box[self._lattice.places], self._placed = sign * values, self._lattice.whole
            extents, masses, clusters, places = self._measure(floor)
            scores[:, places] = sign * extents[clusters], sign * masses[clusters]
        return scores[0, self._lattice.places], scores[1, self._lattice.places]

    def _place(self, values: Array, blob: Blob, sign: float, scale: float | None = None) -> None:
        if blob is not self._placed:  # Two blobs may share a word.
            self._box.reshape(-1, WORD)[self._placed.words], self._placed = 0, blob
        factors, bins = (
            (np.float32(sign), np.float32(scale or 0)),
            self._bins[: BINS if scale else 0],
        )
        place_blob(values, blob.runs, *factors, self._box, self._codes, bins)

    def _enhance(self, scale: float | None, entries: Array = _NOTHING) -> tuple[float, Array]:
        """The placed blob's largest score, and the voxels that were listed for it."""
        merged, trunk = self._merge(0.0)
        keys, voxels = self._list(None if scale else 0.0)
        if scale:
            listed, keys = keys, self._ordered[: len(keys)]
            layers = fill_layers(self._bins, listed, scale, self._firsts, keys, self._layers)
        else:
            layers = 0
            _sort(keys)
        weights = _NOTHING if self._lattice.sizes is None else self._lattice.sizes[voxels[:, 1]]
        lists, rest = (keys, voxels, weights), (trunk, self._layers[:layers])
        power = self._h + 1
        best = flood(self._clusters, self._count, merged, *lists, *rest, self._e, power, entries)
        return best / power, voxels

    def _measure(self, floor: float) -> tuple[Array, Array, Array, Array]:
        """Each cluster's extent and mass, and the cluster and place of each voxel in one."""
        self._merge(floor)
        basins, places = self._list(floor)[1].T
        clusters, sizes = self._clusters.parents[basins], self._lattice.sizes
        weights = np.ones(len(places)) if sizes is None else sizes[places]
        above = weights * (self._box[places].astype(float) - np.float32(floor))
        return np.bincount(clusters, weights), np.bincount(clusters, above), clusters, places

    def _merge(self, floor: float) -> tuple[int, int]:
        """Find the basins, and give the number of their merges and the trunk's basin."""
        segments, linked = self._trace(np.float32(floor))
        peaks, self._owners = self._segments.peaks[:segments], self._basins[:segments]
        self._count, kept = join_basins(
            peaks, self._links, linked, self._parents, self._owners, self._link_keys, self._recent
        )
        if self._count > len(self._clusters.sizes):
            self._clusters = room_for_basins(2 * self._count)
        _sort(keys := self._link_keys[:kept])
        return merge_basins(self._owners, self._count, self._links, keys, self._clusters)

    def _trace(self, floor: np.float32) -> tuple[int, int]:
        """Give the numbers of segments and of links."""
        lattice, (joined, ends) = self._lattice, self._lattice.joints
        while True:
            graph = self._segments, self._links
            segments, linked = trace(self._box, self._placed.words, lattice.steps, floor, *graph)
            if 0 <= linked <= len(self._link_keys) - len(joined):
                break
            self._make_room_for_links(2 * len(self._link_keys))
        if len(joined):
            rest = Links(*(each[linked:] for each in self._links))
            linked += link_joints(self._box, joined, ends, floor, self._segments, rest)
        return segments, linked

    def _list(self, cap: float | None) -> tuple[Array, Array]:
        """The voxels above one height, or for None those that don't join the trunk directly."""
        caps, lists = self._clusters.caps, (self._keys, self._voxels)
        if cap is not None:
            caps[: self._count] = cap
        listed = list_voxels(self._box, self._segments, self._owners, caps, *lists, self._parents)
        return self._keys[:listed], self._voxels[:listed]

    def _make_room_for_links(self, count: int) -> None:
        ends, self._link_keys = np.empty((2, count), np.uint32), np.empty((count, 2), np.uint32)
        self._links = Links(
            ends[0], ends[1], np.empty(count, np.float32), np.empty(count, np.int64)
        )


def _sort(keys: Array) -> None:
    """Sort rows by their second value, a positive float, with NumPy's vectorised sort."""
    keys.view(np.uint64).reshape(-1).sort()
