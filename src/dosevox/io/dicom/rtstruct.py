"""Read an RT Structure Set."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pydicom

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.core.errors import DosevoxError
from dosevox.io.damage import damaged, reading
from dosevox.io.dicom import tags
from dosevox.io.dicom.contour_data import read_contours
from dosevox.io.dicom.header import Header
from dosevox.io.dicom.plans import referenced_uids
from dosevox.structures.slabs import sparsely_drawn
from dosevox.structures.structure import Structure, in_frame

_SERIES = (
    "ReferencedFrameOfReferenceSequence",
    "RTReferencedStudySequence",
    "RTReferencedSeriesSequence",
)
_NUMBER_BYTES = b"0123456789+-.eE\\ \t\r\n"
_NOT_CLOSED = (b"POINT", b"OPEN_PLANAR", b"OPEN_NONPLANAR")


@dataclass(frozen=True)
class Roi:
    """A region's closed contours, still as text. It holds nothing that names the patient."""

    name: str
    frame: str
    contours: tuple[bytes, ...]
    sizes: tuple[int, ...]

    @cached
    def fault(self) -> str:
        """Why its contours cannot be read, or "" if they can. Other regions are none the worse."""
        if 0 in self.sizes:
            return "a contour lacks some of its coordinates"
        if any(text.translate(None, _NUMBER_BYTES) for text in self.contours):
            return "its ContourData holds what is not a number"
        return ""

    def loops(self) -> list[Array]:
        """Each contour as (n, 3) millimetres."""
        points = tags.parse_numbers(b"\\".join(self.contours), "ContourData").reshape(-1, 3)
        return np.split(points, np.cumsum(self.sizes[:-1], dtype=int))

    def first_points(self) -> Array:
        starts = b"\\".join(b"\\".join(text[:200].split(b"\\")[:3]) for text in self.contours)
        return tags.parse_numbers(starts, "ContourData").reshape(-1, 3)


@dataclass(frozen=True, eq=False)
class StructureSet:
    header: Header

    @property
    def label(self) -> str:
        return self.header.text("StructureSetLabel")

    def __str__(self) -> str:
        return f"'{self.label}' ({self.header.path.name}, UID {self.header.uid})"

    def is_called(self, name: str) -> bool:
        wanted = str(name).strip().casefold()
        path = f"/{self.header.path.as_posix().casefold()}"
        return wanted in (self.label.casefold(), self.header.uid) or path.endswith(f"/{wanted}")

    @cached
    def series(self) -> set[str]:
        with reading(self.header.path):
            found = tags.items(self.header.dataset, *_SERIES)
            return {tags.code(item, "SeriesInstanceUID") for item in found}

    @cached
    def images(self) -> set[str]:
        with reading(self.header.path):
            return set(referenced_uids(self.header.dataset, *_SERIES, "ContourImageSequence"))

    @cached
    def contoured_images(self) -> set[str]:
        """The images that single contours name, which takes a slower reading of the whole file."""
        with reading(self.header.path):
            whole = pydicom.dcmread(self.header.path, force=True)
            path = ("ROIContourSequence", "ContourSequence", "ContourImageSequence")
            return set(referenced_uids(whole, *path))

    @cached
    def frames(self) -> set[str]:
        """The frames of reference of its contours."""
        with reading(self.header.path):
            listed = tags.items(self.header.dataset, _SERIES[0])
            stated = {tags.code(item, "FrameOfReferenceUID") for item in listed}
        own = {roi.frame for roi in self.rois if roi.contours} - {""}
        return own or (stated | {self.header.frame}) - {""}

    @cached
    def rois(self) -> tuple[Roi, ...]:
        dataset, path = self.header.dataset, self.header.path
        with reading(path):
            listed = tags.items(dataset, "StructureSetROISequence")
            ends = ("ROIContourSequence", "RTROIObservationsSequence")
            if not self.header.contours_at and not any(keyword in dataset for keyword in ends):
                raise damaged(path, "it has no ROIContourSequence")
            contours = _closed_contours(self.header)
            numbers = [tags.number(item, "ROINumber") for item in listed]
            if None in numbers or len(set(numbers)) < len(numbers):
                raise damaged(path, "its ROI numbers are missing or repeated")
            return tuple(
                Roi(
                    tags.text(item, "ROIName") or f"ROI {number:g}",
                    tags.code(item, "ReferencedFrameOfReferenceUID"),
                    tuple(content for content, _ in contours[number]),
                    tuple(size for _, size in contours[number]),
                )
                for item, number in zip(listed, numbers, strict=True)
            )

    def loaders(self, slices_mm: Array | None) -> dict[str, Callable[[], Structure]]:
        """By name, a function that builds the structure. ``slices_mm`` are the CT's origins."""
        path, loaders = self.header.path, {}
        with reading(path):
            drawn = [roi for roi in self.rois if roi.contours]
            others = list(self._starts.values()) if slices_mm is None else []
        frame = next(iter(self.frames)) if len(self.frames) == 1 else ""
        for name in dict.fromkeys(roi.name for roi in self.rois):
            named = [roi for roi in drawn if roi.name == name]
            loaders[name] = partial(_build, name, named, slices_mm, others, path, frame)
        return dict(loaders)

    def notes(self, slices_mm: Array | None) -> Iterator[str]:
        """The structures that are broken, and those whose skipped slices are filled in."""
        for roi in self.rois:
            if roi.fault:
                yield f"Structure '{roi.name}' cannot be read: {roi.fault}."
        heights = {name: starts[:, 2] for name, starts in self._starts.items()}
        slices = None if slices_mm is None else slices_mm[:, 2]
        for name in sparsely_drawn(heights, slices):
            yield f"Structure '{name}' skips slices throughout, and the gaps are filled in."

    @cached
    def _starts(self) -> dict[str, Array]:
        """By name, the first point of each contour of the regions that can be read."""
        starts = {}
        for roi in self.rois:
            if roi.contours and not roi.fault:
                with suppress(DosevoxError):  # Reported when that structure is built.
                    starts[roi.name] = roi.first_points()
        return starts


def _closed_contours(header: Header) -> dict[float, list[tuple[bytes, int]]]:
    """By ROI number, the text of each and its number of points, which is 0 if some are lost."""
    found: dict[float, list[tuple[bytes, int]]] = defaultdict(list)
    for roi, kind, stated, content in read_contours(header):
        points, rest = divmod(content.count(b"\\") + 1, 3)
        if kind in _NOT_CLOSED or max(points, stated) < 3 or not content:
            continue
        if rest or points < stated:
            points = 0
        # A repeated loop would cancel itself, which only XOR contours can intend.
        if kind == b"CLOSEDPLANAR_XOR" or (content, points) not in found[roi]:
            found[roi].append((content, points))
    return found


def _build(
    name: str,
    rois: list[Roi],
    slices_mm: Array | None,
    others_mm: list[Array],
    path: Path,
    frame: str,
) -> Structure:
    from dosevox.structures.contours import ContourStructure

    with reading(path):
        if len(rois) > 1:
            raise DosevoxError(
                f"{len(rois)} structures are named '{name}'.",
                fix="Rename or delete all but one in the planning system, and export again.",
            )
        if rois and rois[0].fault:
            raise _broken(name, rois[0].fault)
        try:
            loops = rois[0].loops() if rois else []
        except DosevoxError as error:
            raise _broken(name, "its ContourData holds what is not a number") from error
        built = ContourStructure.from_loops(
            loops, name=name, slices_mm=slices_mm, others_mm=others_mm
        )
    return in_frame(built, frame)


def _broken(name: str, fault: str) -> DosevoxError:
    return DosevoxError(
        f"Structure '{name}' is damaged: {fault}.", fix="Export the structure set again."
    )
