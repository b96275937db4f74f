"""The column that says on which side each patient was treated."""

from collections.abc import Mapping
from typing import Any

from dosevox.core.errors import Problem
from dosevox.core.values import category, is_missing, quoted
from dosevox.structures.names import Side, side_word

BLANK = "blank"


def read_side(cell: Any) -> Side | None:
    """Left or right, however it is abbreviated; None for anything else."""
    return side_word(category(cell).rstrip("."))


def read_sides(
    cells: Mapping[str, Any], column: str, rules: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str], list[Problem]]:
    """Each patient's side, the patients that a rule excludes, and the values that need a rule."""
    by_value = {category(value): rule for value, rule in rules.items()}
    sides, excluded = {}, {}
    undecided: dict[str, list[str]] = {}
    for patient, cell in cells.items():
        value = BLANK if is_missing(cell) else category(cell)
        side = by_value.get(value) or read_side(cell)
        if side == "exclude":
            excluded[patient] = f"{column} is {value}"
        elif side:
            sides[patient] = side
        else:
            undecided.setdefault(value, []).append(patient)
    problems = [
        Problem(
            f"Column '{column}' is {value if value == BLANK else repr(value)}, neither left nor "
            f"right, for {quoted(patients, most=30)}.",
            f'Give a rule under [cohort], as in side_rules = {{"{value}" = "exclude"}}, or "left" '
            'or "right".',
        )
        for value, patients in undecided.items()
    ]
    return sides, excluded, problems
