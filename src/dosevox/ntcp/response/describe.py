"""The dose-response of a model, on the patients who made it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dosevox.io.json_values import plain
from dosevox.ntcp.estimation import fit_pipeline
from dosevox.ntcp.fitting.fitter import Fitter
from dosevox.ntcp.fitting.kinds import FITTERS
from dosevox.ntcp.models.linear import LinearModel
from dosevox.ntcp.models.lkb import LkbModel
from dosevox.ntcp.models.model import RegressionModel
from dosevox.ntcp.models.ordinal import OrdinalModel
from dosevox.ntcp.models.predictors import Predictor
from dosevox.ntcp.response import evidence
from dosevox.ntcp.response.curve import DoseCurve
from dosevox.ntcp.response.result import DoseResponse, level_of
from dosevox.ntcp.steps import Impute, PoolRare, Standardise
from dosevox.ntcp.tables.cohort_table import CohortTable

_MOST_DOSES = 3
_DOSE = re.compile(r"dose|dmean|dmax|eud|(?<![a-z])(?:m[lh]d|[dv]\d+)", re.IGNORECASE)


def dose_predictors(model: RegressionModel) -> list[Predictor]:
    """The first few predictors that are doses, if the model gives a risk."""
    if isinstance(model, LinearModel):
        return []
    numbers = [p for p in model.predictors if p.range and p.range[0] < p.range[1]]
    doses = [p for p in numbers if p.dose or p.unit in ("Gy", "cGy") or _DOSE.search(p.name)]
    return doses[:_MOST_DOSES]


def model_response(model: RegressionModel, dose: Predictor, **level: Any) -> DoseResponse:
    """From the model alone, over the range that it states."""
    return DoseResponse(
        DoseCurve(model, dose.name, dose.range or (0, 0), {}, level_of(model, **level))
    )


def region_model(cohort: CohortTable, searched: str = "") -> RegressionModel:
    """A fit of the cohort's terms as a study makes it, with the ``searched`` one shrunk."""
    fitter, steps = FITTERS[cohort.outcome.kind](), (Impute(), PoolRare(), Standardise())
    training = replace(cohort.training(), all_searched=cohort.terms_using([searched]))
    fitted = fit_pipeline(steps, fitter, training, np.random.default_rng(0))
    return fitter.model(fitted.training, cohort, fitted.estimates)


def with_doubt(model: RegressionModel, dose: str, doubt_gy: float) -> RegressionModel:
    """The model with wider limits, for a tissue whose dose may differ from ``dose`` by this SD."""
    if (uncertainty := model.uncertainty) is None:
        return model
    slope = model.terms[dose].estimate + uncertainty.shrunk_by[model.slope_names.index(dose)]
    levels = tuple(
        level.model_copy(update={"variance": level.variance + (slope * doubt_gy) ** 2})
        for level in uncertainty.levels
    )
    return model.replace(uncertainty=uncertainty.model_copy(update={"levels": levels}))


def cohort_response(
    model: RegressionModel,
    dose: str,
    cohort: CohortTable,
    fitter: Fitter,
    *,
    searched: bool = False,
    grade: float | None = None,
    horizon: float | None = None,
) -> DoseResponse:
    """``searched`` says that the outcome chose the dose's region."""
    level, given = level_of(model, grade, horizon), cohort.columns[dose].to_numpy(float)
    known = ~np.isnan(given)
    doses, outcome = given[known], cohort.outcome.take(known)
    span = _inwards(doses.min(), doses.max())
    levels: Sequence[Any] = [level]
    if isinstance(model, OrdinalModel):
        levels = [{"grade": step} for step in model.grades[1:]]
    groups = {evidence.level_key(v): evidence.observed_groups(doses, outcome, v) for v in levels}
    ratios = {"crude": evidence.crude_ratio(doses, outcome, fitter)}
    if isinstance(model, LkbModel):
        x = doses[:, None]
    else:
        x = model.harmonised(cohort.design, cohort.centres).to_numpy(float)[known]
    shape = evidence.shape_check(model, dose, doses, x, outcome, fitter, span)
    (predictor,) = (p for p in model.predictors if p.name == dose)
    if len(model.predictors) > 1 and not (dose in model.transforms or model.multiplies(predictor)):
        ratios["adjusted"] = evidence.plain_ratio(x, model.slope_names.index(dose), outcome, fitter)
    found = {"observed": groups, "shape": shape, "ratios": ratios, "searched": searched}
    curve = DoseCurve(model, dose, span, {}, level)
    return DoseResponse(curve, plain(found), excluded=cohort.excluded)


def _inwards(low: float, high: float) -> tuple[float, float]:
    """Rounded inwards, the observed doses are not exceeded, and no patient's own is told."""
    step = 10.0 ** np.floor(np.log10((high - low) / 20))
    return float(f"{np.ceil(low / step) * step:.12g}"), float(
        f"{np.floor(high / step) * step:.12g}"
    )
