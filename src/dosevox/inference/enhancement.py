"""Threshold-free cluster enhancement of one map."""

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.inference.kernels.enhancer import Enhancer
from dosevox.inference.kernels.lattice import build_lattice
from dosevox.inference.neighbourhood import Neighbourhood
from dosevox.inference.options import InferenceOptions
from dosevox.inference.space import space_of


def tfce(
    array: ArrayLike,
    *,
    connectivity: int = 6,
    e: float = 0.5,
    h: float = 2.0,
    periodic: tuple[bool, ...] = (),
    poles: tuple[bool, bool] = (False, False),
    cell_sizes: Array | None = None,
) -> Array:
    """Threshold-free cluster enhancement, integrated exactly.

    A voxel's score is the integral, from 0 to its own height, of extent^e * height^h, where the
    extent counts the voxels of its cluster at that height.

    Parameters
    ----------
    array
        A map of up to three axes. NaN belongs to no cluster, and stays NaN.
    connectivity
        6, 18 or 26 neighbours.
    e, h
        The exponents of extent and height.
    periodic, poles, cell_sizes
        For a map that wraps around, as in `permutation_test`.

    Returns
    -------
    numpy.ndarray
        The scores. Positive and negative values are enhanced apart, and keep their sign.

    Examples
    --------
    >>> dv.tfce(t_map, connectivity=26)
    """
    options = InferenceOptions(connectivity=connectivity, tfce_e=e, tfce_h=h)
    try:
        values = np.asarray(array, np.float32)
    except (TypeError, ValueError) as error:
        raise DosevoxError(f"The map must be an array of numbers ({error}).") from error
    if np.isinf(values).any():
        raise DosevoxError("The map holds infinite values.", fix="Set them to NaN.")
    known = ~np.isnan(values)
    if not known.any():
        return values.astype(np.float64)
    space = space_of(known)
    neighbourhood = Neighbourhood(connectivity, periodic, poles, cell_sizes)
    neighbourhood.check(known)
    lattice = build_lattice(space, np.arange(space.voxels), neighbourhood)
    return space.expand(Enhancer(lattice, options).tfce_scores(values[known]))
