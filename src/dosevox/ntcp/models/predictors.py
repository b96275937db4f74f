"""What a model knows of its predictors, and how a table's columns become its terms."""

import decimal
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from dosevox.clinical.covariates import YES_NO, Coding, coding_of
from dosevox.clinical.rows import missing_cells
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.core.values import category, column_key, quoted
from dosevox.io.records import Record
from dosevox.io.tables.files import find_column, find_columns, guess_id_column, id_text
from dosevox.ntcp.models.dose_meaning import DoseMeaning, meaning_of, table_quantities

_SUFFIXES = {"gy": "Gy", "cgy": "cGy", "cc": "cc", "mm": "mm", "cm": "cm", "percent": "%"}
_NEVER_NEGATIVE = {*_SUFFIXES.values(), "years"}
_HIGHEST_GY = 300
# Values this many times the range beyond it, or this many times below it, are in another unit.
_FAR_BEYOND, _FAR_BELOW = 2, 20
# Units in whose place a larger one is often given: a fraction or litres for %, and Gy for cGy.
_OFTEN_SHRUNK = {"%", "cGy"}
_FEWEST_FOR_A_COHORT = 10
_MOST_LEVELS = 20
FEWEST_IN_A_CATEGORY, _POOLED = 3, "other"


class Predictor(Record):
    """One column of the table.

    Attributes
    ----------
    levels
        The categories, with the reference first. Each other one has a term ``name[level]``.
    like_reference
        Categories that a selection dropped. They have no coefficient.
    others
        The level that any unlisted category counts as. Categories of one or two patients are
        pooled there, since a model file is shared and their words may identify someone.
    binary
        The values are 0 and 1, for which no and yes may stand.
    range
        For a number, the span that the model was developed on.
    dose
        For a dose metric, its quantity, structure and side.
    """

    name: str
    description: str = ""
    unit: str | None = None
    levels: tuple[str, ...] | None = None
    like_reference: tuple[str, ...] = ()
    others: str | None = None
    binary: bool = False
    range: tuple[float, float] | None = None
    dose: DoseMeaning | None = None

    @model_validator(mode="after")
    def _one_coding(self) -> Self:
        if (self.levels is not None) + self.binary + (self.range is not None) != 1:
            raise ValueError("give one of levels, binary and range")
        if self.range is not None and self.range[0] > self.range[1]:
            raise ValueError("the range must run from low to high")
        if self.levels is not None and len(set(self.levels)) < max(len(self.levels), 1):
            raise ValueError("the levels must be distinct")
        if self.others is not None and self.others not in (self.levels or ()):
            raise ValueError("others must be one of the levels")
        return self

    @property
    def terms(self) -> list[str]:
        return Coding(self.name, self.levels).terms

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    @property
    def categories(self) -> tuple[str, ...] | None:
        return YES_NO if self.binary else self.levels

    def keeping(self, terms: Collection[str]) -> Self:
        """The predictor in a model that has only these terms."""
        levels = zip((self.levels or ())[1:], self.terms, strict=False)
        dropped = tuple(level for level, term in levels if term not in terms)
        return self.model_copy(update={"like_reference": dropped})

    def code(self, values: pd.Series) -> Array:
        """A column per term, with NaN where the value is missing."""
        return Coding(self.name, self.categories, self.others).apply(values)

    def pooled(self, values: pd.Series) -> Array:
        """Which values are of an unlisted category, and so count as ``others``."""
        listed = set(map(category, self.levels or ()))
        unlisted = np.array([category(cell) not in listed for cell in values], bool)
        return unlisted & ~missing_cells(values) & (self.others is not None)

    def far_off(self, values: Array) -> Array:
        """Which values can hardly be of this quantity in this unit."""
        if self.range is None:
            return np.zeros(len(values), dtype=bool)
        least, most, _ = self.plausible
        tiny = (values > 0) & (values < self._tiny_below(values[~np.isnan(values)], *self.range))
        return (values < least) | (values > most) | tiny

    @property
    def plausible(self) -> tuple[float, float, float]:
        """For one patient: the least and greatest value, and the least one above zero."""
        low, high = self.range or (0, 0)
        margin = _FAR_BEYOND * max(high - low, abs(high) / 4)
        least = 0 if low >= 0 and self.unit in _NEVER_NEGATIVE else -np.inf
        return max(low - margin, least), high + margin, self._tiny_below(np.zeros(1), low, high)

    def _tiny_below(self, known: Array, low: float, high: float) -> float:
        """If the column as a whole is too small for this unit, the bound that shows it. Else 0."""
        if not known.size:
            return 0
        suspect, cohort = self.unit in _OFTEN_SHRUNK, known.size >= _FEWEST_FOR_A_COHORT
        # No usual unit is larger than Gy, and protons do give far less than a model's photons did.
        judged = suspect or (cohort and self.unit != "Gy")
        signs = [
            (True, known.max(), low / _FAR_BELOW),
            (judged, np.median(known), min(low / 4, high / _FAR_BELOW)),
            (suspect and cohort, known.max(), high / 50),
        ]
        return max((bound for used, value, bound in signs if used and value < bound), default=0)


def row_names(table: pd.DataFrame) -> list[str]:
    """What to call each row in a message: its id, or else its place."""
    column = guess_id_column(table)
    if column is None and not pd.api.types.is_numeric_dtype(table.index):
        return list(map(str, table.index))
    ids = [""] * len(table) if column is None else map(id_text, table[column])
    return [patient or f"row {place + 1}" for place, patient in enumerate(ids)]


def describe_predictors(
    table: pd.DataFrame,
    names: Sequence[str],
    categorical: Collection[str] = (),
    units: Mapping[str, str] | None = None,
) -> tuple[Predictor, ...]:
    """Find each column's coding, range and unit. A unit that is not given is read off the name."""
    forced = find_columns(table, [categorical] if isinstance(categorical, str) else categorical)
    stated = {find_column(table, name): unit for name, unit in (units or {}).items()}
    found = []
    problems: list[Problem] = []
    for name in dict.fromkeys(find_columns(table, [names] if isinstance(names, str) else names)):
        try:
            found.append(_describe(str(name), table[name], name in forced, stated.get(name)))
        except DosevoxError as error:
            problems += error.problems
    raise_problems(problems)
    quantities = table_quantities(table)
    return tuple(_with_meaning(predictor, quantities) for predictor in found)


def _with_meaning(predictor: Predictor, quantities: list[str]) -> Predictor:
    meaning = meaning_of(predictor.name, *quantities[:1]) if predictor.range else None
    if meaning is None or meaning.metric == "volume":
        return predictor
    if len(quantities) > 1:
        raise DosevoxError(
            f"The rows hold '{predictor.name}' in different quantities: {quoted(quantities)}.",
            fix="Measure all patients in one, as with dosevox features --quantity.",
        )
    return predictor.model_copy(update={"dose": meaning})


def _describe(name: str, values: pd.Series, categorical: bool, unit: str | None) -> Predictor:
    if values.ndim > 1 or column_key(name) == "intercept":
        raise DosevoxError(f"The column name '{name}' is not free to use.", fix="Rename it.")
    coding = coding_of(name, values, categorical=categorical)
    if coding.levels:
        if not categorical and len(coding.levels) > max(_MOST_LEVELS, len(values) / 10):
            raise DosevoxError(
                f"Column '{name}' holds {len(coding.levels)} different words, such as "
                f"{quoted(coding.levels[:3])}.",
                fix="Leave out ids, dates and free text, or list the column as categorical.",
            )
        return _categorical(coding, values)
    numbers = coding.apply(values).ravel()
    known = numbers[~np.isnan(numbers)]
    low, high = (known.min(), known.max()) if known.size else (0.0, 0.0)
    unit = unit or _unit_in_name(name, high)
    if low < high and not unit and ((known == 0) | (known == 1)).all():
        return Predictor(name=name, binary=True)
    span = _rounded(low, decimal.ROUND_FLOOR), _rounded(high, decimal.ROUND_CEILING)
    return Predictor(name=name, unit=unit, range=span)


def _categorical(coding: Coding, values: pd.Series) -> Predictor:
    """The commonest level is the reference, as a rare one would blur every contrast."""
    name, levels, coded = coding.column, coding.levels or (), np.nansum(coding.apply(values), 0)
    if levels == YES_NO:
        return Predictor(name=name, levels=levels)
    counts = dict(zip(levels, [(~missing_cells(values)).sum() - coded.sum(), *coded], strict=True))
    rare = sum(counts.pop(level) for level in levels if counts[level] < FEWEST_IN_A_CATEGORY)
    others = None
    if rare and (rare >= FEWEST_IN_A_CATEGORY or len(counts) < 2):
        others = next((level for level in counts if level.casefold() == _POOLED), _POOLED)
        counts[others] = counts.get(others, 0) + rare
    commonest = max(counts, key=counts.__getitem__)
    ordered = commonest, *(level for level in counts if level != commonest)
    return Predictor(name=name, levels=ordered, others=others or (commonest if rare else None))


def _rounded(value: float, direction: str) -> float:
    """Rounded outwards, a range does not give away one patient's value."""
    return float(decimal.Context(3, direction).create_decimal(repr(float(value))))


def _unit_in_name(name: str, highest: float) -> str | None:
    words = re.findall(r"[^_ ()\[\]]+", name)
    unit = _SUFFIXES.get(words[-1].casefold()) if len(words) > 1 else None
    for count in (1, 2):
        with suppress(DosevoxError):
            # A bare "volume" or "V20" may be in any unit.
            if re.match(r"D|gEUD|[VL]\S*Gy", metric := "_".join(words[-count:])):
                from dosevox.dose.metrics import parse_metric

                unit = parse_metric(metric).unit
    return None if unit == "Gy" and highest > _HIGHEST_GY else unit


def design_matrix(
    table: pd.DataFrame, predictors: Sequence[Predictor], *, extrapolate: bool = False
) -> pd.DataFrame:
    """A column per term, with NaN where a value is missing.

    Absent columns and unseen categories are refused, as are values far outside a predictor's range
    unless ``extrapolate`` is set.
    """
    blocks = [np.empty((len(table), 0))]
    problems: list[Problem] = []
    for predictor in predictors:
        try:
            block = predictor.code(table[_column_of(table, predictor)])
            if predictor.dose:
                predictor.dose.require_quantity(predictor.name, table)
        except DosevoxError as error:
            problems += error.problems
            continue
        blocks.append(block)
        if predictor.range and not extrapolate and (far := predictor.far_off(block[:, 0])).any():
            problems.append(
                _far_off_problem(predictor, block[far, 0], np.array(row_names(table))[far])
            )
    raise_problems(problems)
    terms = [term for predictor in predictors for term in predictor.terms]
    return pd.DataFrame(np.hstack(blocks), index=table.index, columns=terms)


def _column_of(table: pd.DataFrame, predictor: Predictor) -> str:
    try:
        return find_column(table, predictor.name)
    except DosevoxError as error:
        about = f": {predictor.description}" if predictor.description else ""
        if predictor.dose and predictor.dose.side in ("ipsilateral", "contralateral"):
            about += (
                ", which is no fixed left or right. In a study with a side_column, dosevox "
                "features writes it once both sides are measured"
            )
        raise DosevoxError(
            f"{error.problems[0].cause} The model needs the predictor {predictor.label}{about}.",
            fix=f"{error.problems[0].fix} Add or rename the column, or state an assumption for it.",
        ) from error


def _far_off_problem(predictor: Predictor, values: Array, patients: Array) -> Problem:
    low, high = predictor.range or (0, 0)
    others = f", as for {values.size - 1} more" * (values.size > 1)
    return Problem(
        f"{predictor.label} is {values[0]:g}, far outside the model's range of {low:g} to "
        f"{high:g}{others}.",
        fix="Check the unit (Gy, not cGy; percent, not a fraction) and any codes for unknown. "
        "If the value is right, the model does not cover it; extrapolate overrides this.",
        patient=str(patients[0]),
    )
