"""Entries such as ``log(volume)``, ``spline(age, 4)`` and ``dose*chemotherapy``, as terms.

A product may be written with ``*`` or ``:``. Either way its factors also enter by themselves.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key, quoted

_CALL = re.compile(r"(log|spline)\s*\((.+?)(?:,\s*(\d+)\s*)?\)", re.IGNORECASE)
# By the number of knots, Harrell's quantile for the first. The others are evenly spaced.
_OUTER_QUANTILE = {3: 0.1, 4: 0.05, 5: 0.05}
_MOST_FACTORS = 3


class Factor(NamedTuple):
    """A column as it is (``knots`` is None), its logarithm (0), or its spline (3 to 5)."""

    column: str
    knots: int | None = None


def parse_entry(text: str, columns: Iterable[str]) -> tuple[Factor, ...]:
    """The factors of an entry. A column's own name wins, and an unknown one is left as written."""
    names = list(columns)
    if text in names:
        return (Factor(text),)
    keys = [column_key(name) for name in names]

    def known(word: str) -> bool:
        return column_key(word) in keys

    def spelt(word: str) -> str:
        alone = word not in names and keys.count(column_key(word)) == 1
        return names[keys.index(column_key(word))] if alone else word

    def factor(word: str) -> Factor:
        if known(word) or not (call := _CALL.fullmatch(word)):
            return Factor(spelt(word))
        knots = int(call[3] or 3) if call[1].lower() == "spline" else 0
        if call[3] and knots not in _OUTER_QUANTILE:
            raise DosevoxError(
                f"'{word}' is not possible.", fix="Use log(x), or spline(x, 3) to 5."
            )
        return Factor(spelt(call[2].strip()), knots)

    words = [word.strip() for word in re.split(r"[*:](?![^()]*\))", text)]
    factors = tuple(map(factor, [text.strip()] if known(text) or not all(words) else words))
    if len(factors) > _MOST_FACTORS or len({f.column for f in factors}) < len(factors):
        raise DosevoxError(
            f"'{text}' is not possible.",
            fix=f"Multiply up to {_MOST_FACTORS} different columns. For a curve, use spline(x).",
        )
    return factors


def term_columns(text: str, columns: Iterable[str]) -> list[str]:
    """The columns that an entry needs, whether or not they are among ``columns``."""
    return [factor.column for factor in parse_entry(text, columns)]


def column_forms(entries: Iterable[Sequence[Factor]]) -> dict[str, int | None]:
    """By column, the knots of its own terms. Within a product, it may also stand as it is."""
    listed = list(entries)
    alone = {entry[0] for entry in listed if len(entry) == 1}
    forms: dict[str, int | None] = {}
    for column, knots in (factor for entry in listed for factor in entry):
        earlier = forms.setdefault(column, knots)
        if knots is not None:
            if earlier not in (None, knots) or Factor(column) in alone:
                raise DosevoxError(f"'{column}' is given in two forms.", fix="Keep one of them.")
            forms[column] = knots
    return forms


def products_of(entries: Iterable[Sequence[Factor]]) -> list[tuple[Factor, ...]]:
    """Each product once, those of two before those of three that hold them."""
    parts = (c for e in entries for size in range(2, len(e) + 1) for c in combinations(e, size))
    found: dict[frozenset[Factor], tuple[Factor, ...]] = {}
    for part in parts:
        found.setdefault(frozenset(part), part)
    return list(found.values())


def product_terms(factors: Sequence[Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """From each factor's terms, the product's: by name, the terms that are multiplied."""
    return {":".join(parts): parts for parts in product(*factors)}


def require_varying_factors(blocks: Mapping[str, Array]) -> None:
    """Refuse a product with a constant. ``blocks`` holds each factor's (patients, terms)."""
    for name, block in blocks.items():
        if len(np.unique(block[~np.isnan(block).any(axis=1)], axis=0)) < 2:
            raise DosevoxError(
                f"'{name}' is constant in these patients, so there is no interaction with it.",
                fix=f"Remove the product of {quoted(blocks)}.",
            )


def spline_knots(values: Array, count: int = 3) -> tuple[float, ...] | None:
    """Knots at quantiles of the values, or None if there are too few different ones."""
    outer = _OUTER_QUANTILE[count]
    places = np.nanquantile(values, np.linspace(outer, 1 - outer, count))
    return tuple(places.tolist()) if (np.diff(places) > 0).all() else None


def spline_basis(values: Array, knots: Sequence[float]) -> Array:
    """A restricted cubic spline's terms, the linear one first, scaled as in R's rms."""
    places = np.array(knots)
    cubes = np.maximum(values[:, None] - places, 0) ** 3
    lever = (places[-2] - places[:-2]) / (places[-1] - places[-2])
    bends = cubes[:, :-2] - cubes[:, -2:-1] * (1 + lever) + cubes[:, -1:] * lever
    return np.column_stack([values, bends / (places[-1] - places[0]) ** 2])


def place_knots(name: str, values: Array | None, count: int) -> tuple[float, ...]:
    """A curve's knots, of which a logarithm has none. ``values`` is None for categories."""
    if values is None:
        raise DosevoxError(
            f"'{name}' holds categories, which have no logarithm or spline.",
            fix="Enter it as it is.",
        )
    if (knots := spline_knots(values, count) if count else ()) is None:
        raise DosevoxError(
            f"'{name}' has too few different values for a spline with {count} knots.",
            fix="Use fewer knots, or enter it as it is.",
        )
    return knots


def curve_terms(name: str, knots: Sequence[float]) -> list[str]:
    return [name + "'" * k for k in range(len(knots) - 1)] or [f"log({name})"]


def curve_basis(name: str, values: Array, knots: Sequence[float], ids: Iterable[str] = ()) -> Array:
    """A column per term of a spline or, without knots, of the natural logarithm."""
    if knots:
        return spline_basis(values, knots)
    if (values <= 0).any():
        whose = quoted(str(id) for id, value in zip(ids, values, strict=False) if value <= 0)
        raise DosevoxError(
            f"log({name}) cannot be taken: '{name}' is zero or less for "
            f"{whose or f'{(values <= 0).sum()} patients'}, and such values have no logarithm.",
            fix=f"Use spline({name}), or add a constant to the column.",
        )
    return np.log(values)[:, None]
