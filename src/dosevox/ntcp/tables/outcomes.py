"""A table's outcome, read for modelling."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from dosevox.clinical.outcome import Outcome, read_outcome
from dosevox.core.errors import DosevoxError
from dosevox.core.values import label, quoted
from dosevox.io.tables.files import find_column, guess_id_column, patient_ids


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


def table_outcome(
    table: pd.DataFrame,
    column: str,
    coding: Mapping[str, Any],
    *,
    time: str | None = None,
    **kind: bool,
) -> Outcome:
    """The outcome of each row, NaN where unknown. A patient in two rows is refused."""
    if (id_column := guess_id_column(table)) is not None:
        patient_ids(table, id_column)
    if unknown := set(coding) - set(EventCoding.__annotations__):
        raise DosevoxError(f"{quoted(unknown)} is not an option.", fix="Check its spelling.")
    options: dict[str, Any] = {**coding, **kind}
    rival_column, column = options.pop("competing_column", None), find_column(table, column)
    if time is not None:
        options |= {"time": table[find_column(table, time)], "time_name": time}
    outcome = read_outcome(table[column], name=column, **options)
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


def endpoint_text(outcome: str, coding: Mapping[str, Any]) -> str:
    if (lowest := coding.get("event_from")) is not None:
        return f"{outcome} of {label(lowest)} or more"
    events = coding.get("events", ())
    return f"{outcome} is {' or '.join(map(label, events))}" if len(events) else outcome
