"""Images as compact arrays, for the cache and for model files."""

from collections.abc import Mapping

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.structures.structure import Structure

UNKNOWN_HU = np.iinfo(np.int16).min
_STRUCTURE = "structure/"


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
