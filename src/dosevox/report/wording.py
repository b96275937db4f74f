"""Numbers and lists as a reader expects them in a sentence or a table."""

import math
from collections.abc import Iterable

MISSING = "–"


def number(value: float | None, digits: int = 3) -> str:
    """Round to significant digits, but never within the whole part."""
    if value is None or math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if value == 0:
        return "0"
    rounded = float(f"{value:.{digits}g}")
    magnitude = math.floor(math.log10(abs(rounded)))
    if not -5 < magnitude < 9:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(digits - 1 - magnitude, 0)}f}"


def fixed(value: float | None, decimals: int = 2) -> str:
    """Round to a number of decimals."""
    return MISSING if value is None or math.isnan(value) else f"{value:z.{decimals}f}"


def millimetres(position: float) -> str:
    """A whole number. Halves round alike, whether they come from a table or an image's header."""
    return fixed(round(position, 2), 0)


def p_value(p: float | None) -> str:
    """Two significant digits, and more where rounding would cross the usual level of 0.05."""
    if p is None or math.isnan(p):
        return MISSING
    if p < 1e-4:
        return "< 0.0001"
    return number(p, 4) if p != 0.05 and abs(p - 0.05) <= 5e-4 else number(p, 2)


def p_equals(p: float | None) -> str:
    """A p-value with its symbol, for use in a sentence."""
    text = p_value(p)
    return f"p {text}" if text.startswith("<") else f"p = {text}"


def percent(share: float | None) -> str:
    """A share from 0 to 1. Only exactly none and all are shown as 0% and 100%."""
    if share is None or math.isnan(share):
        return MISSING
    if 0 < share < 0.01:
        return "< 1%"
    return "> 99%" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


def interval(
    estimate: float | None, lower: float | None, upper: float | None, decimals: int = 2
) -> str:
    """An estimate with its limits, where they are known."""
    middle, low, high = (fixed(value, decimals) for value in (estimate, lower, upper))
    return middle if MISSING in (middle, low, high) else f"{middle} ({low} to {high})"


def count(amount: int, noun: str) -> str:
    """An amount with its noun, in the plural where needed."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def join_words(words: Iterable[str]) -> str:
    """Join as in "a, b and c"."""
    parts = list(words)
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
