"""Whom and what a feature table is to measure, from a study or a bare folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from dosevox.core.errors import DosevoxError, Problem
from dosevox.study.cohort.cohort import Cohort, load_cohort
from dosevox.study.cohort.folders import patient_folders
from dosevox.study.cohort.source import PatientSource
from dosevox.study.settings.file import STUDY_FILE, as_study
from dosevox.study.settings.inputs import (
    EVERY_STRUCTURE,
    DoseSettings,
    FeatureSettings,
    PatientSettings,
    read_options,
)
from dosevox.study.settings.messages import validated
from dosevox.study.settings.study import Study

USUAL_METRICS = (
    *("volume", "Dmean", "Dmax", "D2%", "D50%", "D98%"),
    *(f"V{gy}Gy" for gy in (5, 10, 20, 30, 40, 50, 60)),
)


@dataclass(frozen=True)
class FeaturePlan:
    sources: Mapping[str, PatientSource]
    table: pd.DataFrame
    settings: FeatureSettings
    dose: DoseSettings
    problems: Sequence[Problem] = ()
    notes: Sequence[str] = ()
    cohort: Cohort | None = None  # None for a bare folder.


def plan_features(
    study: Study | str | PathLike[str],
    changes: Mapping[str, Any],
    dose: Mapping[str, Any],
) -> FeaturePlan:
    if isinstance(study, Study) or not Path(study).is_dir() or Path(study, STUDY_FILE).exists():
        study = as_study(study)
        if dose.get("quantity") == "physical":
            dose = {"alpha_beta_gy": None, **dose}
        changed = validated(DoseSettings, {**study.dose.model_dump(), **dose})
        settings = _changed(study.features, changes)
        study = study.model_copy(update={"features": settings, "dose": changed})
        cohort = load_cohort(study, outcomes=False)
        notes = [
            f"Patient {patient} is excluded: {why}." for patient, why in cohort.excluded.items()
        ]
        notes += [warning.cause for warning in cohort.warnings]
        return FeaturePlan(
            cohort.sources, cohort.table, settings, changed, cohort.problems, notes, cohort
        )

    chosen = validated(DoseSettings, dose)
    if chosen.fractions_column:
        raise DosevoxError("fractions_column needs a table.", fix="Give a study file.")
    options = read_options(chosen, PatientSettings(), {})
    sources = {
        name: PatientSource(
            name, path, options=options, dose_settings=chosen, fractions=chosen.fractions
        )
        for name, path in _bare_folders(Path(study)).items()
    }
    if not sources:
        raise DosevoxError(
            "There are no patients here.",
            file=study,
            fix="Give a study file, or the folder that holds one folder per patient.",
        )
    table = pd.DataFrame(index=list(sources))
    return FeaturePlan(sources, table, _changed(FeatureSettings(), changes), chosen)


def _bare_folders(root: Path) -> dict[str, Path]:
    folders = patient_folders(root)
    if "patients" in folders:
        return patient_folders(folders["patients"])
    is_one_patient = "structures" in folders or (not folders and any(root.iterdir()))
    return {root.resolve().name: root} if is_one_patient else folders


def _changed(settings: FeatureSettings, changes: Mapping[str, Any]) -> FeatureSettings:
    keys = settings.model_dump()
    for section, change in changes.items():
        if change is not None:
            keys[section] = change if section == "dvh" else {**(keys[section] or {}), **change}
    settings = validated(FeatureSettings, keys)
    if settings.radiomics and not settings.radiomics.structures:
        raise DosevoxError("Radiomics needs a contour.", fix="Name its structures.")
    if settings.dvh or settings.imaging_structures:
        return settings
    return settings.model_copy(update={"dvh": {EVERY_STRUCTURE: USUAL_METRICS}})
