"""On which side each patient was treated, by a column or by the place of a structure."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dosevox.core.errors import DosevoxError, Problem
from dosevox.core.values import category, is_missing, quoted
from dosevox.structures.names import Side, side_word

if TYPE_CHECKING:
    from dosevox.study.cohort.source import PatientSource

BLANK = "blank"
# Nearer than this, or with more than this share across, a structure is on neither side.
_NEAR_MM, _MOST_ACROSS = 5.0, 0.35


def read_side(cell: Any) -> Side | None:
    """Left or right, however it is abbreviated; None for anything else."""
    return side_word(category(cell).rstrip("."))


def side_of_structure(source: "PatientSource", name: str) -> Side:
    """Where a structure lies in a patient who is not mirrored yet. The midline is refused."""
    from dosevox.structures.midline import midline_mm, offset_from

    opened = source.open()
    patient = source.anatomy([name], opened=opened)
    with source.named_in_errors():
        structure, others = patient.structures.get(name), opened.structures()
        if structure is None:
            cause = f"Structure '{name}' is missing or empty"
        elif (middle := midline_mm(patient.ct, others, structure.centroid_mm[2])) is None:
            cause = f"No CT and no paired organs show the midline at '{name}'"
        else:
            offset = offset_from(middle, structure)
            if abs(offset.leftwards_mm) >= _NEAR_MM and offset.share_across <= _MOST_ACROSS:
                return "left" if offset.leftwards_mm > 0 else "right"
            cause = (
                f"'{name}' lies near the midline: its centre is {abs(offset.leftwards_mm):.0f} mm "
                f"from it, and {offset.share_across:.0%} of it is on the other side"
            )
        raise DosevoxError(
            f"{cause}, so it does not tell the patient's side.",
            file=source.folder,
            fix=f'Set side = "left" or "right" under [patients."{source.id}"] in study.toml, give '
            "it in the column of sides, or exclude the patient.",
        )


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
