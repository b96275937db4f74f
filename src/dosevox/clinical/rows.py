"""Which rows of a table are analysed, and why the others are not."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from dosevox.clinical.covariates import group_codes
from dosevox.core.arrays import Array
from dosevox.core.values import is_missing

UNKNOWN_CENTRE = "unknown"


def missing_cells(values: Iterable[Any]) -> Array:
    return np.array([is_missing(cell) for cell in values], dtype=bool)


def complete_cases(
    ids: Iterable[str], gaps: Mapping[str, Array], *, lack: str = "no value of"
) -> tuple[Array, dict[str, str]]:
    """Who has every value, and the reason for each other patient. ``gaps`` is by column."""
    names, known = list(ids), ~np.any(list(gaps.values()), axis=0)
    return known, {
        names[row]: f"{lack} {', '.join(column for column in gaps if gaps[column][row])}"
        for row in np.flatnonzero(~known)
    }


def centre_labels(cells: Iterable[Any]) -> Array:
    """Each patient's centre, in one spelling. Empty cells form a centre of their own."""
    codes, labels = group_codes(cells)
    return np.array([*labels, UNKNOWN_CENTRE])[codes]
