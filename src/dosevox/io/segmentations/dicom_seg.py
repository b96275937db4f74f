"""A DICOM segmentation: binary, fractional or label-map frames, whose segments may overlap."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from pydicom.pixels import iter_pixels
from pydicom.uid import AllTransferSyntaxes, UncompressedTransferSyntaxes

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid, bounding_box, check_size
from dosevox.geometry.volume import Volume
from dosevox.io.damage import damaged, reading
from dosevox.io.dicom import tags
from dosevox.io.dicom.header import Header
from dosevox.io.dicom.planes import Planes, plane_axes
from dosevox.structures.slabs import distinct_heights
from dosevox.structures.structure import Structure

_COMPRESSED = set(AllTransferSyntaxes) - set(UncompressedTransferSyntaxes)
# A frame's number, and the corner and the values of the part of it that a segment fills.
Patch = tuple[int, Array, Array]


@dataclass(frozen=True, eq=False)
class Segmentation:
    header: Header

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.header.path,)

    def loaders(self) -> dict[str, Callable[[], Structure]]:
        return {name: partial(self._structure, name) for name in self._names.values()}

    @cached
    def _names(self) -> dict[int, str]:
        """By segment number. A label map's background is no segment."""
        names = {}
        with reading(self.header.path):
            for item in tags.items(self.header.dataset, "SegmentSequence"):
                if not (number := tags.word(item, "SegmentNumber")):
                    continue
                coded = tags.items(item, "SegmentedPropertyTypeCodeSequence")
                meaning = tags.text(coded[0], "CodeMeaning") if coded else ""
                names[number] = tags.text(item, "SegmentLabel") or meaning
                if not names[number]:
                    raise _relabel(f"Segment {number} has no name.")
            if not names:
                raise damaged(self.header.path, "it lists no segment")
        return names

    def _structure(self, name: str) -> Structure:
        with reading(self.header.path):
            numbers = [number for number, own in self._names.items() if own == name]
            if len(numbers) > 1:
                raise _relabel(f"{len(numbers)} segments are named '{name}'.")
            return Structure.from_mask(self._mask(self._patches[numbers[0]]), name=name)

    @cached
    def _frames(self) -> list[Header]:
        return self.header.frames()

    @cached
    def _patches(self) -> dict[int, list[Patch]]:
        """One pass over the frames, which keeps only what each segment fills."""
        found = defaultdict(list)
        for index, pixels in enumerate(self._pixels()):
            if (box := bounding_box(pixels.T)) is None:
                continue
            for number, shares in self._segments_in(self._frames[index], pixels.T[box]):
                if number not in self._names:
                    raise _relabel(f"Label {number} has no name.")
                if own := bounding_box(shares):
                    corner = np.array([a.start + b.start for a, b in zip(box, own, strict=True)])
                    found[number].append((index, corner, shares[own].copy()))
        return found

    def _pixels(self) -> Iterator[Array]:
        header = self.header
        shape = [tags.word(header.dataset, side) or 0 for side in ("Rows", "Columns")]
        check_size(shape)
        is_packed = tags.word(header.dataset, "BitsAllocated") == 1
        if not is_packed or header.syntax in _COMPRESSED:
            yield from iter_pixels(header.dataset, raw=True)
            return
        # Frames of single bits follow each other without a break, and so may start inside a byte.
        packed, size = np.frombuffer(header.dataset.PixelData, np.uint8), shape[0] * shape[1]
        if len(packed) * 8 < size * len(self._frames):
            raise damaged(header.path, "it ends before its last frame")
        for start in range(0, size * len(self._frames), size):
            bits = np.unpackbits(packed[start // 8 : (start + size + 7) // 8], bitorder="little")
            yield bits[start % 8 :][:size].reshape(shape)

    def _segments_in(self, frame: Header, pixels: Array) -> Iterator[tuple[int, Array]]:
        form = self.header.code("SegmentationType")
        if form == "LABELMAP":
            yield from ((int(value), pixels == value) for value in np.unique(pixels[pixels > 0]))
            return
        number = frame.word("ReferencedSegmentNumber")
        if number is None and len(self._names) > 1:
            raise damaged(self.header.path, "a frame does not say which segment it holds")
        if form == "FRACTIONAL":
            full = tags.word(self.header.dataset, "MaximumFractionalValue") or 255
            shares = np.minimum(pixels / np.float32(full), 1, dtype=np.float32)
            # A probability is no share of the voxel: its faint tails would add volume.
            is_share = self.header.code("SegmentationFractionalType") == "OCCUPANCY"
            yield number or min(self._names), shares if is_share else shares >= 0.5
        else:
            yield number or min(self._names), pixels > 0

    @cached
    def _geometry(self) -> tuple[Array, Array, float]:
        """The planes' axes, each frame's origin, and the distance between slices."""
        axes = plane_axes(self._frames[0])
        if not np.allclose(plane_axes(self._frames[-1]), axes, atol=1e-3):
            raise damaged(self.header.path, "its frames are not parallel")
        origins = np.array([frame.numbers("ImagePositionPatient", 3) for frame in self._frames])
        gaps = np.diff(distinct_heights(origins @ axes[:, 2])[0])
        spacing = abs(self._frames[0].number("SpacingBetweenSlices", 0))
        thickness = self._frames[0].number("SliceThickness", 0)
        # Empty frames are left out, so that a gap or two say little about the slices.
        steps = [spacing, gaps.min() if len(gaps) > 1 else 0, thickness, *gaps]
        if not any(steps):
            raise damaged(self.header.path, "it does not say how thick its slice is")
        stated = next(filter(None, steps))
        return axes, origins, float(min(stated, gaps.min(initial=stated)))

    def _mask(self, patches: list[Patch]) -> Volume:
        if not patches:
            return Volume(np.zeros((1, 1, 1), bool), Grid.aligned((1, 1, 1), 1))
        axes, origins, step = self._geometry
        first = np.min([corner for _, corner, _ in patches], axis=0)
        size = np.max([corner + shares.shape for _, corner, shares in patches], axis=0) - first
        drawn = origins[[index for index, _, _ in patches]] + axes[:, :2] @ first
        heights = drawn @ axes[:, 2]
        stack = _slices(distinct_heights(origins @ axes[:, 2])[0], heights, step)
        planes = np.abs(heights[:, None] - stack).argmin(axis=1)
        nearest = np.abs(stack[:, None] - heights).argmin(axis=1)
        places = drawn[nearest] + (stack - heights[nearest])[:, None] * axes[:, 2]
        values = np.zeros((*size, len(stack)), np.float32)
        for plane, (_, corner, shares) in zip(planes, patches, strict=True):
            i, j = corner - first
            values[i : i + shares.shape[0], j : j + shares.shape[1], plane] = shares
        mask = Planes((int(size[0]), int(size[1])), axes, places).assemble(values)
        return replace(mask, array=np.nan_to_num(mask.array))


def _slices(heights: Array, filled: Array, step: float) -> Array:
    """The heights of all slices from one below a segment to one above, left-out ones included."""
    own = heights[(heights > filled.min() - step / 2) & (heights < filled.max() + step / 2)]
    ends = np.array([own[0] - step, *own, own[-1] + step])
    counts = np.maximum(np.round(np.diff(ends) / step), 1).astype(int)
    check_size([counts.sum()])
    return np.interp(np.arange(counts.sum() + 1), np.append(0, counts.cumsum()), ends)


def _relabel(cause: str) -> DosevoxError:
    return DosevoxError(cause, fix="Give each segment a name of its own, and export it again.")
