"""A table read for modelling: who is analysed, with what outcome and which coded predictors."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from dosevox.clinical.covariates import group_codes
from dosevox.clinical.outcome import read_outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import label, quoted
from dosevox.io.tables.files import as_table, find_column, guess_id_column, patient_ids
from dosevox.ntcp.models.model import Table
from dosevox.ntcp.models.predictors import Predictor, describe_predictors, design_matrix, row_names
from dosevox.ntcp.pipeline import Training


class OutcomeCoding(TypedDict, total=False):
    """What the outcome's values mean, where they are not 0/1 or yes/no: see ``read_outcome``."""

    event_from: float | None
    events: Sequence[Any]
    non_events: Sequence[Any]
    missing: Sequence[Any]
    real_values: Sequence[float]


@dataclass(frozen=True, eq=False)
class CohortTable:
    """The analysed rows. ``rows`` gives their places in the table that had ``listed`` rows."""

    outcome: str
    endpoint: str
    y: Array
    predictors: tuple[Predictor, ...]
    design: pd.DataFrame
    rows: Array
    listed: int
    excluded: dict[str, str]
    centre_column: str | None
    centres: Array | None

    @property
    def owners(self) -> Array:
        """For each term, the place of its predictor."""
        sizes = [len(predictor.terms) for predictor in self.predictors]
        return np.repeat(np.arange(len(sizes)), sizes)

    def training(self) -> Training:
        coded = np.array([bool(p.categories) for p in self.predictors], dtype=bool)[self.owners]
        factors = np.where(coded, self.owners, -1)
        whole = Training.of(self.design, self.y, list(self.design), self.centres, factors)
        return replace(whole, patients=self.rows)

    def model_fields(self, *, binary: bool = True) -> dict[str, Any]:
        """What a model records of its cohort."""
        return {
            "outcome": self.outcome,
            "endpoint": self.endpoint,
            "source": f"Fitted with dosevox on {self.y.size} patients.",
            "patients": self.y.size,
            "events": int(self.y.sum()) if binary else None,
            "excluded": self.excluded,
        }


def warn_of_exclusions(excluded: Mapping[str, str]) -> None:
    if excluded:
        listed = quoted(f"{patient}: {reason}" for patient, reason in excluded.items())
        warnings.warn(f"{len(excluded)} patients were left out: {listed}.", stacklevel=3)


def outcome_values(
    table: pd.DataFrame, outcome: str, coding: OutcomeCoding, *, binary: bool = True
) -> Array:
    """The outcome of each row, NaN where unknown. A patient in two rows is refused."""
    if (column := guess_id_column(table)) is not None:
        patient_ids(table, column)
    if unknown := set(coding) - set(OutcomeCoding.__annotations__):
        raise DosevoxError(f"{quoted(unknown)} is not an option.", fix="Check its spelling.")
    values = table[find_column(table, outcome)]
    read = read_outcome(values, name=outcome, continuous=not binary, **coding)
    if binary and read.kind != "binary":
        raise DosevoxError(
            f"Outcome '{outcome}' holds many different numbers, and an NTCP model needs an event.",
            fix="Set event_from to the lowest value that is an event, or use dv.fit_linear.",
        )
    return read.values


def read_cohort(
    table: Table,
    outcome: str,
    names: Sequence[str],
    *,
    complete: bool,
    coding: OutcomeCoding,
    binary: bool = True,
    categorical: Collection[str] = (),
    units: Mapping[str, str] | None = None,
    centre: str | None = None,
    endpoint: str = "",
) -> CohortTable:
    """Leave out and list those without an outcome and, if ``complete``, without a predictor."""
    table = as_table(table)
    y, outcome = outcome_values(table, outcome, coding, binary=binary), find_column(table, outcome)
    predictors = describe_predictors(table, names, categorical, units)
    if any(predictor.name == outcome for predictor in predictors):
        raise DosevoxError(f"The outcome '{outcome}' is among the predictors.", fix="Remove it.")
    design = design_matrix(table, predictors, extrapolate=True)
    gaps = {outcome: np.isnan(y)}
    if complete:
        gaps |= {p.name: design[p.terms].isna().any(axis=1).to_numpy() for p in predictors}
    left_out, ids = np.any(list(gaps.values()), axis=0), row_names(table)
    excluded = {
        ids[row]: f"no value of {', '.join(name for name in gaps if gaps[name][row])}"
        for row in np.flatnonzero(left_out)
    }
    rows = np.flatnonzero(~left_out)
    if np.unique(y[rows]).size < 2:
        raise DosevoxError(
            f"Only {rows.size} patients have all values, and their outcomes don't differ.",
            fix=f"Fill in or leave out {quoted(name for name in gaps if gaps[name].any())}.",
        )
    if excluded:
        predictors = describe_predictors(table.iloc[rows], names, categorical, units)
        design = design_matrix(table.iloc[rows], predictors, extrapolate=True)
    centres = None
    if centre is not None:
        centre = find_column(table, centre)
        centres = centre_labels(table[centre].iloc[rows], np.array(ids)[rows])
    endpoint = endpoint or endpoint_text(outcome, coding)
    return CohortTable(
        outcome, endpoint, y[rows], predictors, design, rows, len(table), excluded, centre, centres
    )


def centre_labels(values: pd.Series, ids: Array) -> Array:
    codes, labels = group_codes(values)
    if (codes < 0).any():
        raise DosevoxError(
            f"Column '{values.name}' gives no centre for {quoted(ids[codes < 0])}.",
            fix="Fill in each patient's centre.",
        )
    return np.array(labels)[codes]


def endpoint_text(outcome: str, coding: OutcomeCoding) -> str:
    if (lowest := coding.get("event_from")) is not None:
        return f"{outcome} of {label(lowest)} or more"
    events = coding.get("events", ())
    return f"{outcome} is {' or '.join(map(label, events))}" if len(events) else outcome
