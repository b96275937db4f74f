"""The stored pixel values of a DICOM file, before any scaling."""

import functools
import math

import numpy as np
import pydicom
from pydicom import uid as uids

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import check_size
from dosevox.io.ascii_paths import ascii_folder
from dosevox.io.damage import damaged, reading
from dosevox.io.dicom import tags
from dosevox.io.dicom.header import UNDEFINED_LENGTH, Header

_PIXEL_DATA = 0x7FE00010
_COMPRESSED = "1.2.840.10008.1.2.4."
_JPEG_XL = tuple(f"{_COMPRESSED}{number}" for number in (110, 111, 112))
_LAYOUT = ("Rows", "Columns", "BitsAllocated", "SamplesPerPixel")
_PIXEL_MODULE = (*_LAYOUT, "NumberOfFrames", "BitsStored", "HighBit", "PixelRepresentation")


def pixel_shape(header: Header) -> tuple[int, int, int]:
    """Frames, rows and columns, checked against the bytes that the file holds."""
    dataset = header.dataset
    with reading(header.path):
        if kind := _undecodable(header.syntax):
            raise DosevoxError(
                f"Its pixels are compressed as {kind} ({header.syntax}), which is not supported.",
                fix="Export the images again, uncompressed.",
            )
        element = dataset.get_item(_PIXEL_DATA, keep_deferred=True)
        if element is None:
            raise damaged(header.path, "it has no pixels")
        rows, columns, bits, samples = (tags.word(dataset, keyword) or 0 for keyword in _LAYOUT)
        shape = (int(tags.number(dataset, "NumberOfFrames", 1)), rows, columns)
        check_size(shape)
        if samples > 1 or bits not in (8, 16, 32):
            raise DosevoxError(
                "Its pixels are not grey values of 8, 16 or 32 bits.",
                fix="Export the original images, not screen captures.",
            )
        if bits == 32 and header.syntax == uids.ExplicitVRBigEndian:
            raise DosevoxError(
                "Its pixels have 32 bits and are big endian, and writers differ on the order of "
                "their bytes.",
                fix="Export the file again from the planning system, as little endian.",
            )
        needed = math.prod(shape) * bits // 8
        length = getattr(element, "length", UNDEFINED_LENGTH)
        spare = 16 + needed // shape[0] // 16  # Writers pad a little; more means a wrong size.
        if length != UNDEFINED_LENGTH and not 0 <= length - needed <= spare:
            raise damaged(header.path, f"it has {length:,} bytes of pixels, not {needed:,}")
        return shape


def read_pixels(header: Header) -> Array:
    """The stored values as (frames, rows, columns)."""
    shape, dataset = pixel_shape(header), header.dataset
    with reading(header.path):
        element = dataset.get_item(_PIXEL_DATA, keep_deferred=True)
        in_place = getattr(element, "length", UNDEFINED_LENGTH) != UNDEFINED_LENGTH
        if not in_place or header.syntax == uids.DeflatedExplicitVRLittleEndian:
            return _decode(header).reshape(shape)
        order = ">" if header.syntax == uids.ExplicitVRBigEndian else "<"
        kind = "i" if tags.word(dataset, "PixelRepresentation") else "u"
        bits = tags.word(dataset, "BitsAllocated") or 0
        dtype = np.dtype(f"{order}{kind}{bits // 8}")
        values = np.fromfile(header.path, dtype, math.prod(shape), offset=element.value_tell)  # type: ignore[attr-defined]
        if unused := bits - (tags.word(dataset, "BitsStored") or bits):
            values = (values << unused) >> unused
        return values.reshape(shape)


@functools.cache
def _undecodable(syntax: str) -> str:
    """The name of a transfer syntax that no decoder here takes, or "" for any other."""
    if syntax in _JPEG_XL:
        return "JPEG XL"
    if syntax in uids.MPEGTransferSyntaxes:
        return "video"
    is_new = syntax.startswith(_COMPRESSED) and syntax not in uids.AllTransferSyntaxes
    return uids.UID(syntax).name if is_new else ""


def _decode(header: Header) -> Array:
    source = pydicom.dcmread(header.path, force=True)
    if header.syntax not in uids.AllTransferSyntaxes or header.syntax in (
        uids.RLELossless,
        *uids.UncompressedTransferSyntaxes,
    ):
        return source.pixel_array
    import SimpleITK as sitk

    # ITK has the JPEG decoders, but it would rescale. So it gets the pixels without their meaning.
    bare = pydicom.Dataset()
    bare.SOPClassUID = uids.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    bare.SOPInstanceUID = "2.25.1"
    bare.PhotometricInterpretation = "MONOCHROME2"
    for keyword in (*_PIXEL_MODULE, "PixelData"):
        if keyword in source:
            bare.add(source[keyword])
    bare.file_meta = pydicom.dataset.FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = uids.UID(header.syntax)
    with ascii_folder() as folder:
        bare.save_as(path := folder / "pixels.dcm", enforce_file_format=True)
        try:
            return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))
        except RuntimeError as error:
            raise DosevoxError(
                f"Its pixels ({uids.UID(header.syntax).name}) cannot be decoded.",
                fix="Export the images again, uncompressed.",
            ) from error
