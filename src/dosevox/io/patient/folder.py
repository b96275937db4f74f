"""A patient's folder: where its CT, structures and dose are, as image files or as DICOM."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from dosevox.clinical.course import Course
from dosevox.core.cached import cached
from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.core.gathering import gathering
from dosevox.geometry.volume import Volume
from dosevox.io.images.formats import image_stem, read_mask, read_volume
from dosevox.io.images.padding import without_padding
from dosevox.io.patient.grid_cuts import without_uncalculated
from dosevox.io.patient.image_doses import read_image_dose
from dosevox.io.patient.lazy_structures import LazyStructures
from dosevox.io.read_options import ReadOptions
from dosevox.io.segmentations.in_folder import Joined, StructureFile, held_twice, joined
from dosevox.io.segmentations.label_maps import open_label_map
from dosevox.io.walk import walk_files
from dosevox.structures.structure import Structure

if TYPE_CHECKING:
    from dosevox.io.dicom.linked_parts import Export
    from dosevox.io.dicom.series import Series


class PatientFolder:
    """Finds each part from names and headers, and reads it once, on request.

    An image file stands in for the DICOM files of the same part. ``files`` replaces the folder's
    own listing.
    """

    def __init__(
        self,
        root: str | PathLike[str],
        options: ReadOptions | None = None,
        files: list[Path] | None = None,
        *,
        is_mask_folder: bool = False,
    ) -> None:
        self.root = Path(os.path.abspath(root))  # noqa: PTH100 (resolve would rename a link)
        self.id = self.root.name
        self.options = options or ReadOptions()
        self._is_mask_folder = is_mask_folder
        if not self.root.is_dir():
            raise DosevoxError("There is no such folder.", fix="Check the path.", file=root)
        self.files = walk_files(self.root) if files is None else files

    @cached
    def export(self) -> "Export | None":
        others = [path for path in self.files if path not in self._images]
        if not others:
            return None
        from dosevox.io.dicom.linked_parts import Export
        from dosevox.io.dicom.scan import scan_files

        scan = scan_files(others)
        return Export(scan, self.options) if scan.headers or scan.damage else None

    @cached
    def ct_file(self) -> Path | None:
        return self.image_file("ct")

    @cached
    def dose_file(self) -> Path | None:
        return self.image_file("dose")

    def image_file(self, stem: str) -> Path | None:
        """The image file of that name, in any letter case, at the top of the folder."""
        found = self.images_in(self.root).items()
        paths = [path for name, same in found if name.lower() == stem for path in same]
        return _only(stem, paths) if paths else None

    def images_in(self, folder: Path) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path, stem in self._images.items():
            if path.parent == folder:
                found[unquote(stem)].append(path)
        return found

    @cached
    def _images(self) -> dict[Path, str]:
        return {path: stem for path in self.files if (stem := image_stem(path))}

    @cached
    def mask_files(self) -> dict[str, list[Path]]:
        maps = {one.files[0] for one in self._label_maps[0]}
        found = self.images_in(self._mask_folder).items() if self._mask_folder else ()
        return {name: paths for name, paths in found if maps.isdisjoint(paths)}

    @cached
    def _mask_folder(self) -> Path | None:
        if self._is_mask_folder:
            return self.root
        folders = {path.parent for path in self._images if path.parent.parent == self.root}
        return min((each for each in folders if each.name.lower() == "structures"), default=None)

    @cached
    def _label_maps(self) -> tuple[list[StructureFile], list[Problem]]:
        """And the faults of those outside the masks' folder, which may not be meant for us."""
        found: list[StructureFile] = []
        faults: list[Problem] = []
        for path, stem in self._images.items():
            among_masks = path.parent == self._mask_folder
            if among_masks or stem.lower() not in ("ct", "dose"):
                with nullcontext() if among_masks else gathering(faults):
                    labels = self.options.labels
                    one = open_label_map(path, self.files, labels, is_structure=among_masks)
                    found += [one] if one else []
        return found, faults

    @cached
    def all_structures(self) -> Joined:
        """Masks, or else the structure set; and beside them, label maps and segmentations."""
        export = self.export
        drawn = mask_loaders(self.mask_files)
        if not drawn and export and export.structure_set:
            export.check_anatomy()
            drawn = export.structure_set.loaders(export.slices_mm)
        others, faults = list(self._label_maps[0]), list(self._label_maps[1])
        segs = {h.uid: h for h in export.scan.headers if h.modality == "SEG"} if export else {}
        if export and segs:
            from dosevox.io.segmentations.dicom_seg import Segmentation

            for header in segs.values():
                with gathering(faults):
                    export.check_frame(header)
                    others.append(Segmentation(header))
        if export:
            faults += [problem for kind, problem in export.scan.damage if kind == "SEG"]
        raise_problems(() if drawn or others else faults)
        whole = joined(drawn, others)
        passed = [f"{Path(fault.file).name} is passed over. {fault.cause}" for fault in faults]
        return replace(whole, notes=(*whole.notes, *passed))

    @property
    def series(self) -> "Series | None":
        return self.export.series if self.export and not self.ct_file else None

    @property
    def frame(self) -> str:
        """The DICOM frame of reference of the CT and structures, or "" if they have none."""
        return self.export.frame if self.export else ""

    def ct(self) -> Volume | None:
        return self._ct

    def structures(self) -> LazyStructures:
        return self._structures

    def courses(self, *, placed: bool = True) -> tuple[Course, ...]:
        """Read the doses. Unless ``placed``, the CT and structures are not consulted."""
        return self._placed_courses if placed else self._read_courses(placed=False)

    @cached
    def _ct(self) -> Volume | None:
        if path := self.ct_file:
            return without_padding(read_volume(path))
        return read_ct_series(self.series) if self.series else None

    @cached
    def _structures(self) -> LazyStructures:
        return LazyStructures(self.all_structures.loaders, self.id)

    @cached
    def _placed_courses(self) -> tuple[Course, ...]:
        return self._read_courses(placed=True)

    def _read_courses(self, *, placed: bool) -> tuple[Course, ...]:
        if path := self.dose_file:
            dose = read_image_dose(path, self.options)
            return calculated([Course(dose, self.image_dose_fractions())], path)
        if not (export := self.export):
            return ()
        placed = placed or len({one.source.frame for one in export.deliveries}) > 1
        others = [export.own_series(one) if placed else None for one in export.deliveries]
        cts = [read_ct_series(other) if other else None for other in others]
        courses = [
            Course(one.read(), one.fractions, one.source.label, ct)
            for one, ct in zip(export.deliveries, cts, strict=True)
        ]
        return calculated(courses, self.root)

    def image_dose_fractions(self) -> float | None:
        """The fractions of the only plan that lies beside a dose's image file."""
        plans = {plan.header.uid: plan for plan in self.export.plans} if self.export else {}
        return next(iter(plans.values())).fractions if len(plans) == 1 else None

    def notes(self, *, dose: bool = True) -> tuple[str, ...]:
        if not (export := self.export):
            return self.all_structures.notes
        present = {header.modality for header in export.scan.headers}
        replaced = {"CT": self.ct_file, "RTDOSE": self.dose_file, "RTSTRUCT": self.mask_files}
        notes = [
            f"The folder has both image files and DICOM {modality}; the image files are used."
            for modality, files in replaced.items()
            if files and modality in present
        ]
        read = {header.path for header in export.scan.headers}
        notes += [
            f"{path.name} is not DICOM, and is passed over."
            for path in self.files
            if path.suffix.lower() == ".dcm" and path not in read and not export.scan.damage
        ]
        if not self.ct_file and not self.mask_files:
            notes += export.anatomy_notes()
        if not self.mask_files and export.structure_set:
            notes += export.structure_set.notes(export.slices_mm)
        if dose and not self.dose_file:
            notes += export.dose_notes()
        return (*notes, *self.all_structures.notes)


def read_ct_series(series: "Series") -> Volume:
    return without_padding(series.in_hounsfield_units().read())


def calculated(courses: Sequence[Course], file: Path) -> tuple[Course, ...]:
    """The courses, unknown wherever they were not calculated. If that is everywhere, an error."""
    if courses and not any((course.dose.array > 0).any() for course in courses):
        raise DosevoxError(
            "The dose is zero or unknown everywhere.", fix="Export the calculated dose.", file=file
        )
    return tuple(map(without_uncalculated, courses))


def mask_loaders(files: dict[str, list[Path]]) -> dict[str, Callable[[], Structure]]:
    return {name: partial(_read_only_mask, name, paths) for name, paths in files.items()}


def _read_only_mask(name: str, paths: list[Path]) -> Structure:
    return read_mask(_only(name, paths), name)


def _only(name: str, paths: list[Path]) -> Path:
    if len(paths) > 1:
        held_twice(name, paths)
    return paths[0]
