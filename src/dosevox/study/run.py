"""Run a whole study into a results folder."""

from contextlib import AbstractContextManager, closing
from os import PathLike
from pathlib import Path

from dosevox.core.errors import DosevoxError
from dosevox.core.parallel import worker_count
from dosevox.io.segmentations.label_names import NAME_FILES
from dosevox.results.study_result import StudyResult, load_results, study_folder
from dosevox.study.cohort.cohort import Cohort, load_cohort
from dosevox.study.cohort.source import PatientSource, patient_source, reading_rules
from dosevox.study.cohort.subjects import Snapshot, read_subjects, take_snapshots
from dosevox.study.doses.registered import store_doses, stored_doses
from dosevox.study.execution.cache import (
    Entry,
    content_key,
    file_digest,
    file_digests,
    folder_digests,
)
from dosevox.study.execution.workers import Workers
from dosevox.study.folder import INDEX, ResultsFolder, claim
from dosevox.study.settings.study import Study

MOST_PATIENTS = 50_000


def run_study(
    path: str | PathLike[str] | Study,
    *,
    out: str | PathLike[str] | None = None,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    new_template: bool = False,
) -> StudyResult:
    """Register a cohort, find where dose is tied to the outcome, and model its risk.

    A second run into the same folder redoes only what has changed.

    Parameters
    ----------
    path
        The study file, or a `Study` built in Python.
    out
        The results folder: new, empty, or from an earlier run. By default ``results`` beside the
        study file.
    n_jobs
        The cores to use. By default, as many as its cores and memory allow.
    scheduler
        The address of a Dask scheduler, whose workers then do the work.
    new_template
        Choose the template again, where an earlier run's would be kept.

    Returns
    -------
    StudyResult
        The main outcome's results. Its ``outcomes`` holds those of the others.

    Examples
    --------
    >>> dv.run_study("demo/study.toml").plot("tfce")
    """
    worker_count(n_jobs)
    cohort = load_cohort(path, n_jobs=n_jobs)
    target = Path(out) if out is not None else cohort.study.folder / "results"
    atlas = _atlas(cohort.study)
    sources = [*cohort.sources.values(), *filter(None, [atlas])]
    _refuse_early(cohort, sources, target)
    with claim(target) as folder, _workers(scheduler, n_jobs, folder) as workers:
        folder.refuse_to_replace([cohort.study.cohort.table, cohort.study.file])
        snapshots = take_snapshots(sources, workers)
        key = _run_key(cohort, snapshots)
        cache = folder.cache
        if new_template or not (
            folder.holds(key) and cache.load(INDEX, key) and stored_doses(cache, key)
        ):
            # Imported only now, so that an unchanged rerun answers at once.
            from dosevox.study.context import Run
            from dosevox.study.pipeline import run_stages
            from dosevox.study.review.review import review

            workers.compile_ahead()
            read = read_subjects(sources, snapshots, cache, workers)
            outside = read.pop() if atlas else None
            subjects = {subject.id: subject for subject in read}
            reviewed = review(cohort, {id: subject.facts for id, subject in subjects.items()})
            run = Run(cohort, reviewed, subjects, outside, cache, folder.scratch, workers, n_jobs)
            doses, deformations = run_stages(run, folder.staging, new_template=new_template)
            index = {
                id: {
                    "deformation": stored,
                    "anatomy": subjects[id].anatomy_files,
                    "mirrored": subjects[id].source.mirrored,
                    "identity": subjects[id].facts["identity"],
                }
                for id, stored in deformations.items()
            }
            cache.store(INDEX, key, Entry(index))
            store_doses(cache, key, doses)
            folder.publish(key)
            doses.matrix.drop_others()
    return load_results(folder.path)


def _atlas(study: Study) -> PatientSource | None:
    if study.registration.atlas is None:
        return None
    rules = reading_rules(study)
    return patient_source("atlas", study.registration.atlas, rules, side=rules["mirror_to"])


def _refuse_early(cohort: Cohort, sources: list[PatientSource], out: Path) -> None:
    if cohort.listed > MOST_PATIENTS:
        raise DosevoxError(
            f"The table lists {cohort.listed:,} patients, and the limit is {MOST_PATIENTS:,}.",
            file=cohort.study.cohort.table,
            fix="Check that it has one row per patient, or split the cohort.",
        )
    target = out.resolve()
    if cohort.first and target.is_relative_to(study_folder(cohort.first.folder.resolve())):
        raise DosevoxError(
            "The results would be written into those of the study that is to be replicated.",
            file=out,
            fix="Give another folder with --out.",
        )
    for source in sources:
        if target.is_relative_to(source.folder.resolve()):
            raise DosevoxError(
                "The results would be written inside this patient's folder.",
                patient=source.id,
                file=out,
                fix="Give a folder elsewhere with --out.",
            )


def _workers(
    scheduler: str | None, n_jobs: int | None, folder: ResultsFolder
) -> AbstractContextManager[Workers]:
    if scheduler is None:
        return closing(Workers(n_jobs))
    from dosevox.study.execution.cluster import connect

    return connect(scheduler, scratch=folder.scratch)


def _with_names(structures: Path) -> dict[str, str]:
    """The digests of a folder of structures, or of one file and of any that may name its labels."""
    if structures.is_dir():
        return folder_digests(structures)
    lists = [file for file in structures.parent.glob("*") if file.suffix.lower() in NAME_FILES]
    return file_digests(filter(Path.is_file, [structures, *sorted(lists)]), structures.parent)


def _run_key(cohort: Cohort, snapshots: dict[Path, Snapshot]) -> str:
    study = cohort.study
    return content_key(
        study.model_dump_json(),
        cohort.first and cohort.first.key,
        file_digest(study.cohort.table),
        [(str(folder), snapshot.digests) for folder, snapshot in snapshots.items()],
        study.registration.fields and folder_digests(study.registration.fields),
        study.analysis.substructures and _with_names(study.analysis.substructures),
        [str(problem) for problem in (*cohort.problems, *cohort.warnings)],
    )
