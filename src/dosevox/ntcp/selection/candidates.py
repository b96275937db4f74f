"""Columns given by name, which a model keeps, or by pattern, among which a selection chooses."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import pandas as pd

from dosevox.clinical.terms import term_columns
from dosevox.core.errors import DosevoxError
from dosevox.io.tables.files import find_column, find_columns, guess_id_column
from dosevox.io.tables.patterns import column_entries, is_pattern, matching_columns
from dosevox.ntcp.models.model import Table
from dosevox.ntcp.options import RadiomicsSelectionOptions
from dosevox.ntcp.pipeline import Step
from dosevox.ntcp.selection.named import steps_for


class Candidates(NamedTuple):
    """What a development is given. Without a pattern, the selection is "none"."""

    columns: list[str]
    selection: str | Sequence[Step]


def expand_candidates(
    table: pd.DataFrame,
    entries: Sequence[str],
    *,
    reserved: Collection[str | None],
    selection: str = "radiomics",
    second_contours: Table | None = None,
    options: RadiomicsSelectionOptions,
) -> Candidates:
    """Match patterns such as ``pet_*``, which never match the id or the ``reserved`` columns."""
    entries = column_entries(table, entries)
    patterns = [entry for entry in entries if is_pattern(table, entry)]
    named = [entry for entry in entries if entry not in patterns]
    needed = [name for entry in named for name in term_columns(entry, map(str, table))]
    kept = find_columns(table, needed)
    barred = {find_column(table, name) for name in reserved if name} | {guess_id_column(table)}
    if leaking := [name for name in kept if name in barred]:
        raise DosevoxError(
            f"'{leaking[0]}' is the id, the centre or part of the outcome, and so no predictor.",
            fix="Remove it from the predictors.",
        )
    matched = [c for c in matching_columns(table, patterns, reserved=reserved) if c not in kept]
    if not matched:
        return Candidates(named, "none")
    from dosevox.ntcp.selection.radiomics_steps import radiomics_steps

    steps = radiomics_steps(
        table,
        second_contours=second_contours,
        combat=options.combat,
        always=kept,
        most=options.most,
        smote=options.smote and selection == "radiomics",
        choosing=None if selection == "radiomics" else steps_for(selection),
    )
    return Candidates([*matched, *named], steps)
