"""DICOM files that the user names one by one."""

from contextlib import suppress
from pathlib import Path

from pydicom import uid as uids

from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.io.dicom.header import Header, read_header
from dosevox.io.dicom.plans import read_plan
from dosevox.io.dicom.rtdose import read_dose_file
from dosevox.io.dicom.rtstruct import StructureSet
from dosevox.io.dicom.scan import Scan, scan_files
from dosevox.io.dicom.series import Series, choose_series, find_series


def series_around(path: Path, modality: str | None = None) -> Series:
    """The series of this image, from the files in the same folder."""
    header = _header(path, modality)
    found = find_series(_beside(path).of(header.modality))
    return choose_series(found, header.code("SeriesInstanceUID"))


def dose_with_plan(path: Path) -> list[Path]:
    """This dose file, and the plan beside it if that is needed to tell whether it is whole."""
    dose = read_dose_file(_header(path, "RTDOSE"))
    if not dose:
        return [path]
    if dose.summation.startswith("BEAM"):
        return [path, *(p.path for p in _beside(path).of("RTPLAN") if p.uid in dose.plans)]
    found = scan_files(filter(_may_be_plan, _files_beside(path))).headers
    plans = [header for header in found if header.modality == "RTPLAN"]
    own = [plan for plan in plans if plan.uid in dose.plans or len(plans) == 1]
    return [path, *(plan.path for plan in own if read_plan(plan).brachy)]


def segmentation_in(path: Path) -> Header | None:
    return header if (header := _header(path, None)).modality == "SEG" else None


def structure_set_in(path: Path) -> StructureSet:
    return StructureSet(_header(path, "RTSTRUCT"))


def read_as_stored(path: Path) -> Volume:
    """An RT Dose file in its own units, whatever it covers, or the series of an image."""
    header = _header(path, None)
    if header.modality == "RTDOSE" and (dose := read_dose_file(header)):
        return dose.read()
    return series_around(path).read()


def _beside(path: Path) -> Scan:
    return scan_files(_files_beside(path))


def _files_beside(path: Path) -> list[Path]:
    return sorted(filter(Path.is_file, path.absolute().parent.iterdir()))


def _may_be_plan(path: Path) -> bool:
    """A glance, which spares the parsing of a whole CT's headers."""
    with suppress(OSError), path.open("rb") as stream:
        return uids.RTPlanStorage.encode() in stream.read(1024)
    return False


def _header(path: Path, modality: str | None) -> Header:
    if (header := read_header(path)) is None:
        raise DosevoxError(
            "This is neither DICOM nor named as a NIfTI, NRRD or MHA file.",
            fix="Give one of those, or a folder.",
            file=path,
        )
    header.check_complete()
    if modality not in (None, header.modality):
        raise DosevoxError(
            f"This is a DICOM {header.modality} file, not {modality}.",
            fix=f"Give the {modality} file, or the folder that holds it.",
            file=path,
        )
    return header
