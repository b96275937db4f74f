"""From patients' folders to their registered doses, and on to the results."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from dosevox.core.errors import raise_problems
from dosevox.core.extras import import_extra
from dosevox.core.gathering import gathering
from dosevox.registration.quality.summary import auto_fwhm_mm
from dosevox.report.study.document import write_report
from dosevox.results.study_result import load_results, outcome_folder
from dosevox.structures.names import is_organ
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.folds import draw_folds
from dosevox.study.analysis.job import Job, Origin
from dosevox.study.anatomy.alignment import OutsideField
from dosevox.study.anatomy.common import CommonAnatomy, common_anatomy
from dosevox.study.anatomy.frame import prepared_template
from dosevox.study.anatomy.matrix import build_matrix
from dosevox.study.anatomy.registering import FaultyTemplate, find_fields
from dosevox.study.anatomy.templates import choose_template, survey_patients
from dosevox.study.cohort.design import try_tests
from dosevox.study.cohort.measures import metrics_by_structure
from dosevox.study.cohort.outcomes import OutcomeRows
from dosevox.study.context import Run
from dosevox.study.doses.registered import RegisteredDoses
from dosevox.study.origin import own_metrics, registered_origin, unfolded_origin
from dosevox.study.outputs import analyse_outcomes
from dosevox.study.replication.carried import first_frame, first_wall, hypotheses
from dosevox.study.robustness.result import Check
from dosevox.study.surface.cohort import unfold_cohort
from dosevox.study.variants import compare_variants, other_engine, planned_variants

_AUTO_FWHM = "the median modified Hausdorff distance between the surfaces of organs"


def run_stages(
    run: Run, out: Path, *, new_template: bool
) -> tuple[RegisteredDoses, dict[str, str]]:
    """Write every outcome's results below ``out``. Also returns each placement's cache key."""
    try:
        fields, surveys = _check(run)
        outcomes = _measured_outcomes(run)
        doses, origin, keys, compare = (
            _unfolded(run)
            if run.study.analysis.surface
            else _registered(run, surveys, fields, anew=new_template)
        )
        if run.cohort.first:
            origin = replace(origin, hypotheses=hypotheses(run.cohort.first))
        job = Job(doses, outcomes, run.study, origin, run.cache, run.workers, run.n_jobs)
        for number, (result, _) in enumerate(analyse_outcomes(job, compare)):
            folder = outcome_folder(out, result.summary["outcome"]["name"]) if number else out
            result.write_files(folder)
        write_report(load_results(out), out)
    finally:
        prepared_template.release()
    return doses, keys


class _Made(NamedTuple):
    """The cohort in one anatomy. ``compare`` repeats a finding on doses made in other ways."""

    doses: RegisteredDoses
    origin: Origin
    keys: dict[str, str]
    compare: Callable[[Finding], Check] | None = None


def _registered(
    run: Run,
    surveys: dict[str, dict[str, Any]],
    fields: Mapping[str, OutsideField] | None,
    *,
    anew: bool,
) -> _Made:
    anatomy, other_templates = _register(run, surveys, fields, anew=anew)
    fwhm_mm, fwhm_source = _smoothing(run, anatomy)
    matrix = build_matrix(anatomy, fwhm_mm, run.cache, run.workers)
    table = run.cohort.table.loc[list(matrix.ids)]
    variants = list(planned_variants(run, anatomy, fwhm_mm, other_templates))
    return _Made(
        RegisteredDoses(matrix, table, anatomy.structures, anatomy.voxels),
        registered_origin(run, anatomy, fwhm_mm, fwhm_source),
        {id: anatomy.registered.matches[id].deformation_key for id in matrix.ids},
        partial(compare_variants, run, anatomy, variants) if variants else None,
    )


def _unfolded(run: Run) -> _Made:
    surfaces = unfold_cohort(run, first_wall(run.cohort.first) if run.cohort.first else None)
    return _Made(surfaces.doses, unfolded_origin(run, surfaces), surfaces.keys)


def _check(run: Run) -> tuple[Mapping[str, OutsideField] | None, dict[str, dict[str, Any]]]:
    """Raise all that is wrong at once. Returns any outside fields, and each patient's survey."""
    study, problems = run.study, list(run.review.problems)
    surveys: dict[str, dict[str, Any]] = {}
    fields = None
    if run.review.registration_structures:
        faulty = {problem.patient for problem in problems}
        sound = [subject for id, subject in run.subjects.items() if id not in faulty]
        surveys, found = survey_patients(run, sound)
        problems += found
    for patients in run.cohort.outcomes.values():
        with gathering(problems):
            draw_folds(patients, study.analysis)
    if study.registration.fields:
        with gathering(problems):
            fields = find_fields(study.registration.fields, run.subjects)
    with gathering(problems):
        second = study.robustness.other_engine and other_engine(run)
        if "elastix" in (study.registration.engine, second):
            import_extra("itk", extra="elastix")
    raise_problems(problems)
    return fields, surveys


def _register(
    run: Run,
    surveys: dict[str, dict[str, Any]],
    fields: Mapping[str, OutsideField] | None,
    *,
    anew: bool,
) -> tuple[CommonAnatomy, tuple[str, ...]]:
    """The cohort in one anatomy, and the next best templates. A faulty choice is made again."""
    if first := run.cohort.first:
        return common_anatomy(run, first_frame(run, first)), ()
    frame, others = choose_template(run, surveys, anew=anew)
    try:
        return common_anatomy(run, frame, fields), others
    except FaultyTemplate:
        chosen = frame.summary["kind"] == "median" and frame.summary["patient"]
        if fields or not chosen or not others:
            raise
    frame, others = choose_template(run, surveys, faulty=[chosen])
    return common_anatomy(run, frame, fields), others


def _measured_outcomes(run: Run) -> dict[str, OutcomeRows]:
    """With the covariates that are measured on structures. It comes early, as it may refuse."""
    outcomes = run.cohort.outcomes
    wanted = metrics_by_structure(name for rows in outcomes.values() for name in rows.unmeasured)
    measures = own_metrics(run, list(run.subjects), wanted)
    measured = {name: rows.with_measures(measures) for name, rows in outcomes.items()}
    for rows in measured.values():
        try_tests(rows, run.study.analysis)
    return measured


def _smoothing(run: Run, anatomy: CommonAnatomy) -> tuple[float, str]:
    """The Gaussian's width, and where it comes from."""
    if run.study.analysis.fwhm_mm != "auto":
        return run.study.analysis.fwhm_mm, "the first study" if run.cohort.first else "study file"
    scored = anatomy.registered.scored_table
    # Organs that guided were pulled onto each other, so their match flatters the rest.
    others = scored[~scored.guided.astype(bool) & scored.structure.map(is_organ).astype(bool)]
    source = "that did not guide the registration"
    if not (width := auto_fwhm_mm(others)):
        width = auto_fwhm_mm(scored[scored.structure.isin(run.review.registration_structures)])
        source = "that guided the registration, for want of others"
    # Rounded, so that one more patient seldom changes every patient's smoothed dose.
    return round(width, 1), f"{_AUTO_FWHM} {source}"
