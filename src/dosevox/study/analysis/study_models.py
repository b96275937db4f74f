"""A study's models: one per region, and one in which all predictors compete."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.dose.metrics import parse_metric
from dosevox.io.summary import COMBINED, WHOLE_REGION
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.folds import dose_column
from dosevox.study.analysis.models import Validated
from dosevox.study.cohort.dvhs import dvh_metrics
from dosevox.study.cohort.subjects import Subject
from dosevox.study.context import Run
from dosevox.study.execution.cache import Cache, Entry, content_key
from dosevox.study.prediction.voxel_model import VoxelSection, model_section


def study_models(run: Run, finding: Finding, shared: VoxelSection) -> dict[str, Validated]:
    doses = pd.DataFrame({dose_column(name): gy for name, gy in finding.mean_doses.items()})
    sources = {dose_column(name): {"region": name} for name in finding.regions}
    models = {n: finding.modelling.validate(doses[[dose_column(n)]]) for n in finding.regions}
    if run.study.model.wanted:
        sources |= _metric_sources(run)
        models[COMBINED] = _combined(run, finding, doses)

    def travelling(name: str, validated: Validated) -> Validated:
        if (model := validated.model) is None:
            return validated
        used = {p.name: sources[p.name] for p in model.predictors if p.name in sources}
        voxel = model_section(shared, used, finding.regions) if used else None
        return replace(validated, model=model.replace(name=name, voxel=voxel))

    return {name: travelling(name, validated) for name, validated in models.items()}


def _metric_sources(run: Run) -> dict[str, dict[str, str]]:
    return {
        f"{structure}_{parse_metric(metric).name}": {"structure": structure, "metric": metric}
        for structure, metrics in run.study.model.dvh.items()
        for metric in metrics
    }


def _combined(run: Run, finding: Finding, doses: pd.DataFrame) -> Validated:
    settings, patients = run.study.model, finding.search.patients
    subjects = [run.subjects[id] for id in patients.ids] if settings.dvh else []
    task = partial(_metrics, run.cache, settings.dvh)
    metrics = pd.DataFrame(run.workers.map(task, subjects, "DVH metrics", task_bytes=2**29))
    if patients.kind != "binary":
        # No selection runs for these, so the nearly collinear regions don't all enter.
        doses = doses[[dose_column(run.study.robustness.method), dose_column(WHOLE_REGION)]]
    table = pd.concat([doses, metrics, patients.columns.reset_index(drop=True)], axis=1)
    units = {name: parse_metric(s["metric"]).unit for name, s in _metric_sources(run).items()}
    modelling = replace(finding.modelling, units={**finding.modelling.units, **units})
    try:
        return modelling.validate(table, selection=settings.selection, n_jobs=run.n_jobs)
    except DosevoxError as error:
        raise DosevoxError(
            f"The model under [model] cannot be made for '{patients.name}'. "
            f"{error.problems[0].cause}",
            fix="Fill in its predictors' missing values, choose fewer predictors or another "
            "selection, or remove [model].",
            file=run.study.file or "",
        ) from error


def _metrics(cache: Cache, wanted: dict[str, tuple[str, ...]], subject: Subject) -> dict[str, Any]:
    key = content_key(subject.anatomy_inputs(list(wanted)), subject.dose_inputs(), wanted)
    entry = subject.fetch(cache, "metrics", key, lambda: Entry(dvh_metrics(subject.source, wanted)))
    return dict(entry.values)
