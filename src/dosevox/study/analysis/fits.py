"""For each kind of outcome, a model's fit on all patients and its scores in the folds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dosevox.clinical.covariates import code_covariates
from dosevox.core.arrays import Array
from dosevox.ntcp.models.model import RegressionModel
from dosevox.study.analysis.folds import Folds
from dosevox.study.cohort.outcomes import OutcomeRows

# The model, or None if no predictor is left; and its part of the summary.
Fit = tuple[RegressionModel | None, dict[str, Any]]


@dataclass(frozen=True)
class ModelData:
    """A column of ``predictors`` that the folds also hold is replaced by each fold's own."""

    patients: OutcomeRows
    predictors: pd.DataFrame
    folds: Folds
    centre_folds: Folds | None
    units: Mapping[str, str]

    @property
    def names(self) -> list[str]:
        return list(self.predictors.columns)

    def table(self, others: Mapping[str, Array | None]) -> pd.DataFrame:
        given = {name: values for name, values in others.items() if values is not None}
        return self.predictors.assign(**{self.patients.column: self.patients.values, **given})


def logistic(data: ModelData, *, selection: str, seed: int, n_jobs: int | None) -> Fit:
    from dosevox.ntcp.development.develop import develop_on_folds

    patients, centres = data.patients, data.centre_folds
    developed = develop_on_folds(
        data.table({"study centre": patients.centres}),
        outcome=patients.column,
        candidates=data.names,
        folds=data.folds.numbers,
        fold_features=data.folds.features,
        selection=selection,
        centre="study centre" if centres else None,
        centre_features=centres.features if centres else None,
        units=data.units,
        endpoint=patients.column,
        seed=seed,
        n_jobs=n_jobs,
    )
    scores: dict[str, Any] = {
        "auc_validated": developed.auc_validated,
        "fold_scores": developed.cross_validation.fold_aucs,
        "roc_validated": developed.cross_validation.roc,
    }
    if centres:
        scores["centres"] = {
            "auc_within_centre": developed.auc_within_centre,
            "auc_leave_centre_out": developed.auc_leave_centre_out,
        }
    if not developed.model.predictors:
        return None, scores
    return developed.model, scores | {
        "auc_apparent": developed.auc_apparent,
        "roc_apparent": developed.roc_apparent,
        "details": developed.summary(describe_cohort=len(data.names) > 1),
    }


def cox(data: ModelData, *, time_column: str) -> Fit:
    from dosevox.ntcp.survival.analysis import analyse_survival

    patients, folds = data.patients, data.folds
    competing = patients.competing.astype(int) if patients.competing is not None else None
    analysis = analyse_survival(
        data.table({time_column: patients.time, "competing event": competing}),
        time=time_column,
        event=patients.column,
        predictors=data.names,
        folds=[(np.flatnonzero(folds.numbers == n), own) for n, own in enumerate(folds.features)],
        units=data.units,
        competing_column="competing event" if competing is not None and competing.any() else None,
    )
    scores = {"c_index_validated": analysis.c_index_validated, "fold_scores": analysis.fold_scores}
    if analysis.model is None:
        return None, scores
    apparent = {"c_index_apparent": analysis.c_index_apparent, "details": analysis.summary()}
    return analysis.model, scores | apparent


def linear(data: ModelData) -> Fit:
    from dosevox.ntcp.fitting.regression import fit_linear

    values, folds = data.patients.values, data.folds
    fold_scores = [
        _concordance(data.predictors.assign(**own), values, folds.numbers == n)
        for n, own in enumerate(folds.features)
    ]
    scores = {"c_index_validated": float(np.nanmean(fold_scores))}
    model = None
    if usable := _varying(data.predictors):
        scores["c_index_apparent"] = _concordance(data.predictors, values, None)
        units = {name: unit for name, unit in data.units.items() if name in usable}
        column = data.patients.column
        fitted = fit_linear(data.table({}), outcome=column, predictors=usable, units=units)
        model = fitted.replace(performance=scores)
    return model, {**scores, "fold_scores": fold_scores}


def _varying(predictors: pd.DataFrame) -> list[str]:
    return [name for name in predictors if predictors[name].nunique() > 1]


def _concordance(predictors: pd.DataFrame, values: Array, held_out: Array | None) -> float:
    """Harrell's C of a least-squares fit. Without held-out rows, that on the rows of the fit."""
    from dosevox.regression.concordance import continuous_concordance

    if not (usable := _varying(predictors)):
        return 0.5
    design = np.column_stack([np.ones(len(values)), code_covariates(predictors[usable]).matrix])
    train, test = (slice(None), slice(None)) if held_out is None else (~held_out, held_out)
    coefficients = np.linalg.lstsq(design[train], values[train])[0]
    return float(continuous_concordance(design[test] @ coefficients, values[test]).c)
