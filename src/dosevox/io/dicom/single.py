"""DICOM files that the user names one by one."""

from pathlib import Path

from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.io.dicom.header import Header, read_header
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
    if not dose or not dose.summation.startswith("BEAM"):
        return [path]
    return [path, *(plan.path for plan in _beside(path).of("RTPLAN") if plan.uid in dose.plans)]


def structure_set_in(path: Path) -> StructureSet:
    return StructureSet(_header(path, "RTSTRUCT"))


def read_as_stored(path: Path) -> Volume:
    """An RT Dose file in its own units, whatever it covers, or the series of an image."""
    header = _header(path, None)
    if header.modality == "RTDOSE" and (dose := read_dose_file(header)):
        return dose.read()
    return series_around(path).read()


def _beside(path: Path) -> Scan:
    return scan_files(sorted(filter(Path.is_file, path.absolute().parent.iterdir())))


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
