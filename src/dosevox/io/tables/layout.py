"""Where among titles, units and notes a table's header and rows stand."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from dosevox.core.errors import DosevoxError
from dosevox.core.values import UNKNOWN_WORDS, column_key, is_missing, quoted, yes_no

# Text from a CSV file; text or numbers from a workbook. An empty cell is "".
Row = list[Any]

SAMPLE_ROWS = 200
_NUMBER_LIKE = re.compile(r"[+−-]?[\d.,]*\d([eE][+-]?\d+)?")
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|mean|average|median):?", re.I)
_ID_HEADER = re.compile(
    r"(patient|pat|pt|subject|subj|case|study|participant|record|anon|p)"
    r"(id|identifier|no|nr|number|nummer|code)|id|idpatient|patient|subject|mrn|pseudonym"
)


@dataclass(frozen=True)
class Cells:
    """A table's header, and its rows, each as long as the header."""

    header: list[str]
    rows: list[Row]
    separator: str | None  # None for a workbook


def is_id_header(header: Any) -> bool:
    """Whether a column of this name holds patients' ids."""
    key = re.sub(r"[-.#]", "", column_key(header))
    return bool(_ID_HEADER.fullmatch(key) or re.search(r"(?i:[\s_.-]id)$|[a-z]ID$", str(header)))


def _filled(row: Row) -> set[int]:
    return {position for position, cell in enumerate(row) if cell != ""}


def _has_numbers(row: Row) -> bool:
    return any(_NUMBER_LIKE.fullmatch(str(cell)) for cell in row)


def _header_position(rows: list[Row]) -> int:
    """The first row that names the columns in use. Titles and group labels fill fewer."""
    filled = [_filled(row) for row in rows]
    wide = [cells for cells in filled if len(cells) > 1] or filled
    counts = Counter(position for cells in wide for position in cells)
    used = sorted(position for position, count in counts.items() if count > len(wide) / 2)
    # R and pandas leave the first column unnamed.
    needed = set(used[1:] or used)
    first = next((n for n, cells in enumerate(filled) if needed <= cells), 0)
    # A title with separators in it may be as wide as the header.
    while first + 2 < len(rows) and _heads_numbers(rows[first + 1], rows[first + 2 : first + 12]):
        first += 1
    for n, row in enumerate(rows[: first + 6]):
        # Outside the first full row, "patient" is more likely a value or a title.
        words = [c for c in row if n == first or column_key(c) not in ("patient", "subject")]
        names_ids = any(map(is_id_header, words)) and 2 * len(filled[n]) > len(used)
        if names_ids and (n == first or not _has_numbers(row)):
            return n
    # A header with a gap in it: the first full row is already data.
    has_gap = first and 2 * len(filled[first - 1]) > len(used) and not _has_numbers(rows[first - 1])
    return first - 1 if has_gap and _has_numbers(rows[first]) else first


def _heads_numbers(row: Row, below: list[Row]) -> bool:
    """Whether a row has a name above each column of numbers, as only a header does."""
    if row[0] == "" or _has_numbers(row):
        return False
    names = [
        cell for i, cell in enumerate(row) if all(_has_numbers(other[i : i + 1]) for other in below)
    ]
    are_values = any(
        is_missing(c) or c.casefold() in UNKNOWN_WORDS or yes_no(c) is not None for c in names
    )
    is_telling = len(set(names)) > 1 or any(is_id_header(name) for name in names)
    return is_telling and not are_values


def find_table(lines: list[Row], separator: str | None) -> Cells:
    numbered = [(n, row) for n, row in enumerate(lines, 1) if row.count("") < len(row)]
    if not numbered:
        raise DosevoxError("The table is empty.", fix="Give a header, and one row per patient.")
    start = _header_position([row for _, row in numbered[:SAMPLE_ROWS]])
    header = numbered[start][1]
    if all(is_missing(cell) or _has_numbers([cell]) for cell in header):
        raise DosevoxError("The table has no header.", fix="Name the columns in its first row.")
    body = [(n, row) for n, row in numbered[start + 1 :] if row != header]
    while body and _is_footer(body[-1][1], header):
        body.pop()
    if len(body) > 1 and _is_units(body[0][1], [row for _, row in body[1:SAMPLE_ROWS]]):
        body.pop(0)
    for n, row in body:
        _check_row(n, row, header, separator)
    width = max(len(row) for _, row in numbered[start:])
    header, *rows = (row + [""] * (width - len(row)) for row in [header, *(r for _, r in body)])
    kept = [i for i in range(width) if header[i] != "" or any(row[i] != "" for row in rows)]
    names = [" ".join(str(header[i]).split()) or f"column {i + 1}" for i in kept]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DosevoxError(
            f"More than one column is named {quoted(repeated)}.", fix="Give each its own name."
        )
    if len(kept) < width:
        rows = [[row[i] for i in kept] for row in rows]
    return Cells(names, rows, separator)


def _is_footer(row: Row, header: Row) -> bool:
    """Whether a last row is a total or a note rather than a patient."""
    first = str(row[min(_filled(row))])
    is_note = first[0] in "#*`" or len(first.split()) > 3
    is_alone = len(_filled(row)) == 1 < len(_filled(header))
    return (is_note and is_alone) or (
        bool(_TOTAL.fullmatch(first)) and any(map(is_id_header, header))
    )


def _is_units(row: Row, below: list[Row]) -> bool:
    """Whether the row under the header has no id, and only words above columns of numbers."""
    if row[0] != "" or _has_numbers(row):
        return False
    numeric = {i for other in below for i in _filled(other) if _has_numbers([other[i]])}
    words = {i for i in _filled(row) if not is_missing(row[i])}
    return 2 * len(words & numeric) > len(words)


def _check_row(line: int, row: Row, header: Row, separator: str | None) -> None:
    """Refuse a row of text whose cells may have slipped into other columns or rows."""
    if separator is None:
        return
    if any(row[len(header) :]):
        raise DosevoxError(
            f"Row {line} has {len(row)} cells, but the header has {len(header)}.",
            fix=f"Name every column, and put quotes around values that contain {separator!r}.",
        )
    for cell in row if "\n" in "".join(row) else ():
        if "\n" in cell and cell.splitlines()[-1].count(separator) >= max(len(header) - 1, 1):
            raise DosevoxError(
                f"A quotation mark in row {line} is not closed, and swallows the rows after it.",
                fix="Remove or close it.",
            )
