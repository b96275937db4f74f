"""Score the clusters of a graph of basins.

Links and voxels come as *keys*: rows of a number and the bits of a height, sorted by the height.
"""

from typing import NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import inner_kernel, kernel
from dosevox.inference.kernels.basins import Links, Segments
from dosevox.inference.kernels.simd import Scalar, leading_zeros, load, lowest_bit, splat

_STEP = 16


class Clusters(NamedTuple):
    """Scratch arrays with an entry per basin."""

    parents: Array  # The forest of joined sets.
    sizes: Array
    extents: Array  # The sizes to the power E.
    sums: Array
    scores: Array
    caps: Array
    merges: Array  # Per merge, from the highest: the cluster that stays, and the one that it takes.
    levels: Array  # Per merge: its height.


def room_for_basins(count: int) -> Clusters:
    parents, merges = np.zeros(count, np.uint32), np.zeros((count, 2), np.uint32)
    caps, levels = np.zeros((2, count), np.float32)
    sizes, extents, sums, scores = np.zeros((4, count))
    return Clusters(parents, sizes, extents, sums, scores, caps, merges, levels)


@inner_kernel(forceinline=True)
def _find(parents: Array, node: Scalar) -> Scalar:
    """The root of a node's set, halving the path on the way."""
    parents[node] = node = parents[parents[node]]  # Nearly always enough, and needs no branch.
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@inner_kernel(forceinline=True)
def _raised(value: Scalar, power: float) -> float:
    """The usual powers are many times quicker when spelt out."""
    if power == 3:
        return value * value * value
    return np.sqrt(value) if power == 0.5 else value**power


@kernel(_nrt=False)
def merge_basins(
    basins: Array, count: int, links: Links, keys: Array, clusters: Clusters
) -> tuple[int, int]:
    """Order the merges along the sorted links, and give their number and the trunk's basin.

    The larger cluster takes in the smaller, and the *trunk* is the largest of all. A basin's cap is
    the height at which it becomes part of the trunk, and its parent is its final cluster.
    """
    parents, sizes, _, _, _, caps, merges, levels = clusters
    heights = keys.view(np.float32)
    for basin in range(count):
        parents[basin], sizes[basin], caps[basin] = basin, 0, 0
    for segment in range(len(basins)):
        sizes[basins[segment]] += 1
    merged = trunk = 0
    for place in range(len(keys) - 1, -1, -1):
        link = keys[place, 0]
        a, b = _find(parents, links.nearer[link]), _find(parents, links.farther[link])
        if a != b:
            a, b = (a, b) if sizes[a] >= sizes[b] else (b, a)
            sizes[a] += sizes[b]
            parents[b], merges[merged, 0], merges[merged, 1] = a, a, b
            levels[merged] = heights[place, 1]
            merged += 1
    for basin in range(count):
        trunk = basin if sizes[basin] > sizes[trunk] else trunk
    caps[trunk] = np.inf
    for merge in range(merged - 1, -1, -1):
        a, b = merges[merge, 0], merges[merge, 1]
        caps[b], parents[b] = min(levels[merge], caps[a]), parents[a]
    return merged, trunk


@kernel(_nrt=False)
def list_voxels(
    box: Array,
    segments: Segments,
    basins: Array,
    caps: Array,
    keys: Array,
    voxels: Array,
    chosen: Array,
) -> Scalar:
    """List the voxels above their basin's cap, and count them.

    ``voxels`` receives each one's basin and place. They lie on both sides of a segment's summit.
    """
    heights, count, listed = keys.view(np.float32), np.uint64(0), np.uint64(0)
    for segment in range(len(basins)):
        chosen[count] = segment
        count += np.uint64(segments.peaks[segment] > caps[basins[segment]])
    for index in range(np.int64(count)):
        basin, summit = basins[chosen[index]], np.int64(segments.summits[chosen[index]])
        cap, first, stop = splat(caps[basin], _STEP), summit, summit + 1
        # A segment's voxels rise up to its summit, and none rises after it.
        moved = _STEP
        while moved == _STEP:
            rival = max(cap, load(box, first - _STEP - 1, _STEP))
            rising = load(box, first - _STEP, _STEP) > rival
            moved = leading_zeros(~(rising << 64 - _STEP))
            first -= moved
        moved = _STEP
        while moved == _STEP:
            later = load(box, stop, _STEP)
            moved = lowest_bit(~(later > cap) | (later > load(box, stop - 1, _STEP)))
            stop += moved
        for place in range(first, stop):
            keys[listed, 0], heights[listed, 1] = listed, box[np.uint64(place)]
            voxels[listed, 0], voxels[listed, 1] = basin, place
            listed += np.uint64(1)
    return np.int64(listed)


@kernel(_nrt=False)
def flood(
    clusters: Clusters,
    count: int,
    merged: int,
    keys: Array,
    voxels: Array,
    weights: Array,
    trunk: int,
    layers: Array,
    e: float,
    power: float,
    entries: Array,
) -> float:
    """Lower the level through the merges and the listed voxels, and give the highest TFCE score.

    ``weights`` are those voxels' sizes, if they have any. ``layers`` are the trunk's other voxels,
    as rows of a height and a number, from the highest. ``power`` is H + 1, and all scores are times
    that. A cluster's sum is the score that its first peak would have if the cluster grew no more.
    ``clusters.scores`` receives the score of each basin's peak. If there are ``entries``, a voxel's
    score is that of the basin left in its row, less its entry.
    """
    parents, sizes, extents, sums, scores, _, merges, levels = clusters
    heights, one = keys.view(np.float32), np.uint64(1)
    for basin in range(count):
        parents[basin], sizes[basin], extents[basin], sums[basin] = basin, 0.0, 0.0, 0.0
    left, layer = np.uint64(len(keys)), 0
    for merge in range(merged + 1):
        level = np.float64(levels[merge]) if merge < merged else 0.0
        while left and heights[left - one, 1] >= level:
            left -= one
            voxel, below = keys[left, 0], _raised(np.float64(heights[left, 1]), power)
            cluster = _find(parents, voxels[voxel, 0])
            if len(entries):
                voxels[voxel, 0], entries[voxel] = cluster, sums[cluster] - below * extents[cluster]
            sizes[cluster] += weights[voxel] if len(weights) else 1.0
            extent = _raised(sizes[cluster], e)
            sums[cluster] += below * (extent - extents[cluster])
            extents[cluster] = extent
        while layer < len(layers) and layers[layer, 0] >= level:
            sizes[trunk] += layers[layer, 1]
            extent = _raised(sizes[trunk], e)
            sums[trunk] += _raised(layers[layer, 0], power) * (extent - extents[trunk])
            extents[trunk] = extent
            layer += 1
        if merge < merged:
            a, b, below = merges[merge, 0], merges[merge, 1], _raised(level, power)
            # From here down both peaks gain alike, so only b's lead over a is kept.
            scores[b] = sums[b] - sums[a] - below * (extents[b] - extents[a])
            sizes[a] += sizes[b]
            extent = _raised(sizes[a], e)
            sums[a] += below * (extent - extents[a])
            extents[a], parents[b] = extent, a
    best = 0.0
    for basin in range(count):
        if parents[basin] == basin:
            scores[basin] = sums[basin]
            best = max(best, sums[basin])
    for merge in range(merged - 1, -1, -1):
        scores[merges[merge, 1]] += scores[merges[merge, 0]]
        best = max(best, scores[merges[merge, 1]])
    return best
