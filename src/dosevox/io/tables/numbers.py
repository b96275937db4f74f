"""Which columns of a table hold numbers, whatever their decimal and thousands marks."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import UNKNOWN_WORDS, is_missing

Mark = Literal[".", ","]

_SPACES = " \u00a0\u202f\u2009'’"
_OTHER_MARK: dict[Mark, Mark] = {".": ",", ",": "."}
_PATTERNS: dict[Mark, re.Pattern[str]] = {
    mark: re.compile(
        rf"[+−-]?(([0-9]+|[1-9][0-9]{{0,2}}([{other}{_SPACES}][0-9]{{3}})+)([{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)([eE][+-]?[0-9]+)?"
    )
    for mark, other in _OTHER_MARK.items()
}
_PLAIN = re.compile(r"[0-9.,eE+\n-]*")
_DECIMALS = re.compile(r"[.,](?![0-9]{3}(?![0-9]))")  # A thousands mark has three digits after it.
_TO_PLAIN = {
    ".": str.maketrans("−", "-", "," + _SPACES),
    ",": str.maketrans("−,", "-.", "." + _SPACES),
}


def numeric_columns(
    columns: Mapping[str, Sequence[Any]], *, separator: str | None, decimal: Mark | None
) -> dict[str, Array]:
    """Those of the columns that hold numbers, as numbers with NaN for missing."""
    numbers: dict[str, Array] = {}
    marks: dict[str, set[Mark]] = {}
    shown: set[Mark] = set()
    for name, cells in columns.items():
        if plain := _plain_numbers(cells, decimal):
            numbers[name] = plain[0]
            shown |= plain[1]
            continue
        texts = {cell for cell in cells if isinstance(cell, str)}
        gaps = {text for text in texts if text.casefold() in UNKNOWN_WORDS or is_missing(text)}
        if gaps & UNKNOWN_WORDS and all(cell in gaps for cell in cells):
            continue
        if (possible := _marks(texts - gaps, decimal)) is not None:
            marks[name] = possible
            shown |= possible if len(possible) == 1 else set()
    for name, possible in marks.items():
        mark = decimal or _choose_mark(name, columns[name], possible, shown, separator)
        numbers[name] = np.array([_value(cell, mark) for cell in columns[name]], dtype=np.float64)
    return {name: _whole_if_possible(values) for name, values in numbers.items()}


def _plain_numbers(cells: Sequence[Any], decimal: Mark | None) -> tuple[Array, set[Mark]] | None:
    """The usual column, converted in one go, and its mark. None if it needs a closer look."""
    try:
        text = "\n".join(cells)
        used = {mark for mark in _OTHER_MARK if mark in text}
        is_sure = not used or (len(used) == 1 and _DECIMALS.search(text))
        if not (is_sure and _PLAIN.fullmatch(text)) or (decimal and used - {decimal}):
            return None
        lines = text.replace(",", ".").split("\n")
        values = np.array([line or "nan" for line in lines], dtype=np.float64)
    except (TypeError, ValueError):
        return None
    return (values, used) if len(values) == len(cells) else None


def _whole_if_possible(values: Array) -> Array:
    is_whole = (abs(values) < 2**53).all() and (values % 1 == 0).all()
    return values.astype(np.int64) if is_whole else values


def _marks(texts: Iterable[str], decimal: Mark | None) -> set[Mark] | None:
    """The decimal marks with which all texts are numbers; empty if they differ; None for words."""
    patterns = {decimal: _PATTERNS[decimal]} if decimal else _PATTERNS
    possible = set(patterns)
    for text in texts:
        fitting = {mark for mark, pattern in patterns.items() if pattern.fullmatch(text)}
        if not fitting:
            return None
        possible &= fitting
    return possible


def _choose_mark(
    name: str, cells: Sequence[Any], possible: set[Mark], shown: set[Mark], separator: str | None
) -> Mark | None:
    """The column's decimal mark, or None if it was typed with both."""
    if len(possible) == 1:
        return next(iter(possible))
    texts = [cell for cell in cells if isinstance(cell, str) and not is_missing(cell)]
    # Such as 1,234: a thousand times more with one mark than with the other.
    doubtful = [text for text in texts if _is_doubtful(text)]
    if not doubtful:
        return "." if possible else None
    used = {mark for text in doubtful for mark in ".," if mark in text}
    if possible and len(shown) == 1 and (shown == used or len(used) == 1):
        return next(iter(shown))
    hundreds = any(re.fullmatch(r"\d{3}", text) for text in texts)
    if possible and used == {"."} and (separator == "," or not (hundreds or "," in shown)):
        return "."
    if possible and used == {","} and separator == ";" and not hundreds:
        return ","
    raise DosevoxError(
        f"In column '{name}', {doubtful[0]} may have a decimal mark or a thousands separator.",
        fix='Save the table without thousands separators, or set decimal = "." or "," (under '
        "[cohort] in study.toml, or as a keyword in Python).",
    )


def _is_doubtful(text: str) -> bool:
    return ("," in text or "." in text) and all(p.fullmatch(text) for p in _PATTERNS.values())


def _value(cell: Any, mark: Mark | None) -> float:
    if not isinstance(cell, str):
        return cell
    mark = mark or ("." if _PATTERNS["."].fullmatch(cell) else ",")
    try:
        return float(cell.translate(_TO_PLAIN[mark]))
    except ValueError:  # The column's check has shown it to be a gap.
        return np.nan
