"""All imaging features of one patient."""

from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key, is_missing, to_numbers
from dosevox.geometry.volume import Volume
from dosevox.io.images.padding import without_padding
from dosevox.io.patient.folder import PatientFolder
from dosevox.io.pet.reading import Pet, find_pet
from dosevox.io.pet.tags import PetFacts
from dosevox.io.read_options import ReadOptions
from dosevox.radiomics.alignment import align_pet
from dosevox.radiomics.extraction import ALL_FEATURES, extract
from dosevox.radiomics.features import Features
from dosevox.radiomics.metabolic import ALL_METRICS, metabolic_metrics
from dosevox.radiomics.options import PetOptions, RadiomicsOptions

_ABSENT = "the patient has no such contour, or it is empty"


def imaging_features(
    patient: Patient,
    folder: str | PathLike[str],
    *,
    pet: PetOptions | None = None,
    radiomics: RadiomicsOptions | None = None,
    row: Mapping[str, Any] | None = None,
    reading: ReadOptions | None = None,
) -> Features:
    """Compute a patient's metabolic metrics and radiomic features.

    Parameters
    ----------
    patient
        The CT, dose and contours, unmirrored, with the contours named as in the options.
    folder, reading
        Where the PET is, and the options with which the patient was read from there.
    pet, radiomics
        What to compute.
    row
        The patient's row of the table, for the columns that ``pet`` names.
    """
    pet, radiomics = pet or PetOptions(), radiomics or RadiomicsOptions()
    images = {"ct": patient.ct, "dose": patient.dose, "pet": None}
    notes: tuple[str, ...] = ()
    try:
        if pet.tumour is not None or ("pet" in radiomics.images and radiomics.structures):
            source = PatientFolder(folder, reading)
            if found := find_pet(source, series=pet.series, facts=_facts(pet, row or {})):
                images["pet"], notes = _in_frame_of_contours(found, source, pet)
        parts = [_metabolic(images["pet"], patient, pet), *_radiomic(images, patient, radiomics)]
    except DosevoxError as error:
        raise error.of_patient(patient.id) from error
    return Features.joined([Features(notes=notes), *parts])


def _facts(options: PetOptions, row: Mapping[str, Any]) -> PetFacts:
    cells = {column_key(name): cell for name, cell in row.items()}
    facts: dict[str, Any] = {}
    for fact, column in options.fact_columns.items():
        if column_key(column) not in cells:
            raise DosevoxError(f"The table has no column '{column}'.", fix="Check its name.")
        if not is_missing(cell := cells[column_key(column)]):
            facts[fact] = str(cell) if fact == "sex" else to_numbers([cell], name=column)[0]
    return PetFacts(**facts)


def _in_frame_of_contours(
    pet: Pet, folder: PatientFolder, options: PetOptions
) -> tuple[Volume, tuple[str, ...]]:
    differs = bool(pet.frame and folder.frame and pet.frame != folder.frame)
    trusted = not differs or folder.options.ignore_frame_of_reference
    if options.align == "never" or (options.align == "auto" and trusted):
        return pet.suv, ()
    if (ct := folder.ct()) is None:
        raise DosevoxError(
            "The PET must be aligned to the contours' CT, but there is no CT.",
            fix='Export that CT or, if the coordinates agree, set align = "never".',
            file=folder.root,
        )
    scans = folder.export.all_series if folder.export and differs else []
    own = max((s for s in scans if s.frame == pet.frame), key=lambda s: len(s.files), default=None)
    moved = align_pet(pet.suv, ct, pet_ct=without_padding(own.read()) if own else None)
    turn = (moved.grid.affine @ np.linalg.inv(pet.suv.grid.affine))[:3, :3]
    degrees = np.degrees(np.arccos(np.clip((np.trace(turn) - 1) / 2, -1, 1)))
    shift_mm = np.linalg.norm((moved.grid.bounds_mm - pet.suv.grid.bounds_mm).mean(axis=0))
    way = " through its own CT" if own else ""
    return moved, (f"The PET was aligned to the CT{way}, by {shift_mm:.0f} mm and {degrees:.0f}°.",)


def _metabolic(suv: Volume | None, patient: Patient, options: PetOptions) -> Features:
    if options.tumour is None:
        return Features()
    if suv is None:
        return Features(missing={ALL_METRICS: "the patient has no pet image"})
    if options.tumour not in patient.structures:
        return Features(missing={ALL_METRICS: f"{options.tumour}: {_ABSENT}"})
    metrics = metabolic_metrics(
        suv,
        patient.structures[options.tumour],
        lesions=[patient.structures[n] for n in options.lesions if n in patient.structures],
        threshold_percent=options.threshold_percent,
        threshold_suv=options.threshold_suv,
    )
    absent = [name for name in options.lesions if name not in patient.structures]
    notes = tuple(f"{name} adds nothing to the whole body's MTV: {_ABSENT}." for name in absent)
    return Features.joined([metrics, Features(notes=notes)])


def _radiomic(
    images: Mapping[str, Volume | None], patient: Patient, options: RadiomicsOptions
) -> Iterator[Features]:
    for image in options.images:
        for name in options.structures:
            group = f"{image}_{name}"
            if (volume := images[image]) is None:
                yield Features(missing={group: f"the patient has no {image} image"})
            elif name not in patient.structures:
                yield Features(missing={group: _ABSENT})
            else:
                found = extract(volume, patient.structures[name], image, options)
                yield Features(
                    {f"{group}_{feature}": value for feature, value in found.values.items()},
                    {
                        group if feature == ALL_FEATURES else f"{group}_{feature}": reason
                        for feature, reason in found.missing.items()
                    },
                )
