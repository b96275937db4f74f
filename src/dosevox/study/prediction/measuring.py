"""Measure each patient's plans as a voxel model needs. Plans on one CT share a registration."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError, Problem
from dosevox.geometry.volume import Volume
from dosevox.io.patient.folder import PatientFolder
from dosevox.io.summary import SOURCES
from dosevox.report.planning.regions import PatientRegions
from dosevox.study.cohort.dvhs import dvh_metrics, measure
from dosevox.study.cohort.source import PatientSource
from dosevox.study.doses.matrix import known_mean, weights_in
from dosevox.study.execution.workers import Workers
from dosevox.study.prediction.placement import Placement, Registered
from dosevox.study.prediction.voxel_model import VoxelModel
from dosevox.study.review.patient_summary import Facts
from dosevox.study.review.patients import KEEP_BY_OPTION, admit_new_patient, judge_patients
from dosevox.study.settings.inputs import EVERY_STRUCTURE

LEAST_COVERED_SHARE = 0.99
SOURCES_ESTIMATE = "sources_estimate"


class Plan(NamedTuple):
    """Where one patient's plan is. ``options`` takes the keys of ``[patients.<id>]``."""

    folder: Path
    options: Mapping[str, Any] | None = None
    side: str | None = None


@dataclass
class MeasuredPlan:
    """What a model reads from one plan of one patient.

    Attributes
    ----------
    effects
        For a model of sources: per posterior draw, the linear predictor less the mean patient's.
    strangeness
        Above 1 for a dose pattern unlike the cohort's. None if the model does not know theirs.
    mean_doses
        Where plans are compared: in the sources and in each of the patient's organs and targets.
    shown, dose
        If asked for, what a picture needs, in the patient's own coordinates.
    """

    facts: Facts
    predictors: dict[str, float] = field(default_factory=dict)
    effects: Array | None = None
    strangeness: float | None = None
    mean_doses: dict[str, float] = field(default_factory=dict)
    shown: PatientRegions | None = None
    dose: Volume | None = None

    @property
    def notes(self) -> list[str]:
        return self.facts["notes"]


def measure_plans(
    voxel: Mapping[str, Any],
    plans: Sequence[Mapping[str, Plan]],
    *,
    kept: Collection[str] = (),
    pictures: bool = False,
    n_jobs: int | None = None,
) -> list[tuple[dict[str, MeasuredPlan], dict[str, str]]]:
    """For each set of plans by patient: what was measured, and why any patients are refused.

    ``voxel`` is the model's section. The ``kept`` are measured although the review doubts them.
    """
    model = VoxelModel.open(voxel)
    ids = list(dict.fromkeys(id for each in plans for id in each))
    task = _Measurer(model, plans, kept, pictures)
    found = dict(
        zip(ids, Workers(n_jobs).map(task, ids, "Registering", task_bytes=2**30), strict=True)
    )
    return [
        _judged(model, {id: found[id][number] for id in each}, kept)
        for number, each in enumerate(plans)
    ]


def _judged(
    model: VoxelModel, results: Mapping[str, MeasuredPlan | str], kept: Collection[str]
) -> tuple[dict[str, MeasuredPlan], dict[str, str]]:
    """Some blunders show only beside the other patients."""
    refused = {id: result for id, result in results.items() if isinstance(result, str)}
    read = {id: result for id, result in results.items() if not isinstance(result, str)}
    facts = {id: plan.facts for id, plan in read.items()}
    verdict = judge_patients(
        facts, kept=kept, how_to_keep=KEEP_BY_OPTION, measured=model.structures
    )
    refused |= {problem.patient: _reason([problem]) for problem in verdict.problems}
    for id, plan in read.items():
        plan.notes[:] = [
            *verdict.notes[id],
            *(w.cause for w in verdict.warnings if w.patient == id),
        ]
    return {id: plan for id, plan in read.items() if id not in refused}, refused


def _reason(problems: Collection[Problem]) -> str:
    return " ".join(str(replace(problem, patient="")) for problem in problems)


@dataclass(frozen=True)
class _Measurer:
    model: VoxelModel
    plans: Sequence[Mapping[str, Plan]]
    kept: Collection[str]
    pictures: bool

    def __call__(self, id: str) -> dict[int, MeasuredPlan | str]:
        placed: list[tuple[Volume, Placement]] = []
        results: dict[int, MeasuredPlan | str] = {}
        for number, plans in enumerate(self.plans):
            try:
                if id in plans:
                    results[number] = self._measure(id, plans[id], placed)
            except DosevoxError as error:
                results[number] = _reason(error.problems)
        return results

    def _measure(self, id: str, plan: Plan, placed: list[tuple[Volume, Placement]]) -> MeasuredPlan:
        model = self.model
        source = model.source(id, plan.folder, plan.side, plan.options)
        opened = source.open()
        found = MeasuredPlan(
            admit_new_patient(source, opened, kept=self.kept, measured=model.structures)
        )
        if model.regions:
            patient = self._patient(source, opened)
            placement = self._placement(patient, placed, found.notes)
            self._in_regions(patient, placement, found)
            if self.pictures:
                found.shown = model.regions_on(source, opened, placement, list(model.masks))
                found.dose = source.unmirrored.dose(opened=opened)
        for name, wanted in model.section.predictors.items():
            if "metric" in wanted:
                metric = {wanted["structure"]: [wanted["metric"]]}
                (found.predictors[name],) = dvh_metrics(source, metric, opened=opened).values()
                if np.isnan(found.predictors[name]):
                    raise DosevoxError(
                        f"{wanted['structure']} is absent, or dose does not cover it."
                    )
        if len(self.plans) > 1:
            organs = measure(source.unmirrored, {EVERY_STRUCTURE: ["Dmean"]}, opened=opened).values
            found.mean_doses |= {name: metrics["Dmean"] for name, metrics in organs.items()}
        return found

    def _patient(self, source: PatientSource, opened: PatientFolder) -> Patient:
        excluded = self.model.section.excluded_structures
        patient = source.anatomy([*self.model.anatomy.names, *excluded], opened=opened)
        if lacking := [name for name in excluded if name not in patient.structures]:
            raise DosevoxError(
                f"The model leaves out {', '.join(lacking)}, which is not contoured."
            )
        return replace(patient, dose=source.dose(opened=opened))

    def _placement(
        self, patient: Patient, placed: list[tuple[Volume, Placement]], notes: list[str]
    ) -> Placement:
        """With one registration, two plans differ by their doses alone."""
        ct = patient.ct
        for earlier, placement in placed:
            if ct and ct.grid.matches(earlier.grid) and _alike(ct.array, earlier.array):
                return placement
            notes.append("It lies on another CT than plan 1, so the anatomy differs too.")
        placement = self.model.anatomy.place(patient, notes)
        if ct and isinstance(placement, Registered):
            placed.append((ct, placement))
        return placement

    def _in_regions(self, patient: Patient, placement: Placement, found: MeasuredPlan) -> None:
        model, excluded = self.model, self.model.section.excluded_structures
        known = ~np.isnan(placement.dose(patient))
        for region in model.regions.values():
            weights = abs(region.astype(np.float32))
            if (share := weights[known].sum() / weights.sum()) < LEAST_COVERED_SHARE:
                what = "region" if region.dtype == bool else "model's weight"
                raise DosevoxError(f"Dose covers only {np.floor(100 * share):.0f}% of the {what}.")
        dose = placement.dose(patient, excluded, model.section.fwhm_mm)

        def mean_in(region: Array) -> float:
            inside = region != 0
            return known_mean(dose[inside], weights_in(region, inside, model.anatomy.sizes))

        for name, wanted in model.section.predictors.items():
            if "region" in wanted:
                found.predictors[name] = mean_in(model.regions[wanted["region"]])
        if np.isnan(list(found.predictors.values())).any():
            raise DosevoxError(f"The region lies wholly inside {', '.join(excluded)}.")
        if model.sources:
            found.effects = model.sources.draws.effects(dose)
            found.mean_doses[SOURCES_ESTIMATE] = mean_in(model.masks[SOURCES])
        found.strangeness = model.pattern.strangeness(dose) if model.pattern else None


def _alike(a: Array, b: Array) -> bool:
    return np.array_equal(a, b, equal_nan=True)
