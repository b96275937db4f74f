"""The table of a test on files: who is analysed, and with which design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dosevox.clinical.outcome import read_outcome
from dosevox.core.values import column_key, is_missing
from dosevox.inference.design import Design, build_design
from dosevox.io.tables.files import find_columns


@dataclass(frozen=True)
class Patients:
    analysed: list[str]
    excluded: dict[str, str]
    design: Design


def read_patients(
    table: pd.DataFrame,
    ids: Sequence[str],
    *,
    outcome: str,
    time: str | None,
    strata: str | None,
    covariates: Sequence[str],
    categorical: Sequence[str],
    coding: Mapping[str, Any],
) -> Patients:
    """Leave out and list whoever lacks a value, and build the others' design."""
    asked = [outcome, *filter(None, [time, strata]), *covariates, *categorical]
    columns = dict(zip(asked, find_columns(table, asked), strict=True))
    cells = {name: table[column] for name, column in columns.items()}
    times = cells[time] if time else None
    response = read_outcome(
        cells[outcome], name=outcome, time=times, time_name=time or "time", **coding
    )
    lacking = {name: values.map(is_missing).to_numpy(bool) for name, values in cells.items()}
    lacking[outcome] = np.isnan(response.values)
    kept = ~np.any(list(lacking.values()), axis=0)
    excluded = {
        ids[row]: f"no value of {', '.join(name for name in lacking if lacking[name][row])}"
        for row in np.flatnonzero(~kept).tolist()
    }
    response = response.take(kept)
    response.require_variation()
    forced = {column_key(name) for name in categorical}
    terms = {columns[name]: cells[name][kept] for name in (*covariates, *categorical)}
    design = build_design(
        response.values,
        time=response.time,
        covariates={
            name: values.astype("category") if column_key(name) in forced else values
            for name, values in terms.items()
        },
        strata=cells[strata][kept] if strata else None,
        continuous=response.kind == "continuous",
    )
    return Patients([patient for patient in ids if patient not in excluded], excluded, design)
