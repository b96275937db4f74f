"""Image series: from files in any order to one volume."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dosevox.core.arrays import Array, packed_float32
from dosevox.core.cached import cached
from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.io.damage import reading
from dosevox.io.dicom import tags
from dosevox.io.dicom.header import Header
from dosevox.io.dicom.pixels import pixel_shape, read_pixels
from dosevox.io.dicom.planes import SAME_PLACE_MM, Planes, plane_axes
from dosevox.io.images.padding import AIR_HU, blank_from_edge
from dosevox.io.read_options import setting

_SCALING = ("RescaleSlope", "RescaleIntercept", "DoseGridScaling")
_LARGEST_GAP_MM = 10.0
_LARGEST_GAP_STEPS = 3.0


@dataclass(frozen=True, eq=False)
class Series:
    """The images of one series. Their geometry is checked when it is first needed."""

    uid: str
    files: tuple[Header, ...]

    @property
    def frame(self) -> str:
        return self.files[0].frame

    @property
    def label(self) -> str:
        first = self.files[0]
        number, description = first.code("SeriesNumber"), first.text("SeriesDescription")
        return f"series {number or '?'} '{description}' ({len(self.files)} images, UID {self.uid})"

    def is_called(self, name: str) -> bool:
        first = self.files[0]
        names = (self.uid, first.code("SeriesNumber"), first.text("SeriesDescription"))
        return str(name).strip().casefold() in {known.casefold() for known in names}

    def preferring(self, uids: Collection[str]) -> "Series":
        """Where a series holds several phases or scans, the one with these images."""
        named = tuple(header for header in self.files if header.uid in uids)
        places = [
            {header.code("ImagePositionPatient") for header in files}
            for files in (named, self.files)
        ]
        return Series(self.uid, named) if places[0] == places[1] else self

    @property
    def slices(self) -> tuple[Header, ...]:
        """The images, each once, in order along their normal."""
        return self._stack[0]

    @property
    def planes(self) -> Planes:
        return self._stack[1]

    @property
    def grid(self) -> Grid:
        with reading(self.files[0].path.parent):
            return self.planes.grid

    def in_hounsfield_units(self) -> "Series":
        """The series itself, unless an image says that it holds something else."""
        for header in self.slices:
            if (unit := header.code("RescaleType")) not in ("", "HU") and unit[:4] != "HOUN":
                raise DosevoxError(
                    f"The CT is not in Hounsfield units (HU): its RescaleType is {unit}.",
                    fix="Export the planning CT itself, not a density or material map made of it.",
                    file=header.path,
                )
        return self

    def read(self, scale: Callable[[Header], float] | None = None) -> Volume:
        """Read the pixels, each slice rescaled by its own tags and then times ``scale(slice)``."""
        slices, _ = self.slices, self.grid
        slopes = np.array([header.number("RescaleSlope", 1.0) for header in slices])
        intercepts = np.array([header.number("RescaleIntercept", 0.0) for header in slices])
        values = packed_float32(_stored(slices).T)
        _blank_padding(values, slices, slopes, intercepts)
        factors = np.array([scale(header) for header in slices]) if scale else 1.0
        if (slopes * factors != 1).any():
            values *= (slopes * factors).astype(np.float32)
        if intercepts.any():
            values += (intercepts * factors).astype(np.float32)
        return self.planes.assemble(values)

    @cached
    def _stack(self) -> tuple[tuple[Header, ...], Planes]:
        files, axes, size = _alike(self.files)
        origins = np.array([header.numbers("ImagePositionPatient", 3) for header in files])
        heights = origins @ axes[:, 2]
        kept: list[int] = []
        twins: list[Header] = []
        for index in np.argsort(heights, kind="stable"):
            if kept and heights[index] - heights[kept[-1]] < SAME_PLACE_MM:
                twins += files[kept[-1]], files[index]
            else:
                kept.append(index)
        _check_copies(twins)
        if len(kept) < 2:
            raise DosevoxError(
                f"The {self.label} has one slice only.",
                fix="Export the whole series.",
                file=files[0].path,
            )
        slices, planes = tuple(files[index] for index in kept), Planes(size, axes, origins[kept])
        _check_gaps(slices, planes.gaps_mm)
        return slices, planes


def find_series(headers: Iterable[Header]) -> list[Series]:
    """Group images by series and frame of reference. Localisers are left out."""
    groups: dict[tuple[str, str], list[Header]] = defaultdict(list)
    for header in headers:
        if "LOCALIZER" not in header.code("ImageType"):
            groups[header.code("SeriesInstanceUID"), header.frame] += header.images()
    return [Series(uid, tuple(files)) for (uid, _), files in sorted(groups.items())]


def choose_series(found: Sequence[Series], wanted: str | None) -> Series:
    """The series of that number, description or UID, or else the only one with several images."""
    if wanted is None:
        matching = [series for series in found if len(series.files) > 1] or list(found)
    else:
        matching = [series for series in found if series.is_called(wanted)]
    if len(matching) == 1:
        return matching[0]
    if not found:
        raise DosevoxError("There is no image series.", fix="Export the images too.")
    cause = "Several series could be meant" if matching else f"No series is called '{wanted}'"
    raise DosevoxError(
        f"{cause}. Found: {'; '.join(series.label for series in matching or found)}.",
        fix="Choose one with " + setting("series", '"<number, description or UID>"') + ".",
        file=found[0].files[0].path.parent,
    )


def _alike(files: Sequence[Header]) -> tuple[list[Header], Array, tuple[int, int]]:
    """The images that share a size and orientation. One or two others are scout views."""
    groups: list[tuple[list[Header], Array, tuple[int, int]]] = []
    known_axes: dict[tuple[str, str], Array] = {}
    problems: list[Problem] = []
    for header in files:
        try:
            frames, rows, columns = pixel_shape(header)
            if frames > 1 and header.index is None:
                raise DosevoxError(
                    "This file holds several images, and is not an enhanced CT.",
                    fix="Export the series as classic single-slice images.",
                    file=header.path,
                )
            key = (header.code("ImageOrientationPatient"), header.code("PixelSpacing"))
            if key not in known_axes:
                known_axes[key] = plane_axes(header)
        except DosevoxError as error:
            problems += error.problems
            continue
        for members, axes, size in groups:
            if size == (columns, rows) and np.abs(axes - known_axes[key]).max() < 1e-3:
                members.append(header)
                break
        else:
            groups.append(([header], known_axes[key], (columns, rows)))
    raise_problems(problems)
    main, *others = sorted(groups, key=lambda group: -len(group[0]))
    for members, axes, _ in others:
        if len(members) > 2 or abs(axes[:, 2] @ main[1][:, 2]) > 0.5:
            raise DosevoxError(
                "This image differs in size, spacing or orientation from the rest of its series.",
                fix="Export the planning images alone, as one reconstruction.",
                file=members[0].path,
            )
    return main


def _each_image(images: Iterable[Header]) -> Iterator[Array]:
    enhanced: dict[Path, Array] = {}
    for header in images:
        if header.index is None:
            yield read_pixels(header)[0]
            continue
        if header.path not in enhanced:
            enhanced[header.path] = read_pixels(header)
        yield enhanced[header.path][header.index]


def _stored(slices: Sequence[Header]) -> Array:
    for index, pixels in enumerate(_each_image(slices)):
        if not index:
            stack = np.empty((len(slices), *pixels.shape), pixels.dtype)
        if pixels.dtype != stack.dtype:
            stack = stack.astype(np.result_type(stack, pixels), copy=False)
        stack[index] = pixels
    return stack


def _check_copies(twins: Sequence[Header]) -> None:
    """Refuse unless the first image is the same as the second, the third as the fourth, and on."""
    images = _each_image(twins)
    for first, second in zip(twins[::2], twins[1::2], strict=True):
        same_scale = all(first.number(key) == second.number(key) for key in _SCALING)
        if not (np.array_equal(next(images), next(images)) and same_scale):
            raise DosevoxError(
                f"This image lies at the same place as {first.path.name}, but differs from it, so "
                "the series holds several scans or phases, or several doses.",
                fix="Export only the one that was used for the treatment.",
                file=second.path,
            )


def _check_gaps(slices: Sequence[Header], gaps: Array) -> None:
    usual = float(np.median(gaps))
    limit = max(_LARGEST_GAP_STEPS * usual, _LARGEST_GAP_MM) + SAME_PLACE_MM
    raise_problems(
        Problem(
            f"Slices are missing: there is a gap of {gaps[index]:.4g} mm between this one and "
            f"{slices[index + 1].path.name}, where the usual step is {usual:.3g} mm.",
            "Export the whole series again.",
            file=str(slices[index].path),
        )
        for index in np.flatnonzero(gaps > limit).tolist()
    )


def _blank_padding(
    values: Array, slices: Sequence[Header], slopes: Array, intercepts: Array
) -> None:
    """Set to NaN the stored values that a CT declares as padding."""
    ranges = np.array([_padding_range(header) for header in slices], np.float32)
    if np.isnan(ranges).all():
        return
    padding = (values >= ranges[:, 0]) & (values <= ranges[:, 1])
    if (ranges[:, 1] * slopes + intercepts >= AIR_HU).any():
        blank_from_edge(values, padding)
    else:
        np.copyto(values, np.nan, where=padding)


def _padding_range(header: Header) -> tuple[float, float]:
    limits = []
    with reading(header.path):
        for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit"):
            if header.modality == "CT" and (word := tags.word(header.dataset, keyword)) is not None:
                # Writers confuse the signed and unsigned forms, so only the bits count.
                signed = tags.word(header.dataset, "PixelRepresentation")
                limits.append((word + 2**15) % 2**16 - 2**15 if signed else word)
    return min(limits, default=np.nan), max(limits, default=np.nan)
