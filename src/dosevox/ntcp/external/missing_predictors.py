"""Stated assumptions for the predictors that a site lacks."""

import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeFloat, model_validator

from dosevox.clinical.covariates import Coding, coding_of
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import category, column_key, is_missing, label, quoted, yes_no
from dosevox.io.records import Record, checked
from dosevox.io.tables.files import find_column, has_column
from dosevox.ntcp.models.predictors import Predictor


class Assumption(Record):
    """A constant, a random category, or a regression on other columns with normal noise.

    Attributes
    ----------
    value
        The same for all patients.
    shares
        The chance of each value.
    mean, coefficients, sd
        The value is mean + Σ coefficient · term + noise of this SD. A term is a column, or
        ``column[level]``.
    """

    value: bool | float | str | None = None
    shares: dict[str, NonNegativeFloat] | None = None
    mean: float | None = None
    coefficients: dict[str, float] = Field(default_factory=dict)
    sd: NonNegativeFloat = 0.0

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(part is not None for part in (self.value, self.shares, self.mean)) != 1:
            raise ValueError("give one of value, shares and mean")
        if self.mean is None and (self.coefficients or self.sd):
            raise ValueError("coefficients and sd go with mean")
        if self.shares is not None and abs(sum(self.shares.values()) - 1) > 0.011:
            raise ValueError("the shares must add up to 1")
        return self

    @property
    def is_random(self) -> bool:
        return self.shares is not None or self.sd > 0

    def __str__(self) -> str:
        if self.shares is not None:
            return "drawn as " + ", ".join(f"{name} ({s:.0%})" for name, s in self.shares.items())
        if self.mean is None:
            return f"set to {label(self.value)}"
        terms = (f" {'−' if c < 0 else '+'} {abs(c):g} · {t}" for t, c in self.coefficients.items())
        noise = f", with normal noise of SD {self.sd:g}" * (self.sd > 0)
        return f"set to {self.mean:g}{''.join(terms)}{noise}"

    def draw(self, table: pd.DataFrame, predictor: Predictor, rng: np.random.Generator) -> Array:
        """A value for each row. It is missing where a column of the regression is."""
        rows = len(table)
        if self.shares is not None:
            shares = np.array(list(self.shares.values()))
            return rng.choice(np.array(list(self.shares), object), rows, p=shares / shares.sum())
        if self.mean is None:
            return np.full(rows, self.value, dtype=object)
        expected = np.full(rows, self.mean)
        for term, coefficient in self.coefficients.items():
            expected += coefficient * _term_values(table, term)
        # Noise must not carry a value out of the range, and must not hide a wrong unit either.
        low, high = predictor.range or (-np.inf, np.inf)
        noisy = expected + rng.normal(0, self.sd, rows)
        return np.clip(noisy, np.minimum(low, expected), np.maximum(high, expected))


def _term_values(table: pd.DataFrame, term: str) -> Array:
    parts = None if has_column(table, term) else re.fullmatch(r"(.+)\[(.+)\]", term)
    values = table[find_column(table, parts[1] if parts else term)]
    if parts is None:
        return Coding(term).apply(values)[:, 0]
    key = yes_no if yes_no(parts[2]) is not None else category
    if coding_of(term, values).levels and key(parts[2]) not in set(map(key, values)):
        raise DosevoxError(
            f"No patient has the category in '{term}'.",
            fix=f"Use one of {quoted(values.dropna())}, or leave the term out.",
        )
    return np.array([np.nan if is_missing(v) else key(v) == key(parts[2]) for v in values], float)


def read_assumptions(
    stated: Mapping[str, Any], predictors: tuple[Predictor, ...]
) -> dict[Predictor, Assumption]:
    """By predictor, each stated value or mapping of ``Assumption``'s fields."""
    known, found = {column_key(predictor.name): predictor for predictor in predictors}, {}
    for name, given in stated.items():
        if column_key(name) not in known:
            raise DosevoxError(
                f"There is an assumption for '{name}', which is no predictor of the model.",
                fix=f"Use one of {quoted((p.name for p in predictors), most=30)}.",
            )
        found[known[column_key(name)]] = checked(
            Assumption,
            given if isinstance(given, Mapping | Assumption) else {"value": given},
            complaint=f"The assumption for '{name}' is not valid",
            fix="Give a value, or shares, or a mean with coefficients and sd.",
        )
    return found


def gaps_of(table: pd.DataFrame, name: str) -> Array:
    """The rows that lack a predictor."""
    if not has_column(table, name):
        return np.ones(len(table), dtype=bool)
    return np.array([is_missing(cell) for cell in table[find_column(table, name)]], dtype=bool)


def assumed_table(
    table: pd.DataFrame, assumptions: Mapping[Predictor, Assumption], rng: np.random.Generator
) -> pd.DataFrame:
    """The table with its gaps filled, in the assumptions' order. A known value always stays."""
    for predictor, assumption in assumptions.items():
        name, values = predictor.name, assumption.draw(table, predictor, rng)
        if has_column(table, name):
            name = find_column(table, name)
            values = np.where(gaps_of(table, name), values, table[name].to_numpy(object))
        table = table.assign(**{name: values})
    return table
