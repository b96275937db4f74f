"""The array type that annotations use, and the memory layout that kernels expect."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def unpack_mask(bits: Array, shape: tuple[int, ...]) -> Array:
    """The inverse of ``numpy.packbits``."""
    return np.unpackbits(bits, count=int(np.prod(shape))).view(bool).reshape(shape)


def packed_float32(array: Array) -> Array:
    """A C-ordered float32 copy of a 3-D array."""
    if not array.flags.f_contiguous:
        return np.array(array, np.float32, order="C")
    # Files run along the first axis. Turning one plane at a time stays in cache, and is several
    # times as fast as NumPy's copy of the whole. Rows of 512 would all meet in one cache set.
    nx, ny, nz = array.shape
    packed = np.empty(array.shape, np.float32)
    plane = np.empty((nz, nx + 32), array.dtype)[:, :nx].T
    for row in range(ny):
        plane[:] = array[:, row]
        packed[:, row] = plane
    return packed
