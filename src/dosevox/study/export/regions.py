"""Carry a study's regions back to each patient's own anatomy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.io.files import file_name
from dosevox.io.summary import SOURCES, SOURCES_CREDIBLE
from dosevox.registration.mirroring import mirror_grid
from dosevox.report.planning.regions import region_meaning
from dosevox.results.study_result import StudyResult, load_results
from dosevox.study.anatomy.alignment import DEFORMATIONS
from dosevox.study.anatomy.packing import unpack_deformation
from dosevox.study.cohort.cohort import load_cohort
from dosevox.study.cohort.source import PatientSource
from dosevox.study.execution.cache import Cache, file_digests
from dosevox.study.execution.workers import Workers
from dosevox.study.export.doses import export_doses
from dosevox.study.export.marks import EXPORTED, mark_images
from dosevox.study.export.region_files import write_regions
from dosevox.study.folder import INDEX, ResultsFolder
from dosevox.study.prediction.placement import Placement, Registered, Unfolded, carried_back
from dosevox.study.settings.study import Study
from dosevox.study.surface.cohort import stored_wall

Format = Literal["nifti", "rtstruct", "field", "dose"]
_RUN_AGAIN = "Run the study again, which resumes, and then export."


def export_regions(
    results: str | PathLike[str],
    out: str | PathLike[str],
    *,
    format: Format = "nifti",
    regions: Sequence[str] = (),
    patients: Sequence[str] = (),
    outcome: str | None = None,
    n_jobs: int | None = None,
) -> list[Path]:
    """Write a finished study's regions in each patient's anatomy, and return the files.

    Parameters
    ----------
    results
        The results folder, with its cache. The patients' folders must be where they were.
    out
        A new or empty folder, or an earlier export to replace. It gets one folder per patient.
    format
        ``"nifti"``: a mask per region, on the CT's grid. ``"rtstruct"``: one structure set that
        refers to the patient's DICOM CT. ``"field"``: the deformation itself, as an ITK field.
        ``"dose"``: each row of `load_doses`, in the common anatomy, as ``<id>.nii.gz``.
    regions
        By default the sources, their credible set and the corrected tests' regions, unless empty.
    patients
        By default everyone who was registered.
    outcome
        One of the study's further outcomes, in place of its first.
    n_jobs
        The cores to use; by default all.

    Returns
    -------
    list of Path
        The files that were written.

    Examples
    --------
    >>> dv.export_regions("demo/results", "regions", regions=["tfce"], patients=["P001"])
    """
    if format not in get_args(Format):
        raise DosevoxError(f"There is no format '{format}'.", fix=_one_of(get_args(Format)))
    problems: list[Problem] = []
    result = load_results(results)
    with EXPORTED.replacing(out) as staging:
        if format == "dose":
            written = export_doses(results, staging, patients, n_jobs)
        else:
            written, problems = _carry(result, staging, format, regions, patients, outcome, n_jobs)
        if not written:
            raise_problems(problems)
        mark_images(staging)
    raise_problems(problems)
    return [Path(out, file.relative_to(staging)) for file in written]


def _carry(
    result: StudyResult,
    target: Path,
    format: Format,
    regions: Sequence[str],
    patients: Sequence[str],
    outcome: str | None,
    n_jobs: int | None,
) -> tuple[list[Path], list[Problem]]:
    """The files of the patients whom the regions reach, and the problems of the others."""
    results = result.folder or Path()
    folder = ResultsFolder(results)
    surface = result.summary.get("surface")
    if surface and format == "field":
        raise DosevoxError("A study of a wall has no fields.", fix="Export nifti or rtstruct.")
    if not (result.summary["registration"] or surface):
        raise DosevoxError(
            "These maps were registered elsewhere, so the way back to each patient is unknown.",
            file=results,
            fix="Carry the files in regions/ back with the software that registered the maps.",
        )
    if (index := folder.cache.load(INDEX, folder.run_key or "")) is None:
        raise DosevoxError(
            "These results have no cache, which holds the deformations.",
            file=results,
            fix="Give the folder that dosevox run wrote, or run the study again.",
        )
    sources = _sources(Study(**result.summary["settings"]))
    ids = list(dict.fromkeys(patients or index.values))
    raise_problems(
        Problem("This patient was not analysed, or their folder has moved.", _RUN_AGAIN, id)
        for id in ids
        if id not in index.values or id not in sources
    )
    chosen = {} if format == "field" else _chosen(_outcome(result, outcome), regions)
    exporter = _Exporter(
        folder.cache,
        folder.run_key or "",
        index.values,
        result.maps["t"].grid,
        chosen,
        outcome or result.summary["outcome"]["column"],
        format,
        target,
    )
    written: list[Path] = []
    problems: list[Problem] = []
    jobs = [sources[id] for id in ids]
    for files, faults in Workers(n_jobs).map(exporter, jobs, "Exporting", task_bytes=2**31):
        written += files
        problems += faults
    return written, problems


def _sources(study: Study) -> Mapping[str, PatientSource]:
    for path in (study.cohort.patients, study.cohort.table):
        if not path.exists():
            raise DosevoxError(
                "The study's inputs are no longer where they were when it ran.",
                file=path,
                fix="Run the study from its new place, which resumes, and then export.",
            )
    return load_cohort(study).sources


def _one_of(names: Sequence[str]) -> str:
    return f"Use one of: {', '.join(names)}."


def _outcome(result: StudyResult, name: str | None) -> StudyResult:
    if name is None or name == result.summary["outcome"]["column"]:
        return result
    if name not in result.outcomes:
        known = [result.summary["outcome"]["column"], *result.outcomes]
        raise DosevoxError(f"The study has no outcome '{name}'.", fix=_one_of(known))
    return result.outcomes[name]


def _chosen(result: StudyResult, names: Sequence[str]) -> dict[str, Volume]:
    filled = [name for name, region in result.regions.items() if region.array.any()]
    if absent := [name for name in names if name not in filled]:
        raise DosevoxError(f"Region '{absent[0]}' is empty or unknown.", fix=_one_of(filled))
    corrected = [name for name in result.summary["tests"] if name != "uncorrected"]
    corrected += [SOURCES, SOURCES_CREDIBLE]
    if not (names := names or [name for name in corrected if name in filled]):
        raise DosevoxError(
            "No corrected test found a region of more dose, so there is none to export.",
            fix=f"Name another with --region. {_one_of(filled)}",
        )
    return {name: result.regions[name] for name in names}


@dataclass(frozen=True)
class _Exporter:
    cache: Cache
    run_key: str
    index: Mapping[str, Any]
    grid: Grid
    regions: Mapping[str, Volume]
    outcome: str
    format: Format
    out: Path

    def __call__(self, source: PatientSource) -> tuple[list[Path], tuple[Problem, ...]]:
        try:
            return self._write(source, self.out / file_name(source.id)), ()
        except DosevoxError as error:
            return [], error.of_patient(source.id).problems

    def _write(self, source: PatientSource, folder: Path) -> list[Path]:
        placement = self._placement(source)
        if self.format == "field" and isinstance(placement, Registered):
            if source.mirrored:
                raise DosevoxError(
                    "This patient was mirrored, so the field does not lead to their own images.",
                    fix="Export the regions as nifti or rtstruct, which undo the mirror.",
                )
            placement.deformation.save(folder / "deformation.nii.gz")
            return [folder / "deformation.nii.gz"]
        shares = carried_back(placement, self.regions, mirrored=source.mirrored)
        assert placement.image_grid is not None
        grid = mirror_grid(placement.image_grid) if source.mirrored else placement.image_grid
        meanings = {name: region_meaning(name, self.outcome) for name in shares}
        return write_regions(shares, grid, source.open(), folder, self.format, meanings)

    def _placement(self, source: PatientSource) -> Placement:
        then = self.index[source.id]
        now = file_digests((source.folder / name for name in then["anatomy"]), source.folder)
        if now != then["anatomy"] or source.mirrored != then["mirrored"]:
            raise DosevoxError(
                "The CT, the contours or the side have changed since the study ran.",
                file=source.folder,
                fix=_RUN_AGAIN,
            )
        try:
            if not source.unfolder:
                stored = self.cache.require(DEFORMATIONS, then["deformation"]).arrays
                return Registered(unpack_deformation(stored), self.grid)
            wall = stored_wall(self.cache, then["deformation"])
        except DosevoxError:
            # Without its index, the next run looks at every stage and not just at its inputs.
            self.cache.forget(INDEX, self.run_key)
            raise
        patient = source.anatomy([])
        patient = patient if patient.ct else replace(patient, dose=source.dose())
        return Unfolded.of(source.unfolder.organ, wall, self.grid, patient)
