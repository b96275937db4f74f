"""One patient's part of a feature table, kept in a cache so that a second call resumes."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from dosevox.core.errors import DosevoxError
from dosevox.study.cohort.dvhs import measure
from dosevox.study.cohort.source import PatientSource
from dosevox.study.execution.cache import Cache, Entry, content_key, folder_digests
from dosevox.study.settings.inputs import FeatureSettings


@dataclass(frozen=True)
class FeatureTask:
    source: PatientSource
    settings: FeatureSettings
    row: Mapping[str, Any]
    cache: Cache | None


def dvh_row(task: FeatureTask) -> Any:
    wanted, share = task.settings.dvh, task.settings.min_covered
    return _resumed(
        task, "dvh", [wanted, share], lambda: measure(task.source, wanted, min_covered=share)
    )


def imaging_row(task: FeatureTask) -> Any:
    from dosevox.radiomics.patient import imaging_features

    source, settings = task.source, task.settings

    def compute() -> Any:
        patient = source.anatomy(settings.imaging_structures)
        if settings.radiomics and "dose" in settings.radiomics.images:
            patient = replace(patient, dose=source.dose())
        return imaging_features(
            patient,
            source.folder,
            pet=settings.pet,
            radiomics=settings.radiomics,
            row=task.row,
            reading=source.options,
        )

    asked = settings.model_dump(mode="json", include={"pet", "radiomics"})
    return _resumed(task, "imaging", [asked, task.row], compute)


def _resumed(task: FeatureTask, stage: str, asked: Any, compute: Callable[[], Any]) -> Any:
    """The fields of what ``compute`` gives, from the cache if it is there; or its error."""
    source = task.source
    try:
        if task.cache is None:
            return asdict(compute())
        inputs = source.facts_inputs(folder_digests(source.folder))
        key = content_key(inputs, source.dose_settings.model_dump(), source.fractions, asked)
        return task.cache.fetch(stage, key, lambda: Entry(asdict(compute()))).values
    except DosevoxError as error:
        return error.of_patient(source.id)
