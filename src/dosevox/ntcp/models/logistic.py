"""Models of a binary outcome."""

from typing import ClassVar, Literal

import pandas as pd
from scipy.special import expit

from dosevox.core.arrays import Array
from dosevox.ntcp.models.model import RegressionModel, Table, Term


class RiskModel(RegressionModel):
    """A model of a binary outcome, whose linear predictor is the log odds."""

    predicted_name: ClassVar[str] = "ntcp"
    predicted_title: ClassVar[str] = "NTCP"

    def response(self, linear_predictor: Array) -> Array:
        return expit(linear_predictor)


class LogisticModel(RiskModel):
    """NTCP = 1 / (1 + exp(−S)), where S is the intercept plus each coefficient times its term."""

    ratio_title: ClassVar[str] = "Odds ratio"

    kind: Literal["logistic"] = "logistic"

    def linear_predictor(self, table: Table, *, extrapolate: bool = False) -> Array:
        # Short published coefficients give many equal sums, which rounding errors must not rank.
        return super().linear_predictor(table, extrapolate=extrapolate).round(12)

    @property
    def odds_ratios(self) -> pd.DataFrame:
        """By term: the odds ratio per unit, or against the reference, with 95% limits and p."""
        return self.ratios("odds_ratio")

    def recalibrated(self, intercept: float, slope: float = 1.0) -> "LogisticModel":
        """The model whose log odds are intercept + slope · this one's. Its ranking is the same."""
        terms = {
            name: Term(
                estimate=slope * term.estimate + intercept * (name == "intercept"),
                **term.model_dump(include={"mean", "sd", "fill", "by_centre"}),
            )
            for name, term in self.terms.items()
        }
        note = f"Recalibrated with intercept {intercept:.4g} and slope {slope:.4g}."
        name = f"{self.name} (recalibrated)".strip()
        unknown = {"performance": None, "uncertainty": None}
        return self.replace(name=name, terms=terms, notes=(*self.notes, note), **unknown)
