"""How far each contour plane reaches, which no structure set states."""

from collections.abc import Mapping, Sequence

import numpy as np

from dosevox.core.arrays import Array

SAME_PLANE_MM = 0.1
_THICKEST_SLICE_MM = 10.0
# A skipped slice doubles the gap; rounding and uneven steps stay well below that.
_SKIP = 1.75


def distinct_heights(heights: Array) -> tuple[Array, Array]:
    """The heights of the planes, rising, and the plane of each given height."""
    order = np.argsort(heights)
    planes = np.empty(len(heights), np.intp)
    planes[order] = np.cumsum(np.diff(heights[order], prepend=heights[order[0]]) > SAME_PLANE_MM)
    return np.bincount(planes, heights) / np.bincount(planes), planes


def slab_limits(heights: Array, slices: Array | None, others: Sequence[Array]) -> Array:
    """The bottom and top of each plane's slab, as (planes, 2); infinite if nothing tells.

    A contour reaches half way to the next slice on each side, so skipped slices stay empty. The
    slices are the CT's, or else those of the fullest structure that has all of these planes.
    """
    if slices is not None and len(slices := distinct_heights(slices)[0]) > 1:
        if (places := _places(heights, slices)) is not None:
            gaps = np.diff(slices)
            return _among(heights, places, _reach(gaps, np.ones(len(gaps), bool), 0.0))
        others = [slices]
    stacks = sorted((distinct_heights(other)[0] for other in others), key=len, reverse=True)
    pitch = _usual(np.diff(stacks[0])) if stacks and len(stacks[0]) > 1 else None
    for stack in stacks:
        if (places := _places(heights, stack)) is not None:
            return _among(heights, places, _own_reach(stack, pitch))
    return heights[:, None] + _own_reach(heights, pitch)


def sparsely_drawn(heights: Mapping[str, Array], slices: Array | None) -> list[str]:
    """The structures that `slab_limits` joins across skipped slices, given each loop's height."""
    planes = {name: distinct_heights(own)[0] for name, own in heights.items()}
    fullest = max(planes.values(), key=len, default=np.empty(0))
    stack = fullest if slices is None else distinct_heights(slices)[0]
    if len(stack) < 2:
        return []
    pitch = _usual(np.diff(stack))
    names = []
    for name, own in planes.items():
        if len(own) > 2 and (skips := np.diff(own) > _SKIP * pitch).any():
            limits = slab_limits(own, slices, [fullest])
            is_filled = limits[1:, 0] - limits[:-1, 1] < 2 * SAME_PLANE_MM
            names += [name] if np.mean(skips & is_filled) >= 0.5 else []
    return names


def _usual(gaps: Array) -> float:
    return float(np.sort(gaps)[(len(gaps) - 1) // 2])


def _places(heights: Array, stack: Array) -> Array | None:
    places = np.searchsorted((stack[:-1] + stack[1:]) / 2, heights)
    on_slices = np.abs(stack[places] - heights).max() <= SAME_PLANE_MM
    return places if on_slices and np.diff(places).all() else None


def _among(heights: Array, places: Array, reach: Array) -> Array:
    limits = heights[:, None] + reach[places]
    strides, gaps = np.diff(places), np.diff(heights)
    joined = limits[1:, 0] - limits[:-1, 1] < 2 * SAME_PLANE_MM
    if len(gaps) > 1 and _usual(strides) > 1 and _usual(gaps) <= _THICKEST_SLICE_MM:
        joined |= strides <= _usual(strides)  # Drawn on every second or third slice.
    # A slice that is missing beyond an end must not lengthen the structure.
    limits = heights[:, None] + np.abs(reach[places]).min(axis=1, keepdims=True) * [-1, 1]
    middles = (heights[:-1] + heights[1:]) / 2
    limits[:-1, 1][joined] = limits[1:, 0][joined] = middles[joined]
    return limits


def _own_reach(heights: Array, pitch: float | None) -> Array:
    """Without known slices: a skip is much wider than the usual gap and than its neighbours."""
    gaps = np.diff(heights)
    usual = _usual(gaps) if len(gaps) else np.inf
    if pitch and usual > _SKIP * pitch and (len(gaps) < 2 or usual > _THICKEST_SLICE_MM):
        usual = pitch
    beside = np.pad(np.where(gaps <= _THICKEST_SLICE_MM, gaps, 0), 1)
    return _reach(
        gaps, gaps < _SKIP * np.maximum(np.maximum(beside[:-2], beside[2:]), usual), usual
    )


def _reach(gaps: Array, joined: Array, lone: float) -> Array:
    """Offsets to half way across the gaps that join. A free side mirrors the other side."""
    steps = np.pad(np.where(joined, gaps, 0.0), 1)
    sides = np.column_stack([steps[:-1], steps[1:]])
    sides = np.where(sides > 0, sides, sides[:, ::-1])
    return np.where(sides > 0, sides, lone) * [-0.5, 0.5]
