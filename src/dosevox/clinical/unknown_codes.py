"""Numbers that may stand for "unknown", such as a 9 among grades or an age of 999."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.values import category, is_missing

CUSTOMARY_CODES = (-9999, -999, -99, -9, -1, 9, 77, 88, 98, 99, 888, 998, 999, 9999, 99999)
_HIGHEST_GRADE = 5


def without_codes(values: Iterable[Any], missing: Iterable[Any]) -> list[Any]:
    """The cells, with None for those that are empty or hold one of the user's codes."""
    codes = {category(code) for code in missing}
    return [
        None if is_missing(cell) or (codes and category(cell) in codes) else cell for cell in values
    ]


def suspected_codes(numbers: Array) -> list[float]:
    """The values that stand so far from a column's scale that they may not belong to it."""
    known = numbers[~np.isnan(numbers)]
    distinct = np.unique(known)
    customary = np.isin(distinct, CUSTOMARY_CODES)
    suspects = np.zeros(distinct.size, bool)

    negative = distinct < 0
    others = distinct[~negative]
    is_stray = negative.sum() == 1 and (distinct % 1 == 0).all() and distinct[-1] <= _HIGHEST_GRADE
    # Alone with 1, a -1 is one of two groups.
    if (customary[negative].all() or is_stray) and (others.size >= 2 or 0 in others):
        suspects |= negative

    scale = distinct[~suspects]
    grades = scale[scale <= _HIGHEST_GRADE]
    if grades.size and (grades >= 0).all() and (scale % 1 == 0).all():
        # A count thins out slowly. Grades end by 5, and a gap follows.
        beyond = scale[scale > _HIGHEST_GRADE]
        for start in np.flatnonzero(np.diff(scale) >= 3) + 1:
            tail = scale[start:]
            is_code = (
                np.isin(tail, CUSTOMARY_CODES).all() and scale[start - 1] <= _HIGHEST_GRADE + 1
            )
            if is_code or (tail.size == beyond.size <= 3 and grades.size >= 2):
                suspects |= np.isin(distinct, tail)

    plain = distinct[~customary]
    if plain.size >= 4:
        reach = plain[-1] - plain[0]
        suspects |= customary & ((distinct > plain[-1] + reach) | (distinct < plain[0] - reach))
    return [float(value) for value in distinct[suspects]]
