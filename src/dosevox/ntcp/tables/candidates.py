"""Columns given by name, which a model keeps, or by pattern, among which a selection chooses."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.io.tables.files import find_column, guess_id_column, has_column
from dosevox.ntcp.models.cox_terms import parse_predictor
from dosevox.ntcp.models.model import Table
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
    combat: bool = False,
    most: int = 6,
    smote: bool = True,
) -> Candidates:
    """Match patterns such as ``pet_*``, which never match the id or the ``reserved`` columns."""
    patterns = [entry for entry in entries if "*" in entry and not has_column(table, entry)]
    named = [entry for entry in entries if entry not in patterns]
    kept = [parse_predictor(table, entry)[0] for entry in named]
    barred = {find_column(table, name) for name in reserved if name} | {guess_id_column(table)}
    if leaking := [name for name in kept if name in barred]:
        raise DosevoxError(
            f"'{leaking[0]}' is the id, the centre or part of the outcome, and so no predictor.",
            fix="Remove it from the predictors.",
        )
    matched: list[str] = []
    for pattern in patterns:
        rule = pattern.strip().casefold().replace("[", "[[]")
        columns = [c for c in table if c not in barred and fnmatchcase(str(c).casefold(), rule)]
        if not columns:
            raise DosevoxError(f"No column matches '{pattern}'.", fix="Check the table's header.")
        matched += [column for column in columns if column not in kept]
    if not matched:
        return Candidates(named, "none")
    from dosevox.ntcp.selection.radiomics_steps import radiomics_steps

    steps = radiomics_steps(
        table,
        second_contours=second_contours,
        combat=combat,
        always=kept,
        most=most,
        smote=smote and selection == "radiomics",
        choosing=None if selection == "radiomics" else steps_for(selection),
    )
    return Candidates([*dict.fromkeys(matched), *named], steps)
