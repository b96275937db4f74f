"""Reduce a map to a small graph whose connected parts, at any height, are the map's clusters.

Each line of voxels is cut into *segments* with one peak each. Any upper part of a segment is
connected, so a segment can stand for its voxels. The link between two neighbours is as high as the
lower of them. A link is needless if a parallel link beside it is at least as high, since the square
around the two joins the same voxels; so only the crests of links are kept. Segments whose peak a
link reaches then join into *basins*, of which any upper part is still connected.

Maps lie in a box that is padded with zeros, and are read in *chunks* of 16 voxels along its last
axis. All heights are ``sign * value``, and only those above ``floor`` (0 or more) count.
"""

from typing import NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import kernel
from dosevox.inference.kernels.simd import (
    Scalar,
    count_bits,
    load,
    lowest_bit,
    splat,
    store_flagged,
)

CHUNK = 16
# The most links that one chunk can add: 13 directions for each of its voxels.
LINKS_PER_CHUNK = 13 * CHUNK


class Graph(NamedTuple):
    """Scratch arrays, which each map fills anew."""

    before: Array  # Per chunk: the number of segments that start before it.
    starts: Array  # Per chunk: a bit for each voxel that starts a segment.
    peaks: Array  # Per segment: its height.
    basins: Array  # Per segment.
    parents: Array  # Per segment, and later per basin: the forest of joined sets.
    ends: Array  # Per link: its two segments, and later its two basins.
    links: Array  # Per link: the bits of its number, and its height. The pair sorts as a uint64.


@kernel(inline="always")
def find(parents: Array, node: Scalar) -> Scalar:
    """The root of a node's set, halving the path on the way."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel(_nrt=False)
def _link(
    graph: Graph, box: Array, sign: Scalar, at: Scalar, step: Scalar, bits: int, links: int
) -> int:
    """Add a link from each flagged voxel of a chunk to its neighbour ``step`` earlier."""
    while bits:
        here = at + lowest_bit(bits)
        bits &= bits - 1
        for end, voxel in enumerate((here, here - step)):
            chunk = np.uint64(voxel >> 4)
            started = count_bits(graph.starts[chunk] & ((2 << (voxel & 15)) - 1))
            graph.ends[np.uint64(links), end] = graph.before[chunk] + started - 1
        pair = sign * box[np.uint64(here)], sign * box[np.uint64(here - step)]
        graph.links[np.uint64(links), 1] = min(pair[0], pair[1])
        links += 1
    return links


@kernel(_nrt=False)
def trace(
    box: Array, chunks: Array, steps: Array, sign: Scalar, floor: Scalar, graph: Graph
) -> tuple[int, int]:
    """Find the segments and links, and count them. The links are -1 if there is no room for them.

    ``steps`` has a row per direction: its offset, then those of the voxels that touch both of its
    ends. It starts with the box's second and first axes; the rest are diagonals.
    """
    y, x = steps[0, 0], steps[1, 0]
    s, lowest = splat(sign, CHUNK), splat(floor, CHUNK)
    segments = summits = links = 0
    for chunk in chunks:
        at = np.int64(chunk) * CHUNK
        here = s * load(box, at, CHUNK)
        inside = here > lowest
        if not inside:
            continue
        if links + LINKS_PER_CHUNK > len(graph.links):
            return 0, -1
        back, ahead = s * load(box, at - 1, CHUNK), s * load(box, at + 1, CHUNK)
        rising, joined = inside & (here > back), back > lowest
        starts = rising & ~(joined & (back > s * load(box, at - 2, CHUNK)))
        graph.before[chunk], graph.starts[chunk] = segments, starts
        segments += count_bits(starts)
        peaks = rising & ~(ahead > here)
        while peaks:
            graph.peaks[np.uint64(summits)] = sign * box[np.uint64(at + lowest_bit(peaks))]
            peaks &= peaks - 1
            summits += 1
        links = _link(graph, box, sign, at, np.int64(1), starts & joined, links)
        for step in (y, x):
            # Of equal links the first is kept, so that no two are dropped for each other.
            height = min(here, s * load(box, at - step, CHUNK))
            crest = (height > lowest) & (height > min(back, s * load(box, at - step - 1, CHUNK)))
            crest &= ~(min(ahead, s * load(box, at - step + 1, CHUNK)) > height)
            if step == x:
                left = min(s * load(box, at - y, CHUNK), s * load(box, at - x - y, CHUNK))
                right = min(s * load(box, at + y, CHUNK), s * load(box, at - x + y, CHUNK))
                crest &= (height > left) & ~(right > height)
            links = _link(graph, box, sign, at, step, crest, links)
        for row in range(2, len(steps)):
            step, detour = steps[row, 0], lowest
            for column in range(1, 7):
                detour = max(detour, s * load(box, at - steps[row, column], CHUNK))
            needed = min(here, s * load(box, at - step, CHUNK)) > detour
            links = _link(graph, box, sign, at, step, needed, links)
    return segments, links


@kernel(_nrt=False)
def join_basins(graph: Graph, segments: int, links: int) -> tuple[int, int]:
    """Join segments into basins, keep the links between basins, and count both."""
    peaks, ends, heights = graph.peaks, graph.ends, graph.links[:, 1]
    numbers, parents = graph.links.view(np.uint32)[:, 0], graph.parents
    for segment in range(segments):
        parents[segment] = segment
    kept = 0
    for link in range(links):
        a, b = find(parents, ends[link, 0]), find(parents, ends[link, 1])
        low, high = (a, b) if peaks[a] < peaks[b] else (b, a)
        reached = heights[link] >= peaks[low]
        parents[low] = high if reached else low
        ends[kept, 0], ends[kept, 1], heights[kept] = a, b, heights[link]
        kept += (a != b) & (not reached)
    basins = 0
    for segment in range(segments):
        graph.basins[segment] = basins
        basins += parents[segment] == segment
    for segment in range(segments):
        graph.basins[segment] = graph.basins[find(parents, np.uint32(segment))]
    links = 0
    for link in range(kept):
        a, b = graph.basins[ends[link, 0]], graph.basins[ends[link, 1]]
        ends[links, 0], ends[links, 1], heights[links], numbers[links] = a, b, heights[link], links
        links += a != b
    return basins, links


@kernel(_nrt=False)
def list_voxels(
    box: Array,
    chunks: Array,
    sign: Scalar,
    floor: Scalar,
    graph: Graph,
    caps: Array,
    voxels: Array,
    trunk: Array,
) -> tuple[int, int]:
    """List the voxels above the floor, and count both lists.

    One above its basin's cap goes to ``voxels``, as its basin and the bits of its height. Of any
    other, ``trunk`` takes only the height.
    """
    s, lowest, heights = splat(sign, CHUNK), splat(floor, CHUNK), voxels.view(np.float32)
    listed = in_trunk = 0
    for chunk in chunks:
        at = np.int64(chunk) * CHUNK
        here = s * load(box, at, CHUNK)
        inside = here > lowest
        if not inside:
            continue
        starts, first = np.int64(graph.starts[chunk]), np.int64(graph.before[chunk]) - 1
        # The first voxel inside either starts a segment, or continues one from the chunk before.
        segment = first + ((starts >> lowest_bit(inside)) & 1)
        later, lanes, above = starts & inside & (inside - 1), -1, 0
        while lanes:
            cap = splat(caps[graph.basins[np.uint64(segment)]], CHUNK)
            above = (above & ~lanes) | ((here > cap) & lanes & inside)
            segment, lanes, later = segment + 1, -(later & -later), later & (later - 1)
        store_flagged(trunk, in_trunk, here, inside & ~above)
        in_trunk += count_bits(inside & ~above)
        while above:
            lane = lowest_bit(above)
            above &= above - 1
            segment = first + count_bits(starts & ((2 << lane) - 1))
            voxels[np.uint64(listed), 0] = graph.basins[np.uint64(segment)]
            heights[np.uint64(listed), 1] = sign * box[np.uint64(at + lane)]
            listed += 1
    return listed, in_trunk
