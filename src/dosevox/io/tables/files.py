"""Tables as users save them, and tables that are safe to open in a spreadsheet."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.core.gathering import gathering
from dosevox.core.values import column_key, composed, is_missing, nearest, quoted
from dosevox.io.files import atomic_path
from dosevox.io.tables.cells import read_cells
from dosevox.io.tables.layout import is_id_header
from dosevox.io.tables.numbers import Mark, numeric_columns

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")

# A spreadsheet runs text that starts like this. An apostrophe before it keeps it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_LEADING_ZERO = re.compile(r"\n0[0-9]+\n")
_XLSX_LIMITS = (1_048_575, 16_384)


def read_table(
    path: str | PathLike[str],
    *,
    sheet: str | None = None,
    decimal: Mark | None = None,
    text_columns: Collection[str] = (),
) -> pd.DataFrame:
    """Read a CSV or XLSX table, as a spreadsheet of any locale saves it.

    Titles above the header and empty rows are skipped. Numeric columns become numbers, ids stay
    text, and empty or NA cells become NaN.

    Parameters
    ----------
    path
        The file.
    sheet
        The sheet of a workbook. By default, the first with a column of ids.
    decimal
        "." or ",". Needed only where the table leaves open what 1,234 means.
    text_columns
        Columns to read as ids, beside those whose header or leading zeros show them to be.

    Returns
    -------
    pandas.DataFrame
        With the file's own headers.

    Examples
    --------
    >>> dv.read_table("demo/outcomes.csv")
    """
    if decimal not in (None, ".", ","):
        raise DosevoxError(f"decimal is {decimal!r}.", fix='Give "." or ",".')
    try:
        cells = read_cells(Path(path), sheet)
        columns = {
            _unescape(name): column for name, *column in zip(cells.header, *cells.rows, strict=True)
        }
        named = {column_key(name) for name in text_columns}
        ids = {
            name
            for position, (name, column) in enumerate(columns.items())
            if column_key(name) in named or _holds_ids(name, column, is_first=position == 0)
        }
        others = {name: column for name, column in columns.items() if name not in ids}
        numbers = numeric_columns(others, separator=cells.separator, decimal=decimal)
    except OSError as error:
        raise DosevoxError(
            f"Cannot read the table: {error.strerror}.",
            file=path,
            fix="Close it in other programs, and check its permissions.",
        ) from error
    except DosevoxError as error:
        raise DosevoxError.listing(replace(p, file=str(path)) for p in error.problems) from error
    return pd.DataFrame(
        {
            name: numbers[name] if name in numbers else _texts(column, are_ids=name in ids)
            for name, column in columns.items()
        }
    )


def as_table(table: pd.DataFrame | str | PathLike[str]) -> pd.DataFrame:
    """A DataFrame as it is, or the table at a path."""
    return read_table(table) if isinstance(table, str | PathLike) else pd.DataFrame(table)


def write_table(table: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Write a table without its index, as CSV, TSV or XLSX. No text in it can act as a formula.

    Parameters
    ----------
    table
        The rows to write.
    path
        The file, whose suffix gives the format.

    Examples
    --------
    >>> dv.write_table(result.tables["clusters"], "clusters.xlsx")
    """
    suffix = table_suffix(path)
    with atomic_path(path) as scratch:
        if suffix == ".xlsx":
            _write_workbook(table, scratch)
            return
        safe = table.rename(columns=_escape)
        for name in safe.select_dtypes(exclude=["number", "bool"]):
            safe[name] = safe[name].map(_escape)
        safe.to_csv(scratch, index=False, sep="\t" if suffix == ".tsv" else ",")


def table_suffix(path: str | PathLike[str]) -> str:
    """The format that a file's name asks for. Call it before long work, to refuse early."""
    suffix = Path(path).suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise DosevoxError(
            "Tables cannot be written in this format.",
            file=path,
            fix=f"End the name with one of {quoted(TABLE_SUFFIXES)}.",
        )
    return suffix


def read_written_table(
    path: str | PathLike[str], *, text_columns: Collection[str] = ()
) -> pd.DataFrame:
    """Read back a CSV file that ``write_table`` wrote."""
    read = partial(pd.read_csv, path, keep_default_na=False, na_values=[""], skip_blank_lines=False)
    try:
        table = read(dtype=dict.fromkeys(text_columns, str))
        # Older releases of pandas get a number's last digit wrong, and Python never does.
        decimals = table.select_dtypes("float").columns
        table[decimals] = read(dtype=object)[decimals].astype(float)
    except pd.errors.EmptyDataError:
        return pd.DataFrame()
    except (OSError, ValueError) as error:
        raise DosevoxError(
            "This table is missing or damaged.", file=path, fix="Run again to write it anew."
        ) from error
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_unescape)
    return table.rename(columns=_unescape)


def has_column(table: pd.DataFrame, name: str) -> bool:
    return bool(_matching_columns(table, name))


def find_column(table: pd.DataFrame, name: str) -> str:
    """The table's own spelling of a column's name, forgiving case, spaces and underscores."""
    found = _matching_columns(table, name)
    if len(found) == 1:
        return found[0]
    if found:
        raise DosevoxError(
            f"More than one column could be '{name}': {quoted(found)}.",
            fix="Spell it exactly, or rename one of them.",
        )
    near = nearest(name, map(str, table.columns))
    raise DosevoxError(
        f"The table has no column '{name}'.",
        fix=f"Did you mean '{near}'?" if near else f"Use one of {quoted(table.columns, most=30)}.",
    )


def find_columns(table: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """``find_column`` for each name, with all that are wrong listed in one error."""
    found = []
    problems: list[Problem] = []
    for name in names:
        with gathering(problems):
            found.append(find_column(table, name))
    raise_problems(problems)
    return found


def guess_id_column(table: pd.DataFrame) -> str | None:
    """The first column whose header says that it holds ids, preferring one without repeats."""
    named = [name for name in table.columns if is_id_header(name)]
    return min(named, key=lambda name: not table[name].is_unique, default=None)


def id_text(cell: Any) -> str:
    """An id as text: 007 stays 007, and a spreadsheet's 7.0 is 7. Empty if there is none."""
    return "" if pd.isna(cell) else re.sub(r"^([0-9]+)[.,]0+$", r"\1", str(cell).strip())


def id_problems(table: pd.DataFrame, column: str, *, file: str = "") -> list[Problem]:
    """A problem for each row without an id, and for each id in more than one row."""
    ids = [id_text(cell) for cell in table[column]]
    problems = [
        Problem(
            f"Row {row + 1} below the header has no {column}, but holds "
            f"{quoted(table.iloc[row].dropna(), most=4)}.",
            "Fill in the id, or delete the row.",
            file=file,
        )
        for row, patient in enumerate(ids)
        if not patient
    ]
    counts = Counter(_id_key(patient) for patient in ids if patient)
    return problems + [
        Problem(f"The id is repeated in {rows} rows.", "Keep one row per patient.", patient, file)
        for patient in dict.fromkeys(ids)
        if (rows := counts[_id_key(patient)]) > 1
    ]


def patient_ids(table: pd.DataFrame, column: str, *, file: str = "") -> list[str]:
    """The id of each row. Blank and repeated ids are refused."""
    column = find_column(table, column)
    raise_problems(id_problems(table, column, file=file))
    return [id_text(cell) for cell in table[column]]


def match_ids(ids: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """For each id that has one, the name that spells it, in another case if need be."""
    exact = set(names)
    alike: dict[str, list[str]] = {}
    for name in exact:
        alike.setdefault(_id_key(name), []).append(name)
    found = {i: [i] if i in exact else alike.get(_id_key(i), []) for i in ids}
    return {patient: matches[0] for patient, matches in found.items() if len(matches) == 1}


def _id_key(cell: str) -> str:
    return composed(id_text(cell)).casefold()


def _matching_columns(table: pd.DataFrame, name: str) -> list[str]:
    if name in table.columns:
        return [name]
    return [column for column in table.columns if column_key(column) == column_key(name)]


def _holds_ids(name: str, cells: list[Any], *, is_first: bool) -> bool:
    if is_id_header(name):
        return True
    if not _LEADING_ZERO.search("\n".join(["", *map(str, cells), ""])):
        return False
    # Zero-padded values that repeat, such as grade 02, are numbers.
    return is_first or len(set(cells)) == len(cells)


def _texts(cells: list[Any], *, are_ids: bool) -> list[Any]:
    if are_ids:
        return [_unescape(id_text(cell)) or np.nan for cell in cells]
    return [np.nan if is_missing(cell) else _unescape(composed(str(cell))) for cell in cells]


def _escape(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unescape(cell: Any) -> Any:
    return cell[1:] if isinstance(cell, str) and cell[:1] == "'" and _FORMULA.match(cell) else cell


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if any(size > limit for size, limit in zip(table.shape, _XLSX_LIMITS, strict=True)):
        raise DosevoxError(
            f"A workbook cannot hold {table.shape[0]} rows of {table.shape[1]} columns.",
            fix="Write CSV instead.",
        )
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("table")

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return (
                None
                if pd.isna(value)
                else cell(str(value))
                if value in (np.inf, -np.inf)
                else value
            )
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
        text.data_type = "s"  # Or openpyxl stores text that starts with = as a formula.
        return text

    with path.open("wb") as stream:
        for row in [table.columns, *table.itertuples(index=False, name=None)]:
            sheet.append([cell(value) for value in row])
        workbook.save(stream)
