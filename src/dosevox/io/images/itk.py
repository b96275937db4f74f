"""NRRD and MetaImage files, and conversions, through SimpleITK."""

import math
import re
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from dosevox.core.arrays import Array, packed_float32
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid, check_size
from dosevox.geometry.volume import Volume
from dosevox.io.ascii_paths import readable_by_itk, writable_by_itk
from dosevox.io.damage import check_room, ends_as_gzip_of, reading
from dosevox.io.images.text_headers import mm_per_unit, text_header


def to_sitk(volume: Volume) -> sitk.Image:
    array, grid = volume.array, volume.grid
    image = sitk.GetImageFromArray((array.view(np.uint8) if array.dtype == bool else array).T)
    image.SetOrigin(grid.affine[:3, 3].tolist())
    image.SetSpacing(grid.spacing_mm.tolist())
    image.SetDirection((grid.affine[:3, :3] / grid.spacing_mm).ravel().tolist())
    return image


def from_sitk(image: sitk.Image) -> Volume:
    grid = _grid(image, image.GetNumberOfComponentsPerPixel())
    return Volume(packed_float32(sitk.GetArrayViewFromImage(image).T.reshape(grid.shape)), grid)


def read_itk_header(path: Path) -> tuple[Grid, bool]:
    """The grid, and whether the file's length shows that it is complete."""
    with reading(path), readable_by_itk(path) as plain:
        return _header(path, _reader(plain))


def read_itk(path: Path) -> tuple[Array, Grid]:
    """The voxels in the file's own type and memory order."""
    with reading(path), readable_by_itk(path) as plain:
        reader = _reader(plain)
        grid, _ = _header(path, reader)
        return sitk.GetArrayFromImage(reader.Execute()).T.reshape(grid.shape), grid


def read_itk_layers(path: Path) -> tuple[list[Array], Grid]:
    """One array for each of a voxel's values."""
    with reading(path), readable_by_itk(path) as plain:
        reader = _reader(plain)
        grid, _ = _header(path, reader, layered=True)
        layers = sitk.GetArrayFromImage(reader.Execute()).reshape(*grid.shape[::-1], -1)
        return list(layers.T), grid


def write_itk(image: sitk.Image, path: str | PathLike[str], *, compressed: bool = True) -> None:
    with writable_by_itk(path) as plain:
        try:
            sitk.WriteImage(image, plain, useCompression=compressed, compressionLevel=1)
        except RuntimeError as error:
            raise OSError("ITK could not finish it") from error


def _reader(path: str) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if path.lower().endswith(".nrrd") else "MetaImageIO")
    reader.SetFileName(path)
    return reader


def _header(
    path: Path, reader: sitk.ImageFileReader, *, layered: bool = False
) -> tuple[Grid, bool]:
    start = text_header(path)
    reader.ReadImageInformation()
    grid = _grid(reader, 1 if layered else reader.GetNumberOfComponents())
    size = grid.size * sitk.Image(1, 1, reader.GetPixelID()).GetSizeOfPixelComponent()
    check_room(path, size, zipped=True)
    if packed := re.search(rb"CompressedDataSize = (\d+)", start):
        size = int(packed[1])
    exact = len(start) + size == path.stat().st_size
    scale = mm_per_unit(start, nrrd=path.suffix.lower() == ".nrrd")
    in_mm = Grid(grid.shape, np.diag([scale, scale, scale, 1.0]) @ grid.affine)
    return in_mm, exact or ends_as_gzip_of(path, size)


def _grid(image: Any, components: int) -> Grid:
    size = image.GetSize()
    if len(size) < 3 or math.prod(size[3:]) * components != 1:
        raise DosevoxError(
            f"The image has size {size} and {components} value(s) in each voxel.",
            fix="Save one three-dimensional scalar image to each file.",
        )
    check_size(size)
    affine = np.eye(4)
    direction = np.reshape(image.GetDirection(), (len(size), len(size)))
    affine[:3, :3] = direction[:3, :3] * image.GetSpacing()[:3]
    affine[:3, 3] = image.GetOrigin()[:3]
    return Grid(size[:3], affine)
