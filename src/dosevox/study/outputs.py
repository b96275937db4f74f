"""Gather what the stages gave into one result."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dosevox.clinical.kinds import outcome_kind
from dosevox.core.arrays import Array
from dosevox.geometry.volume import Volume
from dosevox.io.json_values import plain
from dosevox.io.summary import (
    RESULTS_FORMAT,
    RESULTS_VERSION,
    WHOLE_REGION,
    AnalysisSummary,
    OutcomeSummary,
    Patients,
    RegistrationSummary,
    Summary,
)
from dosevox.report.study.terms import laterality, structure_title
from dosevox.results.study_result import StudyResult
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.models import Validated
from dosevox.study.analysis.outcome import Analysis
from dosevox.study.anatomy.common import CommonAnatomy
from dosevox.study.cohort.outcomes import OutcomeRows
from dosevox.study.context import Run
from dosevox.study.execution.cache import versions
from dosevox.study.remarks import cohort_notes, exclusion_test, patient_notes
from dosevox.study.robustness.check import Check

_AIR_HU = -1024


@dataclass(frozen=True)
class Shared:
    """What all outcomes of a study have in common."""

    anatomy: CommonAnatomy
    other_templates: tuple[str, ...]
    fwhm_mm: float
    fwhm_source: str
    tables: dict[str, pd.DataFrame]


def study_result(
    run: Run,
    shared: Shared,
    analysis: Analysis,
    models: Mapping[str, Validated],
    checks: Mapping[str, Check],
) -> StudyResult:
    anatomy, finding = shared.anatomy, analysis.finding
    test, patients = finding.test, finding.search.patients
    first, *others = run.cohort.outcomes
    robustness: Any = {name: check.summary for name, check in checks.items()}
    summary = Summary(
        format=RESULTS_FORMAT,
        format_version=RESULTS_VERSION,
        versions=versions(),
        settings=run.study.model_dump(mode="json"),
        patients=_patients(run, analysis, models),
        outcome=_outcome(run, patients),
        registration=_registration(run, shared, run.cohort.outcomes[patients.name]),
        analysis=_analysis(run, finding),
        tests={method: test[method].summary() for method in test},
        regions=analysis.regions,
        models={name: validated.summary for name, validated in models.items()},
        robustness={"method": run.study.robustness.method, **robustness},
        notes=cohort_notes(run, finding),
        other_outcomes=others if patients.name == first else [],
    )
    maps, tables = dict(analysis.maps), shared.tables | analysis.tables
    for check in checks.values():
        maps |= check.maps
        tables |= check.tables
    if summary["registration"]["mirrored"]:
        tables = {name: _with_sides(table, summary) for name, table in tables.items()}
    regions = finding.regions | {f"{method}_less": test[method].region_less for method in test}
    cts = {name: np.nan_to_num(ct.array, nan=_AIR_HU) for name, ct in anatomy.cts.items()}

    def images(arrays: Mapping[str, Array]) -> dict[str, Volume]:
        return {name: Volume(array, anatomy.grid) for name, array in arrays.items()}

    return StudyResult(
        plain(summary),
        maps=images(maps),
        regions=images(regions),
        template=images(cts),
        structures=images(anatomy.structures),
        tables=tables,
        models={name: each.model.content() for name, each in models.items() if each.model},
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


def _patients(run: Run, analysis: Analysis, models: Mapping[str, Validated]) -> Patients:
    registered, patients = analysis.finding.anatomy.registered, analysis.finding.search.patients
    failed = {id: f"registration failed: {causes}" for id, causes in registered.failed.items()}
    return Patients(
        listed=run.cohort.listed,
        analysed=len(patients.ids),
        excluded=dict(sorted({**failed, **patients.excluded}.items())),
        kept=registered.kept,
        notes=patient_notes(run, analysis, models),
    )


def _outcome(run: Run, patients: OutcomeRows) -> OutcomeSummary:
    return OutcomeSummary(
        name=patients.name,
        column=patients.column,
        event_from=run.study.all_outcomes[patients.name].event_from,
        kind=patients.kind,
        events=int(patients.values.sum()) if patients.outcome.traits.has_events else None,
        covariates=list(patients.covariate_columns),
        strata=patients.strata_column,
    )


def _registration(run: Run, shared: Shared, everyone: OutcomeRows) -> RegistrationSummary:
    registered, study = shared.anatomy.registered, run.study
    options = registered.frame.options
    test, p = exclusion_test(everyone, registered.failed)
    return RegistrationSummary(
        engine="external" if study.registration.fields else study.registration.engine,
        structures=list(options.structures),
        guide=options.guide,
        spacing_mm=options.spacing_mm,
        template=registered.frame.summary,
        mirrored=study.cohort.mirror_to if study.cohort.side_column else None,
        fwhm_mm=shared.fwhm_mm,
        fwhm_source=shared.fwhm_source,
        folded_share_max=max(
            registered.matches[i].scores["folded_share"] for i in registered.passed
        ),
        retried=registered.retried,
        failed=len(registered.failed),
        failure_outcome_p=p,
        failure_outcome_test=test,
    )


def _analysis(run: Run, finding: Finding) -> AnalysisSummary:
    anatomy, test, settings = finding.anatomy, finding.test, run.study.analysis
    covered = finding.regions[WHOLE_REGION]
    return AnalysisSummary(
        dose_quantity=run.study.dose.label,
        region=list(settings.region) if settings.region else None,
        tested_voxels=test.tested_voxels,
        tested_volume_cc=test.tested_voxels * anatomy.grid.voxel_cc,
        constant_voxels=test.constant_voxels,
        tested_share={name: anatomy.share_of(name, covered) for name in anatomy.structures},
        permutations=test.permutations,
        enumerated=test.enumerated,
        folds=len(finding.modelling.folds.features),
        search_permutations=settings.for_repeats().permutations,
        effect_map=outcome_kind(test.kind).effect_map,
    )
