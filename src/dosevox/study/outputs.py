"""From registered doses to each outcome's result, whoever made the doses."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from dosevox.clinical.kinds import outcome_kind
from dosevox.core.arrays import Array
from dosevox.geometry.volume import Volume
from dosevox.inference.methods import METHODS
from dosevox.inference.result import PermutationTest
from dosevox.io.json_values import plain
from dosevox.io.summary import (
    RESULTS_FORMAT,
    RESULTS_VERSION,
    SOURCES,
    SOURCES_CREDIBLE,
    WHOLE_REGION,
    AnalysisSummary,
    OutcomeSummary,
    Patients,
    RegistrationSummary,
    Summary,
)
from dosevox.regression.survival_curves import median_follow_up
from dosevox.report.study.words.terms import laterality, mirrored, structure_title
from dosevox.results.study_result import StudyResult
from dosevox.study.analysis.baseline import baseline
from dosevox.study.analysis.coverage import covered_region
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.job import Job, Origin
from dosevox.study.analysis.models import Validated
from dosevox.study.analysis.outcome import Analysis, analyse
from dosevox.study.analysis.search import Search, p_across_outcomes, prepared_doses, run_test
from dosevox.study.analysis.sources.search import prepared_candidates
from dosevox.study.analysis.study_models import study_models
from dosevox.study.cohort.outcomes import OutcomeRows
from dosevox.study.execution.cache import versions
from dosevox.study.remarks import cohort_notes, exclusion_test, patient_notes
from dosevox.study.replication.verdict import LEFT_OUT, replicate
from dosevox.study.robustness.checks import run_checks
from dosevox.study.robustness.power import planted_voxels
from dosevox.study.robustness.result import Check
from dosevox.study.robustness.stored_design import store_design


def analyse_outcomes(
    job: Job, variants: Callable[[Finding], Check] | None = None
) -> Iterator[tuple[StudyResult, PermutationTest]]:
    """Each outcome's result in turn. ``variants`` repeats a finding on doses made another way."""
    study, matrix = job.study, job.doses.matrix
    outcomes = [patients.subset(matrix.ids) for patients in job.outcomes.values()]
    coverage = [covered_region(job, patients.ids) for patients in outcomes]
    wanted = [*study.analysis.methods, study.robustness.method, study.model.region or ""]
    methods = tuple(dict.fromkeys(name for name in wanted if name in METHODS))
    sources = study.analysis.sources or study.model.region == SOURCES
    settings = study.analysis.model_copy(update={"methods": methods, "sources": sources})
    searches = {each.name: Search(matrix, each, settings, job.cache) for each in outcomes}
    organ = study.robustness.power_structure
    planted = [
        planted_voxels(organ, job.doses.structures[organ], covered) if organ else None
        for covered in coverage
    ]
    try:
        tests = {name: run_test(each, job.workers, job.n_jobs) for name, each in searches.items()}
        across = p_across_outcomes(searches, tests, job.workers)
        for (name, search), covered, plant in zip(searches.items(), coverage, planted, strict=True):
            analysis = analyse(job, search, tests.pop(name), covered)
            models = study_models(job, analysis.finding, analysis.interactions)
            checks = run_checks(job, analysis.finding, plant)
            if variants:
                checks["variants"] = variants(analysis.finding)
            result = _result(job, analysis, models, checks)
            for method, p in across.get(name, {}).items():
                result.summary["tests"][method]["p_across_outcomes"] = p
            store_design(job.cache, result.summary, search.patients)
            yield result, analysis.finding.test
    finally:
        prepared_doses.release()
        prepared_candidates.release()


def _result(
    job: Job, analysis: Analysis, models: Mapping[str, Validated], checks: Mapping[str, Check]
) -> StudyResult:
    origin, finding = job.origin, analysis.finding
    test, patients = finding.test, finding.search.patients
    first, *others = job.outcomes
    robustness: Any = {name: check.summary for name, check in checks.items()}
    summary = Summary(
        format=RESULTS_FORMAT,
        format_version=RESULTS_VERSION,
        versions=versions(),
        settings=job.study.model_dump(mode="json"),
        patients=_patients(job, analysis, models),
        outcome=_outcome(job, patients),
        registration=_registration(origin, job.outcomes[patients.name]),
        surface=origin.surface,
        analysis=_analysis(job, finding),
        tests={method: test[method].summary() for method in test},
        interactions={factor: each.summary for factor, each in analysis.interactions.items()},
        regions=analysis.regions,
        models={name: validated.summary for name, validated in models.items()},
        robustness={"method": job.study.robustness.method, **robustness},
        notes=cohort_notes(job, finding),
        other_outcomes=others if patients.name == first else [],
    )
    maps, tables = dict(analysis.maps), {**origin.tables, **analysis.tables}
    tables["baseline"] = baseline(patients, finding.mean_doses[WHOLE_REGION])
    for check in checks.values():
        maps |= check.maps
        tables |= check.tables
    if mirrored(summary):
        tables = {name: _with_sides(table, summary) for name, table in tables.items()}
    regions = {name: region.mask for name, region in finding.regions.items()}
    regions |= {f"{name}_less": r.less for name, r in finding.regions.items() if r.less is not None}
    if sources := finding.sources:
        summary["sources"], regions[SOURCES_CREDIBLE] = sources.summaries, sources.credible_set
        if sources.refusal:
            summary["analysis"]["no_sources_because"] = sources.refusal
    for interaction in analysis.interactions.values():
        maps |= interaction.maps
        regions |= interaction.regions
    if hypothesis := origin.hypotheses.get(patients.name):
        replication = replicate(hypothesis, finding)
        summary["replication"] = replication.summary
        maps |= replication.maps
        regions |= replication.regions
        tables |= replication.tables
        for id in replication.left_out:
            summary["patients"]["notes"].setdefault(id, []).append(LEFT_OUT)

    def images(arrays: Mapping[str, Array]) -> dict[str, Volume]:
        return {name: Volume(array, job.doses.grid) for name, array in arrays.items()}

    return StudyResult(
        plain(summary),
        maps=images(maps),
        regions=images(regions),
        template=origin.template,
        structures=images(job.doses.structures),
        tables=tables,
        models={name: each.model.content() for name, each in models.items() if each.model},
        private=origin.private if patients.name == first else {},
    )


def _with_sides(table: pd.DataFrame, summary: Summary) -> pd.DataFrame:
    """A mirrored study's table. ``structure`` keeps the name of the template's file."""

    def titled(text: str) -> str:
        places = (place.rpartition(" ") for place in text.split("; ") if place)
        return "; ".join(f"{structure_title(name, summary)} {share}" for name, _, share in places)

    if "structures" in table:
        return table.assign(structures=table["structures"].map(titled))
    if "structure" in table:
        return table.assign(side=[laterality(name, summary) for name in table["structure"]])
    return table


def _patients(job: Job, analysis: Analysis, models: Mapping[str, Validated]) -> Patients:
    origin, patients = job.origin, analysis.finding.search.patients
    return Patients(
        listed=origin.listed,
        analysed=len(patients.ids),
        excluded=dict(sorted({**origin.failed, **patients.excluded}.items())),
        kept=dict(origin.kept),
        notes=patient_notes(job, analysis, models),
    )


def _outcome(job: Job, patients: OutcomeRows) -> OutcomeSummary:
    summary = OutcomeSummary(
        name=patients.name,
        column=patients.column,
        label=job.study.all_outcomes[patients.name].label,
        event_from=job.study.all_outcomes[patients.name].event_from,
        kind=patients.kind,
        events=int(patients.values.sum()) if patients.outcome.traits.has_events else None,
        covariates=list(patients.covariate_columns),
        strata=patients.strata_column,
    )
    if patients.time is not None:
        competing = patients.competing
        summary["time_column"] = job.study.all_outcomes[patients.name].time_column or ""
        summary["competing_events"] = 0 if competing is None else int(competing.sum())
        ended = patients.values if competing is None else np.maximum(patients.values, competing)
        summary["median_follow_up"] = median_follow_up(patients.time, ended)
    return summary


def _registration(origin: Origin, everyone: OutcomeRows) -> RegistrationSummary | None:
    if origin.registration is None:
        return None
    test, p = exclusion_test(everyone, origin.failed)
    return {**origin.registration, "failure_outcome_p": p, "failure_outcome_test": test}


def _analysis(job: Job, finding: Finding) -> AnalysisSummary:
    cohort, test, settings = job.doses, finding.test, job.study.analysis
    covered = finding.regions[WHOLE_REGION].mask
    shares = {name: cohort.share_of(name, covered) for name in cohort.structures}
    if (on_grid := job.origin.mask_share) is not None:
        shares = {"mask": on_grid * covered[cohort.mask].mean()} | shares
    return AnalysisSummary(
        dose_quantity=job.study.dose.label,
        region=list(settings.region) if settings.region else None,
        tested_voxels=test.tested_voxels,
        tested_volume_cc=cohort.matrix.size_cc(test.tested),
        constant_voxels=test.constant_voxels,
        uncovered_voxels=test.uncovered_voxels,
        tested_share=shares,
        structure_doses_gy=dict(job.origin.organ_doses_gy),
        permutations=test.permutations,
        enumerated=test.enumerated,
        folds=len(np.unique(finding.modelling.folds.numbers)),
        repeats=len(finding.modelling.folds.numbers),
        outcomes=list(job.outcomes),
        safeguards=asdict(test.safeguards),
        search_permutations=settings.for_repeats().permutations,
        effect_map=outcome_kind(test.kind).effect_map if job.effects else "t",
    )
