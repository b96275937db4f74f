"""Score the clusters of a graph of basins.

``voxels`` has a row per voxel: its basin, and the bits of its height. ``extents[n]`` is n^E.
"""

from typing import NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import kernel
from dosevox.inference.kernels.basins import Graph, find
from dosevox.inference.kernels.simd import Scalar


class Clusters(NamedTuple):
    """Scratch arrays with an entry per basin."""

    sizes: Array
    sums: Array
    scores: Array
    caps: Array
    merges: Array  # Per merge, from the highest: the cluster that stays, and the one that it takes.
    levels: Array  # Per merge: its height.


@kernel(inline="always")
def integral(height: Scalar, power: float) -> float:
    """The integral of h^H from 0 to the height, times ``power``, which is H + 1."""
    h = np.float64(height)
    return h * h * h if power == 3 else h**power


@kernel(_nrt=False)
def merge_basins(
    graph: Graph, segments: int, basins: int, links: int, clusters: Clusters
) -> tuple[int, int]:
    """Order the merges along the sorted links, and give their number and the trunk's basin.

    The larger cluster takes in the smaller, and the *trunk* is the largest of all. A basin's cap is
    the height at which it becomes part of the trunk. Most voxels lie below their cap.
    """
    sizes, merges, levels, caps = clusters.sizes, clusters.merges, clusters.levels, clusters.caps
    parents, numbers = graph.parents, graph.links.view(np.uint32)
    for basin in range(basins):
        parents[basin], sizes[basin], caps[basin] = basin, 0, 0
    for segment in range(segments):
        sizes[graph.basins[segment]] += 1
    merged = trunk = 0
    for link in range(links - 1, -1, -1):
        ends = numbers[link, 0]
        a, b = find(parents, graph.ends[ends, 0]), find(parents, graph.ends[ends, 1])
        if a != b:
            a, b = (a, b) if sizes[a] >= sizes[b] else (b, a)
            sizes[a] += sizes[b]
            parents[b], merges[merged, 0], merges[merged, 1] = a, a, b
            levels[merged] = graph.links[link, 1]
            merged += 1
    for basin in range(basins):
        trunk = basin if sizes[basin] > sizes[trunk] else trunk
    caps[trunk] = np.inf
    for merge in range(merged - 1, -1, -1):
        caps[merges[merge, 1]] = min(levels[merge], caps[merges[merge, 0]])
    return merged, trunk


@kernel(_nrt=False)
def flood(
    parents: Array,
    clusters: Clusters,
    merged: int,
    voxels: Array,
    trunk: int,
    trunk_heights: Array,
    extents: Array,
    power: float,
    entries: Array,
) -> float:
    """Lower the level through the merges and the sorted voxels, and give the highest TFCE score.

    A cluster's sum is the score that its first peak would have if the cluster grew no more.
    ``clusters.scores`` receives the score of each basin's peak. If there are ``entries``, a voxel's
    score is that of the basin left in its row, less its entry. All are times ``power``.
    """
    sizes, sums, scores, merges = clusters.sizes, clusters.sums, clusters.scores, clusters.merges
    heights, one = voxels.view(np.float32), np.uint64(1)
    for basin in range(len(parents)):
        parents[basin], sizes[basin], sums[basin] = basin, 0, 0.0
    voxel, left = np.uint64(len(voxels)), np.uint64(len(trunk_heights))
    for merge in range(merged + 1):
        level = clusters.levels[merge] if merge < merged else np.float32(0)
        while voxel and heights[voxel - one, 1] >= level:
            voxel -= one
            cluster, below = find(parents, voxels[voxel, 0]), integral(heights[voxel, 1], power)
            size = np.uint64(sizes[cluster])
            if len(entries):
                voxels[voxel, 0], entries[voxel] = cluster, sums[cluster] - below * extents[size]
            sums[cluster] += below * (extents[size + one] - extents[size])
            sizes[cluster] = size + one
        size, total = np.uint64(sizes[trunk]), sums[trunk]
        while left and trunk_heights[left - one] >= level:
            left -= one
            total += integral(trunk_heights[left], power) * (extents[size + one] - extents[size])
            size += one
        sizes[trunk], sums[trunk] = size, total
        if merge < merged:
            a, b, below = merges[merge, 0], merges[merge, 1], integral(level, power)
            # From here down both peaks gain alike, so only b's lead over a is kept.
            scores[b] = sums[b] - sums[a] - below * (extents[sizes[b]] - extents[sizes[a]])
            sums[a] += below * (extents[sizes[a] + sizes[b]] - extents[sizes[a]])
            sizes[a] += sizes[b]
            parents[b] = a
    best = 0.0
    for basin in range(len(parents)):
        if parents[basin] == basin:
            scores[basin] = sums[basin]
            best = max(best, sums[basin])
    for merge in range(merged - 1, -1, -1):
        scores[merges[merge, 1]] += scores[merges[merge, 0]]
        best = max(best, scores[merges[merge, 1]])
    return best


@kernel(_nrt=False)
def measure(
    graph: Graph, basins: int, links: int, voxels: Array, floor: Scalar, clusters: Clusters
) -> None:
    """Join all linked basins, and fill each cluster's size and its sum of heights over the floor.

    Each voxel's row is left holding its cluster.
    """
    parents, heights = graph.parents, voxels.view(np.float32)
    for basin in range(basins):
        parents[basin], clusters.sizes[basin], clusters.sums[basin] = basin, 0, 0.0
    for link in range(links):
        a, b = find(parents, graph.ends[link, 0]), find(parents, graph.ends[link, 1])
        parents[max(a, b)] = min(a, b)
    for voxel in range(len(voxels)):
        cluster = voxels[voxel, 0] = find(parents, voxels[voxel, 0])
        clusters.sizes[cluster] += 1
        clusters.sums[cluster] += np.float64(heights[voxel, 1]) - floor
