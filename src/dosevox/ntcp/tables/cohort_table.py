"""A table read for modelling: who is analysed, with what outcome and which coded predictors."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dosevox.clinical.outcome import Outcome
from dosevox.clinical.rows import centre_labels, complete_cases
from dosevox.clinical.stray_values import stray_problems
from dosevox.clinical.terms import (
    Factor,
    column_forms,
    parse_entry,
    place_knots,
    product_terms,
    products_of,
    require_varying_factors,
)
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError, raise_problems
from dosevox.core.values import quoted
from dosevox.io.tables.files import (
    find_column,
    find_columns,
    has_column,
)
from dosevox.io.tables.patterns import matching_columns
from dosevox.ntcp.models.coding import StoredCoding
from dosevox.ntcp.models.predictors import Predictor, describe_predictors, design_matrix, row_names
from dosevox.ntcp.models.transforms import Transform, own_terms, transformed
from dosevox.ntcp.pipeline import Training
from dosevox.ntcp.tables.chosen_columns import chosen_columns
from dosevox.ntcp.tables.outcomes import endpoint_text

_REAL_VALUES = "real_values = {} (--real-values in a command)"


@dataclass(frozen=True, eq=False)
class CohortTable:
    """The analysed rows. ``rows`` gives their places in the table, whose rows have the ``ids``."""

    outcome: Outcome
    endpoint: str
    time_column: str
    predictors: tuple[Predictor, ...]
    transforms: dict[str, Transform]
    products: dict[str, tuple[str, ...]]
    columns: pd.DataFrame  # The predictors as they are, with categories coded.
    design: pd.DataFrame  # A column per term.
    rows: Array
    ids: list[str]
    excluded: dict[str, str]
    centre_column: str | None
    centres: Array | None
    coding: StoredCoding | None = None
    chosen: tuple[str, ...] = ()  # The predictors that the outcome chose.

    @property
    def y(self) -> Array:
        return self.outcome.values

    @property
    def time(self) -> Array:
        return self.outcome.follow_up

    @property
    def event(self) -> Array:
        return self.y == 1

    def terms_of(self, predictor: Predictor) -> list[str]:
        return own_terms(predictor, self.transforms)

    @property
    def candidates(self) -> list[str]:
        """The predictors' names, and then the products'."""
        return [*(predictor.name for predictor in self.predictors), *self.products]

    @property
    def owners(self) -> Array:
        """For each term, the place of its candidate."""
        sizes = [*map(len, map(self.terms_of, self.predictors)), *[1] * len(self.products)]
        return np.repeat(np.arange(len(sizes)), sizes)

    def terms_using(self, names: Collection[str]) -> Array:
        """Which terms are made of these predictors, alone or in a product."""
        own = {t for p in self.predictors if p.name in names for t in p.terms + self.terms_of(p)}
        return np.array([bool(own & {*self.products.get(t, [t])}) for t in self.design], bool)

    def training(self) -> Training:
        coded = [bool(p.categories) for p in self.predictors] + [False] * len(self.products)
        factors = np.where(np.array(coded, bool)[self.owners], self.owners, -1)
        whole = Training.of(self.design, self.y, list(self.design), self.centres, factors)
        return replace(whole, patients=self.rows, outcome=self.outcome)


def warn_of_exclusions(excluded: Mapping[str, str]) -> None:
    if excluded:
        listed = quoted(f"{patient}: {reason}" for patient, reason in excluded.items())
        warnings.warn(f"{len(excluded)} patients were left out: {listed}.", stacklevel=3)


def read_cohort(
    table: pd.DataFrame,
    outcome: Outcome,
    entries: Sequence[str],
    *,
    complete: bool,
    coding: Mapping[str, Any] | None = None,
    time: str = "",
    categorical: Collection[str] = (),
    units: Mapping[str, str] | None = None,
    centre: str | None = None,
    endpoint: str = "",
) -> CohortTable:
    """Leave out and list those without an outcome and, if ``complete``, without a predictor.

    A predictor that has no value at all leaves nobody out.
    """
    # Without a coding, the columns were measured or vetted by the caller.
    real_values = None if coding is None else coding.get("real_values", ())
    stored = None if coding is None else StoredCoding.of(coding)
    coding, time = coding or {}, find_column(table, time) if has_column(table, time) else time
    reserved = [outcome.name, time, coding.get("competing_column")]
    parsed = _parsed(table, entries, reserved, centre)
    knots = column_forms(parsed)
    categorical = matching_columns(table, categorical)
    predictors = describe_predictors(table, list(knots), categorical, units)
    columns = design_matrix(table, predictors, extrapolate=True)
    gaps = {outcome.name: np.isnan(outcome.values)}
    gaps |= {} if outcome.time is None else {time: np.isnan(outcome.time)}
    if complete:
        lacking = {p.name: columns[p.terms].isna().any(axis=1).to_numpy() for p in predictors}
        gaps |= {name: rows for name, rows in lacking.items() if not rows.all()}
    known, excluded = complete_cases(ids := row_names(table), gaps)
    rows, outcome = np.flatnonzero(known), outcome.take(known)
    if not (outcome.values.any() if outcome.traits.timed else np.unique(outcome.values).size > 1):
        raise DosevoxError(
            f"Only {rows.size} patients have all values, and their outcomes don't differ.",
            fix=f"Fill in or leave out {quoted(name for name in gaps if gaps[name].any())}.",
        )
    if excluded:
        predictors = describe_predictors(table.iloc[rows], list(knots), categorical, units)
        columns = design_matrix(table.iloc[rows], predictors, extrapolate=True)
    if real_values is not None:
        numbers = {p.name: columns[p.name].to_numpy() for p in predictors if p.range}
        numbers[outcome.name] = outcome.values
        numbers |= {} if outcome.time is None else {time: outcome.time}
        names = [ids[row] for row in rows]
        raise_problems(
            problem
            for name, values in numbers.items()
            for problem in stray_problems(name, values, names, real_values, _REAL_VALUES)
        )
    transforms = {
        p.name: Transform(
            knots=place_knots(p.name, None if p.categories else columns[p.name].to_numpy(), count)
        )
        for p in predictors
        if (count := knots[p.name]) is not None
    }
    centre = centre and find_column(table, centre)
    products = _products(parsed, {p.name: p for p in predictors}, transforms, columns, outcome)
    return CohortTable(
        outcome=outcome,
        endpoint=endpoint or endpoint_text(outcome.name, coding) + f" over {time}" * bool(time),
        time_column=time,
        predictors=predictors,
        transforms=transforms,
        products=products,
        columns=columns,
        design=transformed(columns, transforms, products, [ids[row] for row in rows]),
        rows=rows,
        ids=ids,
        excluded=excluded,
        centre_column=centre,
        centres=centre_labels(table[centre].iloc[rows]) if centre else None,
        coding=stored,
        chosen=tuple(chosen_columns(table, knots, measured=True)),
    )


def _parsed(
    table: pd.DataFrame, entries: Sequence[str], outcome: Sequence[str | None], centre: str | None
) -> list[tuple[Factor, ...]]:
    own = [find_column(table, name) for name in outcome if name and has_column(table, name)]
    listed = matching_columns(table, entries, reserved=[*own, centre])
    parsed = [(Factor(e),) if e in table else parse_entry(e, map(str, table)) for e in listed]
    names = find_columns(table, [factor.column for entry in parsed for factor in entry])
    if leaking := [name for name in own if name in names]:
        raise DosevoxError(
            f"'{leaking[0]}' is part of the outcome, and is among the predictors.", fix="Remove it."
        )
    return parsed


def _products(
    entries: Sequence[Sequence[Factor]],
    predictors: Mapping[str, Predictor],
    transforms: Mapping[str, Transform],
    columns: pd.DataFrame,
    outcome: Outcome,
) -> dict[str, tuple[str, ...]]:
    products: dict[str, tuple[str, ...]] = {}
    for factors in products_of(entries):
        own = [predictors[factor.column] for factor in factors]
        blocks = {p.name: columns[p.terms].to_numpy() for p in own}
        # A column that is all NaN is a region that was not found, and may be in some folds.
        require_varying_factors(
            {n: b for n, b in blocks.items() if not (b.size and np.isnan(b).all())}
        )
        for predictor in own:
            _require_events_in_each_group(predictor, blocks[predictor.name], outcome)
        forms = zip(own, factors, strict=True)
        products |= product_terms(
            [own_terms(p, {} if f.knots is None else transforms) for p, f in forms]
        )
    return products


def _require_events_in_each_group(predictor: Predictor, coded: Array, outcome: Outcome) -> None:
    for place, level in enumerate(predictor.categories or ()):
        values = outcome.values[coded @ np.arange(1, coded.shape[1] + 1) == place]
        if not (values.any() if outcome.traits.timed else np.unique(values).size > 1):
            state = "no events" if outcome.traits.has_events and not values.any() else "one outcome"
            raise DosevoxError(
                f"The group '{level}' of '{predictor.name}' has {state} among its {values.size} "
                "patients, so an interaction with it cannot be estimated.",
                fix="Merge that group with another, or remove the product.",
            )
