"""Reduce a map to a small graph whose connected parts, at any height, are the map's clusters.

Each line of voxels is cut into *segments* with one peak each. Any upper part of a segment is
connected, so a segment can stand for its voxels. The link between two neighbours is as high as the
lower of them. A link is needless if a parallel link beside it is at least as high, since the square
around the two joins the same voxels; so only the crests of links are kept. Segments whose peak a
link reaches then join into *basins*, of which any upper part is still connected.

Maps lie in a box that is padded with zeros, and are read in *words* of 64 voxels, so that a
comparison gives one integer. Only heights above ``floor`` (0 or more) count.
"""

from typing import NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import inner_kernel, kernel
from dosevox.inference.kernels.simd import Scalar, count_bits, load, lowest_bit, splat

WORD = 64
# The most links that one word can add: 13 directions for each of its voxels.
LINKS_PER_WORD = 13 * WORD
_ALL_BUT_LAST = 2**63 - 1


class Segments(NamedTuple):
    """Scratch arrays, which each map fills anew."""

    before: Array  # Per word: the number of segments that start before it.
    starts: Array  # Per word: a bit for each voxel that starts a segment.
    summits: Array  # Per segment: its highest voxel.
    peaks: Array  # Per segment: its height.


class Links(NamedTuple):
    """Scratch arrays with a row per link."""

    ends: Array  # Its two segments, the later first. Afterwards, its two basins.
    heights: Array


@inner_kernel(forceinline=True)
def _segment_at(before: Array, starts: Array, voxel: Scalar) -> Scalar:
    word = np.uint64(voxel >> 6)
    return before[word] + count_bits(starts[word] << (63 - (voxel & 63))) - 1


@kernel(_nrt=False)
def trace(
    box: Array, words: Array, steps: Array, floor: Scalar, segments: Segments, links: Links
) -> tuple[int, int]:
    """Find the segments and links, and count them. The links are -1 if there is no room for them.

    ``steps`` has a row per direction: its offset, then those of the voxels that touch both of its
    ends. It starts with the box's third, second and first axes; the rest are diagonals.
    """
    before, starts, summits, peaks = segments
    ends, heights = links
    y, lowest = steps[1, 0], splat(floor, WORD)
    started = topped = linked = 0
    for index in range(len(words)):
        word = words[index]
        at = np.int64(word) * WORD
        here = load(box, at, WORD)
        inside = here > lowest
        if not inside:
            continue
        if linked + LINKS_PER_WORD > len(heights):
            return 0, -1
        rising = inside & (here > load(box, at - 1, WORD))
        first = rising & ~(rising << 1 | (box[at - 1] > max(floor, box[at - 2])))
        before[word], starts[word] = started, first
        started += count_bits(first)
        bits = rising & ~(rising >> 1 & _ALL_BUT_LAST | (box[at + WORD] > box[at + WORD - 1]) << 63)
        while bits:
            voxel = np.uint64(at + lowest_bit(bits))
            summits[np.uint64(topped)], peaks[np.uint64(topped)] = voxel, box[voxel]
            bits &= bits - 1
            topped += 1
        for row in range(len(steps)):
            step = steps[row, 0]
            there = at - step
            if row == 0:
                bits = first & (inside << 1 | (box[at - 1] > floor))
            else:
                height, rival = min(load(box, at, WORD), load(box, there, WORD)), lowest
                if row < 3:
                    # Of equal links the first is kept, so that no two are dropped for each other.
                    rival = max(rival, min(load(box, at - 1, WORD), load(box, there - 1, WORD)))
                else:
                    for column in range(1, steps.shape[1]):
                        rival = max(rival, load(box, at - steps[row, column], WORD))
                bits = height > rival
                if row < 3:
                    bits &= ~(bits >> 1 & _ALL_BUT_LAST)
                if row == 2:
                    bits &= height > min(load(box, at - y, WORD), load(box, there - y, WORD))
                    bits &= ~(min(load(box, at + y, WORD), load(box, there + y, WORD)) > height)
            while bits:
                near, link = at + lowest_bit(bits), np.uint64(linked)
                ends[link, 0] = _segment_at(before, starts, near)
                ends[link, 1] = _segment_at(before, starts, near - step)
                heights[link] = min(box[np.uint64(near)], box[np.uint64(near - step)])
                bits &= bits - 1
                linked += 1
    return started, linked


@kernel(_nrt=False)
def link_joints(
    box: Array, places: Array, stops: Array, floor: Scalar, segments: Segments, links: Links
) -> int:
    """Link each group of voxels that all touch, through its highest one, and count the links."""
    first = linked = 0
    for stop in stops:
        top = places[first]
        for member in range(first, stop):
            top = places[member] if box[places[member]] > box[top] else top
        for member in range(first, stop):
            place = places[member]
            if box[place] > floor:
                links.ends[linked, 0] = _segment_at(segments[0], segments[1], max(place, top))
                links.ends[linked, 1] = _segment_at(segments[0], segments[1], min(place, top))
                links.heights[linked] = box[place]
                linked += 1
        first = stop
    return linked


@kernel(_nrt=False)
def join_basins(
    peaks: Array, links: Links, linked: int, parents: Array, basins: Array, keys: Array
) -> tuple[int, int]:
    """Give each segment its basin, keep the links between basins, and count both.

    ``keys`` receives each kept link's number and height, and sorts by the height as a uint64.
    """
    ends, heights = links
    spare = np.uint32(len(peaks))
    for segment in range(len(peaks)):
        parents[segment] = segment
    for link in range(linked):
        a, b = ends[link, 0], ends[link, 1]
        # In arithmetic, since a branch would be mispredicted half the time.
        swap = (a ^ b) * np.uint32(peaks[a] > peaks[b])
        missed = np.uint32(heights[link] < min(peaks[a], peaks[b]))
        parents[np.uint32(max(a ^ swap, spare * missed))] = b ^ swap
    deep = True
    while deep:
        deep = False
        for segment in range(len(peaks)):
            parent = parents[segment]
            parents[segment] = parents[parents[parents[parent]]]
            deep |= parents[segment] != parents[parents[segment]]
    count = 0
    for segment in range(len(peaks)):
        basins[segment] = count
        count += parents[segment] == segment
    for segment in range(len(peaks)):
        basins[segment] = basins[parents[segment]]
    kept, bits = np.uint64(0), heights.view(np.uint32)
    for link in range(linked):
        a, b = basins[ends[link, 0]], basins[ends[link, 1]]
        ends[kept, 0], ends[kept, 1], keys[kept, 0], keys[kept, 1] = a, b, kept, bits[link]
        kept += np.uint64(a != b)
    return count, np.int64(kept)
