"""Columns of numbers or categories, coded as the terms of a regression."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dosevox.clinical.spellings import is_misspelt, near_duplicates
from dosevox.clinical.terms import (
    Factor,
    column_forms,
    curve_basis,
    curve_terms,
    parse_entry,
    place_knots,
    product_terms,
    products_of,
    require_varying_factors,
)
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
    """How one column becomes terms: as it is, or as one 0/1 term per level after the first.

    Categories that are no level count as the level ``others``, if that is given.
    """

    column: str
    levels: tuple[str, ...] | None = None
    others: str | None = None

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
        unseen = {label(c): None for c in cells if not is_missing(c) and key(c) not in positions}
        if self.others is not None:
            for word in [word for word in unseen if not is_misspelt(word, self.levels)]:
                positions[key(word)] = positions[key(self.others)]
                del unseen[word]
        if unseen:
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
    terms: list[str]
    matrix: Array
    known: Array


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
    return Coding(name, tuple(group_codes(cells, name)[1]))


def code_covariates(
    columns: Any, *, categorical: Collection[str] = (), terms: Iterable[str] | None = None
) -> Covariates:
    """Code a DataFrame, or a mapping of name to values. It must have at least one column.

    ``terms`` are entries such as "log(volume)" or "age*sex". Without them, each column enters.
    """
    given = {str(name): values for name, values in columns.items()}
    entries = [parse_entry(text, given) for text in (given if terms is None else terms)]
    forms, forced = column_forms(entries), {column_key(name) for name in categorical}
    codings: dict[str, Coding] = {}
    coded: dict[Factor, dict[str, Array]] = {}
    problems: list[Problem] = []
    for factor in dict.fromkeys(factor for entry in entries for factor in entry):
        with gathering(problems):
            if (name := factor.column) not in given:
                raise DosevoxError(f"There is no covariate '{name}'.", fix=f"Use {quoted(given)}.")
            codings[name] = coding_of(name, given[name], categorical=column_key(name) in forced)
            coded[factor] = _terms_of(codings[name], factor.knots, given[name])
    raise_problems(problems)
    found = {name: x for form in forms.items() for name, x in coded[Factor(*form)].items()}
    for factors in products_of(entries):
        require_varying_factors(
            {f.column: np.array([*coded[f].values()], ndmin=2).T for f in factors}
        )
        for name, parts in product_terms([list(coded[f]) for f in factors]).items():
            found[name] = np.prod(
                [coded[f][t] for f, t in zip(factors, parts, strict=True)], axis=0
            )
    known = np.all([[not is_missing(cell) for cell in given[name]] for name in forms], axis=0)
    matrix = np.column_stack([np.empty((known.size, 0)), *found.values()])
    return Covariates(tuple(codings.values()), list(found), matrix, known)


def _terms_of(coding: Coding, count: int | None, values: Any) -> dict[str, Array]:
    name, terms, block = coding.column, coding.terms, coding.apply(values)
    if count is not None:
        knots = place_knots(name, None if coding.levels else block[:, 0], count)
        terms = curve_terms(f"spline({name})" if knots else name, knots)
        block = curve_basis(name, block[:, 0], knots, getattr(values, "keys", tuple)())
    return dict(zip(terms, block.T, strict=True))


def group_codes(values: Iterable[Any], name: str = "") -> tuple[Array, list[str]]:
    """Number the groups of a column in sorted order, with -1 for missing, and give their labels."""
    cells = [None if is_missing(cell) else label(cell) for cell in values]
    # Sorted, so that a group's label doesn't depend on the order of the rows.
    labels = {category(cell): cell for cell in sorted(set(filter(None, cells)), reverse=True)}
    counts = Counter(category(cell) for cell in cells if cell)
    name = getattr(values, "name", None) or name
    raise_problems(
        replace(problem, cause=f"In column '{name}', {problem.cause}") if name else problem
        for problem in near_duplicates({labels[key]: count for key, count in counts.items()})
    )
    order = sorted(labels, key=lambda key: (number(key) is None, number(key) or 0, key))
    positions = {key: position for position, key in enumerate(order)}
    codes = [-1 if cell is None else positions[category(cell)] for cell in cells]
    return np.array(codes, dtype=np.int64), [labels[key] for key in order]
