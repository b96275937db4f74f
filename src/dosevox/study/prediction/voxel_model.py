"""A model that travels with its region, its dose handling and an anatomy to register to."""

import zipfile
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError, Problem
from dosevox.geometry.smoothing import smooth_array
from dosevox.inference.sources.draws import CarriedSources
from dosevox.io.patient.folder import PatientFolder
from dosevox.registration.deformation import Deformation
from dosevox.registration.prepare.anatomy import anatomy_of
from dosevox.registration.prepare.template import Template, prepare_template
from dosevox.registration.quality.contours import register_checked
from dosevox.registration.quality.gate import Gate
from dosevox.registration.quality.scores import score_registration
from dosevox.study.anatomy.alignment import registered_dose
from dosevox.study.cohort.dvhs import dvh_metrics
from dosevox.study.cohort.source import PatientSource, patient_source
from dosevox.study.doses.matrix import known_mean
from dosevox.study.execution.workers import Workers
from dosevox.study.prediction.voxel_section import VoxelSection, read_images
from dosevox.study.review.patient_summary import Facts
from dosevox.study.review.patients import KEEP_BY_OPTION, admit_new_patient, judge_patients

LEAST_COVERED_SHARE = 0.99
_DAMAGE = (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class _Applied:
    section: VoxelSection
    template: Template
    gate: Gate
    regions: dict[str, Array]  # Masks, or maps of weights.
    sources: CarriedSources | None

    @classmethod
    def open(cls, voxel: Mapping[str, Any]) -> "_Applied":
        try:
            section = VoxelSection.model_validate(voxel)
            average, weightings, sources = read_images(section)
            gate = Gate.from_json(section.gate)
        except _DAMAGE as error:
            raise DosevoxError(
                "The voxel section of the model file is damaged, or from a newer release: "
                f"{str(error)[:200]}",
                fix="Get the file again, or upgrade dosevox.",
            ) from error
        return cls(
            section, prepare_template(average, section.registration), gate, weightings, sources
        )

    @property
    def structures(self) -> list[str]:
        """All that a new patient's result depends on."""
        measured = [p["structure"] for p in self.section.predictors.values() if "metric" in p]
        return [*self.template.patient.structures, *measured]

    def predictors(
        self, source: PatientSource, opened: PatientFolder, notes: list[str]
    ) -> dict[str, float]:
        wanted = self.section.predictors
        means = self._mean_doses(source, opened, notes) if self.regions else {}
        values = {name: means[p["region"]] for name, p in wanted.items() if "region" in p}
        for name, p in wanted.items():
            if "metric" in p:
                metric = {p["structure"]: [p["metric"]]}
                (values[name],) = dvh_metrics(source, metric, opened=opened).values()
                if np.isnan(values[name]):
                    raise DosevoxError(f"{p['structure']} is absent, or dose does not cover it.")
        return values

    def _mean_doses(
        self, source: PatientSource, opened: PatientFolder, notes: list[str]
    ) -> dict[str, float]:
        section, average = self.section, self.template.patient
        excluded = section.excluded_structures
        patient = source.anatomy([*average.structures, *excluded], opened=opened)
        if lacking := [name for name in excluded if name not in patient.structures]:
            raise DosevoxError(
                f"The model leaves out {', '.join(lacking)}, which is not contoured."
            )
        patient = replace(patient, dose=source.dose(opened=opened))
        assert average.ct is not None
        grid, deformation = average.ct.grid, self._register(patient, notes)
        dose = registered_dose(patient, deformation, grid, ())
        for region in self.regions.values():
            weights = abs(region.astype(np.float32))
            if (share := weights[~np.isnan(dose)].sum() / weights.sum()) < LEAST_COVERED_SHARE:
                what = "region" if region.dtype == bool else "model's weight"
                raise DosevoxError(f"Dose covers only {np.floor(100 * share):.0f}% of the {what}.")
        if excluded:
            dose = registered_dose(patient, deformation, grid, excluded)
        dose = smooth_array(dose, grid.spacing_mm, fwhm_mm=section.fwhm_mm)
        means = {
            name: known_mean(
                dose[region != 0], None if region.dtype == bool else region[region != 0]
            )
            for name, region in self.regions.items()
        }
        if np.isnan(list(means.values())).any():
            raise DosevoxError(f"The region lies wholly inside {', '.join(excluded)}.")
        return means

    def _register(self, patient: Patient, notes: list[str]) -> Deformation:
        anatomy = anatomy_of(patient, self.template.options)

        @cache
        def attempt(start: str) -> tuple[Deformation, dict[str, Any]]:
            found = register_checked(self.template, anatomy, start)
            # A mirrored study's mean CT has its heart on both sides.
            mirrored = None if self.section.mirrored else False
            return found.deformation, score_registration(found, mirrored=mirrored)

        deformation, scores = attempt(self.gate.best_start(lambda start: attempt(start)[1]))
        causes = self.gate.failures(scores)
        measured = {own.get("structure") for own in self.section.predictors.values()}
        needed = measured.union(self.section.excluded_structures)
        causes += [f"{name} is misplaced" for name in self.gate.misplaced(scores) if name in needed]
        if causes:
            raise DosevoxError(f"registration failed: {'; '.join(causes)}")
        notes += self.gate.remarks(scores)
        return deformation


def voxel_predictors(
    voxel: Mapping[str, Any],
    folders: Mapping[str, Path],
    *,
    sides: Mapping[str, str] | None = None,
    options: Mapping[str, Any] | None = None,
    kept: Collection[str] = (),
    n_jobs: int | None = None,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """A model's imaging predictors for new patients, and why any of them are refused.

    Parameters
    ----------
    voxel
        The model's ``voxel`` section.
    folders, sides
        By patient id. A model from a mirrored study needs the sides.
    options
        How to read the folders: the keys of ``[patients.<id>]`` in a study file.
    kept
        The patients to measure although the review doubts their dose.
    """
    model = _Applied.open(voxel)
    task = partial(_apply, model, sides or {}, options, kept)
    found = Workers(n_jobs).map(task, list(folders.items()), "Registering", task_bytes=2**30)
    results = dict(zip(folders, found, strict=True))
    refused = {id: result for id, result in results.items() if isinstance(result, str)}
    read = {id: result for id, result in results.items() if not isinstance(result, str)}
    # Some blunders show only beside the other patients.
    verdict = judge_patients(
        {id: facts for id, (_, facts) in read.items()},
        kept=kept,
        how_to_keep=KEEP_BY_OPTION,
        measured=model.structures,
    )
    refused |= {problem.patient: _reason([problem]) for problem in verdict.problems}
    rows = {id: values for id, (values, _) in read.items() if id not in refused}
    table = pd.DataFrame(rows.values(), list(rows), list(model.section.predictors), dtype=float)
    table = table.rename_axis("patient_id")
    table.attrs["notes"] = {
        id: [*verdict.notes[id], *(w.cause for w in verdict.warnings if w.patient == id)]
        for id in rows
    }
    return table, refused


def _apply(
    model: _Applied,
    sides: Mapping[str, str],
    options: Mapping[str, Any] | None,
    kept: Collection[str],
    patient: tuple[str, Path],
) -> tuple[dict[str, float], Facts] | str:
    id, folder = patient
    try:
        rules = model.section.reading
        source = patient_source(id, folder, rules, side=sides.get(id), options=options)
        opened = source.open()
        facts = admit_new_patient(source, opened, kept=kept, measured=model.structures)
        return model.predictors(source, opened, facts["notes"]), facts
    except DosevoxError as error:
        return _reason(error.problems)


def _reason(problems: Collection[Problem]) -> str:
    return " ".join(str(replace(problem, patient="")) for problem in problems)
