"""What a reader of the results should know about single patients and about the cohort."""

from collections.abc import Collection, Mapping

import numpy as np

from dosevox.inference.prepared import LEAST_TESTED_SHARE
from dosevox.io.summary import WHOLE_REGION
from dosevox.report.study.words.terms import region_phrase, title
from dosevox.study.analysis.coverage import erased_organs
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.job import Job
from dosevox.study.analysis.models import Validated
from dosevox.study.analysis.outcome import Analysis
from dosevox.study.cohort.outcomes import OutcomeRows


def patient_notes(
    job: Job, analysis: Analysis, models: Mapping[str, Validated]
) -> dict[str, list[str]]:
    notes = {id: list(remarks) for id, remarks in job.origin.patient_notes.items()}
    ids = analysis.finding.search.patients.ids
    for name, dose in analysis.doses.items():
        for id, share in zip(ids, dose.known_share, strict=True):
            if share < LEAST_TESTED_SHARE:
                notes.setdefault(id, []).append(
                    f"Dose is known in {share:.0%} of the {region_phrase(name)}."
                )
    for name, model in models.items():
        for id in model.left_out:
            notes.setdefault(id, []).append(
                f"Left out of the model “{title(name)}”: a predictor is unknown."
            )
    for factor, interaction in analysis.interactions.items():
        for id in interaction.left_out:
            notes.setdefault(id, []).append(f"Left out of the interaction: {factor} is unknown.")
    return {id: remarks for id, remarks in sorted(notes.items()) if remarks}


def cohort_notes(job: Job, finding: Finding) -> list[str]:
    notes = list(job.origin.notes)
    if not job.study.analysis.region:  # Where one is named, this has stopped the run.
        covered = finding.regions[WHOLE_REGION].mask
        notes[:0] = map(str, erased_organs(job, finding.search.patients.ids, covered))
    if untestable := finding.modelling.folds.untestable:
        notes.append(
            f"{len(untestable)} training folds allowed no test, and count as folds without a "
            f"region: {untestable[0]}"
        )
    return notes


def exclusion_test(
    patients: OutcomeRows, failed: Collection[str]
) -> tuple[str, float] | tuple[None, None]:
    """Whether failing the gate is tied to the outcome: the test's name and its p."""
    gone = np.array([id in failed for id in patients.ids])
    if not gone.any():
        return None, None
    from scipy import stats

    values = patients.values
    if not patients.outcome.traits.has_events:
        return "Mann-Whitney", float(stats.mannwhitneyu(values[gone], values[~gone]).pvalue)
    if patients.time is not None:
        samples = (
            stats.CensoredData.right_censored(patients.time[rows], values[rows] == 0)
            for rows in (gone, ~gone)
        )
        return "log-rank", float(stats.logrank(*samples).pvalue)
    table = [[np.sum(values[rows] == value) for value in (0, 1)] for rows in (gone, ~gone)]
    return "Fisher's exact", float(stats.fisher_exact(table).pvalue)
