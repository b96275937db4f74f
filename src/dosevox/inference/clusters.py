"""The table of significant clusters."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid
from dosevox.inference.result import PermutationTest

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = (
    *("method", "direction", "cluster", "voxels", "volume_cc", "peak_t", "peak_p"),
    *("x_mm", "y_mm", "z_mm", "structures"),
)


def cluster_table(
    test: PermutationTest, grid: Grid, *, structures: Mapping[str, Array] | None = None
) -> "pd.DataFrame":
    """List the connected parts of each method's regions, largest first.

    Parameters
    ----------
    test
        A test on a 3-D mask.
    grid
        The mask's grid.
    structures
        Masks on that grid, by name. Each cluster lists its share in each of them.

    Returns
    -------
    pandas.DataFrame
        A row per cluster. The peak is its voxel of largest absolute t, in LPS millimetres.

    Examples
    --------
    >>> dv.cluster_table(test, grid, structures={"heart": heart_mask})
    """
    import pandas as pd

    masks = {name: np.asarray(mask) > 0 for name, mask in (structures or {}).items()}
    for shape in {grid.shape, *(mask.shape for mask in masks.values())} - {test.t.shape}:
        raise DosevoxError(
            f"The grid or a structure has shape {shape}, but the test has {test.t.shape}.",
            fix="Give them on the grid of the tested mask.",
        )
    rows = []
    for method, found in test.items():
        for direction, region in (("more", found.region), ("less", found.region_less)):
            if not region.any():
                continue
            numbers = test.neighbourhood.label(region)[0][region] - 1
            sizes = np.bincount(numbers)
            highest = np.lexsort((-abs(test.t[region]), numbers))[np.cumsum(sizes) - sizes]
            peaks = np.argwhere(region)[highest]
            cells = test.neighbourhood.sizes_in(region)
            cells = np.ones(len(numbers)) if cells is None else cells
            extents = np.bincount(numbers, cells)
            shares = {
                n: np.bincount(numbers, m[region] * cells) / extents for n, m in masks.items()
            }
            for rank, k in enumerate(np.argsort(-extents, kind="stable"), 1):
                peak = tuple(peaks[k])
                size = sizes[k], extents[k] * grid.voxel_cc
                at_peak = float(test.t[peak]), found.p[peak], *grid.to_world(peak)
                inside = _listed({name: share[k] for name, share in shares.items()})
                rows.append((method, direction, rank, *size, *at_peak, inside))
    return pd.DataFrame(rows, columns=list(_COLUMNS))


def _listed(shares: Mapping[str, float]) -> str:
    largest_first = sorted(shares.items(), key=lambda item: -item[1])
    return "; ".join(f"{name} {share:.0%}" for name, share in largest_first if share > 0.005)
