"""DVHs in each patient's own anatomy, under the study's names and in its dose quantity."""

import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from dosevox.core.errors import DosevoxError, raise_problems
from dosevox.core.values import quoted
from dosevox.dose.histogram import DVH, PartialCoverageWarning, dvh
from dosevox.dose.metrics import parse_metric
from dosevox.structures.names import is_organ, is_target
from dosevox.structures.skin import Skin
from dosevox.structures.structure import Structure
from dosevox.study.cohort.cohort import load_cohort
from dosevox.study.cohort.measures import metric_column
from dosevox.study.cohort.source import PatientSource
from dosevox.study.execution.workers import for_each_patient
from dosevox.study.review.blunders import FULL_COVERAGE
from dosevox.study.review.patient_summary import Facts, patient_facts
from dosevox.study.review.patients import judge_patients
from dosevox.study.review.schedules import unchosen_quantity
from dosevox.study.settings.inputs import EVERY_STRUCTURE
from dosevox.study.settings.study import Study

if TYPE_CHECKING:
    from dosevox.io.patient.folder import PatientFolder

_BIN_GY = 0.01

_AROUND_MM, _NARROWEST_BODY_MM = 6.0, 100.0


@dataclass(frozen=True)
class Measured:
    """By structure, the metrics and the reason why some are NaN; and the dose's fractions."""

    values: dict[str, dict[str, float]]
    gaps: dict[str, str]
    fractions: float | None


def dvh_metrics(
    source: PatientSource,
    wanted: Mapping[str, Sequence[str]],
    *,
    opened: "PatientFolder | None" = None,
) -> dict[str, float]:
    """Metrics by column name. They are NaN for a structure that is absent or not fully covered."""
    values = measure(source, wanted, opened=opened).values
    return {
        metric_column(name, metric): values.get(name, {}).get(metric, math.nan)
        for name, metrics in wanted.items()
        for metric in metrics
    }


def _outlines(structures: Mapping[str, Structure], opened: "PatientFolder") -> set[str]:
    """Those that follow the skin. The CT is read only if one reaches around all the others."""
    if not structures:
        return set()
    boxes = np.array([structure.bounds_mm[:, :2] for structure in structures.values()])
    short_mm = np.maximum(
        boxes[:, 0] - boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0) - boxes[:, 1]
    )
    is_around = short_mm.max(axis=1) <= _AROUND_MM
    if (is_around & (np.ptp(boxes, axis=1).min(axis=1) >= _NARROWEST_BODY_MM)).any():
        with suppress(DosevoxError):  # No metric needs the CT.
            if (ct := opened.ct()) is not None:
                follows = Skin(ct).is_followed_by
                return {n for n, own in structures.items() if not is_target(n) and follows(own)}
    return set()


def measure(
    source: PatientSource,
    wanted: Mapping[str, Sequence[str]],
    *,
    min_covered: float = FULL_COVERAGE,
    opened: "PatientFolder | None" = None,
) -> Measured:
    """The metrics of the named structures. The name "*" stands for all organs and targets."""
    named = {name: metrics for name, metrics in wanted.items() if name != EVERY_STRUCTURE}
    opened = opened or source.open()
    names, gaps = list(named), {}
    if EVERY_STRUCTURE in wanted:
        with source.named_in_errors():
            others = source.naming.others(opened.structures())
        names += source.naming.named
        for name in (name for name in others if is_organ(name) or is_target(name)):
            try:
                names += [name] if opened.structures()[others[name]].volume_cc else []
            except DosevoxError:  # Nobody asked for this one by name, so it stops nothing.
                gaps[name] = "it cannot be read"
        unasked = {name: opened.structures()[others[name]] for name in names if name in others}
        outlines = _outlines(unasked, opened)
        names = [name for name in names if name not in outlines]
    structures = source.anatomy(dict.fromkeys(names), ct=False, opened=opened).structures

    courses = source.courses(opened=opened)
    fractions = source.fractions_of(courses)
    dose = source.total(courses)
    values = {}
    gaps |= {name: "it is missing or empty" for name in named if name not in structures}
    for name, structure in structures.items():
        histogram = physical = dvh(
            dose, structure, fractions=fractions, quantity=source.dose_settings.dose_quantity
        )
        metrics = [*wanted.get(EVERY_STRUCTURE, ()), *named.get(name, ())]
        per_fraction = {metric for metric in metrics if parse_metric(metric).per_fraction}
        if per_fraction and source.dose_settings.is_converted:
            physical = dvh(source.total(courses, physical=True), structure, fractions=fractions)
        with source.named_in_errors():
            values[name] = {
                m: (physical if m in per_fraction else histogram).metric(m, min_covered=min_covered)
                for m in metrics
            }
        if histogram.covered_share < min_covered:
            gaps[name] = f"dose covers less than {min_covered:.0%} of it"
    return Measured(values, gaps, fractions)


def cohort_dvhs(
    study: Study | str | PathLike[str], structure: str, *, n_jobs: int | None = None
) -> dict[str, DVH]:
    """Each patient's DVH of one structure, by id, in the study's dose quantity.

    Sides are the patients' own: nobody is mirrored. A patient who lacks the structure, or whose
    dose does not cover it, is refused until the study file excludes them. So is one whose dose is
    likely a blunder, unless the file keeps them. One whose zeros beyond the calculation grid hide
    part of the structure is left out, and named in a `PartialCoverageWarning`.

    Parameters
    ----------
    study
        A `Study`, a study file, or the folder that holds ``study.toml``.
    structure
        The study's name for it.
    n_jobs
        The cores to use; by default all.

    Returns
    -------
    dict of id to DVH
        One for each patient who is not excluded.

    Examples
    --------
    >>> dv.cohort_dvhs("demo/study.toml", "heart")["P001"].metric("Dmean")
    """
    cohort = load_cohort(study, outcomes=False)
    task = partial(_histogram, structure, cohort.study.features.min_covered)
    problems = list(cohort.problems)
    histograms, fractions, facts = {}, {}, {}
    for patient, result in for_each_patient(task, cohort.sources, "DVHs", n_jobs=n_jobs).items():
        if isinstance(result, DosevoxError):
            problems += result.problems
        else:
            histograms[patient], fractions[patient], facts[patient] = result
    problems += judge_patients(facts, kept=cohort.kept, measured=[structure]).problems
    raise_problems([*problems, *unchosen_quantity(fractions, cohort.study.dose)])
    if cut := [patient for patient, histogram in histograms.items() if histogram is None]:
        warnings.warn(
            f"The calculation grid cuts through '{structure}', so these patients have no DVH: "
            f"{quoted(cut, most=len(cut))}.",
            PartialCoverageWarning,
            stacklevel=2,
        )
    return {patient: histogram for patient, histogram in histograms.items() if histogram}


def _histogram(
    name: str, min_covered: float, source: PatientSource
) -> tuple[DVH | None, float | None, Facts] | DosevoxError:
    try:
        opened = source.open()
        found = source.anatomy([name], ct=False, opened=opened).structures
        courses = source.courses(opened=opened)
        dose = source.total(courses)
    except DosevoxError as error:
        return error
    cause = f"Structure '{name}' is missing or empty."
    fix = "List its spelling under [structures], or exclude the patient."
    if name in found:
        fractions = source.fractions_of(courses)
        quantity = source.dose_settings.dose_quantity
        whole = dvh(dose, found[name], fractions=fractions, quantity=quantity)
        is_covered = whole.covered_share >= min_covered
        if is_covered or any(course.is_cut for course in courses):
            binned = _binned(whole, name, source) if is_covered else None
            return binned, fractions, patient_facts(source, opened=opened, needs_ct=False)
        cause = f"Dose covers only {whole.covered_share:.0%} of '{name}'."
        fix = "Export the dose on a larger grid, or exclude the patient."
    return DosevoxError(cause, fix=fix, patient=source.id, file=source.folder)


def _binned(histogram: DVH, name: str, source: PatientSource) -> DVH:
    """A DVH holds every voxel. A cohort of them keeps the mean dose of each narrow bin instead."""
    bins = (np.maximum(histogram.doses_gy, 0) / _BIN_GY).astype(np.intp)
    volumes = np.bincount(bins, histogram.volumes_cc)
    sums = np.bincount(bins, histogram.volumes_cc * histogram.doses_gy)
    used = volumes > 0
    return DVH.from_samples(
        np.append(sums[used] / volumes[used], np.nan),
        np.append(volumes[used], histogram.volume_cc * histogram.uncovered_share),
        name=name,
        quantity=source.dose_settings.dose_quantity,
    )
