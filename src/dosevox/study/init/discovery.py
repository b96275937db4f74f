"""Finding the table, the patients and the likely outcome in a folder that nobody has described."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dosevox.clinical.outcome import read_outcome
from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key
from dosevox.io.tables.files import TABLE_SUFFIXES, guess_id_column, id_text, match_ids, read_table
from dosevox.io.tables.layout import is_id_header
from dosevox.ntcp.models.dose_meaning import QUANTITY_COLUMN
from dosevox.study.cohort.folders import patient_folders

# From the surest sign of an outcome to the weakest.
_OUTCOME_WORDS = (
    r"tox|outcome|complic|endpoint|itis|xerost|dysph|dyspn|fibros|necros|bleed|hypothyr|ctcae|rtog"
    r"|trismus|incontin|damage|injury|^rp\d?$|^rild$",
    r"event|grade",
    r"status|death|dead|recurr|relapse|progress|response|label|score",
)
_BASELINE_WORDS = (
    r"sex|gender|male|^age|smok|chemo|surg|stage|base|^pre|prior|side|cent(re|er)|fraction"
)
_TIME_WORDS = r"time|months|days|years|weeks|follow|^fu$|^os$|^pfs$|date"
_MOST_TABLES = 30


@dataclass(frozen=True, eq=False)
class Layout:
    """Where a cohort's parts are. The table's file, content and ids may be None."""

    patients: Path
    folders: dict[str, Path]
    table_file: Path | None = None
    table: pd.DataFrame | None = None
    id_column: str | None = None
    other_tables: tuple[Path, ...] = ()
    unreadable: tuple[str, ...] = ()


def find_layout(root: Path) -> Layout:
    """The table, column and folder whose ids match best."""
    homes = _possible_homes(root)
    tables, unreadable = _tables_near(root, homes)
    matches = [
        (count, is_id_header(column), _has_outcome(table), file, column, home)
        for file, table in tables.items()
        for column in table.columns
        for ids in [{id_text(cell) for cell in table[column]}]
        for home, folders in homes.items()
        # A column of ages may match a few numbered folders by chance.
        if (count := len(match_ids(ids, folders)))
        >= (1 if is_id_header(column) else len(table) / 2)
        and count
    ]
    # A table beside the folder counts only if none inside it fits.
    matches = [match for match in matches if match[3].is_relative_to(root)] or matches
    if matches:
        *_, file, column, home = max(matches, key=lambda match: (match[2], match[0], match[1]))
        others = tuple(dict.fromkeys(match[3] for match in matches if match[3] != file))
        return Layout(home, homes[home], file, tables[file], column, others)

    home = max(homes, key=lambda home: (home.name.casefold() == "patients", len(homes[home])))
    for file, table in tables.items():
        if file.parent != root.parent and (column := guess_id_column(table)):
            return Layout(home, homes[home], file, table, column)
    return Layout(home, homes[home], unreadable=tuple(unreadable))


def outcome_candidates(table: pd.DataFrame, id_column: str) -> list[str]:
    """The columns that could be the outcome, likeliest first."""
    ranks = {}
    for column in table.columns:
        distinct = table[column].nunique()
        is_numeric = pd.api.types.is_numeric_dtype(table[column])
        sign = _outcome_sign(column)
        if column == id_column or distinct < 2 or not (is_numeric or distinct <= 10 or sign):
            continue
        is_background = bool(re.search(f"{_BASELINE_WORDS}|{_TIME_WORDS}", column_key(column)))
        ranks[column] = (is_background, -sign, not _is_binary(table[column]), distinct > 6)
    return sorted(ranks, key=ranks.__getitem__)


def time_columns(table: pd.DataFrame) -> list[str]:
    return [
        column
        for column in table.select_dtypes("number")
        if re.search(_TIME_WORDS, column_key(column)) and not column_key(column).startswith("age")
    ]


def fractions_column(table: pd.DataFrame) -> str | None:
    pattern = (
        r"(n|no|nr|num|number|total)?(of)?(fractions|fx|fraction(count|number))|n(um)?fraction"
    )
    for column in table.select_dtypes("number"):
        counts = table[column].dropna()
        if re.fullmatch(pattern, column_key(column)) and ((counts % 1 == 0) & (counts >= 1)).all():
            return column
    return None


def side_column(table: pd.DataFrame) -> str | None:
    return next((c for c in table.columns if re.search(r"side$|laterality", column_key(c))), None)


def _outcome_sign(column: str) -> int:
    """How surely a header names an outcome; 0 if not at all."""
    signs = [bool(re.search(words, column_key(column))) for words in _OUTCOME_WORDS]
    return len(signs) - signs.index(True) if any(signs) else 0


def _has_outcome(table: pd.DataFrame) -> bool:
    return any(map(_outcome_sign, table.columns))


def _is_binary(cells: "pd.Series[float]") -> bool:
    with suppress(DosevoxError):
        return read_outcome(cells).traits.two_groups
    return False


def _possible_homes(root: Path) -> dict[Path, dict[str, Path]]:
    """The folder itself and those up to two levels down that hold folders, with those."""
    homes = {root: patient_folders(root)}
    level = [root]
    for _ in range(2):
        # Many folders side by side are the patients themselves.
        level = [path for home in level if len(homes[home]) <= 20 for path in homes[home].values()]
        for path in level:
            homes[path] = {}
            with suppress(DosevoxError):
                homes[path] = patient_folders(path)
    if not homes[root]:
        raise DosevoxError(
            "There are no patients' folders here.",
            file=root,
            fix="Give the folder that holds the table and one folder per patient, named by id.",
        )
    return {home: folders for home, folders in homes.items() if folders}


def _tables_near(
    root: Path, homes: dict[Path, dict[str, Path]]
) -> tuple[dict[Path, pd.DataFrame], list[str]]:
    """The tables in the folder, one level down or one level up, and why others are unreadable."""
    places = [root, *(homes[root].values() if len(homes[root]) <= 20 else ()), root.parent]
    files = [
        path
        for place in places
        for path in sorted(place.glob("*.*"))
        if path.suffix.lower() in (*TABLE_SUFFIXES, ".txt", ".xls", ".xlsm", ".ods")
        and not path.name.startswith(("~$", "."))
    ]
    tables: dict[Path, pd.DataFrame] = {}
    unreadable = []
    for file in files[:_MOST_TABLES]:
        try:
            table = read_table(file)
        except DosevoxError as error:
            unreadable += [str(error)] if file.parent == root else []
        else:
            # What dosevox features wrote repeats the cohort's table.
            tables |= {} if QUANTITY_COLUMN in table else {file: table}
    return tables, unreadable
