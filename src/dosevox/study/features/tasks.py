"""One patient's part of a feature table, kept in a cache so that a second call resumes."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from dosevox.core.errors import DosevoxError
from dosevox.study.cohort.dvhs import measure
from dosevox.study.cohort.source import PatientSource
from dosevox.study.execution.cache import Cache, Entry, content_key, folder_digests
from dosevox.study.review.patient_summary import patient_facts
from dosevox.study.settings.inputs import FeatureSettings


@dataclass(frozen=True)
class FeatureTask:
    source: PatientSource
    settings: FeatureSettings
    row: Mapping[str, Any]
    cache: Cache | None


def reviewed_row(task: FeatureTask) -> Any:
    """The facts for the review, and any DVH metrics, from one reading of the patient."""
    source, wanted, share = task.source, task.settings.dvh, task.settings.min_covered

    def compute() -> dict[str, Any]:
        opened = source.open()
        row = asdict(measure(source, wanted, min_covered=share, opened=opened)) if wanted else {}
        return {**row, "facts": patient_facts(source, opened=opened, needs_ct=False)}

    return _resumed(task, "dvh", [wanted, share], compute)


def imaging_row(task: FeatureTask) -> Any:
    from dosevox.radiomics.patient import imaging_features

    source, settings = task.source, task.settings

    def compute() -> Any:
        patient = source.anatomy(settings.imaging_structures)
        if settings.radiomics and "dose" in settings.radiomics.images:
            patient = replace(patient, dose=source.dose())
        found = imaging_features(
            patient,
            source.folder,
            pet=settings.pet,
            radiomics=settings.radiomics,
            row=task.row,
            reading=source.options,
        )
        return asdict(found)

    asked = settings.model_dump(mode="json", include={"pet", "radiomics"})
    return _resumed(task, "imaging", [asked, task.row], compute)


def _resumed(task: FeatureTask, stage: str, asked: Any, compute: Callable[[], Any]) -> Any:
    """What ``compute`` gives, from the cache if it is there; or its error."""
    source = task.source
    try:
        if task.cache is None:
            return compute()
        inputs = source.facts_inputs(folder_digests(source.folder))
        key = content_key(inputs, source.dose_settings.model_dump(), source.fractions, asked)
        return task.cache.fetch(stage, key, lambda: Entry(compute())).values
    except DosevoxError as error:
        return error.of_patient(source.id)
