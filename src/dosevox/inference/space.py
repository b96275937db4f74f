"""The way between lists of voxels and maps."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import bounding_box

MOST_VOXELS = 50_000_000
MOST_GRID_VOXELS = 250_000_000  # Positions in the padded box must fit 32 bits.


@dataclass(frozen=True, eq=False)
class Space:
    """The true voxels of a mask, in C order."""

    mask: Array
    voxels: int

    @cached
    def box(self) -> Array:
        """The mask cropped to its voxels, with three axes, of which any of length 1 come first."""
        cropped = self.mask[bounding_box(self.mask)].squeeze()
        return cropped.reshape((1,) * (3 - cropped.ndim) + cropped.shape)

    def expand(self, values: Array) -> Array:
        """One value per voxel as a map, with NaN elsewhere."""
        full = np.full(self.mask.shape, np.nan, values.dtype)
        full[self.mask] = values
        return full

    def part(self, kept: Array) -> "Space":
        """The space of some of the voxels."""
        if kept.all():
            return self
        mask = np.zeros_like(self.mask)
        mask[self.mask] = kept
        return Space(mask, int(np.count_nonzero(kept)))


def space_of(mask: Any) -> Space:
    """The voxels at which an array or a Volume is neither 0 nor NaN."""
    array = np.asarray(getattr(mask, "array", mask))
    if not 1 <= array.ndim <= 3 or array.dtype.kind not in "biuf":
        raise DosevoxError(
            f"Expected a map of up to three axes, but got shape {array.shape} ({array.dtype}).",
            fix="Give a 3-D array.",
        )
    if array.size > MOST_GRID_VOXELS:
        raise _too_large(f"The grid has {array.size:,} voxels", MOST_GRID_VOXELS)
    inside = np.array(array if array.dtype == bool else abs(array) > 0, order="C")
    voxels = int(np.count_nonzero(inside))
    if voxels > MOST_VOXELS:
        raise _too_large(f"The mask holds {voxels:,} voxels", MOST_VOXELS)
    if not voxels:
        raise DosevoxError("The mask is empty.", fix="Give a mask with some voxels that are not 0.")
    return Space(inside, voxels)


def _too_large(cause: str, limit: int) -> DosevoxError:
    return DosevoxError(
        f"{cause}, and the limit is {limit:,}.", fix="Crop the maps, or use larger voxels."
    )
