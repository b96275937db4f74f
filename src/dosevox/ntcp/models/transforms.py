"""Predictors that enter a model by their logarithm, as a spline, or in a product."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from dosevox.clinical.terms import curve_basis, curve_terms
from dosevox.core.arrays import Array
from dosevox.io.records import Record
from dosevox.ntcp.models.predictors import Predictor


class Transform(Record):
    """A restricted cubic spline with these knots or, without any, the natural logarithm."""

    knots: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if len(self.knots) in (1, 2) or (np.diff(self.knots) <= 0).any():
            raise ValueError("a spline needs three or more rising knots")
        return self

    def terms(self, name: str) -> list[str]:
        return curve_terms(name, self.knots)

    def apply(self, name: str, values: Array, ids: Iterable[str] = ()) -> Array:
        return curve_basis(name, values, self.knots, ids)


def own_terms(predictor: Predictor, transforms: Mapping[str, Transform]) -> list[str]:
    change = transforms.get(predictor.name)
    return predictor.terms if change is None else change.terms(predictor.name)


def transformed(
    columns: pd.DataFrame,
    transforms: Mapping[str, Transform],
    products: Mapping[str, Sequence[str]],
    ids: Sequence[str] = (),
) -> pd.DataFrame:
    """The coded columns, each transformed one replaced by its terms, and then the products."""
    if not (transforms or products):
        return columns
    given, terms = dict(zip(columns, columns.to_numpy(float).T, strict=True)), {}
    for name, values in given.items():
        if (change := transforms.get(name)) is None:
            terms[name] = values
        else:
            terms.update(zip(change.terms(name), change.apply(name, values, ids).T, strict=True))
    given |= terms
    terms |= {
        name: np.prod([given[part] for part in parts], axis=0) for name, parts in products.items()
    }
    return pd.DataFrame(terms, index=columns.index)
