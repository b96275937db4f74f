"""One RT Dose: a file, or one file for each plane."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from dosevox.core.arrays import Array, packed_float32
from dosevox.core.cached import cached
from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.io.damage import damaged, reading
from dosevox.io.dicom import tags
from dosevox.io.dicom.header import Header
from dosevox.io.dicom.pixels import pixel_shape, read_pixels
from dosevox.io.dicom.planes import SAME_PLACE_MM, Planes, plane_axes
from dosevox.io.dicom.plans import referenced_uids
from dosevox.io.dicom.series import Series
from dosevox.io.read_options import setting

_GY_PER_UNIT = {"GY": 1.0, "CGY": 0.01}
WHOLE_PLAN = ("PLAN", "MULTI_PLAN", "PLAN_OVERVIEW", "")
_WHOLE_COURSE = (*WHOLE_PLAN, "FRACTION", "BEAM", "BRACHY")


@dataclass(frozen=True, eq=False)
class DoseFile:
    """A dose grid, with the plans, fraction group and beams that it claims to cover."""

    files: tuple[Header, ...]
    summation: str
    plans: tuple[str, ...]
    group: int | None
    beams: tuple[int, ...]

    @property
    def header(self) -> Header:
        return self.files[0]

    @property
    def name(self) -> str:
        return self.header.path.name

    @cached
    def is_zero(self) -> bool:
        return not any(read_pixels(header).any() for header in self.files)

    @property
    def peak_gy(self) -> float:
        peak = max(float(read_pixels(header).max()) * _scaling(header) for header in self.files)
        return peak * self.gy_per_value(None)

    @property
    def is_absolute(self) -> bool:
        """Whether it gives the dose of all its fractions in a known unit."""
        return self.header.code("DoseUnits") in _GY_PER_UNIT and self.summation in _WHOLE_COURSE

    def gy_per_value(self, dose_scale: float | None) -> float:
        """The factor from the values that `read` gives to the course's dose in Gy."""
        units = self.header.code("DoseUnits")
        if self.is_absolute:
            return _GY_PER_UNIT[units]
        if dose_scale is not None:
            return dose_scale * _GY_PER_UNIT.get(units, 1.0)
        cause = (
            f"The dose covers one delivery, not the course (DoseSummationType {self.summation})."
            if units in _GY_PER_UNIT
            else f"The dose is not in Gy (DoseUnits {units or 'is missing'})."
        )
        raise DosevoxError(
            cause,
            fix="Export the whole plan's absolute dose, or give the factor that leads to it: "
            f"{setting('dose_scale', '<factor>')}.",
            file=self.header.path,
        )

    def check(self) -> None:
        """Raise what `read` would, as far as the header shows."""
        with reading(self.header.path):
            _ = [_scaling(header) for header in self.files], self._stack[0].grid

    def read(self, factor: float = 1.0) -> Volume:
        """The stored values times DoseGridScaling and ``factor``."""
        self.check()
        planes, parts = self._stack
        scaled = [read_pixels(file)[order] * (_scaling(file) * factor) for file, order in parts]
        values = np.concatenate(scaled) if len(scaled) > 1 else scaled[0]
        return planes.assemble(packed_float32(values.T))

    @cached
    def _stack(self) -> tuple[Planes, list[tuple[Header, Array]]]:
        """The planes, and in their order each file with the indices of its frames."""
        header = self.header
        if len(self.files) > 1:
            series = Series(header.code("SeriesInstanceUID"), self.files)
            return series.planes, [(plane, np.arange(1)) for plane in series.slices]
        frames, rows, columns = pixel_shape(header)
        if frames < 2:
            raise DosevoxError(
                "The dose is one plane only.",
                fix="Export the 3-D dose, or give the folder that holds all of its planes.",
            )
        axes, position = plane_axes(header), header.numbers("ImagePositionPatient", 3)
        offsets = header.numbers("GridFrameOffsetVector", frames)
        normal = axes[:, 2]
        if abs(offsets[0]) >= 1e-3:  # Then they are the planes' z coordinates.
            if abs(offsets[0] - position[2]) > SAME_PLACE_MM or abs(normal[2]) < 0.999:
                raise DosevoxError(
                    f"GridFrameOffsetVector starts at {offsets[0]:g}, which is neither 0 nor the z "
                    "of an axial first plane, so the planes cannot be placed.",
                    fix="Export the dose again.",
                )
            offsets = (offsets - offsets[0]) / normal[2]
        order = np.argsort(offsets)
        if np.diff(offsets[order]).min() < SAME_PLACE_MM:
            raise damaged(header.path, "GridFrameOffsetVector puts two planes at one place")
        origins = position + offsets[order, None] * normal
        return Planes((columns, rows), axes, origins), [(header, order)]


def _scaling(header: Header) -> float:
    (scaling,) = header.numbers("DoseGridScaling", 1)
    if scaling <= 0 and read_pixels(header).any():
        raise damaged(header.path, f"its DoseGridScaling is {scaling:g}")
    return float(scaling)


def join_planes(doses: Iterable[DoseFile]) -> list[DoseFile]:
    """Make one dose of the single planes of one series that claim the same."""
    whole, planes = [], defaultdict(list)
    for dose in doses:
        if pixel_shape(dose.header)[0] > 1:
            whole.append(dose)
        else:
            claims = (dose.summation, dose.plans, dose.group, dose.beams, dose.header.frame)
            codes = map(dose.header.code, ("SeriesInstanceUID", "DoseType", "DoseUnits"))
            planes[*claims, *codes].append(dose)
    return whole + [replace(own[0], files=tuple(d.header for d in own)) for own in planes.values()]


def read_dose_file(header: Header) -> DoseFile | None:
    """None for a file that holds only DVHs or contours, or the uncertainty of a dose."""
    dataset = header.dataset
    with reading(header.path):
        no_grid = "PixelData" not in dataset and not dataset.get("Rows")
        if no_grid and ("DVHSequence" in dataset or "ROIContourSequence" in dataset):
            return None
        if header.code("DoseType") == "ERROR":
            return None
        pixel_shape(header)
        path = ("ReferencedRTPlanSequence", "ReferencedFractionGroupSequence")
        groups = tags.items(dataset, *path)
        beams = tags.items(dataset, *path, "ReferencedBeamSequence")
        return DoseFile(
            (header,),
            header.code("DoseSummationType") or ("BEAM" if len(beams) == 1 else ""),
            referenced_uids(dataset, "ReferencedRTPlanSequence"),
            tags.number(groups[0], "ReferencedFractionGroupNumber") if len(groups) == 1 else None,
            tuple(tags.number(beam, "ReferencedBeamNumber") for beam in beams),
        )
