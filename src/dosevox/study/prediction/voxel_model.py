"""A model that travels with its region, its dose handling and an anatomy to register to."""

import zipfile
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError, Problem
from dosevox.geometry.volume import Volume
from dosevox.inference.sources.draws import CarriedSources
from dosevox.io.patient.folder import PatientFolder
from dosevox.io.summary import SOURCES, SOURCES_CREDIBLE
from dosevox.report.planning.regions import PatientRegions
from dosevox.study.cohort.dvhs import dvh_metrics
from dosevox.study.cohort.source import PatientSource, patient_source
from dosevox.study.doses.matrix import known_mean, weights_in
from dosevox.study.execution.workers import Workers
from dosevox.study.prediction.model_anatomy import ModelAnatomy, model_anatomy
from dosevox.study.prediction.placement import Placement, carried_back
from dosevox.study.prediction.voxel_section import VoxelSection, read_images
from dosevox.study.review.patient_summary import Facts
from dosevox.study.review.patients import KEEP_BY_OPTION, admit_new_patient, judge_patients

LEAST_COVERED_SHARE = 0.99
_DAMAGE = (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class VoxelModel:
    section: VoxelSection
    anatomy: ModelAnatomy
    regions: dict[str, Array]  # Masks, or maps of weights.
    sources: CarriedSources | None

    @classmethod
    def open(cls, voxel: Mapping[str, Any]) -> "VoxelModel":
        try:
            section = VoxelSection.model_validate(voxel)
            average, weightings, sources = read_images(section)
            anatomy = model_anatomy(section, average)
        except _DAMAGE as error:
            raise DosevoxError(
                "The voxel section of the model file is damaged, or from a newer release: "
                f"{str(error)[:200]}",
                fix="Get the file again, or upgrade dosevox.",
            ) from error
        return cls(section, anatomy, weightings, sources)

    @property
    def masks(self) -> dict[str, Array]:
        """What can be drawn on a patient. Sources come first."""
        masks = {name: region for name, region in self.regions.items() if region.dtype == bool}
        if self.sources is None:
            return masks
        return {SOURCES: self.sources.region, SOURCES_CREDIBLE: self.sources.credible_set} | masks

    def source(
        self, id: str, folder: Path, side: str | None, options: Mapping[str, Any] | None
    ) -> PatientSource:
        return patient_source(id, folder, self.section.reading, side=side, options=options)

    def regions_on(
        self,
        source: PatientSource,
        opened: PatientFolder,
        placement: Placement,
        names: Sequence[str],
    ) -> PatientRegions:
        """The regions, the CT and the organs, as the patient really lies: not mirrored."""
        masks = {name: Volume(self.masks[name], self.anatomy.grid) for name in names}
        shares = carried_back(placement, masks, mirrored=source.mirrored)
        stored = opened.structures()
        built = {name: source.naming.build(name, stored) for name in self.anatomy.names}
        organs = {name: organ for name, organ in built.items() if organ is not None}
        return PatientRegions(source.id, opened.ct(), shares, organs)

    @property
    def structures(self) -> list[str]:
        """All that a new patient's result depends on."""
        measured = [p["structure"] for p in self.section.predictors.values() if "metric" in p]
        return [*self.anatomy.names, *measured]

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
        excluded = self.section.excluded_structures
        patient = source.anatomy([*self.anatomy.names, *excluded], opened=opened)
        if lacking := [name for name in excluded if name not in patient.structures]:
            raise DosevoxError(
                f"The model leaves out {', '.join(lacking)}, which is not contoured."
            )
        patient = replace(patient, dose=source.dose(opened=opened))
        placement = self.anatomy.place(patient, notes)
        dose = placement.dose(patient)
        for region in self.regions.values():
            weights = abs(region.astype(np.float32))
            if (share := weights[~np.isnan(dose)].sum() / weights.sum()) < LEAST_COVERED_SHARE:
                what = "region" if region.dtype == bool else "model's weight"
                raise DosevoxError(f"Dose covers only {np.floor(100 * share):.0f}% of the {what}.")
        dose = placement.dose(patient, excluded, self.section.fwhm_mm)
        means = {
            name: known_mean(dose[region != 0], weights_in(region, region != 0, self.anatomy.sizes))
            for name, region in self.regions.items()
        }
        if np.isnan(list(means.values())).any():
            raise DosevoxError(f"The region lies wholly inside {', '.join(excluded)}.")
        return means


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
    model = VoxelModel.open(voxel)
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
    model: VoxelModel,
    sides: Mapping[str, str],
    options: Mapping[str, Any] | None,
    kept: Collection[str],
    patient: tuple[str, Path],
) -> tuple[dict[str, float], Facts] | str:
    id, folder = patient
    try:
        source = model.source(id, folder, sides.get(id), options)
        opened = source.open()
        facts = admit_new_patient(source, opened, kept=kept, measured=model.structures)
        return model.predictors(source, opened, facts["notes"]), facts
    except DosevoxError as error:
        return _reason(error.problems)


def _reason(problems: Collection[Problem]) -> str:
    return " ".join(str(replace(problem, patient="")) for problem in problems)
