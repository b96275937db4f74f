"""Lists of columns as users write them: names, and patterns such as ``V*`` or ``D?cc``."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

import pandas as pd

from dosevox.clinical.terms import term_columns
from dosevox.core.errors import DosevoxError
from dosevox.io.tables.files import find_column, guess_id_column, has_column


def column_entries(table: pd.DataFrame, given: Iterable[str] | str | None) -> list[str]:
    """Split at commas, but not within spline(x, 4) or a column's own name."""
    texts = [given] if isinstance(given, str) else map(str, () if given is None else given)
    lists = [[t] if has_column(table, t) else re.split(r",(?![^()]*\))", t) for t in texts]
    return [entry.strip() for entries in lists for entry in entries if entry.strip()]


def is_pattern(table: pd.DataFrame, entry: str) -> bool:
    """A star between two columns, or their log or spline, is a product."""
    if not set(entry) & set("*?") or has_column(table, entry):
        return False
    words = [word.strip() for word in entry.split("*")]
    return not all(
        word and all(has_column(table, name) for name in term_columns(word, map(str, table)))
        for word in words
    )


def matching_columns(
    table: pd.DataFrame,
    given: Iterable[str] | str | None,
    *,
    reserved: Iterable[str | None] = (),
) -> list[str]:
    """The entries, with each pattern replaced by its columns, less the id and the ``reserved``.

    In a pattern ``*`` is any text and ``?`` one character. Case does not count, and brackets are
    themselves.
    """
    barred = {find_column(table, name) for name in reserved if name} | {guess_id_column(table)}
    names = []
    for entry in column_entries(table, given):
        if not is_pattern(table, entry):
            names.append(find_column(table, entry) if has_column(table, entry) else entry)
            continue
        rule = entry.casefold().replace("[", "[[]")
        found = [c for c in table if c not in barred and fnmatchcase(str(c).casefold(), rule)]
        if not found:
            raise DosevoxError(f"No column matches '{entry}'.", fix="Check the table's header.")
        names += found
    return list(dict.fromkeys(names))
