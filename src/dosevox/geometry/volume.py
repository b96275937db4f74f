"""An image with its place in the patient."""

from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid


@dataclass(frozen=True, eq=False)
class Volume:
    """Values on a grid: HU, Gy, SUV or a mask. NaN marks a value that is unknown."""

    array: Array
    grid: Grid
    frame_uid: str = ""  # The DICOM frame of reference of a dose, where that is known.

    def __post_init__(self) -> None:
        if self.array.shape != self.grid.shape:
            raise DosevoxError(
                f"The array has shape {self.array.shape}, but its grid has {self.grid.shape}."
            )

    def __repr__(self) -> str:
        spacing = " x ".join(f"{step:.3g}" for step in self.grid.spacing_mm)
        return f"Volume({self.grid.shape}, {spacing} mm, {self.array.dtype})"

    def resample(self, grid: Grid, *, outside: float = np.nan) -> "Volume":
        """Interpolate onto another grid. What lies beyond this one becomes ``outside``."""
        from dosevox.geometry.resampling import resample

        return replace(
            self, array=resample(self.array, self.grid, grid, outside=outside), grid=grid
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write an image file, in the format that the suffix names."""
        from dosevox.io.images.formats import write_volume

        write_volume(self, path)

    def to_sitk(self) -> Any:
        """The same image as a ``SimpleITK.Image``."""
        from dosevox.io.images.itk import to_sitk

        return to_sitk(self)

    @staticmethod
    def from_sitk(image: Any) -> "Volume":
        """Make a volume of a three-dimensional ``SimpleITK.Image``."""
        from dosevox.io.images.itk import from_sitk

        return from_sitk(image)

    def to_nibabel(self) -> Any:
        """The same image as a ``nibabel.Nifti1Image``, whose affine is in RAS."""
        from dosevox.io.images.nifti import to_nibabel

        return to_nibabel(self.array, self.grid)

    @staticmethod
    def from_nibabel(image: Any) -> "Volume":
        """Make a volume of a three-dimensional nibabel image."""
        from dosevox.io.images.nifti import from_nibabel

        return from_nibabel(image)
