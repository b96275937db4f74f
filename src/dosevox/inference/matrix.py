"""The user's doses as a float32 matrix, which is a view of them wherever that is possible."""

from typing import Any, NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.inference.kernels.products import PANEL
from dosevox.inference.space import Space


class Matrix(NamedTuple):
    """The doses and, per column, what standardises them: ``(dose - mean) * scale``."""

    doses: Array
    rows: Array
    mean: Array
    scale: Array


def dose_matrix(doses: Any, space: Space, rows: Any, patients: int) -> tuple[Matrix, Array]:
    """The matrix, with room for its means and scales, and the column of each voxel of the mask."""
    array, chosen = checked_doses(doses, space, rows, patients)
    whole_maps = array.shape[1:] == space.mask.shape
    packed = array.flags.c_contiguous and array.flags.aligned
    if array.dtype == np.float32 and packed and array[0].size >= PANEL:
        matrix = array.reshape(len(array), -1)
        columns = np.flatnonzero(space.mask) if whole_maps else np.arange(space.voxels)
    else:
        matrix = np.zeros((len(array), max(space.voxels, PANEL)), np.float32)
        with np.errstate(over="ignore"):
            for row in np.unique(chosen):
                matrix[row, : space.voxels] = array[row][space.mask] if whole_maps else array[row]
        columns = np.arange(space.voxels)
    matrix = matrix.view()
    matrix.flags.writeable = False  # One kind of array, so that each kernel is compiled once.
    mean, scale = np.zeros((2, matrix.shape[1]), np.float32)
    return Matrix(matrix, chosen, mean, scale), columns


def checked_doses(doses: Any, space: Space, rows: Any, patients: int) -> tuple[Array, Array]:
    """The doses as an array that fits the mask, and the row of each patient."""
    array = _as_array(doses)
    shape = space.mask.shape
    if array.shape[1:] not in (shape, (space.voxels,)):
        raise DosevoxError(
            f"The doses have shape {array.shape}, and the mask has shape {shape} with "
            f"{space.voxels} voxels.",
            fix=f"Give doses of shape (patients, {space.voxels}) or (patients, *{shape}).",
        )
    return array, _checked_rows(rows, len(array), patients)


def _as_array(doses: Any) -> Array:
    if isinstance(doses, np.ma.MaskedArray):
        return np.ma.filled(doses.astype(np.float32), np.nan)
    # pandas' nullable columns would become objects.
    if hasattr(doses, "columns") and all(dtype.kind in "biuf" for dtype in doses.dtypes):
        return doses.to_numpy(np.float32, na_value=np.nan)
    try:
        array = np.asarray(doses)
    except ValueError as error:
        raise DosevoxError(
            "The patients' doses differ in shape.", fix="Bring them onto one grid."
        ) from error
    if array.dtype.kind not in "biuf":
        raise DosevoxError(
            f"The doses must be an array of numbers, not of {array.dtype}.",
            fix="Stack the patients' arrays, as in np.stack([volume.array for volume in volumes]).",
        )
    return array


def _checked_rows(rows: Any, available: int, patients: int) -> Array:
    chosen = np.arange(available) if rows is None else np.asarray(rows)
    if chosen.dtype == bool and chosen.shape == (available,):
        chosen = np.flatnonzero(chosen)
    if chosen.shape != (patients,):
        raise DosevoxError(
            f"There are doses of {chosen.size} patients, but outcomes of {patients}.",
            fix="Give one row of doses per outcome, in the same order.",
        )
    if chosen.dtype.kind not in "iu" or chosen.min() < 0 or chosen.max() >= available:
        raise DosevoxError(f"rows must be whole numbers from 0 to {available - 1}.")
    return chosen.astype(np.int64)
