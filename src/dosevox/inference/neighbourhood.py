"""Which cells of a map touch, and how much each counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError

_AXES_PER_STEP = {6: 1, 18: 2, 26: 3}


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The shape of the space in which clusters form: a volume, or an organ's unfolded wall.

    Attributes
    ----------
    connectivity : int
        6, 18 or 26 neighbours. In a plane, that is 4, 8 or 8.
    periodic : tuple of bool
        Per axis, whether its last cells touch its first. Empty if no axis wraps around.
    poles : tuple of bool
        Whether the cells of the first row, and those of the last, all meet in a point.
    sizes : numpy.ndarray or None
        Each cell's area or volume, which extents, masses and TFCE then count.
    """

    connectivity: int = 6
    periodic: tuple[bool, ...] = ()
    poles: tuple[bool, bool] = (False, False)
    sizes: Array | None = None

    def check(self, mask: Array) -> None:
        """Refuse a mask that this cannot describe."""
        if np.shape(self.periodic) != (0,):
            _require_flags("periodic", self.periodic, mask.ndim, "each axis of the mask")
        _require_flags("poles", self.poles, 2, "the first row and for the last")
        if self.sizes is None:
            return
        sizes = np.asarray(self.sizes)
        if sizes.shape != mask.shape or sizes.dtype.kind not in "iuf":
            raise DosevoxError(
                f"The cells' sizes have shape {sizes.shape} ({sizes.dtype}).",
                fix=f"Give an array of numbers with the mask's shape, {mask.shape}.",
            )
        if not (np.isfinite(sizes[mask]) & (sizes[mask] > 0)).all():
            raise DosevoxError(
                "Some cells of the mask have a size that is 0, negative or unknown.",
                fix="Give each its area, or leave it out of the mask.",
            )

    def structure(self, axes: int = 3) -> Array:
        """Which of the 3 x 3 x 3 cells around one touch it."""
        steps = np.abs(np.indices((3,) * axes) - 1).sum(axis=0)
        return steps <= _AXES_PER_STEP[self.connectivity]

    def sizes_in(self, mask: Array) -> Array | None:
        """The sizes of a mask's cells in C order, if they differ from 1."""
        return None if self.sizes is None else np.asarray(self.sizes, float)[mask]

    def joints(self, mask: Array) -> tuple[Array, Array]:
        """The groups of a mask's cells that touch each other across a seam or over a pole.

        Gives all groups' cells, as their numbers in C order, and where each group ends.
        """
        if not (any(self.periodic) or any(self.poles)):
            return np.empty(0, np.intp), np.empty(0, np.intp)
        numbers = np.full(mask.shape, -1)
        numbers[mask] = np.arange(np.count_nonzero(mask))
        pairs = self._seam_pairs(numbers)
        rows = [np.ravel(numbers[end]) for end in (0, -1) if self.poles[end]]
        rings = [row[row >= 0] for row in rows if (row >= 0).any()]
        ends = np.cumsum([2] * len(pairs) + [len(ring) for ring in rings], dtype=np.intp)
        return np.concatenate([pairs.ravel(), *rings]), ends

    def label(self, region: Array) -> tuple[Array, int]:
        """Number a region's connected parts from 1, as `scipy.ndimage.label`, and count them."""
        from scipy import ndimage, sparse

        labels, count = ndimage.label(region, self.structure(region.ndim))
        cells, ends = self.joints(region)
        if not len(cells):
            return labels, count
        inside, lasts = labels[region] - 1, np.repeat(cells[ends - 1], np.diff(ends, prepend=0))
        links = np.ones(len(cells)), (inside[cells], inside[lasts])
        count, joined = sparse.csgraph.connected_components(sparse.coo_array(links, (count, count)))
        labels[region] = joined[inside] + 1
        return labels, count

    def _seam_pairs(self, numbers: Array) -> Array:
        padded = np.pad(numbers, 1, "wrap")
        for axis, wraps in enumerate(self.periodic):
            if not wraps:
                np.moveaxis(padded, axis, 0)[[0, -1]] = -1
        pairs = np.empty((0, 2), np.intp)
        for corner in np.argwhere(self.structure(numbers.ndim)):
            beside = padded[tuple(map(slice, corner, corner + numbers.shape))]
            for axis, wraps in enumerate(self.periodic):
                if wraps and corner[axis] == 0:
                    faces = [np.ravel(each.take(0, axis)) for each in (numbers, beside)]
                    pairs = np.vstack([pairs, np.column_stack(faces)])
        return pairs[(pairs >= 0).all(axis=1)]


def _require_flags(name: str, flags: Any, count: int, of: str) -> None:
    if np.shape(flags) != (count,) or np.asarray(flags).dtype != bool:
        example = (*[False] * (count - 1), True)
        raise DosevoxError(
            f"{name} is {flags!r}.", fix=f"Give True or False for {of}, such as {example}."
        )
