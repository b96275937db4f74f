"""A study's models: one per region, and one in which all predictors compete."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from dosevox.clinical.terms import term_columns
from dosevox.core.errors import DosevoxError
from dosevox.dose.metrics import parse_metric
from dosevox.io.summary import COMBINED, WHOLE_REGION, Gain
from dosevox.io.tables.files import find_columns
from dosevox.ntcp.models.coding import StoredCoding
from dosevox.ntcp.models.dose_meaning import DoseMeaning, lateral_column, meaning_of
from dosevox.ntcp.models.model import RegressionModel
from dosevox.ntcp.models.predictors import Predictor
from dosevox.ntcp.tables.outcomes import endpoint_text
from dosevox.results.maps import of_interaction
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.folds import dose_column
from dosevox.study.analysis.interactions import Interaction
from dosevox.study.analysis.job import Job
from dosevox.study.analysis.models import Validated
from dosevox.study.analysis.response import region_response
from dosevox.study.cohort.measures import metric_column
from dosevox.study.doses.pattern import DosePattern


def study_models(
    job: Job, finding: Finding, interactions: Mapping[str, Interaction]
) -> dict[str, Validated]:
    doses = pd.DataFrame({dose_column(name): gy for name, gy in finding.mean_doses.items()})
    sources = {dose_column(name): {"region": name} for name in finding.regions}
    models = {n: finding.modelling.validate(doses[[dose_column(n)]]) for n in finding.regions}
    for name in models.keys() - {WHOLE_REGION}:
        models[name].summary.update(_gain(finding, doses, models, name))
    for factor, interaction in interactions.items():
        models |= _with_factor(job, finding, doses, factor, interaction)
    if job.study.model.wanted:
        sources |= _metric_sources(job)
        models[COMBINED] = _combined(job, finding, doses)

    weightings = {name: region.weighting for name, region in finding.regions.items()}

    outcome = job.study.all_outcomes[finding.search.patients.name]
    coding = StoredCoding.of(outcome.model_dump())
    carried = finding.sources.carried if finding.sources else None
    pattern = DosePattern.of(job.doses.matrix) if job.origin.voxel_section else None

    def travelling(name: str, validated: Validated) -> Validated:
        if (model := validated.model) is None:
            return validated
        used = {p.name: sources[p.name] for p in model.predictors if p.name in sources}
        section = job.origin.voxel_section
        voxel = section(used, weightings, carried, pattern) if used and section else None
        stated: dict[str, Any] = {
            "name": name,
            "voxel": voxel,
            "coding": coding,
            "endpoint": outcome.label or _endpoint(model, coding),
            "predictors": [_stated(job, p, used.get(p.name)) for p in model.predictors],
        }
        if name in finding.regions:
            validated.summary["dose_response"] = region_response(finding, name, stated["endpoint"])
        return replace(validated, model=model.replace(**stated))

    return {name: travelling(name, validated) for name, validated in models.items()}


def _endpoint(model: RegressionModel, coding: StoredCoding) -> str:
    return model.endpoint.replace(model.outcome, endpoint_text(model.outcome, coding.keywords), 1)


def _stated(job: Job, predictor: Predictor, source: Mapping[str, str] | None) -> Predictor:
    """A predictor that the study measured, with what it measured."""
    if source is None:
        return predictor
    quantity, place = job.study.dose.label, f"the {source.get('region')} region"
    meaning = meaning_of(predictor.name, quantity) if "metric" in source else None
    meaning = meaning or DoseMeaning(quantity=quantity, structure=place, metric="Dmean")
    return predictor.model_copy(update={"dose": meaning})


def _lateral_names(job: Job) -> dict[str, str]:
    """In a mirrored study, a metric's left or right is a side of the treatment, and is named so."""
    side = job.study.cohort.ipsilateral
    return {name: lateral_column(name, side) for name in job.origin.metrics}


def _gain(finding: Finding, doses: pd.DataFrame, models: dict[str, Validated], name: str) -> Gain:
    own, whole = models[name], models[WHOLE_REGION]
    if own.left_out != whole.left_out:
        columns, modelling = [dose_column(name), dose_column(WHOLE_REGION)], finding.modelling
        rows = modelling.complete_rows(doses[columns])
        own, whole = (modelling.validate(doses[[column]], rows=rows) for column in columns)
    return own.gain_over(whole)


def _one_region(job: Job) -> str:
    """For models with other predictors. Two regions' doses would be nearly collinear."""
    method = job.study.robustness.method
    return job.study.model.region or (method if method != "uncorrected" else "tfce")


def _with_factor(
    job: Job, finding: Finding, doses: pd.DataFrame, factor: str, interaction: Interaction
) -> dict[str, Validated]:
    """A model of dose, the factor and their product. Its summary's entry is filled in."""
    region = _one_region(job) if finding.regions[_one_region(job)].mask.any() else WHOLE_REGION
    dose, modelling = dose_column(region), finding.modelling
    table = doses[[dose]].assign(**{factor: finding.search.patients.table[factor].to_numpy()})
    validated = modelling.validate(table, terms=[f"{dose}*{factor}"])
    if validated.model and (products := list(validated.model.products)):
        product = modelling.per_gy(validated.model, products[0])
        interaction.summary["product"] = {"region": region, **product}
    return {of_interaction(region, factor): validated}


def _metric_sources(job: Job) -> dict[str, dict[str, str]]:
    sources = {
        metric_column(structure, metric): {"structure": structure, "metric": metric}
        for structure, metrics in job.study.model.dvh.items()
        for metric in metrics
    }
    names = _lateral_names(job)
    return {names.get(name, name): source for name, source in sources.items()}


def _combined(job: Job, finding: Finding, doses: pd.DataFrame) -> Validated:
    settings, patients = job.study.model, finding.search.patients
    metrics = job.origin.metrics.reindex(list(patients.ids)).reset_index(drop=True)
    names = _lateral_names(job)

    def renamed(entry: str) -> str:
        for name, lateral in names.items():
            entry = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", lateral, entry, flags=re.IGNORECASE)
        return entry

    doses, metrics = doses[[dose_column(_one_region(job))]], metrics.rename(columns=names)
    entries = list(map(renamed, settings.columns))
    table = pd.concat([doses, metrics, patients.columns.reset_index(drop=True)], axis=1)
    needed = [name for entry in entries for name in term_columns(entry, table.columns)]
    find_columns(table, needed)
    terms = [*(name for name in [*doses, *metrics] if name not in needed), *entries]
    units = {name: parse_metric(s["metric"]).unit for name, s in _metric_sources(job).items()}
    modelling = replace(finding.modelling, units={**finding.modelling.units, **units})
    try:
        return modelling.validate(
            table,
            terms=terms,
            allow_protective=list(map(renamed, settings.allow_protective)),
            selection=settings.selection,
            n_jobs=job.n_jobs,
        )
    except DosevoxError as error:
        raise DosevoxError(
            f"The model under [model] cannot be made for '{patients.name}'. "
            f"{error.problems[0].cause}",
            fix="Fill in its predictors' missing values, choose fewer predictors or another "
            "selection, or remove [model].",
            file=job.study.file or "",
        ) from error
