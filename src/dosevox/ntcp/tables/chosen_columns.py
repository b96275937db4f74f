"""Columns that the outcome chose: the doses in the regions that a study found."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key, quoted
from dosevox.io.tables.files import find_column, has_column

_REGION = r"(maxt|tfce|clusterextent|clustermass|fdr|uncorrected|sources)"
# The names in a study's region_doses table, also as a join or a spreadsheet extends them.
_IN_RESULTS = re.compile(rf"{_REGION}([xy]|\.?\d|gy|\(gy\))?")
_ANYWHERE = re.compile(
    rf"(mean|dose|meandose|dmean)?{_REGION}(region)?(mean|dose|meandose|dmean)?(gy|\(gy\)|[xy]|\.?\d)?"
)


def chosen_columns(table: pd.DataFrame, names: Iterable[str], *, measured: bool) -> list[str]:
    """Which of these columns are a region's dose, by name or as a copy of one in the table.

    ``measured`` also counts the names that a model's regions have on new patients.
    """
    pattern = _ANYWHERE if measured else _IN_RESULTS
    named = (table[column] for column in table if pattern.fullmatch(column_key(column)))
    doses = [c.to_numpy(float) for c in named if c.dtype.kind == "f" and (c.dropna() % 1).any()]
    if not doses:
        return []
    own = {name: table[find_column(table, name)] for name in names if has_column(table, name)}
    return [
        name
        for name, values in own.items()
        if values.dtype.kind == "f"
        and any(np.allclose(values.to_numpy(float), dose, 0, 0.051, True) for dose in doses)
    ]


def refuse_validation(chosen: Iterable[str]) -> None:
    if names := quoted(chosen):
        raise DosevoxError(
            f"{names} is the dose in a region that a study chose by these patients' outcomes. No "
            "resampling of this table repeats that choice, so it would flatter even noise.",
            fix="Quote the study's own validated figure, and add other predictors under [model] in "
            "study.toml. For coefficients alone, use dv.fit_logistic. If the region was found in "
            "other patients, give the column a name of your own.",
        )
