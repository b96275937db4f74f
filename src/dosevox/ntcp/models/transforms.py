"""Predictors that enter a model by their logarithm or as a restricted cubic spline."""

import re
from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.io.records import Record
from dosevox.io.tables.files import find_column, has_column
from dosevox.ntcp.models.predictors import Predictor

_CALL = re.compile(r"\s*(log|spline)\s*\((.+?)(?:,\s*(\d+)\s*)?\)\s*", re.IGNORECASE)
# By the number of knots, Harrell's quantile for the first. The others are evenly spaced.
_OUTER_QUANTILE = {3: 0.1, 4: 0.05, 5: 0.05}


class Transform(Record):
    """A spline with these knots or, without any, the natural logarithm."""

    knots: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if len(self.knots) in (1, 2) or (np.diff(self.knots) <= 0).any():
            raise ValueError("a spline needs three or more rising knots")
        return self

    def terms(self, name: str) -> list[str]:
        return [name + "'" * k for k in range(len(self.knots) - 1)] or [f"log({name})"]

    def apply(self, name: str, values: Array) -> Array:
        """A column per term. A spline's are scaled as in R's rms."""
        if not self.knots:
            if (values <= 0).any():
                raise DosevoxError(
                    f"'{name}' has values of 0 or less, which have no logarithm.",
                    fix=f"Use spline({name}), or add a constant to the column.",
                )
            return np.log(values)[:, None]
        knots = np.array(self.knots)
        cubes = np.maximum(values[:, None] - knots, 0) ** 3
        lever = (knots[-2] - knots[:-2]) / (knots[-1] - knots[-2])
        bends = cubes[:, :-2] - cubes[:, -2:-1] * (1 + lever) + cubes[:, -1:] * lever
        return np.column_stack([values, bends / (knots[-1] - knots[0]) ** 2])


def parse_predictor(table: pd.DataFrame, text: str) -> tuple[str, int | None]:
    """The column in "x", "log(x)" or "spline(x, 4)", and its knots: None as it is, 0 for log."""
    if has_column(table, text) or not (call := _CALL.fullmatch(text)):
        return find_column(table, text), None
    knots = int(call[3] or 3) if call[1].lower() == "spline" else 0
    if call[3] and knots not in _OUTER_QUANTILE:
        raise DosevoxError(f"'{text}' is not possible.", fix="Use log(x), or spline(x, 3) to 5.")
    return find_column(table, call[2]), knots


def own_terms(predictor: Predictor, transforms: Mapping[str, Transform]) -> list[str]:
    change = transforms.get(predictor.name)
    return predictor.terms if change is None else change.terms(predictor.name)


def fit_transform(predictor: Predictor, columns: pd.DataFrame, knots: int) -> Transform:
    """Place the knots at quantiles of the values."""
    name = predictor.name
    if predictor.categories:
        raise DosevoxError(
            f"'{name}' holds categories, which have no logarithm or spline.",
            fix="Enter it as it is.",
        )
    if not knots:
        return Transform()
    outer = _OUTER_QUANTILE[knots]
    places = np.nanquantile(columns[name], np.linspace(outer, 1 - outer, knots))
    if not (np.diff(places) > 0).all():
        raise DosevoxError(
            f"'{name}' has too few different values for a spline with {knots} knots.",
            fix="Use fewer knots, or enter it as it is.",
        )
    return Transform(knots=tuple(places.tolist()))


def transformed(design: pd.DataFrame, transforms: Mapping[str, Transform]) -> pd.DataFrame:
    """The design with each transformed column replaced by its terms."""
    if not transforms:
        return design
    columns = {}
    for name in design:
        values = design[name].to_numpy(float)
        if (change := transforms.get(name)) is None:
            columns[name] = values
        else:
            columns.update(zip(change.terms(name), change.apply(name, values).T, strict=True))
    return pd.DataFrame(columns, index=design.index)
