"""A table read for modelling: who is analysed, with what outcome and which coded predictors."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from dosevox.clinical.outcome import Outcome, read_outcome
from dosevox.clinical.rows import centre_labels, complete_cases
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.core.gathering import gathering
from dosevox.core.values import label, quoted
from dosevox.io.tables.files import find_column, guess_id_column, has_column, patient_ids
from dosevox.io.tables.patterns import matching_columns
from dosevox.ntcp.models.predictors import Predictor, describe_predictors, design_matrix, row_names
from dosevox.ntcp.models.transforms import (
    Transform,
    fit_transform,
    own_terms,
    parse_predictor,
    transformed,
)
from dosevox.ntcp.pipeline import Training


class OutcomeCoding(TypedDict, total=False):
    """What the outcome's values mean, where they are not 0/1 or yes/no: see ``read_outcome``."""

    event_from: float | None
    events: Sequence[Any]
    non_events: Sequence[Any]
    missing: Sequence[Any]
    real_values: Sequence[float]


class EventCoding(OutcomeCoding, total=False):
    """What the event column's values mean. A competing event is some of them, or a 0/1 column."""

    competing: Sequence[Any]
    competing_column: str | None


@dataclass(frozen=True, eq=False)
class CohortTable:
    """The analysed rows. ``rows`` gives their places in the table, whose rows have the ``ids``."""

    outcome: Outcome
    endpoint: str
    time_column: str
    predictors: tuple[Predictor, ...]
    transforms: dict[str, Transform]
    columns: pd.DataFrame  # The predictors as they are, with categories coded.
    design: pd.DataFrame  # A column per term.
    rows: Array
    ids: list[str]
    excluded: dict[str, str]
    centre_column: str | None
    centres: Array | None

    @property
    def y(self) -> Array:
        return self.outcome.values

    @property
    def time(self) -> Array:
        return self.outcome.follow_up

    @property
    def event(self) -> Array:
        return self.y == 1

    def terms_of(self, predictor: Predictor) -> list[str]:
        return own_terms(predictor, self.transforms)

    @property
    def owners(self) -> Array:
        """For each term, the place of its predictor."""
        sizes = [len(self.terms_of(predictor)) for predictor in self.predictors]
        return np.repeat(np.arange(len(sizes)), sizes)

    def training(self) -> Training:
        coded = np.array([bool(p.categories) for p in self.predictors], dtype=bool)[self.owners]
        factors = np.where(coded, self.owners, -1)
        whole = Training.of(self.design, self.y, list(self.design), self.centres, factors)
        return replace(whole, patients=self.rows, outcome=self.outcome)


def warn_of_exclusions(excluded: Mapping[str, str]) -> None:
    if excluded:
        listed = quoted(f"{patient}: {reason}" for patient, reason in excluded.items())
        warnings.warn(f"{len(excluded)} patients were left out: {listed}.", stacklevel=3)


def table_outcome(
    table: pd.DataFrame,
    column: str,
    coding: Mapping[str, Any],
    *,
    time: str | None = None,
    continuous: bool = False,
) -> Outcome:
    """The outcome of each row, NaN where unknown. A patient in two rows is refused."""
    if (id_column := guess_id_column(table)) is not None:
        patient_ids(table, id_column)
    if unknown := set(coding) - set(EventCoding.__annotations__):
        raise DosevoxError(f"{quoted(unknown)} is not an option.", fix="Check its spelling.")
    options = dict(coding)
    rival_column, column = options.pop("competing_column", None), find_column(table, column)
    if time is not None:
        options |= {"time": table[find_column(table, time)], "time_name": time}
    outcome = read_outcome(table[column], name=column, continuous=continuous, **options)
    if rival_column is None:
        return outcome
    if time is None or outcome.competing is not None:
        raise DosevoxError(
            "competing_column needs a time column, and cannot stand beside competing.",
            fix="Name the time, and state the competing event in one way.",
        )
    cells = table[find_column(table, rival_column)]
    rival = read_outcome(cells, name=rival_column, time=outcome.time, allow_constant=True).values
    values = np.where(np.isnan(rival) & (outcome.values == 0), np.nan, outcome.values)
    return replace(outcome, values=values, competing=(rival == 1) & (values == 0))


def event_outcome(
    table: pd.DataFrame, column: str, coding: Mapping[str, Any], *, time: str | None = None
) -> Outcome:
    """``table_outcome`` for a model of an event."""
    outcome = table_outcome(table, column, coding, time=time)
    if not outcome.traits.has_events:
        raise DosevoxError(
            f"Outcome '{column}' holds many different numbers, and an NTCP model needs an event.",
            fix="Set event_from to the lowest value that is an event, or use dv.fit_linear.",
        )
    return outcome


def read_cohort(
    table: pd.DataFrame,
    outcome: Outcome,
    entries: Sequence[str],
    *,
    complete: bool,
    coding: Mapping[str, Any] | None = None,
    time: str = "",
    categorical: Collection[str] = (),
    units: Mapping[str, str] | None = None,
    centre: str | None = None,
    endpoint: str = "",
) -> CohortTable:
    """Leave out and list those without an outcome and, if ``complete``, without a predictor.

    A predictor that has no value at all leaves nobody out.
    """
    coding, time = coding or {}, find_column(table, time) if has_column(table, time) else time
    reserved = [outcome.name, time, coding.get("competing_column")]
    knots = _forms(table, entries, reserved, centre)
    categorical = matching_columns(table, categorical)
    predictors = describe_predictors(table, list(knots), categorical, units)
    columns = design_matrix(table, predictors, extrapolate=True)
    gaps = {outcome.name: np.isnan(outcome.values)}
    gaps |= {} if outcome.time is None else {time: np.isnan(outcome.time)}
    if complete:
        lacking = {p.name: columns[p.terms].isna().any(axis=1).to_numpy() for p in predictors}
        gaps |= {name: rows for name, rows in lacking.items() if not rows.all()}
    known, excluded = complete_cases(ids := row_names(table), gaps)
    rows, outcome = np.flatnonzero(known), outcome.take(known)
    if not (outcome.values.any() if outcome.traits.timed else np.unique(outcome.values).size > 1):
        raise DosevoxError(
            f"Only {rows.size} patients have all values, and their outcomes don't differ.",
            fix=f"Fill in or leave out {quoted(name for name in gaps if gaps[name].any())}.",
        )
    if excluded:
        predictors = describe_predictors(table.iloc[rows], list(knots), categorical, units)
        columns = design_matrix(table.iloc[rows], predictors, extrapolate=True)
    transforms = {
        p.name: fit_transform(p, columns, count)
        for p in predictors
        if (count := knots[p.name]) is not None
    }
    centre = centre and find_column(table, centre)
    return CohortTable(
        outcome=outcome,
        endpoint=endpoint or endpoint_text(outcome.name, coding) + f" over {time}" * bool(time),
        time_column=time,
        predictors=predictors,
        transforms=transforms,
        columns=columns,
        design=transformed(columns, transforms),
        rows=rows,
        ids=ids,
        excluded=excluded,
        centre_column=centre,
        centres=centre_labels(table[centre].iloc[rows]) if centre else None,
    )


def _forms(
    table: pd.DataFrame, entries: Sequence[str], outcome: Sequence[str | None], centre: str | None
) -> dict[str, int | None]:
    """By column, its knots as ``parse_predictor`` gives them."""
    own = [find_column(table, name) for name in outcome if name and has_column(table, name)]
    listed = matching_columns(table, entries, reserved=[*own, centre])
    parsed, problems = [], list[Problem]()
    for text in listed:
        with gathering(problems):
            parsed.append(parse_predictor(table, text))
    raise_problems(problems)
    if len(knots := dict(parsed)) < len(set(parsed)):
        raise DosevoxError("A column is a predictor in two forms.", fix="Name each column once.")
    if leaking := [name for name in own if name in knots]:
        raise DosevoxError(
            f"'{leaking[0]}' is part of the outcome, and is among the predictors.", fix="Remove it."
        )
    return knots


def endpoint_text(outcome: str, coding: Mapping[str, Any]) -> str:
    if (lowest := coding.get("event_from")) is not None:
        return f"{outcome} of {label(lowest)} or more"
    events = coding.get("events", ())
    return f"{outcome} is {' or '.join(map(label, events))}" if len(events) else outcome
