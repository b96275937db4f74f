"""What a dose predictor stands for, and the tables that are known to hold something else."""

import re
from contextlib import suppress
from typing import Literal

import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key, is_missing, label, number, quoted
from dosevox.io.records import Record
from dosevox.io.tables.files import find_column, has_column
from dosevox.structures.names import side_of, without_side

QUANTITY_COLUMN = "dose_quantity"
_PHYSICAL = "Physical dose"
_FRACTIONS = re.compile(r"(n|no|num|number)?(of)?(fractions|fx)|fraction(count|number)")
_LATERALITY = re.compile(r"(ipsi|contra)(lateral)?", re.IGNORECASE)
# Only a name that holds one of these is known to be another organ's.
_ORGANS = "lung esophag heart thyroid parotid cord liver kidney rectum bladder laryn brain ptv"
Side = Literal["left", "right", "ipsilateral", "contralateral"]


class DoseMeaning(Record):
    """What is known of a predictor that is a dose metric.

    Attributes
    ----------
    quantity
        As in the ``dose_quantity`` column of a feature table.
    physical_in_fractions
        The numbers of fractions for which physical dose comes close enough to the quantity.
    """

    quantity: str | None = None
    structure: str | None = None
    metric: str | None = None
    side: Side | None = None
    physical_in_fractions: tuple[int, int] | None = None

    def __str__(self) -> str:
        side = self.side if self.side in ("ipsilateral", "contralateral") else None
        place = " ".join(filter(None, [side, self.structure]))
        return ", ".join(
            filter(None, [" of ".join(filter(None, [self.metric, place])), self.quantity])
        )

    def require_quantity(self, name: str, table: pd.DataFrame) -> None:
        """Refuse a table that says that its doses are of another quantity or schedule."""
        if self.quantity is None or self.metric == "volume":
            return
        stated = table_quantities(table)
        accepted = [self.quantity, *[_PHYSICAL] * bool(self.physical_in_fractions)]
        if others := [q for q in stated if column_key(q) not in map(column_key, accepted)]:
            raise DosevoxError(
                f"The model's {name} is in '{self.quantity}', but the table's {QUANTITY_COLUMN} "
                f"is {quoted(others)}.",
                fix="Measure the doses again in the model's quantity, as with dosevox features "
                "--quantity and --alpha-beta.",
            )
        is_physical = not stated or column_key(_PHYSICAL) in map(column_key, stated)
        if not (is_physical and self.physical_in_fractions):
            return
        least, most = self.physical_in_fractions
        counts = (
            number(cell) for c in table if _FRACTIONS.fullmatch(column_key(c)) for cell in table[c]
        )
        if unlike := sorted({n for n in counts if n and not least <= n <= most}):
            raise DosevoxError(
                f"The model's {name} is in '{self.quantity}'. Physical dose stands for that in "
                f"{least} to {most} fractions, but the table has {quoted(map(label, unlike))}.",
                fix="Leave those patients out. Or convert their dose voxel by voxel, and write "
                f"'{self.quantity}' in a column {QUANTITY_COLUMN}.",
            )

    def require_column(self, name: str, column: str) -> None:
        """Refuse a column whose name shows it to be another metric, organ or side."""
        if (other := meaning_of(column)) is None or other.structure is None:
            return
        ours, theirs = (_organs(meaning.structure) for meaning in (self, other))
        whole_pair = self.side is None and "lung" in ours
        if (
            (self.metric and column_key(self.metric) != column_key(other.metric))
            or (ours and theirs and not ours & theirs)
            or (other.side and (self.side or whole_pair) and other.side != self.side)
        ):
            raise DosevoxError(
                f"The model's {name} is the {self}, but '{column}' is the {other}.",
                fix="Measure what the model needs. In a study with a side_column, dosevox features "
                "also writes ipsilateral and contralateral columns of paired organs.",
            )


def _organs(structure: str | None) -> set[str]:
    return {organ for organ in _ORGANS.split() if organ in (structure or "").casefold()}


def table_quantities(table: pd.DataFrame) -> list[str]:
    """The dose quantities that a table states for its rows."""
    if not has_column(table, QUANTITY_COLUMN):
        return []
    cells = table[find_column(table, QUANTITY_COLUMN)].unique()
    return [str(cell) for cell in cells if not is_missing(cell)]


def split_measure(name: str) -> tuple[str, str] | None:
    """The structure and the metric, or None if the name does not end in a metric."""
    from dosevox.dose.metrics import parse_metric

    for place in (place for place, letter in enumerate(name) if place and letter == "_"):
        with suppress(DosevoxError):
            parse_metric(name[place + 1 :])
            return name[:place], name[place + 1 :]
    return None


def meaning_of(column: str, quantity: str | None = None) -> DoseMeaning | None:
    """What the name of a column such as ``Parotid_contralateral_Dmean`` tells."""
    if not re.search(r"_(?:[DVLdvl]|g?EUD|g?eud)", column) or not (parts := split_measure(column)):
        return None
    structure, metric = parts
    side: str | None = side_of(structure)
    if found := _LATERALITY.search(structure):
        side, structure = (
            f"{found[1].casefold()}lateral",
            structure.replace(found[0], "").strip("_ "),
        )
    return DoseMeaning.model_validate(
        {"quantity": quantity, "structure": structure, "metric": metric, "side": side}
    )


def lateral_column(column: str, ipsilateral: str | None) -> str:
    """The name of a metric of patients who are mirrored so that this side is the treated one."""
    if not ipsilateral or not (parts := split_measure(column)) or not (side := side_of(parts[0])):
        return column
    laterality = "ipsilateral" if side == ipsilateral else "contralateral"
    return f"{without_side(parts[0])}_{laterality}_{parts[1]}"
