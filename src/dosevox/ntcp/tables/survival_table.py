"""A table read for survival models: who is analysed, their follow-up and their coded predictors."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dosevox.clinical.outcome import Outcome, read_outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import quoted
from dosevox.io.tables.files import find_column, guess_id_column, patient_ids
from dosevox.ntcp.models.cox_terms import Transform, fit_transform, parse_predictor, transformed
from dosevox.ntcp.models.predictors import Predictor, describe_predictors, design_matrix, row_names
from dosevox.ntcp.pipeline import Training
from dosevox.ntcp.tables.cohort_table import OutcomeCoding


class EventCoding(OutcomeCoding, total=False):
    """What the event column's values mean. A competing event is some of them, or a 0/1 column."""

    competing: Sequence[Any]
    competing_column: str | None


@dataclass(frozen=True, eq=False)
class SurvivalTable:
    """The analysed rows. ``rows`` gives their places in the table."""

    outcome: Outcome
    time_column: str
    predictors: tuple[Predictor, ...]
    transforms: dict[str, Transform]
    design: pd.DataFrame
    rows: Array
    excluded: dict[str, str]

    @property
    def time(self) -> Array:
        assert self.outcome.time is not None
        return self.outcome.time

    @property
    def event(self) -> Array:
        return self.outcome.values == 1

    def terms_of(self, predictor: Predictor) -> list[str]:
        change = self.transforms.get(predictor.name)
        return predictor.terms if change is None else change.terms(predictor.name)

    def training(self, centres: Array | None = None) -> Training:
        factors = [
            place if predictor.categories else -1
            for place, predictor in enumerate(self.predictors)
            for _ in self.terms_of(predictor)
        ]
        whole = Training.of(
            self.design, self.event, list(self.design), centres, np.array(factors, int)
        )
        return replace(whole, patients=self.rows)


def read_follow_up(
    table: pd.DataFrame, time: str | None, event: str, coding: EventCoding
) -> Outcome:
    """Each row's event and time. A patient in two rows is refused."""
    if (id_column := guess_id_column(table)) is not None:
        patient_ids(table, id_column)
    if unknown := set(coding) - set(EventCoding.__annotations__):
        raise DosevoxError(f"{quoted(unknown)} is not an option.", fix="Check its spelling.")
    options: dict[str, Any] = dict(coding)
    rival_column, event = options.pop("competing_column", None), find_column(table, event)
    if time is not None:
        options |= {"time": table[find_column(table, time)], "time_name": time}
    outcome = read_outcome(table[event], name=event, **options)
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


def read_survival_table(
    table: pd.DataFrame,
    *,
    time: str,
    event: str,
    predictors: Sequence[str],
    complete: bool,
    coding: EventCoding,
    categorical: Collection[str] = (),
    units: Mapping[str, str] | None = None,
) -> SurvivalTable:
    """Leave out and list those without follow-up and, if ``complete``, without a predictor.

    A predictor that has no value at all leaves nobody out.
    """
    outcome, time = read_follow_up(table, time, event, coding), find_column(table, time)
    listed = [predictors] if isinstance(predictors, str) else predictors
    parsed = dict.fromkeys(parse_predictor(table, text) for text in listed)
    knots = dict(list(parsed))
    rival = coding.get("competing_column")
    reserved = {time, outcome.name, find_column(table, rival) if rival else time}
    if len(knots) < len(parsed) or reserved & set(knots):
        raise DosevoxError(
            "A column is a predictor in two forms, or is both a predictor and part of the outcome.",
            fix="Name each column once.",
        )
    described = describe_predictors(table, list(knots), categorical, units)
    design = design_matrix(table, described, extrapolate=True)
    gaps = {outcome.name: np.isnan(outcome.values), time: np.isnan(outcome.time)}  # type: ignore[arg-type]
    if complete:
        lacking = {p.name: design[p.terms].isna().any(axis=1).to_numpy() for p in described}
        gaps |= {name: rows for name, rows in lacking.items() if not rows.all()}
    left_out, ids = np.any(list(gaps.values()), axis=0), row_names(table)
    excluded = {
        ids[row]: f"no value of {', '.join(name for name in gaps if gaps[name][row])}"
        for row in np.flatnonzero(left_out)
    }
    rows = np.flatnonzero(~left_out)
    if not outcome.values[rows].any():
        raise DosevoxError(
            f"None of the {rows.size} patients who have all values has an event.",
            fix=f"Fill in or leave out {quoted(name for name in gaps if gaps[name].any())}.",
        )
    if excluded:
        described = describe_predictors(table.iloc[rows], list(knots), categorical, units)
        design = design_matrix(table.iloc[rows], described, extrapolate=True)
    transforms = {
        p.name: _transform(p, design, count)
        for p in described
        if (count := knots[p.name]) is not None
    }
    design = transformed(design, transforms)
    return SurvivalTable(outcome.take(rows), time, described, transforms, design, rows, excluded)


def _transform(predictor: Predictor, design: pd.DataFrame, knots: int) -> Transform:
    if predictor.categories:
        raise DosevoxError(
            f"'{predictor.name}' holds categories, which have no logarithm or spline.",
            fix="Enter it as it is.",
        )
    return fit_transform(predictor.name, design[predictor.name].to_numpy(), knots)
