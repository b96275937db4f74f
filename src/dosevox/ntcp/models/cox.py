"""A Cox model as a value that can be applied, saved and shared."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.io.records import Record
from dosevox.ntcp.models.model import RegressionModel, Table, rows_of
from dosevox.ntcp.models.uncertainty import Level, Uncertainty


class Baseline(Record):
    """The average patient's cumulative hazard, as a step function of time."""

    time: tuple[float, ...]
    cumulative_hazard: tuple[float, ...]

    @model_validator(mode="after")
    def _rising(self) -> Self:
        steps = np.diff([0, *self.cumulative_hazard])
        if len(self.time) != steps.size or (steps < 0).any() or (np.diff(self.time) <= 0).any():
            raise ValueError("the baseline needs one rising hazard for each rising time")
        return self

    def at(self, times: Array | float) -> Array:
        return np.append(0, self.cumulative_hazard)[np.searchsorted(self.time, times, "right")]


class CompetingHazard(Record):
    """The Cox model of the competing event, on the same terms."""

    estimates: dict[str, float]
    reference: float
    baseline: Baseline


class CoxModel(RegressionModel):
    """Hazard = baseline hazard · exp(sum of each coefficient times its term − reference).

    Attributes
    ----------
    time, longest_time
        The column of times, and the end of follow-up, beyond which nothing is predicted.
    reference
        The linear predictor of the average patient.
    """

    has_intercept: ClassVar[bool] = False
    predicted_name: ClassVar[str] = "relative_hazard"
    predicted_title: ClassVar[str] = "Relative hazard"
    ratio_title: ClassVar[str] = "Hazard ratio"

    kind: Literal["cox"] = "cox"
    time: str
    longest_time: float
    reference: float
    baseline: Baseline = Field(repr=False)
    competing: CompetingHazard | None = Field(None, repr=False)

    @model_validator(mode="after")
    def _fitting_parts(self) -> Self:
        if self.competing and set(self.competing.estimates) - set(self.terms):
            raise ValueError("the competing event has terms of its own")
        return self

    @property
    def hazard_ratios(self) -> pd.DataFrame:
        """By term: the hazard ratio per unit, or against the reference, with 95% limits and p."""
        return self.ratios("hazard_ratio")

    def response(self, linear_predictor: Array) -> Array:
        return np.exp(linear_predictor - self.reference)

    def predict(
        self, table: Table, *, horizon: float | None = None, extrapolate: bool = False
    ) -> Array:
        """Each row's risk of the event by ``horizon``, allowing for any competing event.

        Without a horizon, it is the row's hazard relative to the average patient's.
        """
        relative = super().predict(table, extrapolate=extrapolate)
        return self._by(horizon, relative, rows_of(table, self.predictors))

    def shifted(self, table: Table, shift: Array, *, extrapolate: bool = False, **at: Any) -> Array:
        relative = super().shifted(table, shift, extrapolate=extrapolate)
        return self._by(at.get("horizon"), relative, table)

    def level(self, uncertainty: Uncertainty, **at: Any) -> Level:
        """A relative hazard is certain for the average patient."""
        if (horizon := at.get("horizon")) is None:
            return Level(centre=tuple(term.mean or 0 for term in self.terms.values()), variance=0)
        return uncertainty.level(float(self.baseline.at(horizon)))

    def _by(self, horizon: float | None, relative: Array, table: Table) -> Array:
        if horizon is None:
            return relative
        if not 0 < horizon <= self.longest_time:
            raise DosevoxError(
                f"The horizon is {horizon:g}, but the model's follow-up ends at "
                f"{self.longest_time:g}.",
                fix=f"Give a time within it, in the unit of '{self.time}'.",
            )
        if (rival := self.competing) is None:
            return -np.expm1(-self.baseline.at(horizon) * relative)
        values = self.term_values(table, extrapolate=True)[list(rival.estimates)].to_numpy(float)
        rival_relative = np.exp(values @ list(rival.estimates.values()) - rival.reference)
        times = np.union1d(self.baseline.time, rival.baseline.time)
        steps = (
            np.diff(b.at(times[times <= horizon]), prepend=0)
            for b in (self.baseline, rival.baseline)
        )
        risk, free = relative * 0, np.ones(relative.shape)
        for own, other in zip(*steps, strict=True):
            hazard = own * relative + other * rival_relative
            leaving = -free * np.expm1(-hazard)
            risk, free = (
                risk + leaving * own * relative / np.maximum(hazard, 1e-300),
                free - leaving,
            )
        return risk
