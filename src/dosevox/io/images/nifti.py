"""NIfTI files. nibabel interprets the header; the voxels are streamed through ISA-L's fast gzip."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import IO, Any

import nibabel
import numpy as np
from isal import igzip

from dosevox.core.arrays import Array, packed_float32
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid, check_size
from dosevox.geometry.volume import Volume
from dosevox.io.damage import check_room, damaged, ends_as_gzip_of, reading
from dosevox.io.files import atomic_path

_FLIP_RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns


@dataclass(frozen=True)
class NiftiFile:
    """A NIfTI file's header, and where its ``count`` three-dimensional images lie."""

    path: Path
    grid: Grid
    count: int
    dtype: np.dtype[Any]
    offset: int
    slope: float
    intercept: float

    @classmethod
    def open(cls, path: Path) -> "NiftiFile":
        with reading(path), _stream(path) as stream:
            if (layout := _layout(stream.read(nibabel.Nifti2Header.sizeof_hdr))) is None:
                raise damaged(path, "it has no NIfTI header")
            file = cls(path, *layout)
            check_room(path, file._size, zipped=_is_zipped(path))
            return file

    @property
    def _size(self) -> int:
        return self.offset + self.count * self.grid.size * self.dtype.itemsize

    @property
    def looks_complete(self) -> bool:
        return not _is_zipped(self.path) or ends_as_gzip_of(self.path, self._size)

    def extensions(self) -> bytes:
        with reading(self.path), _stream(self.path) as stream:
            return stream.read(self.offset)[nibabel.Nifti1Header.single_vox_offset :]

    def arrays(self) -> Iterator[Array]:
        """Each image in turn, scaled, and in the file's own type and memory order if unscaled."""
        size = self.grid.size * self.dtype.itemsize
        with reading(self.path), _stream(self.path) as stream:
            stream.seek(self.offset)
            for index in range(self.count):
                content = stream.read(size)
                if len(content) < size:
                    raise damaged(self.path, "it ends before its last voxel")
                if index == self.count - 1:
                    stream.read(1)  # Only at the end does gzip verify its checksum.
                array = np.frombuffer(content, self.dtype).reshape(self.grid.shape, order="F")
                if (self.slope, self.intercept) != (1, 0):
                    array = packed_float32(array)
                    array *= self.slope
                    if self.intercept:
                        array += self.intercept
                yield array


def write_nifti(
    array: Array, grid: Grid, path: str | PathLike[str], *, intent: str | None = None
) -> None:
    """Write an array whose first three axes lie on the grid. Equal content gives equal bytes."""
    image = to_nibabel(array, grid)
    if intent:
        image.header.set_intent(intent)
    content = image.to_bytes()
    if _is_zipped(Path(path)):
        content = igzip.compress(content, compresslevel=2, mtime=0)
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)


def to_nibabel(array: Array, grid: Grid) -> nibabel.Nifti1Image:
    values = array.view(np.uint8) if array.dtype == bool else array
    image = nibabel.Nifti1Image(values, None, dtype=values.dtype)
    # Programs differ on which of the two forms they trust, so both are set.
    image.set_qform(_FLIP_RAS_LPS @ grid.affine, "scanner")
    image.set_sform(_FLIP_RAS_LPS @ grid.affine, "scanner")
    image.header.set_xyzt_units("mm")
    return image


def from_nibabel(image: Any) -> Volume:
    if len(image.shape) < 3 or math.prod(image.shape[3:]) != 1 or image.affine is None:
        raise DosevoxError(
            f"A volume needs three axes and an affine; this image has shape {image.shape}."
        )
    array = packed_float32(np.asanyarray(image.dataobj).reshape(image.shape[:3]))
    return Volume(array, Grid(array.shape, _to_lps_mm(image.affine, image.header)))


def _is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _stream(path: Path) -> IO[bytes]:
    return igzip.open(path, "rb") if _is_zipped(path) else path.open("rb")


@functools.lru_cache(maxsize=16)  # A patient's masks share one header, and each is opened twice.
def _layout(block: bytes) -> tuple[Grid, int, np.dtype[Any], int, float, float] | None:
    """The fields of a `NiftiFile` after its path, or None if this is no NIfTI header."""
    kinds = (nibabel.Nifti1Header, nibabel.Nifti2Header)
    if (kind := next((kind for kind in kinds if kind.may_contain_header(block)), None)) is None:
        return None
    header: Any = kind(block[: kind.sizeof_hdr], check=False)
    shape = (*header.get_data_shape(), 1, 1)
    check_size(shape[:3])
    dtype = header.get_data_dtype()
    if dtype.kind not in "iuf":
        raise DosevoxError("Its voxels are not real numbers.", fix="Save a scalar image.")
    offset = max(int(header["vox_offset"]), header.single_vox_offset)
    check_size(shape[3:] or (1,))
    slope, intercept = header.get_slope_inter()
    grid = Grid((shape[0], shape[1], shape[2]), _affine(header))
    return grid, math.prod(shape[3:]), dtype, offset, slope or 1, intercept or 0


def _affine(header: Any) -> Array:
    if not (header["sform_code"] or header["qform_code"]):
        raise DosevoxError(
            "The file states no orientation (its sform and qform codes are 0), so left and right "
            "are unknown.",
            fix="Convert the image again, with a program that keeps its geometry.",
        )
    if header["pixdim"][0] != -1:
        header["pixdim"][0] = 1  # The standard reads a handedness of 0 as 1.
    _check_handedness(header)
    return _to_lps_mm(header.get_best_affine(), header)


def _check_handedness(header: Any) -> None:
    """Programs differ on which form they trust, so mirrored forms leave the sides open."""
    if header["sform_code"] and header["qform_code"]:
        quaternion_sign = -1 if header["pixdim"][0] == -1 else 1
        if np.linalg.det(header.get_sform()) * quaternion_sign < 0:
            raise DosevoxError(
                "The file's qform and sform differ in handedness: one is the mirror image of the "
                "other, so left and right are unknown.",
                fix="Convert the image again, or set the code of the wrong form to 0.",
            )


def _to_lps_mm(affine: Array, header: Any) -> Array:
    unit = int(header["xyzt_units"]) & 7 if isinstance(header, nibabel.Nifti1Header) else 0
    return np.diag([*[_MM_PER_UNIT.get(unit, 1.0)] * 3, 1.0]) @ _FLIP_RAS_LPS @ affine
