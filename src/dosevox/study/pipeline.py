"""The stages of a study, in order."""

from pathlib import Path
from typing import Any

from dosevox.core.errors import raise_problems
from dosevox.core.extras import import_extra
from dosevox.core.gathering import gathering
from dosevox.registration.quality.summary import auto_fwhm_mm, summarise_scores
from dosevox.report.study.document import write_report
from dosevox.results.study_result import outcome_folder
from dosevox.study.analysis.coverage import covered_region
from dosevox.study.analysis.folds import draw_folds
from dosevox.study.analysis.outcome import analyse
from dosevox.study.analysis.search import Search, prepared_doses
from dosevox.study.analysis.study_models import study_models
from dosevox.study.anatomy.common import common_anatomy
from dosevox.study.anatomy.frame import prepared_template
from dosevox.study.anatomy.matrix import build_matrix
from dosevox.study.anatomy.registering import find_fields, worst_outlines
from dosevox.study.anatomy.templates import choose_template, survey_patients
from dosevox.study.context import Run
from dosevox.study.outputs import Shared, study_result
from dosevox.study.prediction.voxel_model import study_section
from dosevox.study.robustness.checks import run_checks
from dosevox.study.robustness.power import planted_voxels
from dosevox.study.robustness.variants import other_engine, planned_variants

_AUTO_FWHM = "the median modified Hausdorff distance between surfaces"


def run_stages(run: Run, out: Path, *, new_template: bool) -> dict[str, str]:
    """Write the results of every outcome below ``out``. Returns each deformation's cache key."""
    try:
        shared = _bring_together(run, new_template=new_template)
        _analyse_outcomes(run, shared, out)
    finally:
        prepared_template.release()
        prepared_doses.release()
    registered = shared.anatomy.registered
    return {id: registered.matches[id].deformation_key for id in registered.passed}


def _bring_together(run: Run, *, new_template: bool) -> Shared:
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

    frame, others = choose_template(run, surveys, anew=new_template)
    anatomy = common_anatomy(run, frame, fields)
    scored = anatomy.registered.scored_table
    if study.analysis.fwhm_mm == "auto":
        # Rounded, so that one more patient seldom changes every patient's smoothed dose.
        guides = scored[scored.structure.isin(run.review.registration_structures)]
        fwhm_mm, source = round(auto_fwhm_mm(guides), 1), _AUTO_FWHM
    else:
        fwhm_mm, source = study.analysis.fwhm_mm, "study file"
    tables = {
        "registration": anatomy.registered.table,
        "registration_summary": summarise_scores(scored),
        "worst_outlines": worst_outlines(run, anatomy.registered, fields),
    }
    return Shared(anatomy, others, fwhm_mm, source, tables)


def _analyse_outcomes(run: Run, shared: Shared, out: Path) -> None:
    study, anatomy = run.study, shared.anatomy
    matrix = build_matrix(run, anatomy.registered, anatomy.region, shared.fwhm_mm)
    section = study_section(study, anatomy, shared.fwhm_mm)
    variants = list(planned_variants(run, anatomy, shared.fwhm_mm, shared.other_templates))
    outcomes = [patients.subset(matrix.ids) for patients in run.cohort.outcomes.values()]
    coverage = [covered_region(anatomy, matrix, each.ids, study.analysis) for each in outcomes]
    methods = tuple(dict.fromkeys([*study.analysis.methods, study.robustness.method]))
    settings = study.analysis.model_copy(update={"methods": methods})
    for patients, covered in zip(outcomes, coverage, strict=True):
        name = study.robustness.power_structure
        planted = planted_voxels(name, anatomy.structures[name], covered) if name else None
        analysis = analyse(run, anatomy, Search(matrix, patients, settings, run.cache), covered)
        models = study_models(run, analysis.finding, section)
        checks = run_checks(run, analysis.finding, variants, planted)
        result = study_result(run, shared, analysis, models, checks)
        folder = out if patients is outcomes[0] else outcome_folder(out, patients.name)
        result.save(folder)
        write_report(result, folder)
