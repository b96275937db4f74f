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
LINKS_PER_WORD = 13 * WORD + 8
_AT_ONCE = 8
_ALL_BUT_LAST = 2**63 - 1


class Segments(NamedTuple):
    """Scratch arrays, which each map fills anew."""

    before: Array  # Per word: the number of segments that start before it.
    starts: Array  # Per word: a bit for each voxel that starts a segment.
    valleys: Array  # Per segment: the voxel before its first.
    summits: Array  # Per segment: its highest voxel.
    peaks: Array  # Per segment: its height.


class Links(NamedTuple):
    """Scratch arrays with a row per link."""

    nearer: Array  # The later of its two segments. Afterwards, one of its two basins.
    farther: Array
    heights: Array
    places: Array  # Its later voxel, and in the upper half the step back to the other.


@inner_kernel(forceinline=True)
def _segment_at(before: Array, starts: Array, voxel: Scalar) -> Scalar:
    word = np.uint64(voxel >> 6)
    return before[word] + count_bits(starts[word] << (63 - (voxel & 63))) - 1


@inner_kernel(forceinline=True)
def _append(places: Array, count: Scalar, at: Scalar, bits: Scalar) -> Scalar:
    """List a word's flagged voxels. Writing a few too many spares most mispredicted branches."""
    stop = count + count_bits(bits)
    while True:
        for k in range(_AT_ONCE):
            places[np.uint64(count + k)] = at + lowest_bit(bits)
            bits &= bits - 1
        count += _AT_ONCE
        if not bits:
            return stop


@kernel(_nrt=False)
def trace(
    box: Array, words: Array, steps: Array, floor: Scalar, segments: Segments, links: Links
) -> tuple[Scalar, Scalar]:
    """Find the segments and links, and count them. The links are -1 if there is no room for them.

    ``steps`` has a row per direction: its offset, then those of the voxels that touch both of its
    ends. It starts with the box's second and first axes; the rest are diagonals.
    """
    before, starts, valleys, summits, peaks = segments
    nearer, farther, heights, places = links
    y, lowest = steps[0, 0], splat(floor, WORD)
    started = topped = linked = np.int64(0)
    for index in range(len(words)):
        word = words[index]
        at = np.int64(word) * WORD
        here = load(box, at, WORD)
        inside = here > lowest
        if not inside:
            continue
        if started + linked + LINKS_PER_WORD > len(heights):
            return 0, -1
        rising = inside & (here > load(box, at - 1, WORD))
        first = rising & ~(rising << 1 | (box[at - 1] > max(floor, box[at - 2])))
        before[word], starts[word] = started, first
        started = _append(valleys, started, at - 1, first)
        rises = rising >> 1 & _ALL_BUT_LAST | (box[at + WORD] > box[at + WORD - 1]) << 63
        topped = _append(summits, topped, at, rising & ~rises)
        for row in range(len(steps)):
            there = at - steps[row, 0]
            height, rival = min(load(box, at, WORD), load(box, there, WORD)), lowest
            if row < 2:
                # Of equal links the first is kept, so that no two are dropped for each other.
                rival = max(rival, min(load(box, at - 1, WORD), load(box, there - 1, WORD)))
                bits = height > rival
                bits &= ~(bits >> 1 & _ALL_BUT_LAST)
                if row:
                    rival = min(load(box, at - y, WORD), load(box, there - y, WORD))
                    rival = max(rival, min(load(box, at + y, WORD), load(box, there + y, WORD)))
                    bits &= ~(rival > height)
            else:
                for column in range(1, steps.shape[1]):
                    rival = max(rival, load(box, at - steps[row, column], WORD))
                bits = height > rival
            linked = _append(places, linked, at + (steps[row, 0] << 32), bits)
    for link in range(linked):
        near = np.uint32(places[link])
        far = np.uint32(near - (places[link] >> 32))
        nearer[link] = _segment_at(before, starts, near)
        farther[link] = _segment_at(before, starts, far)
        heights[link] = min(box[near], box[far])
    for segment in range(started):
        peaks[segment], own = box[summits[segment]], np.uint64(linked)
        nearer[own], farther[own], heights[own] = segment, segment - 1, box[valleys[segment]]
        linked += heights[own] > floor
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
                links.nearer[linked] = _segment_at(segments[0], segments[1], max(place, top))
                links.farther[linked] = _segment_at(segments[0], segments[1], min(place, top))
                links.heights[linked] = box[place]
                linked += 1
        first = stop
    return linked


@kernel(_nrt=False)
def join_basins(
    peaks: Array,
    links: Links,
    linked: int,
    parents: Array,
    basins: Array,
    keys: Array,
    recent: Array,
) -> tuple[Scalar, Scalar]:
    """Give each segment its basin, keep the links between basins, and count both.

    ``keys`` receives each kept link's number and height, and sorts by the height as a uint64.
    Of links between the same basins the highest is enough, and ``recent`` finds most repeats.
    """
    nearer, farther, heights, _ = links
    spare = np.uint32(len(peaks))
    for segment in range(len(peaks)):
        parents[segment] = segment
    for link in range(linked):
        a, b = nearer[link], farther[link]
        # In arithmetic, since a branch would be mispredicted half the time.
        swap = (a ^ b) * np.uint32(peaks[a] > peaks[b])
        missed = np.uint32(heights[link] < min(peaks[a], peaks[b]))
        parents[np.uint32(max(a ^ swap, spare * missed))] = b ^ swap
    count = 0
    for back in range(len(peaks)):  # Shortens the paths that lead to later segments.
        own = np.uint64(len(peaks) - 1 - back)
        basins[own] = count
        count += parents[own] == own
        parents[own] = parents[parents[parents[own]]]
    for segment in range(len(peaks)):
        root = parents[parents[parents[segment]]]
        while parents[root] != root:
            root = parents[root]
        parents[segment], basins[segment] = root, basins[root]
    between, kept, bits = np.uint64(0), np.uint64(0), heights.view(np.uint32)
    for link in range(linked):
        a, b = basins[nearer[link]], basins[farther[link]]
        nearer[between], farther[between], bits[between] = min(a, b), max(a, b), bits[link]
        between += np.uint64(a != b)
    for slot in range(len(recent)):
        recent[slot] = 0
    for link in range(np.int64(between)):
        a, b = nearer[link], farther[link]
        pair = np.uint32((a * 97 + b) & (len(recent) - 1))
        nearer[kept], farther[kept], keys[kept, 0], keys[kept, 1] = a, b, kept, 0
        seen = np.uint64(recent[pair])
        new = np.uint64((nearer[seen] != a) | (farther[seen] != b) | (seen == kept))
        recent[pair] = own = seen + new * (kept - seen)
        keys[own, 1] = max(keys[own, 1], bits[link])
        kept += new
    return count, np.int64(kept)
