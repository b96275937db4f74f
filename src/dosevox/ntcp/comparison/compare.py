"""Several named models, developed on one cohort and compared on all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import TypeAlias, Unpack

import numpy as np
import pandas as pd

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.progress import track
from dosevox.core.values import category, quoted
from dosevox.io.tables.files import as_table, find_column, guess_id_column
from dosevox.io.tables.patterns import matching_columns
from dosevox.ntcp.comparison.result import ComparedCohort, Comparison
from dosevox.ntcp.comparison.shap import shap_values
from dosevox.ntcp.development.develop import develop_model
from dosevox.ntcp.models.coding import StoredCoding
from dosevox.ntcp.models.cox import CoxModel
from dosevox.ntcp.models.files import load_model
from dosevox.ntcp.models.logistic import LogisticModel
from dosevox.ntcp.models.model import RegressionModel, Table
from dosevox.ntcp.models.predictors import design_matrix, row_names
from dosevox.ntcp.options import RadiomicsSelectionOptions, ResamplingOptions
from dosevox.ntcp.selection.candidates import expand_candidates
from dosevox.ntcp.tables.horizon import outcome_by_horizon
from dosevox.ntcp.tables.model_outcome import model_outcome
from dosevox.ntcp.tables.outcomes import EventCoding, event_outcome

ModelSource: TypeAlias = Sequence[str] | RegressionModel | str | PathLike[str]

_MOST_MODELS = 12
# Texture features have long tails. Only when many patients are far off is the unit in doubt.
_FAR_OFF_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class _Cohort:
    table: pd.DataFrame
    follow_up: Outcome
    y: Array

    def take(self, rows: Array) -> "_Cohort":
        return _Cohort(self.table.iloc[rows], self.follow_up.take(rows), self.y[rows])


def compare_models(
    cohorts: Mapping[str, Table] | Table,
    models: Mapping[str, ModelSource],
    *,
    outcome: str,
    time: str | None = None,
    horizon: float | None = None,
    validation_share: float = 0.0,
    selection: str = "radiomics",
    second_contours: Table | None = None,
    centre: str | None = None,
    combat: bool = RadiomicsSelectionOptions.combat,
    most: int = RadiomicsSelectionOptions.most,
    smote: bool = RadiomicsSelectionOptions.smote,
    categorical: Sequence[str] = (),
    folds: int = ResamplingOptions.folds,
    repeats: int | None = ResamplingOptions.repeats,
    bootstraps: int = 0,
    allow_protective: bool | Sequence[str] = False,
    extrapolate: bool = False,
    seed: int = ResamplingOptions.seed,
    n_jobs: int | None = None,
    **coding: Unpack[EventCoding],
) -> Comparison:
    """Develop models on the first cohort, and score them on the same patients of every cohort.

    Parameters
    ----------
    cohorts
        Tables by name, the training cohort first.
    models
        By name, a list of columns to develop a logistic model of; or a model, its file or its
        published name, which is applied unchanged. A column given by name is always in its model,
        while the selection chooses among those that match a pattern such as "pet_*".
    outcome, time, horizon
        The event's column. With ``time``, the outcome is the event by ``horizon``, and patients
        who were censored before it count only in the survival curves.
    validation_share
        Hold out this share of the first cohort, stratified by outcome, as the cohort "validation".
    selection
        "radiomics", "elastic_net" or "forward".
    second_contours, combat, most, smote
        As in ``radiomics_steps``. ComBat needs ``centre``, the column of centres.
    allow_protective
        As in ``develop_model``.
    folds, repeats, bootstraps
        The resampling that gives the training cohort's validated AUC.
    extrapolate
        Accept values far outside a model's range.
    categorical, **coding
        As in ``fit_cox``.
    centre
        The column of centres.
    seed, n_jobs
        The same seed gives the same result on any number of cores.

    Returns
    -------
    Comparison
        Its ``table`` has a row per cohort and model, and ``delong`` compares their AUCs.

    Examples
    --------
    >>> models = {"clinical": ["age", "stage"], "imaging": ["age", "pet_*"]}
    >>> dv.compare_models({"ours": table, "theirs": other}, models, outcome="died").table
    """
    if (time is None) != (horizon is None):
        raise DosevoxError("time and horizon go together.", fix="Give both, or neither.")
    tables = cohorts if isinstance(cohorts, Mapping) else {"training": cohorts}
    if not tables or not 0 < len(models) <= _MOST_MODELS:
        raise DosevoxError(f"A comparison needs a cohort, and 1 to {_MOST_MODELS} models.")
    read = {name: _read(name, t, outcome, time, horizon, coding) for name, t in tables.items()}
    read = _with_validation(read, validation_share, seed)
    for name, cohort in read.items():
        _require_both_outcomes(name, cohort.y)
    _refuse_shared_patients(read)
    first = next(iter(read.values()))
    known = first.take(np.flatnonzero(~np.isnan(first.y)))
    column = find_column(known.table, outcome)
    training = known.table.assign(**{column: known.y})
    endpoint = column if horizon is None else f"{column} by {horizon:g} ({time})"
    stored = StoredCoding.of(coding) if horizon is None else None
    second = None if second_contours is None else as_table(second_contours)
    fitted: dict[str, RegressionModel] = {}
    developments = {}
    for name, source in track(models.items(), "Developing models", total=len(models)):
        if isinstance(source, RegressionModel | str | PathLike):
            fitted[name] = given = _given_model(name, source, horizon)
            if given.coding:  # It must not be scored on another event than its own.
                model_outcome(given, first.table, outcome, coding, time)
            continue
        candidates = expand_candidates(
            training,
            source,
            reserved=[outcome, time, centre, coding.get("competing_column")],
            selection=selection,
            second_contours=second,
            options=RadiomicsSelectionOptions(combat=combat, most=most, smote=smote),
        )
        developments[name] = develop_model(
            training,
            outcome=column,
            candidates=candidates.columns,
            selection=candidates.selection,
            bootstraps=bootstraps,
            folds=folds,
            repeats=repeats,
            allow_protective=_among(allow_protective, training, candidates.columns),
            centre=centre,
            categorical=categorical,
            endpoint=endpoint,
            seed=seed,
            n_jobs=n_jobs,
        )
        fitted[name] = developments[name].model.replace(name=name, coding=stored)
    compared, notes = {}, []
    for name, cohort in read.items():
        risks = {}
        for label, model in fitted.items():
            share = 1.0 if extrapolate else _FAR_OFF_SHARE * (label in developments)
            try:
                notes += [
                    f"{label}, {name}: {note}" for note in _remarks(model, cohort.table, share)
                ]
                risks[label] = _risks(model, cohort.table, horizon)
            except DosevoxError as error:
                raise _within(f"Model '{label}' on cohort '{name}'", error) from error
        compared[name] = _compared(name, cohort, pd.DataFrame(risks, row_names(cohort.table)))
    shap = {
        name: shap_values(model, known.table, extrapolate=True)
        for name, model in fitted.items()
        if not model.products
    }
    return Comparison(endpoint, time, horizon, compared, fitted, developments, shap, notes)


def _among(free: bool | Sequence[str], table: pd.DataFrame, own: list[str]) -> bool | list[str]:
    return (
        free if isinstance(free, bool) else [c for c in matching_columns(table, free) if c in own]
    )


def _within(place: str, error: DosevoxError) -> DosevoxError:
    return DosevoxError.listing(replace(p, cause=f"{place}: {p.cause}") for p in error.problems)


def _read(
    name: str,
    table: Table,
    outcome: str,
    time: str | None,
    horizon: float | None,
    coding: EventCoding,
) -> _Cohort:
    try:
        table = as_table(table)
        follow_up = event_outcome(table, outcome, coding, time=time)
    except DosevoxError as error:
        raise _within(f"Cohort '{name}'", error) from error
    y = follow_up.values if horizon is None else outcome_by_horizon(follow_up, horizon)
    if guess_id_column(table) is None:
        table = table.set_axis(row_names(table))  # Rows keep their names when the table is split.
    return _Cohort(table, follow_up, y)


def _require_both_outcomes(name: str, y: Array) -> None:
    if min((y == 1).sum(), (y == 0).sum()) < 2:
        raise DosevoxError(
            f"Cohort '{name}' has {(y == 1).sum()} usable patients with the event and "
            f"{(y == 0).sum()} without.",
            fix="Two of each are needed. Check the horizon and its unit, and missing values.",
        )


def _with_validation(cohorts: dict[str, _Cohort], share: float, seed: int) -> dict[str, _Cohort]:
    if not share:
        return cohorts
    if not 0 < share < 1 or "validation" in cohorts:
        raise DosevoxError(
            f"A share of {share:g} cannot be held out.",
            fix='Give one between 0 and 1, and call no other cohort "validation".',
        )
    (name, first), *others = cohorts.items()
    rng, strata = np.random.default_rng(seed), np.nan_to_num(first.y, nan=2)
    held = np.zeros(strata.size, bool)
    for rows in (np.flatnonzero(strata == value) for value in range(3)):
        held[rng.permutation(rows)[: round(share * rows.size)]] = True
    parts = {
        name: first.take(np.flatnonzero(~held)),
        "validation": first.take(np.flatnonzero(held)),
    }
    return parts | dict(others)


def _refuse_shared_patients(cohorts: Mapping[str, _Cohort]) -> None:
    """Hospitals reuse ids such as 1 and 2, so the values must match too."""
    (first, training), *others = cohorts.items()
    ours = training.table.select_dtypes("number").set_axis(row_names(training.table))
    measured = ours.columns[ours.nunique() > len(ours) / 2]
    for name, cohort in others:
        theirs = cohort.table.set_axis(row_names(cohort.table))
        a, b = ours[measured].align(theirs.select_dtypes("number"), join="inner")
        same = ((a == b) | (a.isna() & b.isna())).all(axis=1) & (a.notna().sum(axis=1) > 1)
        if same.any():
            raise DosevoxError(
                f"Cohorts '{first}' and '{name}' share patients: {quoted(same.index[same])}.",
                fix="Keep each patient in one cohort: a model flatters those that it was built on.",
            )


def _given_model(name: str, source: object, horizon: float | None) -> LogisticModel | CoxModel:
    model = load_model(source) if isinstance(source, str | PathLike) else source
    if isinstance(model, LogisticModel) or (isinstance(model, CoxModel) and horizon is not None):
        return model
    raise DosevoxError(
        f"Model '{name}' gives no risk from a table's columns.",
        fix="Give a logistic model, or a Cox model with time and horizon.",
    )


def _remarks(model: RegressionModel, table: pd.DataFrame, far_off_share: float) -> list[str]:
    """What a reader should know of the predictions. Too many far-off values are refused."""
    notes, ids = [], np.array(row_names(table))
    for predictor in model.predictors:
        values = design_matrix(table, [predictor], extrapolate=True).to_numpy()[:, 0]
        far, lacking = predictor.far_off(values), np.isnan(values)
        if far.mean() > far_off_share:
            design_matrix(table, [predictor])
        if far.any():
            notes.append(
                f"{predictor.name} is far outside the model's range for {quoted(ids[far])}."
            )
        if lacking.any():
            notes.append(f"{predictor.name} has no value for {quoted(ids[lacking])}.")
    if model.centre_column:
        seen = {category(c) for term in model.terms.values() for c in term.by_centre or {}}
        centres = table[find_column(table, model.centre_column)]
        if others := [centre for centre in centres.unique() if category(centre) not in seen]:
            notes.append(f"{quoted(others)} had too few training patients to be harmonised.")
    return notes


def _risks(model: RegressionModel, table: pd.DataFrame, horizon: float | None) -> Array:
    if isinstance(model, CoxModel):
        return model.predict(table, horizon=horizon, extrapolate=True)
    return model.response(model.linear_predictor(table, extrapolate=True))


def _compared(name: str, cohort: _Cohort, risks: pd.DataFrame) -> ComparedCohort:
    compared = ComparedCohort(cohort.follow_up, cohort.y, risks)
    _require_both_outcomes(name, cohort.y[compared.scored])
    return compared
