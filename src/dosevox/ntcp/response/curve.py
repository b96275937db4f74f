"""A model's risk along one dose, with the other predictors held still."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key, quoted
from dosevox.ntcp.models.model import RegressionModel
from dosevox.ntcp.models.predictors import Predictor, design_matrix

_STEPS = 400
# The steepness gets limits only if this share of the plausible curves reach 50%.
_MOSTLY = 0.95


class Constraint(NamedTuple):
    """The dose at which the risk is reached, with 95% limits.

    Nothing is extrapolated. A ``dose`` beyond the observed ones is NaN, with a ``remark``, and a
    limit beyond them is infinite. The limits are NaN for a model that has none.
    """

    risk: float
    dose: float
    lower: float
    upper: float
    remark: str = ""


def typical_value(model: RegressionModel, predictor: Predictor) -> float | str:
    """The reference category, or the mean or, if the model holds none, the middle of the range."""
    if not predictor.range:
        return (predictor.categories or ("",))[0]
    plain, logged = (model.terms.get(name) for name in (predictor.name, f"log({predictor.name})"))
    if logged and logged.mean is not None:
        return float(np.exp(logged.mean))
    return plain.mean if plain and plain.mean is not None else float(np.mean(predictor.range))


@dataclass(frozen=True, eq=False)
class DoseCurve:
    """``span`` holds the observed doses, and ``level`` any ``grade`` or ``horizon``."""

    model: RegressionModel
    dose: str
    span: tuple[float, float]
    stated: Mapping[str, Any] = field(default_factory=dict)
    level: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def at(self) -> dict[str, Any]:
        """The other predictors' values: as stated, or else typical."""
        others = [p for p in self.model.predictors if p.name != self.dose]
        values: dict[str, Any] = {p.name: typical_value(self.model, p) for p in others}
        values |= {self.model.centre_column: ""} if self.model.centre_column else {}
        names = {column_key(name): name for name in values}
        if unknown := [name for name in self.stated if column_key(name) not in names]:
            raise DosevoxError(
                f"{quoted(unknown)} is no covariate of this dose-response.",
                fix=f"Use {quoted(values)}. A term such as log(x) takes the term's value, not x."
                if values
                else "Add it to the covariates first.",
            )
        return values | {names[column_key(name)]: value for name, value in self.stated.items()}

    def rows(self, doses: ArrayLike) -> pd.DataFrame:
        return pd.DataFrame({**self.at, self.dose: np.asarray(doses, float)})

    @cached_property
    def table(self) -> pd.DataFrame:
        doses = np.linspace(*self.span, _STEPS + 1)
        rows = self.rows(doses)
        others = [p for p in self.model.predictors if p.name != self.dose]
        if np.isnan(design_matrix(rows[:1], others).to_numpy()).any():
            raise DosevoxError("A covariate's stated value is empty.", fix="Give it a value.")
        risk = self.model.shifted(rows, np.zeros(doses.size), extrapolate=True, **self.level)
        lower, upper = self.model.interval(rows, extrapolate=True, **self.level)
        return pd.DataFrame({"dose": doses, "risk": risk, "lower": lower, "upper": upper})

    def constraint(self, risk: float) -> Constraint:
        """Its limits are the doses between which the band holds the risk, as Fieller's are."""
        if not 0 < risk < 1:
            raise DosevoxError(f"The risk is {risk:g}.", fix="Give it as a share: 0.2 for 20%.")
        doses, curve, low, high = self.table.to_numpy().T
        dose, remark = _first_reaching(doses, curve, risk), ""
        if curve.max() <= curve[0]:
            return Constraint(risk, np.nan, -np.inf, np.inf, "the risk does not rise with dose")
        if np.isinf(dose):
            where = "higher even at the lowest" if dose < 0 else "lower even at the highest"
            dose, remark = np.nan, f"the risk is {where} observed dose"
        if np.isnan(low).any():
            return Constraint(risk, dose, np.nan, np.nan, remark)
        lower = min(_first_reaching(doses, high, risk), doses[-1])
        upper = max(-_first_reaching(-doses[::-1], -low[::-1], -risk), doses[0])
        return Constraint(risk, dose, float(lower), float(upper), remark)

    @cached_property
    def gamma50(self) -> tuple[float, float, float]:
        """D50 times the curve's slope there, with the limits of the plausible curves'."""
        doses = self.table["dose"].to_numpy()
        own = _steepness(doses, self.table["risk"].to_numpy())
        if np.isnan(own) or self.model.uncertainty is None:
            return own, np.nan, np.nan
        draws = self.model.draws(self.rows(doses[::8]), extrapolate=True, **self.level)
        drawn = np.array([_steepness(doses[::8], curve) for curve in draws])
        if np.isfinite(drawn).mean() < _MOSTLY:
            return own, np.nan, np.nan
        lower, upper = np.nanpercentile(drawn, [2.5, 97.5])
        return own, float(lower), float(upper)


def _first_reaching(doses: Array, curve: Array, risk: float) -> float:
    """Minus infinity if the curve starts above the risk, and infinity if it never reaches it."""
    place = int((curve >= risk).argmax())
    if place == 0:
        return -np.inf if curve[0] >= risk else np.inf
    return float(np.interp(risk, curve[place - 1 : place + 1], doses[place - 1 : place + 1]))


def _steepness(doses: Array, curve: Array) -> float:
    d50 = _first_reaching(doses, curve, 0.5)
    if np.isinf(d50):
        return np.nan
    return float(d50 * np.interp(d50, doses, np.gradient(curve, doses)))
