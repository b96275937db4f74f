"""The cells of a CSV file or workbook."""

import csv
import datetime
import io
import re
import warnings
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import chardet

from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key, quoted
from dosevox.io.tables.layout import SAMPLE_ROWS, Cells, Row, find_table, is_id_header

MAX_BYTES = 500 * 2**20
MAX_CELLS = 50_000_000
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")
_SEPARATORS = "\t;,|"
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_SAVE_AGAIN = "Save the table as CSV or XLSX, without a password."


def read_cells(path: Path, sheet: str | None) -> Cells:
    if not path.is_file():
        raise DosevoxError("There is no such file.", fix="Give the path of a CSV or XLSX table.")
    if path.stat().st_size > MAX_BYTES:
        raise DosevoxError(
            f"The table is larger than {MAX_BYTES >> 20} MB.", fix="Remove unused columns."
        )
    content = path.read_bytes()
    if content.startswith(b"PK\x03\x04"):
        return _choose_sheet(_workbook_sheets(content), sheet)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise DosevoxError("This is an old or password-protected Excel file.", fix=_SAVE_AGAIN)
    text = decode(content, path)
    try:
        separator = max(_SEPARATORS, key=lambda candidate: _regularity(text, candidate))
        rows = [list(map(str.strip, row)) for row in _csv_rows(text, separator)]
    except csv.Error as error:
        raise DosevoxError(f"This is not a CSV table: {error}.", fix=_SAVE_AGAIN) from error
    return find_table(rows, separator)


def decode(content: bytes, file: Path) -> str:
    """Text as editors and spreadsheets save it."""
    found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=MAX_BYTES)
    try:
        return content.decode(str(found["encoding"]))
    except (LookupError, UnicodeError) as error:
        raise DosevoxError(
            "This file does not hold text.", file=file, fix="Save it as UTF-8."
        ) from error


def _csv_rows(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _regularity(text: str, separator: str) -> int:
    """How many of the first rows this separator cuts into the same number of cells."""
    try:
        widths = Counter(len(row) for row in islice(_csv_rows(text, separator), SAMPLE_ROWS))
    except csv.Error:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0)


def _workbook_sheets(content: bytes) -> dict[str, list[Row]]:
    import openpyxl

    sheets: dict[str, list[Row]] = {}
    cells = 0
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles, which play no part here.
            workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            for sheet in sorted(workbook.worksheets, key=lambda s: s.sheet_state != "visible"):
                sheet.reset_dimensions()  # Some programs state them wrongly.
                rows = sheets[sheet.title] = []
                for row in sheet.iter_rows():
                    rows.append([_cell_value(cell) for cell in row])
                    if (cells := cells + len(row)) > MAX_CELLS:
                        raise ValueError(f"it has more than {MAX_CELLS:,} cells")
                # A sheet that is read row by row does not tell its merged cells.
                with sheet._get_source() as source:
                    _fill_merged(rows, _MERGED.findall(source.read()))
    except Exception as error:  # A damaged workbook fails in many ways inside openpyxl.
        raise DosevoxError(f"Cannot read this workbook: {error}.", fix=_SAVE_AGAIN) from error
    return sheets


def _fill_merged(rows: list[Row], ranges: list[bytes]) -> None:
    """Give each covered row the value. Only a number spreads sideways: words there are a title."""
    from openpyxl.utils import range_boundaries

    headers = {n for n, row in enumerate(rows[:30], 1) if any(map(is_id_header, row))}
    for left, top, right, bottom in (range_boundaries(text.decode()) for text in ranges):
        if top > len(rows) or left > len(rows[top - 1]):
            continue
        value, covered = rows[top - 1][left - 1], rows[top - 1 : bottom]
        if top in headers:  # Of a header in two rows, the lower one names the columns.
            rows[top - 1][left - 1], covered = "", covered[-1:]
        last = left if isinstance(value, str) else min(right, max(map(len, covered)))
        for row in covered:
            row += [""] * (last - len(row))
            row[left - 1 : last] = [value] * (last - left + 1)


def _cell_value(cell: Any) -> Any:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        # A 7 that is shown as 007 is an id.
        padded = re.fullmatch("00+", cell.number_format or "") and value == int(value)
        return str(int(value)).zfill(len(cell.number_format)) if padded else value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value).strip()


def _choose_sheet(sheets: dict[str, list[Row]], wanted: str | None) -> Cells:
    if wanted is not None:
        for name, rows in sheets.items():
            if column_key(name) == column_key(wanted):
                return find_table(rows, None)
        raise DosevoxError(f"There is no sheet '{wanted}'.", fix=f"Use one of {quoted(sheets)}.")
    with_ids = {
        name: header
        for name, rows in sheets.items()
        if (header := next((row for row in rows[:30] if any(map(is_id_header, row))), None))
    }
    filled = [name for name, rows in sheets.items() if any(map(_keys, rows))]
    first = next(iter(with_ids or filled or sheets), "")
    alike = [name for name in with_ids if _keys(with_ids[name]) == _keys(with_ids[first])]
    if len(alike) > 1:
        raise DosevoxError(
            f"Sheets {quoted(alike)} have the same columns.",
            fix=f'Join them into one, or choose with sheet = "{first}" (under [cohort] in '
            "study.toml, or as a keyword in Python).",
        )
    return find_table(sheets.get(first, []), None)


def _keys(row: Row) -> set[str]:
    return {column_key(cell) for cell in row} - {""}
