"""Draw a model's regions on patients who were not in its study, and who need no dose yet."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.core.values import quoted
from dosevox.io.files import file_name
from dosevox.io.patient.folder import PatientFolder
from dosevox.ntcp.models.files import as_model
from dosevox.ntcp.models.model import RegressionModel
from dosevox.report.planning.regions import region_meaning, save_picture
from dosevox.study.cohort.source import no_ct
from dosevox.study.execution.workers import Workers
from dosevox.study.export.marks import EXPORTED, MARK, PICTURE, mark_images
from dosevox.study.export.region_files import write_regions
from dosevox.study.prediction.model_inputs import Patients, folders_by_id
from dosevox.study.prediction.voxel_model import VoxelModel
from dosevox.study.review.patients import admit_new_patient, kept_ids


class ContouredPatients(NamedTuple):
    """The files that were written, and by id what is worth a look in each patient."""

    files: list[Path]
    notes: dict[str, list[str]]


def contour_patients(
    model: RegressionModel | str | PathLike[str],
    patients: Patients,
    out: str | PathLike[str],
    *,
    format: Literal["nifti", "rtstruct"] = "nifti",
    regions: Sequence[str] = (),
    side: str | Mapping[str, str] | None = None,
    options: Mapping[str, Any] | None = None,
    keep: Sequence[str] = (),
    n_jobs: int | None = None,
) -> ContouredPatients:
    """Draw a voxel model's regions on new patients, from a CT and its organs.

    A patient who fails the review or the registration's gate gets no file. The others' files are
    written, and a `DosevoxError` then gives each reason.

    Parameters
    ----------
    model
        A study's model, or its file.
    patients
        Patients' folders in a list or by id, or the folder that holds one folder per patient.
    out
        A new or empty folder, or an earlier export, whose other patients stay. Each patient gets a
        folder in it, with the regions and a picture of them, ``regions.png``.
    format
        ``"nifti"``: a mask per region, on the CT's grid. ``"rtstruct"``: ``regions.dcm``, a
        structure set that refers to the patient's DICOM CT.
    regions
        By default all of the model's: for sources, the best estimate and the credible set.
    side
        For a model from a mirrored study, left or right: for all patients, or by id.
    options
        How to read the folders, such as ``{"structure_set": "Planning"}``.
    keep
        Patients to accept although the review doubts their dose or the sides of their organs.
    n_jobs
        The cores to use; by default all.

    Returns
    -------
    ContouredPatients
        The files, and any notes on each patient.

    Examples
    --------
    >>> dv.contour_patients("demo/results/models/sources.json", ["demo/patients/P001"], "contours")
    """
    if format not in ("nifti", "rtstruct"):
        raise DosevoxError(f"A model has no export as '{format}'.", fix="Use nifti or rtstruct.")
    model = as_model(model)
    if model.voxel is None or not (voxel := VoxelModel.open(model.voxel)).masks:
        raise DosevoxError(
            "This model has no region to draw.", fix="Give a study's model, such as sources.json."
        )
    if unknown := [name for name in regions if name not in voxel.masks]:
        raise DosevoxError(
            f"The model has no region {quoted(unknown)}.", fix=f"Use {quoted(voxel.masks)}."
        )
    folders = folders_by_id(patients)
    sides = side if isinstance(side, Mapping) else dict.fromkeys(folders, side)
    origin = f"Carried from a dosevox model of {model.patients} patients. Check it before use."
    meanings = {
        name: f"{region_meaning(name, model.outcome)} {origin}" for name in regions or voxel.masks
    }
    done, problems = ContouredPatients([], {}), list[Problem]()
    with EXPORTED.replacing(out, parts=set(map(file_name, folders))) as staging:
        task = _Contourer(voxel, meanings, format, sides, options, kept_ids(keep, folders), staging)
        found = Workers(n_jobs).map(task, list(folders.items()), "Contouring", task_bytes=2**31)
        for result in found:
            if isinstance(result, DosevoxError):
                problems += result.problems
            else:
                done.files.extend(Path(out, file.relative_to(staging)) for file in result.files)
                done.notes.update(result.notes)
        raise_problems(() if done.files else problems)
        mark_images(staging)
    raise_problems(problems)
    return done


@dataclass(frozen=True)
class _Contourer:
    model: VoxelModel
    meanings: Mapping[str, str]
    format: str
    sides: Mapping[str, str | None]
    options: Mapping[str, Any] | None
    kept: Collection[str]
    out: Path

    def __call__(self, patient: tuple[str, Path]) -> ContouredPatients | DosevoxError:
        try:
            return self._write(*patient)
        except DosevoxError as error:
            return DosevoxError.listing(replace(p, patient=patient[0]) for p in error.problems)

    def _write(self, id: str, folder: Path) -> ContouredPatients:
        model, target = self.model, self.out / file_name(id)
        source = model.source(id, folder, self.sides.get(id), self.options)
        opened = _without_unreadable_dose(source.open())
        facts = admit_new_patient(source, opened, kept=self.kept, measured=model.anatomy.names)
        notes = facts["notes"]
        patient = source.anatomy(model.anatomy.names, opened=opened)
        if (ct := opened.ct()) is None:
            raise no_ct(folder)
        placement = model.anatomy.place(patient, notes)
        own = model.regions_on(source, opened, placement, list(self.meanings))
        files = write_regions(own.regions, ct.grid, opened, target, self.format, self.meanings)
        save_picture(own, target / PICTURE, mark=MARK)
        return ContouredPatients([*files, target / PICTURE], {id: notes} if notes else {})


def _without_unreadable_dose(opened: PatientFolder) -> PatientFolder:
    """A dose helps the review. But no contour waits for a choice among plans, or for their dose."""
    try:
        opened.courses()
    except DosevoxError:
        headers = opened.export.scan.headers if opened.export else ()
        doses = {header.path for header in headers if header.modality in ("RTDOSE", "RTPLAN")}
        others = [file for file in opened.files if file not in {*doses, opened.dose_file}]
        return PatientFolder(opened.root, opened.options, others)
    return opened
