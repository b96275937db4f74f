"""Tell a feature table that we wrote from any other table."""

import re
from pathlib import Path

from dosevox.io.outputs import FileOutput
from dosevox.io.tables.files import read_table
from dosevox.ntcp.models.dose_meaning import QUANTITY_COLUMN, split_measure
from dosevox.study.cohort.folders import CACHE_SUFFIX

_IMAGING = re.compile(r"(^|_)(ct|pet|dose)_|suv|mtv|tlg", re.IGNORECASE)


def _is_feature_table(path: Path) -> bool:
    """Our columns come last, so a table to which the user has added one is theirs."""
    first, *columns = map(str, read_table(path).columns)
    if QUANTITY_COLUMN in columns:
        measured = columns[columns.index(QUANTITY_COLUMN) + 1 :]
    else:  # Only images were measured.
        measured = columns[-1:] if path.with_suffix(CACHE_SUFFIX).is_dir() else []
    return first == "patient_id" and bool(measured) and all(map(_is_feature, measured))


def _is_feature(column: str) -> bool:
    return bool(_IMAGING.search(column) or split_measure(column))


FEATURE_TABLE = FileOutput("features", _is_feature_table)
