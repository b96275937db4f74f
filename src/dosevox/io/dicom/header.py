"""One DICOM file, read up to its pixels."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pydicom
from pydicom import uid as uids
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_partial

from dosevox.core.arrays import Array
from dosevox.io.damage import damaged, reading
from dosevox.io.dicom import tags

UNDEFINED_LENGTH = 0xFFFFFFFF
ROI_CONTOURS = 0x30060039
_DEFERRED_BYTES = 4096
_IMAGES = ("CT", "PT", "MR")
_PER_FRAME = "PerFrameFunctionalGroupsSequence"
_FRAME_GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "SegmentIdentificationSequence",
)
_MODALITIES: dict[str, str] = {
    uids.CTImageStorage: "CT",
    uids.EnhancedCTImageStorage: "CT",
    uids.LegacyConvertedEnhancedCTImageStorage: "CT",
    uids.PositronEmissionTomographyImageStorage: "PT",
    uids.MRImageStorage: "MR",
    uids.SegmentationStorage: "SEG",
    "1.2.840.10008.5.1.4.1.1.66.7": "SEG",  # The label-map form.
    uids.SurfaceSegmentationStorage: "OTHER",
    uids.RTDoseStorage: "RTDOSE",
    uids.RTStructureSetStorage: "RTSTRUCT",
    uids.RTPlanStorage: "RTPLAN",
    uids.RTIonPlanStorage: "RTPLAN",
    # Screen captures and dose reports carry the Modality of the scanner that made them.
    uids.SecondaryCaptureImageStorage: "OTHER",
    uids.RawDataStorage: "OTHER",
    uids.RTImageStorage: "OTHER",
    uids.MediaStorageDirectoryStorage: "OTHER",
}


@dataclass(frozen=True, eq=False)
class Header:
    """A DICOM file's elements. Large ones, such as the pixels, stay on disk until they are used.

    A structure set's ``dataset`` ends at the byte ``contours_at``, where that is set. One image
    of an enhanced file has its ``index`` there, and ``groups`` whose elements come first.
    """

    path: Path
    dataset: pydicom.FileDataset
    modality: str
    uid: str
    frame: str
    contours_at: int | None = None
    index: int | None = None
    groups: tuple[pydicom.Dataset, ...] = ()

    def text(self, keyword: str) -> str:
        with reading(self.path):
            return tags.text(self.dataset, keyword)

    def code(self, keyword: str) -> str:
        with reading(self.path):
            return tags.code(self._holder(keyword), keyword)

    def numbers(self, keyword: str, count: int | None = None) -> Array:
        with reading(self.path):
            return tags.numbers(self._holder(keyword), keyword, count)

    def number(self, keyword: str, default: Any = None) -> Any:
        with reading(self.path):
            return tags.number(self._holder(keyword), keyword, default)

    def word(self, keyword: str) -> int | None:
        return tags.word(self._holder(keyword), keyword)

    def _holder(self, keyword: str) -> pydicom.Dataset:
        for group in self.groups:
            if keyword in group:
                return group
        return self.dataset

    def images(self) -> list["Header"]:
        """The images of an enhanced CT, or else the file itself."""
        is_enhanced = self.modality == "CT" and self.dataset.get(_PER_FRAME)
        return self.frames() if is_enhanced else [self]

    def frames(self) -> list["Header"]:
        """Each frame of a file that describes them one by one."""
        with reading(self.path):
            frames = tags.items(self.dataset, _PER_FRAME)
            if len(frames) != self.number("NumberOfFrames", 1):
                raise damaged(self.path, "it does not describe each of its images")
            shared = _frame_groups(tags.items(self.dataset, "SharedFunctionalGroupsSequence"))
            return [
                replace(self, index=index, groups=_frame_groups([frame]) + shared)
                for index, frame in enumerate(frames)
            ]

    @property
    def syntax(self) -> str:
        return tags.code(self.dataset.file_meta, "TransferSyntaxUID")

    def check_complete(self) -> None:
        """Refuse a file that ends inside an element, which pydicom reads without complaint."""
        if not self.modality:
            raise damaged(self.path, "it does not say what it holds")
        if not self.dataset or (self.modality in _IMAGES and "PixelData" not in self.dataset):
            raise damaged(self.path, "its content ends early")
        if self.syntax == uids.DeflatedExplicitVRLittleEndian or self.contours_at:
            return
        last = self.dataset.get_item(next(reversed(self.dataset.keys())), keep_deferred=True)  # type: ignore[call-overload]
        if isinstance(last, RawDataElement) and last.length != UNDEFINED_LENGTH:
            missing = last.value_tell + last.length - self.path.stat().st_size
            if missing > 0:
                raise damaged(self.path, f"at least {missing:,} bytes are missing at its end")
            if missing < -2 and "PixelData" not in self.dataset:
                raise damaged(self.path, "it ends in the middle of a tag")


def read_header(path: Path) -> Header | None:
    """Read a file's header, or return None if the file is not DICOM or is an index."""
    if path.name.upper() == "DICOMDIR":
        return None
    with reading(path):
        with path.open("rb") as stream:
            if not _starts_as_dicom(start := stream.read(1024)):
                if path.suffix.lower() == ".dcm" and not start[:128].strip(b"\0"):
                    raise damaged(path, "it is empty, or ends within its preamble")
                return None
            stream.seek(0)
            stop = _at_contours if _is_plain_structure_set(start) else None
            dataset = read_partial(stream, stop, _DEFERRED_BYTES, force=True)
            place = stream.tell()
            contours_at = place if stop and stream.read(4) == b"\x06\x30\x39\x00" else None
        kind = tags.code(dataset, "SOPClassUID") or tags.code(
            dataset.file_meta, "MediaStorageSOPClassUID"
        )
        modality = _MODALITIES.get(kind) or tags.code(dataset, "Modality")
        if kind and kind not in _MODALITIES and modality in _IMAGES and "Rows" not in dataset:
            modality = "OTHER"  # A scanner's private data.
        uid = tags.code(dataset, "SOPInstanceUID")
        if kind and uid and not modality:
            modality = "OTHER"
        frame = tags.code(dataset, "FrameOfReferenceUID")
        return Header(path, dataset, modality, uid, frame, contours_at)


def _frame_groups(items: list[pydicom.Dataset]) -> tuple[pydicom.Dataset, ...]:
    return tuple(group for item in items for key in _FRAME_GROUPS for group in item.get(key) or ())


def _is_plain_structure_set(start: bytes) -> bool:
    rare = (uids.DeflatedExplicitVRLittleEndian, uids.ExplicitVRBigEndian)
    return uids.RTStructureSetStorage.encode() in start and not any(
        syntax.encode() in start for syntax in rare
    )


def _at_contours(tag: int, kind: str | None, length: int) -> bool:
    return tag == ROI_CONTOURS


def _starts_as_dicom(start: bytes) -> bool:
    """A preamble, or else a first element from the start of group 2 or group 8."""
    if start[128:132] == b"DICM":
        return True
    if len(start) < 132 or start[:2] not in (b"\x02\0", b"\x08\0") or start[2] > 0x60 or start[3]:
        return False
    return start[4:6] in (b"UL", b"OB", b"UI", b"CS", b"DA", b"TM") or start[5:8] == b"\0\0\0"
