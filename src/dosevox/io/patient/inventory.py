"""What a patient's folder holds, and what is wrong with it, from headers alone."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xxhash

from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.core.gathering import gathering
from dosevox.io.damage import reading
from dosevox.io.images.formats import read_grid
from dosevox.io.patient.folder import PatientFolder
from dosevox.io.patient.image_doses import check_image_dose_options
from dosevox.io.read_options import ReadOptions

if TYPE_CHECKING:
    from dosevox.io.dicom.header import Header

_KEY_STRETCHING = 5000


@dataclass(frozen=True)
class Inventory:
    """The facts of one folder. It holds no name, birth date or record number.

    Attributes
    ----------
    structure_names, empty_structures
        As the files spell them. An empty mask file shows only when it is read.
    ct_files, structure_files, dose_files
        The files that each part is read from. The dose's include its plans and other CTs.
    dose_type
        DICOM's PHYSICAL or EFFECTIVE; empty for an image file.
    course_fractions
        The delivered fractions of each course, or None where they are unknown.
    planned_gy
        The dose that the plans' beams state for all delivered fractions, as far as they do.
    identity
        One-way tokens. Two folders that share one hold the same scan ("scan:...") or the same
        name, birth date and record number ("person:...").
    """

    id: str
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()
    has_ct: bool = False
    has_dose: bool = False
    structure_names: tuple[str, ...] = ()
    empty_structures: tuple[str, ...] = ()
    ct_files: tuple[Path, ...] = ()
    structure_files: tuple[Path, ...] = ()
    dose_files: tuple[Path, ...] = ()
    planning_system: str = ""
    dose_type: str = ""
    course_fractions: tuple[float | None, ...] = ()
    planned_gy: float = 0.0
    identity: frozenset[str] = frozenset()

    @property
    def anatomy_files(self) -> tuple[Path, ...]:
        return self.ct_files + self.structure_files

    @property
    def fractions(self) -> float | None:
        """The fractions of the whole treatment, if every course states its own."""
        counts = [count for count in self.course_fractions if count]
        return sum(counts) if counts and len(counts) == len(self.course_fractions) else None


Facts = Iterator[dict[str, Any]]


def inspect_patient(folder: str | PathLike[str], options: ReadOptions | None = None) -> Inventory:
    """List what a folder holds and all that is wrong with it. Bad input raises nothing.

    A part that is absent is no problem here. A part that is present but unreadable still counts in
    ``has_ct`` and ``has_dose``.
    """
    try:
        source = PatientFolder(folder, options)
    except DosevoxError as error:
        return Inventory(Path(folder).name, error.of_patient(Path(folder).name).problems)
    return inventory_of(source)


def inventory_of(source: PatientFolder) -> Inventory:
    """`inspect_patient` for a folder that is already open, so that it is scanned once."""
    inventory = Inventory(source.id)
    problems: list[Problem] = []
    parts: tuple[Callable[[PatientFolder], Facts], ...] = (_ct, _structures, _dose)
    for part in parts:
        try:
            for facts in part(source):
                inventory = replace(inventory, **facts)
        except DosevoxError as error:
            problems += error.of_patient(source.id).problems
    notes = () if problems else source.notes()
    return replace(inventory, problems=tuple(dict.fromkeys(problems)), notes=notes)


def _ct(source: PatientFolder) -> Facts:
    yield {"has_ct": True}
    if path := source.ct_file:
        yield {"ct_files": (path,)}
        read_grid(path)
        with reading(path), path.open("rb") as stream:
            digest = hashlib.file_digest(stream, xxhash.xxh3_128)
        yield {"identity": frozenset({f"scan:{digest.hexdigest()}"})}
    elif series := source.series:
        scan = hashlib.sha256(f"{series.uid} {series.frame}".encode()).hexdigest()[:32]
        yield {"identity": frozenset({f"scan:{scan}", *_person(series.files[0])})}
        _ = series.in_hounsfield_units().grid
        yield {"ct_files": tuple(dict.fromkeys(header.path for header in series.slices))}
    else:
        yield {"has_ct": False}


def _structures(source: PatientFolder) -> Facts:
    files = tuple(path for paths in source.mask_files.values() for path in paths)
    names = tuple(source.mask_files)
    empty: tuple[str, ...] = ()
    problems: list[Problem] = []
    for path in files:
        with gathering(problems):
            read_grid(path)
    if not names and source.export and (chosen := source.export.structure_set):
        names = tuple(dict.fromkeys(roi.name for roi in chosen.rois if roi.contours))
        empty = tuple(roi.name for roi in chosen.rois if roi.name not in names)
        files = (chosen.header.path,)
    with gathering(problems):
        whole = source.all_structures
        names = tuple(name for name in whole.loaders if name not in empty)
        files += whole.files
    yield {"structure_names": names, "empty_structures": empty, "structure_files": files}
    raise_problems(problems)


def _dose(source: PatientFolder) -> Facts:
    yield {"has_dose": True}
    export = source.export
    if path := source.dose_file:
        plans = [plan.header.path for plan in export.plans] if export else []
        yield {"dose_files": (path, *plans), "course_fractions": (source.image_dose_fractions(),)}
        read_grid(path)
        check_image_dose_options(path, source.options)
    elif export and export.deliveries:
        doses = [file for one in export.deliveries for dose in one.doses for file in dose.files]
        systems = {f"{h.text('Manufacturer')} {h.text('ManufacturerModelName')}" for h in doses}
        yield {
            "planning_system": " + ".join(sorted(filter(None, map(str.strip, systems)))),
            "dose_type": " + ".join(sorted({header.code("DoseType") for header in doses} - {""})),
            "course_fractions": tuple(delivery.fractions for delivery in export.deliveries),
            "planned_gy": sum(delivery.planned_gy for delivery in export.deliveries),
        }
        headers = doses + [one.plan.header for one in export.chosen if one.plan]
        for other in filter(None, map(export.own_series, export.deliveries)):
            headers += other.slices
        yield {"dose_files": tuple(dict.fromkeys(header.path for header in headers))}
    else:
        yield {"has_dose": False}


def _person(header: "Header") -> list[str]:
    """Stretched, and of three fields at once, since a record number alone is easy to guess."""
    fields = [header.code(key) for key in ("PatientID", "PatientName", "PatientBirthDate")]
    if not fields[0]:
        return []
    key = hashlib.pbkdf2_hmac("sha256", "\0".join(fields).encode(), b"dosevox", _KEY_STRETCHING)
    return [f"person:{key.hex()[:32]}"]
