"""Images as compact arrays, for the cache and for model files."""

import itertools
import math
from collections.abc import Mapping

import numpy as np
from isal import isal_zlib

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array, unpack_mask
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.registration.deformation import Deformation
from dosevox.structures.structure import Structure

UNKNOWN_HU = np.iinfo(np.int16).min
_STRUCTURE = "structure/"
_HEAD = 56


def pack_smooth(array: Array, step: float) -> Array:
    """A smooth image or stack as a few bytes, rounded to whole multiples of ``step``. NaN stays.

    What is stored is how each value differs from what its neighbours predict, which is little.
    """
    unknown = np.isnan(array)
    whole = np.rint(array / np.float32(step))
    np.copyto(whole, 0, where=unknown)
    width = 2 if max(whole.max(), -whole.min()) < 2**15 else 4
    rest = whole.astype(f"<i{width}")
    for axis in (-3, -2, -1):  # Overflow wraps around, and the sums undo that too.
        along = np.moveaxis(rest, axis, 0)
        along[1:] -= along[:-1].copy(order="K")
    # With the sign in the lowest bit, the higher bytes are nearly all zero.
    codes = ((rest << 1) ^ (rest >> (8 * width - 1))).reshape(-1, 1).view(np.uint8)
    head = np.array([step, width, array.ndim, *array.shape], "<f8").tobytes().ljust(_HEAD)
    body = b"".join(
        [*(codes[:, n].tobytes() for n in range(width)), np.packbits(unknown).tobytes()]
    )
    return np.frombuffer(head + isal_zlib.compress(body, 1), np.uint8)


def unpack_smooth(packed: Array) -> Array:
    """The float32 array that `pack_smooth` stored."""
    step, width, axes, *sizes = packed[:_HEAD].view("<f8").tolist()
    width, shape = int(width), tuple(map(int, sizes[: int(axes)]))
    body, size = (
        np.frombuffer(isal_zlib.decompress(packed[_HEAD:].data), np.uint8),
        math.prod(shape),
    )
    codes = body[:size].astype(f"<u{width}")
    for n in range(1, width):
        codes |= body[n * size : (n + 1) * size].astype(codes.dtype) << 8 * n
    rest = ((codes >> 1) ^ -(codes & 1)).view(f"<i{width}").reshape(shape)
    for axis in (-3, -2):  # Whole planes at a time, which is far quicker than cumsum.
        for before, plane in itertools.pairwise(np.moveaxis(rest, axis, 0)):
            plane += before
    array = np.cumsum(rest, axis=-1, out=rest).astype(np.float32)
    array *= np.float32(step)
    np.copyto(array, np.float32(np.nan), where=unpack_mask(body[width * size :], shape))
    return array


def pack_deformation(deformation: Deformation, step: float | None) -> dict[str, Array]:
    """``step`` is given if the field is made of its multiples, so that nothing is lost."""
    arrays = deformation.to_arrays()
    return arrays if step is None else arrays | {"field": pack_smooth(deformation.field, step)}


def unpack_deformation(arrays: Mapping[str, Array]) -> Deformation:
    field = unpack_smooth(arrays["field"]) if arrays["field"].ndim == 1 else arrays["field"]
    return Deformation.from_arrays({**arrays, "field": field})


def pack_hu(ct: Array) -> Array:
    whole = np.rint(np.clip(ct, UNKNOWN_HU + 1, -UNKNOWN_HU - 1))
    return np.where(np.isnan(ct), UNKNOWN_HU, whole).astype(np.int16)


def unpack_hu(packed: Array) -> Array:
    return np.where(packed == UNKNOWN_HU, np.float32(np.nan), packed.astype(np.float32))


def pack_anatomy(ct: Volume, structures: Mapping[str, Structure]) -> dict[str, Array]:
    """A CT, and its structures as shares of its voxels in steps of 1/255."""
    shares = {
        _STRUCTURE + name: np.rint(255 * structure.coverage(ct.grid)).astype(np.uint8)
        for name, structure in structures.items()
    }
    return {"affine": ct.grid.affine, "ct": pack_hu(ct.array), **shares}


def unpack_anatomy(arrays: Mapping[str, Array], name: str) -> Patient:
    grid = Grid(arrays["ct"].shape, arrays["affine"])
    shares = {
        key.removeprefix(_STRUCTURE): array
        for key, array in arrays.items()
        if key.startswith(_STRUCTURE)
    }
    structures = {
        key: Structure.from_mask(Volume(array / np.float32(255), grid), name=key)
        for key, array in shares.items()
    }
    return Patient(name, Volume(unpack_hu(arrays["ct"]), grid), structures=structures)
