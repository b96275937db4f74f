"""A model that travels with its region, its dose handling and an anatomy to register to."""

import base64
import io
import zipfile
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pydantic

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array, unpack_mask
from dosevox.core.errors import DosevoxError, Problem
from dosevox.geometry.smoothing import smooth_array
from dosevox.geometry.volume import Volume
from dosevox.io.patient.folder import PatientFolder
from dosevox.registration.deformation import Deformation
from dosevox.registration.options import RegistrationOptions
from dosevox.registration.pairwise import STARTS, register_patient
from dosevox.registration.prepare.template import Template, prepare_template
from dosevox.registration.quality.gate import Gate
from dosevox.registration.quality.scores import score_registration
from dosevox.structures.names import is_body
from dosevox.structures.structure import Structure
from dosevox.study.anatomy.alignment import registered_dose
from dosevox.study.anatomy.common import CommonAnatomy
from dosevox.study.anatomy.packing import pack_anatomy, unpack_anatomy
from dosevox.study.cohort.dvhs import dvh_metrics
from dosevox.study.cohort.source import PatientSource, patient_source, reading_rules
from dosevox.study.doses.matrix import known_mean
from dosevox.study.execution.workers import Workers
from dosevox.study.review.patient_summary import Facts
from dosevox.study.review.patients import KEEP_BY_OPTION, admit_new_patient, judge_patients
from dosevox.study.settings.study import Study

LEAST_COVERED_SHARE = 0.99
_MOST_BYTES = 2**31
_DAMAGE = (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


class VoxelSection(pydantic.BaseModel):
    """The ``voxel`` section of a model file. Images are NumPy archives in Base64."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, defer_build=True)

    format_version: Literal[1] = 1
    predictors: dict[str, dict[str, str]]  # column: {"region"} or {"structure", "metric"}
    dose_quantity: str
    fwhm_mm: float
    mirrored: Literal["left", "right"] | None
    excluded_structures: tuple[str, ...]
    reading: dict[str, Any]
    registration: RegistrationOptions
    gate: dict[str, Any]
    regions: str
    anatomy: str


def study_section(study: Study, anatomy: CommonAnatomy, fwhm_mm: float) -> VoxelSection:
    """What all models of a study share. The anatomy is the cohort's mean CT."""
    frame, gate = anatomy.registered.frame, anatomy.registered.gate
    rules = reading_rules(study)
    # Model files get shared, and a name that only the template has may be that patient's own.
    structures = {
        name: Structure.from_mask(Volume(anatomy.structures[name], anatomy.grid), name=name)
        if is_body(name)
        else structure
        for name, structure in frame.template().patient.structures.items()
        if name in frame.options.structures or name in gate.usual_dice
    }
    return VoxelSection(
        predictors={},
        dose_quantity=study.dose.label,
        fwhm_mm=fwhm_mm,
        mirrored=rules["mirror_to"],
        excluded_structures=study.analysis.exclude_structures,
        reading=rules,
        registration=frame.options,
        gate=gate.to_json(),
        regions="",
        anatomy=_encode(pack_anatomy(anatomy.cts["ct"], structures)),
    )


def model_section(
    shared: VoxelSection, predictors: Mapping[str, dict[str, str]], regions: Mapping[str, Array]
) -> dict[str, Any]:
    used = {source["region"] for source in predictors.values() if "region" in source}
    packed = _encode({name: np.packbits(regions[name]) for name in sorted(used)})
    section = shared.model_copy(update={"predictors": dict(predictors), "regions": packed})
    return section.model_dump(mode="json")


def _encode(arrays: Mapping[str, Any]) -> str:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return base64.b64encode(buffer.getvalue()).decode()


def _decode(text: str) -> dict[str, Array]:
    with np.load(io.BytesIO(base64.b64decode(text, validate=True)), allow_pickle=False) as archive:
        if sum(member.file_size for member in archive.zip.infolist()) > _MOST_BYTES:
            raise ValueError("its images are over 2 GB")
        return dict(archive)


@dataclass(frozen=True)
class _Applied:
    section: VoxelSection
    template: Template
    gate: Gate
    regions: dict[str, Array]

    @classmethod
    def open(cls, voxel: Mapping[str, Any]) -> "_Applied":
        try:
            section = VoxelSection.model_validate(voxel)
            average = unpack_anatomy(_decode(section.anatomy), "the model's anatomy")
            assert average.ct is not None
            shape, packed = average.ct.grid.shape, _decode(section.regions)
            regions = {name: unpack_mask(bits, shape) for name, bits in packed.items()}
            gate = Gate.from_json(section.gate)
        except _DAMAGE as error:
            raise DosevoxError(
                "The voxel section of the model file is damaged, or from a newer release: "
                f"{str(error)[:200]}",
                fix="Get the file again, or upgrade dosevox.",
            ) from error
        return cls(section, prepare_template(average, section.registration), gate, regions)

    @property
    def structures(self) -> list[str]:
        """All that a new patient's result depends on."""
        measured = [p["structure"] for p in self.section.predictors.values() if "metric" in p]
        return [*self.template.patient.structures, *measured]

    def predictors(self, source: PatientSource, opened: PatientFolder) -> dict[str, float]:
        wanted = self.section.predictors
        means = self._mean_doses(source, opened) if self.regions else {}
        values = {name: means[p["region"]] for name, p in wanted.items() if "region" in p}
        for name, p in wanted.items():
            if "metric" in p:
                metric = {p["structure"]: [p["metric"]]}
                (values[name],) = dvh_metrics(source, metric, opened=opened).values()
                if np.isnan(values[name]):
                    raise DosevoxError(f"{p['structure']} is absent, or dose does not cover it.")
        return values

    def _mean_doses(self, source: PatientSource, opened: PatientFolder) -> dict[str, float]:
        section, average = self.section, self.template.patient
        excluded = section.excluded_structures
        patient = source.anatomy([*average.structures, *excluded], opened=opened)
        if lacking := [name for name in excluded if name not in patient.structures]:
            raise DosevoxError(
                f"The model leaves out {', '.join(lacking)}, which is not contoured."
            )
        patient = replace(patient, dose=source.dose(opened=opened))
        assert average.ct is not None
        grid, deformation = average.ct.grid, self._register(patient)
        dose = registered_dose(patient, deformation, grid, ())
        for region in self.regions.values():
            if (share := np.mean(~np.isnan(dose[region]))) < LEAST_COVERED_SHARE:
                raise DosevoxError(f"Dose covers only {np.floor(100 * share):.0f}% of the region.")
        if excluded:
            dose = registered_dose(patient, deformation, grid, excluded)
        dose = smooth_array(dose, grid.spacing_mm, fwhm_mm=section.fwhm_mm)
        means = {name: known_mean(dose[region]) for name, region in self.regions.items()}
        if np.isnan(list(means.values())).any():
            raise DosevoxError(f"The region lies wholly inside {', '.join(excluded)}.")
        return means

    def _register(self, patient: Patient) -> Deformation:
        attempts = []
        for start in STARTS:
            deformation = register_patient(self.template, patient, start=start)
            attempts.append(score_registration(self.template, patient, deformation))
            if not self.gate.failures(attempts[-1]):
                return deformation
        causes = self.gate.failures(min(attempts, key=self.gate.badness))
        raise DosevoxError(f"registration failed: {'; '.join(causes)}")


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
        return model.predictors(source, opened), facts
    except DosevoxError as error:
        return _reason(error.problems)


def _reason(problems: Collection[Problem]) -> str:
    return " ".join(str(replace(problem, patient="")) for problem in problems)
