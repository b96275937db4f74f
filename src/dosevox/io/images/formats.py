"""Image files: NIfTI, NRRD and MetaImage."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dosevox.core.arrays import Array, packed_float32
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.io.damage import reading
from dosevox.structures.structure import Structure

if TYPE_CHECKING:
    from dosevox.io.images.nifti import NiftiFile

_NIFTI = (".nii.gz", ".nii")
_SUFFIXES = (*_NIFTI, ".nrrd", ".mha")


@dataclass(frozen=True)
class Maps:
    """The three-dimensional images of one file, which iteration reads one at a time."""

    path: Path
    grid: Grid
    count: int

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Array]:
        if _is_nifti(self.path):
            return map(_as_float32, _open_nifti(self.path).arrays())
        return iter([read_volume(self.path).array])


def image_stem(path: str | PathLike[str]) -> str | None:
    """An image file's name without its suffix, or None for any other file."""
    name = Path(path).name
    return next((name[: -len(end)] for end in _SUFFIXES if name.lower().endswith(end)), None)


def read_volume(path: str | PathLike[str]) -> Volume:
    """Read an image file as float32, with its axes in the file's order."""
    array, grid = _read_stored(Path(path))
    return Volume(_as_float32(array), grid)


def read_mask(path: str | PathLike[str], name: str) -> Structure:
    """Read a structure from a file of a binary mask, or of shares from 0 to 1."""
    with reading(path):
        return Structure.from_mask(Volume(*_read_stored(Path(path))), name=name)


def read_layers(path: Path) -> tuple[list[Array], Grid]:
    """Each three-dimensional layer of an image file, as it is stored."""
    if _is_nifti(path):
        file = _open_nifti(path)
        return list(file.arrays()), file.grid
    from dosevox.io.images.itk import read_itk_layers

    return read_itk_layers(path)


def read_header_text(path: Path) -> str:
    """The free text before the voxels: a NIfTI file's extensions, or another's whole header."""
    if _is_nifti(path):
        return _open_nifti(path).extensions().decode(errors="replace")
    from dosevox.io.images.text_headers import text_header

    return text_header(path).decode(errors="replace")


def read_grid(path: str | PathLike[str]) -> Grid:
    """Read an image file's geometry. The voxels are read only if the file may be cut short."""
    if _is_nifti(path):
        file = _single_nifti(Path(path))
        grid, complete = file.grid, file.looks_complete
    else:
        from dosevox.io.images.itk import read_itk_header

        grid, complete = read_itk_header(Path(path))
    if not complete:
        _read_stored(Path(path))
    return grid


def read_maps(path: str | PathLike[str]) -> Maps:
    """Open a 4-D NIfTI file, or any image file, as a series of maps on one grid."""
    if not _is_nifti(path):
        return Maps(Path(path), read_grid(path), 1)
    file = _open_nifti(Path(path))
    return Maps(file.path, file.grid, file.count)


def write_volume(volume: Volume, path: str | PathLike[str]) -> None:
    """Write an image file atomically, in the format that the suffix names."""
    if _is_nifti(path):
        from dosevox.io.images.nifti import write_nifti

        write_nifti(volume.array, volume.grid, path)
    else:
        from dosevox.io.images.itk import to_sitk, write_itk

        write_itk(to_sitk(volume), path)


def _is_nifti(path: str | PathLike[str]) -> bool:
    if image_stem(path) is None:
        raise DosevoxError(
            "This is not the name of an image file.",
            fix=f"Give a file that ends in {', '.join(_SUFFIXES)}.",
            file=path,
        )
    return str(path).lower().endswith(_NIFTI)


def _open_nifti(path: Path) -> "NiftiFile":
    from dosevox.io.images.nifti import NiftiFile

    return NiftiFile.open(path)


def _single_nifti(path: Path) -> "NiftiFile":
    file = _open_nifti(path)
    if file.count != 1:
        raise DosevoxError(
            f"The file holds {file.count} images, where one is expected.",
            fix="Save the one that you mean to a file of its own.",
            file=path,
        )
    return file


def _read_stored(path: Path) -> tuple[Array, Grid]:
    if _is_nifti(path):
        file = _single_nifti(path)
        (array,) = file.arrays()
        return array, file.grid
    from dosevox.io.images.itk import read_itk

    return read_itk(path)


def _as_float32(array: Array) -> Array:
    ready = array.dtype == np.float32 and array.flags.c_contiguous and array.flags.writeable
    return array if ready else packed_float32(array)
