"""Values that are off by a unit: a few rows far apart from an otherwise compact column."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import Problem
from dosevox.core.values import label, quoted

_FEWEST_OTHERS = 6
# The chance that a tail as heavy as the other rows' own leaves such a gap.
_CHANCE, _CHANCE_OF_WIDE_GAP = 2e-4, 3e-3
_LEAST_GAP, _LEAST_FACTOR = 3.5, 7
# Asked of counts, and of columns that are often zero or negative: these have no scale of their own.
_WIDE_GAP = 25
_SMALL_COUNT = 10
_MOST_GY = 250
_SMALLER_UNITS = (100, 1000)
_DOSE = re.compile(
    r"(?<![a-z])(d_?(mean|max|min|median|[\d.]+(cc|%)?)|g?eud|dose|eqd2|bed|mld|mhd|gy)(?![a-z])"
)
_NOT_GY = re.compile(r"(?<![a-z])(v_?\d|cgy|mgy|mg|mbq|volume)")
# What no patient reaches, in columns that are too skewed for a gap alone to tell.
_CEILINGS = {
    re.compile(r"(?<![a-z])v_?\d(?!.*cc).*(%|percent|pct)"): 101,
    re.compile(r"pack.?y"): 400,
    re.compile(r"([gcpi]tv|tumou?r).*(?<![a-z])(cc|cm3|ml)(?![a-z])"): 8000,
}
# Software measured these, and one tumour with bone or air in it does lie far from all others.
_RADIOMIC = re.compile(
    r"(?<![a-z])(original|wavelet|firstorder|gl(cm|rlm|szm|dm|dzm)|ngl?t?dm|stat|ivh|ih|cm|rlm|szm"
    r"|dzm|ngt|ngl)_[a-z]"
)


def stray_problems(
    name: str, numbers: Array, rows: Sequence[str], real_values: Collection[float], setting: str
) -> list[Problem]:
    """Name the rows that are off by a unit. ``setting`` shows how to let ``{}`` through."""
    far = stray_rows(name, numbers)
    stray = np.flatnonzero(far & ~np.isin(numbers, list(real_values)))
    if not stray.size:
        return []
    others, values = numbers[~far], ", ".join(map(label, np.unique(numbers[stray])))
    listed = quoted(f"{rows[row]}: {label(numbers[row])}" for row in stray.tolist())
    cause = (
        f"Column '{name}' runs from {np.nanmin(others):g} to {np.nanmax(others):g}, apart from "
        f"{listed}. That looks like another unit, such as cGy for Gy, or a code for unknown."
    )
    fix = f"Correct the table or, if that is true, set {setting.replace('{}', f'[{values}]')}."
    return [Problem(cause, fix)]


def stray_rows(name: str, numbers: Array) -> Array:
    """Which values lie beyond a gap that the column's own spread cannot explain."""
    name, known = name.casefold(), numbers[np.isfinite(numbers)]
    sizes = np.sort(np.abs(known[known != 0]))
    if sizes.size <= _FEWEST_OTHERS or _RADIOMIC.search(name):
        return np.zeros(numbers.size, bool)
    is_count = (sizes % 1 == 0).all() and np.median(sizes) <= _SMALL_COUNT
    is_unscaled = is_count or (known <= 0).mean() > 0.25
    high = _beyond_gap(sizes, _WIDE_GAP if is_unscaled else _LEAST_GAP)
    if _DOSE.search(name) and not _NOT_GY.search(name):
        # However skewed, a dose in Gy has a ceiling, and any value below it can be true.
        first = np.searchsorted(sizes, _MOST_GY)
        if first == sizes.size:
            high = np.inf
        elif first > sizes.size / 2 and sizes[first] > _LEAST_GAP * sizes[first - 1]:
            high = sizes[first]
    for ceiling in (value for words, value in _CEILINGS.items() if words.search(name)):
        first = np.searchsorted(sizes, ceiling)
        if sizes.size / 2 < first < sizes.size and sizes[first] > _LEAST_GAP * sizes[first - 1]:
            high = min(high, sizes[first])
    low = 0.0
    if (known > 0).all() and not is_count:
        low = _in_larger_unit(sizes[sizes < high])
    return (np.abs(numbers) >= high) | ((numbers > 0) & (numbers <= low * (1 + 1e-9)))


def _in_larger_unit(sizes: Array) -> float:
    """The highest of some small values that a usual factor would put among the others, or 0."""
    low = 1 / _beyond_gap(1 / sizes[::-1], 2 * _LEAST_GAP)
    is_small = sizes <= low * (1 + 1e-9)
    small, others = sizes[is_small], sizes[~is_small]
    fits = (
        ((small * factor > others[0] / 2) & (small * factor < others[-1] * 2)).all()
        for factor in _SMALLER_UNITS
    )
    # A column that thins out towards 0 may truly hold a value near it.
    return low if any(fits) and 3 * others[0] > np.median(others) else 0.0


def _beyond_gap(sizes: Array, least_gap: float) -> float:
    """The first of these rising sizes that lies too far above the bulk, or infinity.

    In a Pareto tail, the heaviest that is usual, the k-th gap from the top between logarithms is
    exponential with mean scale / k. The scale is Hill's estimate from the values below the gap.
    """
    logs = np.log(sizes)
    for others in (np.flatnonzero(np.diff(logs) >= np.log(least_gap)) + 1).tolist():
        if others < max(_FEWEST_OTHERS, sizes.size / 2):
            continue
        beyond, tail = sizes.size - others, min(max(others // 4, 8), others - 1)
        spread = np.sum(logs[others - tail : others] - logs[others - tail - 1])
        spread += beyond * (logs[others - 1] - logs[others - tail - 1]) * (beyond > 1)
        gap = logs[others] - logs[others - 1]
        chance = (1 + beyond * gap / max(spread, 1e-9)) ** -float(tail)
        allowed = _CHANCE_OF_WIDE_GAP if gap > np.log(_WIDE_GAP) else _CHANCE
        if chance < allowed and sizes[others] >= _LEAST_FACTOR * sizes[others // 2]:
            return float(sizes[others])
    return np.inf
