"""Models as values that can be applied, saved and shared."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import category, column_key, quoted
from dosevox.io.documents import MODEL_FORMAT, MODEL_VERSION, write_document
from dosevox.io.json_values import plain
from dosevox.io.records import Record, checked
from dosevox.io.tables.files import as_table, find_column
from dosevox.ntcp.models.coding import StoredCoding
from dosevox.ntcp.models.predictors import Predictor, design_matrix, row_names
from dosevox.ntcp.models.transforms import Transform, own_terms, transformed
from dosevox.ntcp.models.uncertainty import DRAWS, Level, Uncertainty
from dosevox.ntcp.reported import Reported

Table: TypeAlias = pd.DataFrame | str | PathLike[str]


class Harmonisation(Record):
    """In one centre, a term is offset + factor · (its value, or ``fill`` if that is missing)."""

    offset: float
    factor: float
    fill: float | None = None


class Term(Record):
    """A coefficient, per unit of its predictor, with the term's mean and SD in development.

    ``fill`` replaces a missing value. It is set only if the development, and so its validation,
    had to do the same.
    """

    estimate: float
    lower: float | None = None
    upper: float | None = None
    p: float | None = None
    se: float | None = None
    mean: float | None = None
    sd: float | None = None
    fill: float | None = None
    by_centre: dict[str, Harmonisation] | None = None


class RegressionModel(Record, Reported):
    """What all kinds of model share. Its fields are the keys of the model file.

    Attributes
    ----------
    outcome, endpoint
        The outcome's column, and what counts as the event.
    coding
        How that column was read. A validation reads it alike.
    transforms
        The predictors that enter as a logarithm or a spline.
    products
        For each term that is a product, the terms that are multiplied.
    performance
        Figures by name. One that ends in ``_apparent`` needs its twin that ends in ``_validated``.
    uncertainty
        What limits are computed from. Published models and version-1 files have none.
    voxel
        For a voxel model, its region, anatomy and dose handling.
    excluded
        The patients who were left out of the fit, with the reason. It is not saved.
    """

    has_intercept: ClassVar[bool] = True
    # What a prediction is called in a table and on an axis, and what exp(coefficient) is, if any.
    predicted_name: ClassVar[str] = "predicted"
    predicted_title: ClassVar[str] = "Predicted value"
    ratio_title: ClassVar[str] = ""

    kind: str
    name: str = ""
    outcome: str = ""
    endpoint: str = ""
    coding: StoredCoding | None = None
    source: str = ""
    method: str = ""
    notes: tuple[str, ...] = ()
    patients: int | None = None
    events: int | None = None
    predictors: tuple[Predictor, ...]
    terms: dict[str, Term]
    transforms: dict[str, Transform] = Field(default_factory=dict)
    products: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    centre_column: str | None = None
    performance: dict[str, Any] | None = None
    uncertainty: Uncertainty | None = Field(None, repr=False)
    voxel: dict[str, Any] | None = Field(None, repr=False)
    excluded: dict[str, str] = Field(default_factory=dict, exclude=True, repr=False)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if unknown := set(self.terms) - {"intercept", *self.known_terms()}:
            raise ValueError(f"no predictor gives the term {quoted(sorted(unknown))}")
        if lacking := set(self.required_terms()) - set(self.terms):
            raise ValueError(f"there is no coefficient for {quoted(sorted(lacking))}")
        if set(self.transforms) - {p.name for p in self.predictors if not p.levels}:
            raise ValueError("only a numeric predictor can have a transform")
        factors = {term for p in self.predictors for term in [*p.terms, *self.terms_of(p)]}
        if any(not parts or set(parts) - factors for parts in self.products.values()):
            raise ValueError("a product must multiply the predictors' terms")
        if any(term.by_centre for term in self.terms.values()) and not self.centre_column:
            raise ValueError("terms that differ by centre need centre_column")
        if self.uncertainty and len(self.uncertainty.shrunk_by) != len(self.slope_names):
            raise ValueError("the uncertainty is not that of these terms")
        figures = self.performance or {}
        for name, value in figures.items():
            twin = f"{name.removesuffix('_apparent')}_validated"
            if name.endswith("_apparent") and value is not None and figures.get(twin) is None:
                raise ValueError(f"{name} stands without {twin}")
        return self

    @property
    def slope_names(self) -> list[str]:
        return [name for name in self.terms if name != "intercept"]

    def terms_of(self, predictor: Predictor) -> list[str]:
        return own_terms(predictor, self.transforms)

    def multiplies(self, predictor: Predictor) -> bool:
        """Whether the predictor is a factor of a product."""
        own = {*predictor.terms, *self.terms_of(predictor)}
        return any(own & set(parts) for parts in self.products.values())

    def known_terms(self) -> list[str]:
        return [*(term for p in self.predictors for term in self.terms_of(p)), *self.products]

    def required_terms(self) -> list[str]:
        """A selection may have dropped categories, or some of a spline's terms."""
        required = ["intercept"] * self.has_intercept + list(self.products)
        for predictor in self.predictors:
            own = self.terms_of(predictor)
            if self.multiplies(predictor):
                continue
            if predictor.levels and self.has_intercept:
                dropped = {f"{predictor.name}[{level}]" for level in predictor.like_reference}
                required += [term for term in own if term not in dropped]
            elif not set(own) & set(self.terms):
                required += own[:1]
        return required

    @property
    def coefficients(self) -> pd.DataFrame:
        """By term: the estimate, its 95% limits and p. NaN where a source gives none."""
        columns = ["estimate", "lower", "upper", "p"]
        rows = [[getattr(term, column) for column in columns] for term in self.terms.values()]
        return pd.DataFrame(rows, pd.Index(self.terms, name="term"), columns, dtype=float)

    def ratios(self, name: str) -> pd.DataFrame:
        """The exponentials of the coefficients and of their limits, without the intercept."""
        table = self.coefficients.drop("intercept", errors="ignore")
        with np.errstate(over="ignore"):
            return np.exp(table).assign(p=table["p"]).rename(columns={"estimate": name})

    @property
    def standard_errors(self) -> pd.Series:
        return pd.Series({name: term.se for name, term in self.terms.items()}, dtype=float)

    def check_columns(self, columns: Mapping[str, str]) -> None:
        """Refuse, of the columns that stand in for predictors, those named as another dose."""
        doses = {column_key(p.name): p.dose for p in self.predictors}
        for name, column in columns.items():
            if meaning := doses.get(column_key(name)):
                meaning.require_column(name, column)

    def design(self, table: pd.DataFrame, *, extrapolate: bool = False) -> pd.DataFrame:
        """The table as a column per term, with NaN where a value is missing."""
        columns = design_matrix(table, self.predictors, extrapolate=extrapolate)
        return transformed(
            columns, self.transforms, self.products, row_names(table) if self.transforms else ()
        )

    def term_values(self, table: Table, *, extrapolate: bool = False) -> pd.DataFrame:
        """What each coefficient is multiplied by: the design, filled and harmonised."""
        table = as_table(table)
        design = self.design(table, extrapolate=extrapolate)
        centres = table[find_column(table, self.centre_column)] if self.centre_column else None
        return self.harmonised(design, centres)

    def harmonised(self, design: pd.DataFrame, centres: Iterable[Any] | None) -> pd.DataFrame:
        own, columns = np.array([category(c) for c in (() if centres is None else centres)]), {}
        for name, term in self.terms.items():
            if name != "intercept":
                given = design[name].to_numpy(float)
                columns[name] = _filled(given, term.fill)
                for centre, change in (term.by_centre or {}).items():
                    changed = change.offset + change.factor * _filled(given, change.fill)
                    columns[name] = np.where(own == category(centre), changed, columns[name])
        return pd.DataFrame(columns, index=design.index)

    def linear_predictor(self, table: Table, *, extrapolate: bool = False) -> Array:
        """The sum of the terms for each row, or NaN if it lacks a value that cannot be filled."""
        values = self.term_values(table, extrapolate=extrapolate)
        total = np.full(len(values), self.terms.get("intercept", Term(estimate=0)).estimate)
        for name in values:
            total += self.terms[name].estimate * values[name].to_numpy()
        return total

    def response(self, linear_predictor: Array) -> Array:
        return linear_predictor

    def predict(self, table: Table, *, extrapolate: bool = False) -> Array:
        """The prediction for each row of a table, or for one mapping of values.

        A row that lacks a predictor gets NaN, unless the model was developed with that predictor
        imputed; either way a warning names the rows. Unseen categories are refused, and so are
        values far outside the model's range unless ``extrapolate`` is set.
        """
        table = rows_of(table, self.predictors)
        predicted = self.response(self.linear_predictor(table, extrapolate=extrapolate))
        gaps = self.design(table, extrapolate=True).isna().any(axis=1).to_numpy()
        if gaps.any():
            rows = zip(np.array(row_names(table))[gaps], self.remarks(table[gaps]), strict=True)
            listed = quoted(f"{patient}: {remark}" for patient, remark in rows)
            if np.isnan(predicted).all():
                raise DosevoxError(f"No row can be predicted: {listed}.", fix="Fill in the values.")
            warnings.warn(f"Some predictors have no value: {listed}.", stacklevel=2)
        return predicted

    def shifted(self, table: Table, shift: Array, *, extrapolate: bool = False, **at: Any) -> Array:
        """The predictions, were ``shift`` (..., rows) added to the linear predictor."""
        return self.response(self.linear_predictor(table, extrapolate=extrapolate) + shift)

    def level(self, uncertainty: Uncertainty, **at: Any) -> Level:
        return uncertainty.levels[0]

    def interval(self, table: Table, *, extrapolate: bool = False, **at: Any) -> Array:
        """The lower and upper 95% limits of each row's prediction, or NaN if the model has none.

        An ordinal model takes ``grade`` and a Cox model ``horizon``, as in ``predict``.
        """
        return self._spread(table, Uncertainty.margins, 2, extrapolate, at)

    def draws(self, table: Table, *, extrapolate: bool = False, **at: Any) -> Array:
        """(draws, rows) of plausible predictions. Those of two tables pair up, draw by draw."""
        return self._spread(table, Uncertainty.deviations, DRAWS, extrapolate, at)

    def _spread(
        self, table: Table, errors: Callable[..., Array], count: int, extrapolate: bool, at: Any
    ) -> Array:
        table = rows_of(table, self.predictors)
        values = self.term_values(table, extrapolate=extrapolate).to_numpy(float)
        if self.uncertainty is None:
            return np.full((count, len(table)), np.nan)
        shift = errors(self.uncertainty, values, self.level(self.uncertainty, **at))
        return self.shifted(table, shift, extrapolate=True, **at)

    def predictions(self, table: Table, **options: Any) -> dict[str, Array]:
        """What ``predict`` gives, as the columns of a table."""
        name = "risk" if options.get("horizon") else self.predicted_name
        return {name: self.predict(table, **options)}

    def remarks(self, table: Table) -> list[str]:
        """For each row, which predictors are missing, imputed or outside the model's range."""
        table = as_table(table)
        found: list[list[str]] = [[] for _ in range(len(table))]
        for predictor in self.predictors:
            values = design_matrix(table, [predictor], extrapolate=True).to_numpy()
            terms = [self.terms[name] for name in self.terms_of(predictor) if name in self.terms]
            fills = bool(terms) and all(term.fill is not None for term in terms)
            for row in np.flatnonzero(np.isnan(values).any(axis=1)):
                found[row].append(f"{predictor.name} is {'imputed' if fills else 'missing'}")
            if predictor.others:
                for row in np.flatnonzero(
                    predictor.pooled(table[find_column(table, predictor.name)])
                ):
                    found[row].append(
                        f"{predictor.name} is unlisted, and counts as '{predictor.others}'"
                    )
            if predictor.range:
                for row in np.flatnonzero(
                    (values < predictor.range[0]) | (values > predictor.range[1])
                ):
                    found[row].append(f"{predictor.name} is outside the model's range")
        return ["; ".join(parts) for parts in found]

    def replace(self, **changes: Any) -> Self:
        """A copy with other values of some fields."""
        content = {**dict(self), **changes}
        content["performance"] = plain(content["performance"])
        return checked(type(self), content, complaint="The model is not valid", fix="")

    def content(self) -> dict[str, Any]:
        """What the model file holds."""
        fields = self.model_dump(mode="json", exclude_defaults=True, exclude={"voxel"})
        head = {"format": MODEL_FORMAT, "format_version": MODEL_VERSION, "kind": self.kind}
        return head | fields | ({} if self.voxel is None else {"voxel": self.voxel})

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, which ``load_model`` opens."""
        write_document(path, self.content())


def rows_of(table: Any, predictors: Sequence[Predictor]) -> pd.DataFrame:
    """A table, or the one row that a mapping of single values or a DataFrame's row stands for."""
    is_row = isinstance(table, pd.Series) and all(table.name != p.name for p in predictors)
    values = table.to_dict() if is_row else table
    one_row = isinstance(values, Mapping) and not any(map(np.ndim, values.values()))
    return as_table(pd.DataFrame([values]) if one_row else table)


def _filled(values: Array, fill: float | None) -> Array:
    return values if fill is None else np.where(np.isnan(values), fill, values)
