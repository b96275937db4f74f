"""A study's models: one per region, and one in which all predictors compete."""

from dataclasses import replace

import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.dose.metrics import parse_metric
from dosevox.io.summary import COMBINED
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.folds import dose_column
from dosevox.study.analysis.job import Job
from dosevox.study.analysis.models import Validated
from dosevox.study.cohort.measures import metric_column


def study_models(job: Job, finding: Finding) -> dict[str, Validated]:
    doses = pd.DataFrame({dose_column(name): gy for name, gy in finding.mean_doses.items()})
    sources = {dose_column(name): {"region": name} for name in finding.regions}
    models = {n: finding.modelling.validate(doses[[dose_column(n)]]) for n in finding.regions}
    if job.study.model.wanted:
        sources |= _metric_sources(job)
        models[COMBINED] = _combined(job, finding, doses)

    weightings = {name: region.weighting for name, region in finding.regions.items()}

    label = job.study.all_outcomes[finding.search.patients.name].label

    def travelling(name: str, validated: Validated) -> Validated:
        if (model := validated.model) is None:
            return validated
        used = {p.name: sources[p.name] for p in model.predictors if p.name in sources}
        section = job.origin.voxel_section
        voxel = section(used, weightings) if used and section else None
        return replace(
            validated, model=model.replace(name=name, voxel=voxel, endpoint=label or model.endpoint)
        )

    return {name: travelling(name, validated) for name, validated in models.items()}


def _metric_sources(job: Job) -> dict[str, dict[str, str]]:
    return {
        metric_column(structure, metric): {"structure": structure, "metric": metric}
        for structure, metrics in job.study.model.dvh.items()
        for metric in metrics
    }


def _combined(job: Job, finding: Finding, doses: pd.DataFrame) -> Validated:
    settings, patients = job.study.model, finding.search.patients
    metrics = job.origin.metrics.reindex(list(patients.ids)).reset_index(drop=True)
    # Regions' doses are nearly collinear: two together would get opposite signs.
    method = job.study.robustness.method
    doses = doses[[dose_column(settings.region or (method if method != "uncorrected" else "tfce"))]]
    table = pd.concat([doses, metrics, patients.columns.reset_index(drop=True)], axis=1)
    units = {name: parse_metric(s["metric"]).unit for name, s in _metric_sources(job).items()}
    modelling = replace(finding.modelling, units={**finding.modelling.units, **units})
    try:
        return modelling.validate(table, selection=settings.selection, n_jobs=job.n_jobs)
    except DosevoxError as error:
        raise DosevoxError(
            f"The model under [model] cannot be made for '{patients.name}'. "
            f"{error.problems[0].cause}",
            fix="Fill in its predictors' missing values, choose fewer predictors or another "
            "selection, or remove [model].",
            file=job.study.file or "",
        ) from error
