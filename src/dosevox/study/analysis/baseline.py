"""The analysed patients, described as in the first table of a paper."""

from functools import partial

import numpy as np
import pandas as pd

from dosevox.clinical.covariates import coding_of, group_codes
from dosevox.clinical.rows import missing_cells
from dosevox.clinical.terms import term_columns
from dosevox.core.arrays import Array
from dosevox.io.summary import WHOLE_REGION
from dosevox.ntcp.tables.table_one import variable_rows
from dosevox.study.analysis.folds import dose_column
from dosevox.study.cohort.outcomes import OutcomeRows

_MOST_LEVELS = 50  # More are strata such as matched pairs, which describe nobody.


def baseline(patients: OutcomeRows, whole_region_gy: Array) -> pd.DataFrame:
    """The columns that the study uses, and the dose, in all patients and in two groups by outcome.

    No other column is described, since it might hold names or dates of birth.
    """
    table, values, traits = patients.table, patients.values, patients.outcome.traits
    split = np.median(values) if patients.kind == "continuous" else values.min()
    upper = values > split if split < values.max() else values == split
    describe = partial(variable_rows, event=upper, tested=False)
    rows = describe("Patients", np.zeros(len(values)), levels=[""])
    rows[0] |= {"all": len(values), "no_event": int((~upper).sum()), "event": int(upper.sum())}
    if patients.kind == "ordinal":
        grades, places = np.unique(values, return_inverse=True)
        rows += describe(patients.column, places, levels=[f"{g:g}" for g in grades])
    elif not traits.has_events:
        rows += describe(patients.column, values)
    if patients.time is not None:
        rows += describe("Time to the event or to censoring", patients.time)

    groups = [name for name in (patients.centre_column, patients.strata_column) if name]
    entries = (*patients.covariate_columns, *patients.model_columns, *patients.interaction_columns)
    needed = [name for entry in entries for name in term_columns(entry, table.columns)]
    for name in dict.fromkeys(name for name in (*needed, *groups) if name in table):
        categorical = name in (*patients.categorical, *groups)
        numbers, levels = _coded(name, table[name], categorical=categorical)
        if len(levels) <= _MOST_LEVELS:
            rows += describe(name, numbers, levels=levels, tested=traits.two_groups)
    rows += describe(dose_column(WHOLE_REGION), whole_region_gy, tested=traits.two_groups)
    frame = pd.DataFrame(rows).rename(columns={"no_event": "lower", "event": "upper"})
    # With censoring, or an outcome that we cut in two, a test of the two groups would mislead.
    return frame if traits.two_groups else frame.drop(columns=["test", "p"])


def _coded(name: str, cells: pd.Series, *, categorical: bool) -> tuple[Array, list[str]]:
    """Numbers, or places among the levels. NaN where the cell is empty."""
    if not categorical and (coding := coding_of(name, cells)).levels is None:
        return coding.apply(cells)[:, 0], []
    known, places = ~missing_cells(cells), np.full(len(cells), np.nan)
    places[known], levels = group_codes(cells[known])
    return places, levels
