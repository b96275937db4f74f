"""Columns of numbers or categories, coded as the terms of a regression."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.core.gathering import gathering
from dosevox.core.values import (
    UNKNOWN_WORDS,
    category,
    column_key,
    is_missing,
    label,
    number,
    quoted,
    to_numbers,
    yes_no,
)

YES_NO = ("no", "yes")


@dataclass(frozen=True)
class Coding:
    """How one column becomes terms: as it is, or as one 0/1 term per level after the first."""

    column: str
    levels: tuple[str, ...] | None = None

    @property
    def terms(self) -> list[str]:
        if self.levels is None:
            return [self.column]
        return [f"{self.column}[{level}]" for level in self.levels[1:]]

    def apply(self, values: Iterable[Any]) -> Array:
        """A (patients, terms) matrix, with NaN for patients whose value is missing."""
        if self.levels is None:
            return to_numbers(values, name=self.column)[:, None]
        cells = list(values)
        key = yes_no if tuple(self.levels) == YES_NO else category
        positions = {key(level): position for position, level in enumerate(self.levels)}
        if unseen := [label(c) for c in cells if not is_missing(c) and key(c) not in positions]:
            raise DosevoxError(
                f"Column '{self.column}' holds an unknown category: {quoted(unseen)}.",
                fix=f"Use one of {quoted(self.levels, most=20)}.",
            )
        codes = np.array([-1 if is_missing(c) else positions[key(c)] for c in cells], int)[:, None]
        return np.where(codes < 0, np.nan, codes == np.arange(1, len(self.levels)))


@dataclass(frozen=True, eq=False)
class Covariates:
    """Coded columns: ``matrix`` has a row per patient and a column per term."""

    codings: tuple[Coding, ...]
    matrix: Array
    known: Array

    @property
    def terms(self) -> list[str]:
        return [term for coding in self.codings for term in coding.terms]


def coding_of(name: str, values: Iterable[Any], *, categorical: bool = False) -> Coding:
    """Decide from its values whether a column is numeric or categorical."""
    dtype = getattr(values, "dtype", None)
    if not categorical and getattr(dtype, "char", "O") in "?bhilqBHILQfd":
        return Coding(name)
    categorical = categorical or getattr(dtype, "name", "") == "category"
    cells = [cell for cell in values if not is_missing(cell)]
    words = [cell for cell in cells if number(cell) is None]
    if not words and not categorical:
        return Coding(name)
    if words and all(yes_no(cell) is not None for cell in cells):
        return Coding(name, YES_NO)
    answers = [yes_no(cell) for cell in cells if category(cell) not in UNKNOWN_WORDS]
    if not categorical and answers and None not in answers:
        others = [word for word in words if yes_no(word) is None]
        raise DosevoxError(
            f"Column '{name}' holds {quoted(others)} beside yes and no.",
            fix="Leave unknown values empty, or list the column as categorical.",
        )
    # An age with one "unknown" in it must not turn into fifty categories.
    number_like = sum(label(cell).lstrip("<>~≤≥=+- ")[:1].isdigit() for cell in cells)
    many = len({category(cell) for cell in cells}) > max(8, len(cells) / 4)
    if not categorical and (
        len(words) <= len(cells) / 2 or (many and number_like > len(cells) / 2)
    ):
        raise DosevoxError(
            f"Column '{name}' mixes numbers with text: {quoted(map(label, words))}.",
            fix="Write plain numbers and leave unknown values empty, or list the column as "
            "categorical.",
        )
    return Coding(name, tuple(group_codes(cells)[1]))


def code_covariates(columns: Any, *, categorical: Collection[str] = ()) -> Covariates:
    """Code a DataFrame, or a mapping of name to values. It must have at least one column."""
    forced = {column_key(name) for name in categorical}
    codings, blocks, known = [], [], []
    problems: list[Problem] = []
    for name, values in columns.items():
        with gathering(problems):
            coding = coding_of(str(name), values, categorical=column_key(name) in forced)
            blocks.append(coding.apply(values))
            codings.append(coding)
            known.append([not is_missing(cell) for cell in values])
    raise_problems(problems)
    return Covariates(tuple(codings), np.hstack(blocks), np.all(known, axis=0))


def group_codes(values: Iterable[Any]) -> tuple[Array, list[str]]:
    """Number the groups of a column in sorted order, with -1 for missing, and give their labels."""
    cells = [None if is_missing(cell) else label(cell) for cell in values]
    # Sorted, so that a group's label doesn't depend on the order of the rows.
    labels = {category(cell): cell for cell in sorted(set(filter(None, cells)), reverse=True)}
    order = sorted(labels, key=lambda key: (number(key) is None, number(key) or 0, key))
    positions = {key: position for position, key in enumerate(order)}
    codes = [-1 if cell is None else positions[category(cell)] for cell in cells]
    return np.array(codes, dtype=np.int64), [labels[key] for key in order]
