"""Displacement fields as ITK files: vectors in LPS millimetres, one per voxel."""

from os import PathLike
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid
from dosevox.io.ascii_paths import readable_by_itk
from dosevox.io.damage import reading
from dosevox.io.images.formats import image_stem
from dosevox.io.images.nifti import write_nifti

_FORMATS = "a name that ends in .nii.gz, .nii, .nrrd or .mha"
_NO_NUMBERS = "The displacement field is flat, or holds values that are no numbers."


def write_field(vectors: Array, grid: Grid, path: str | PathLike[str]) -> None:
    """Write (x, y, z, 3) as doubles, the only type that ITK's transform takes."""
    if image_stem(path) is None:
        raise DosevoxError("This is no image format.", file=path, fix=f"Give {_FORMATS}.")
    if _is_nifti(path):
        write_nifti(vectors[:, :, :, None].astype(np.float64), grid, path, intent="vector")
        return
    import SimpleITK as sitk

    from dosevox.io.images.itk import write_itk

    image = sitk.GetImageFromArray(vectors.transpose(2, 1, 0, 3).astype(np.float64), isVector=True)
    image.SetSpacing(grid.spacing_mm.tolist())
    image.SetOrigin(grid.affine[:3, 3].tolist())
    image.SetDirection((grid.affine[:3, :3] / grid.spacing_mm).ravel().tolist())
    write_itk(image, path, compressed=False)


def read_field(path: str | PathLike[str]) -> tuple[Array, Grid]:
    """The vectors as float32 (3, x, y, z), and their grid."""
    import SimpleITK as sitk

    fix = f"Save an ITK displacement field, with three values per voxel, under {_FORMATS}."
    try:
        with readable_by_itk(path) as plain:
            image = sitk.ReadImage(plain)
    except (RuntimeError, OSError) as error:
        cause = "cannot be read as an image" if Path(path).exists() else "does not exist"
        raise DosevoxError(f"The displacement field {cause}.", file=path, fix=fix) from error
    if (image.GetDimension(), image.GetNumberOfComponentsPerPixel()) != (3, 3):
        raise DosevoxError("This image is no displacement field.", file=path, fix=fix)
    if _is_nifti(path):
        _check_nifti(path, fix)
    vectors = np.array(sitk.GetArrayViewFromImage(image).T, np.float32, order="C")
    if min(vectors.shape) < 2 or not np.isfinite(vectors).all():
        raise DosevoxError(_NO_NUMBERS, file=path, fix=fix)
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    affine[:3, 3] = image.GetOrigin()
    return vectors, Grid(image.GetSize(), affine)


def _is_nifti(path: str | PathLike[str]) -> bool:
    return ".nii" in Path(path).name.lower()[-7:]


def _check_nifti(path: str | PathLike[str], fix: str) -> None:
    """ITK reads NaN as 0, and takes any program's vectors for its own."""
    with reading(Path(path)):
        image: Any = nibabel.load(Path(path), mmap=False)
        finite = np.isfinite(image.dataobj).all()
    if image.header.get_intent()[2].startswith("NREG"):
        raise DosevoxError(
            "This is a NiftyReg transform, whose vectors run along RAS and may be positions.",
            file=path,
            fix="Make a displacement field of it with reg_transform -disp, negate the x and y "
            "components, and save those as an ITK vector image.",
        )
    if not finite:
        raise DosevoxError(_NO_NUMBERS, file=path, fix=fix)
