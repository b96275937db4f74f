"""A proportional-odds model, which gives a risk for each grade."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import label
from dosevox.ntcp.models.coding import StoredCoding
from dosevox.ntcp.models.logistic import LogisticModel
from dosevox.ntcp.models.model import RegressionModel, Table, Term
from dosevox.ntcp.models.uncertainty import Level, Uncertainty
from dosevox.regression.ordinal import grade_risks


class OrdinalModel(RegressionModel):
    """The risk of a grade or worse is 1 / (1 + exp(−S)), where S is its intercept plus the terms.

    Attributes
    ----------
    grades
        Those that occurred in development, rising.
    intercepts
        One for each grade but the lowest.
    """

    has_intercept: ClassVar[bool] = False
    predicted_name: ClassVar[str] = "mean_grade"
    predicted_title: ClassVar[str] = "NTCP"
    ratio_title: ClassVar[str] = "Odds ratio"

    kind: Literal["ordinal"] = "ordinal"
    grades: tuple[float, ...]
    intercepts: tuple[float, ...]

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.intercepts or len(self.grades) != len(self.intercepts) + 1:
            raise ValueError("each grade but the lowest needs an intercept")
        if (np.diff(self.grades) <= 0).any() or (np.diff(self.intercepts) > 0).any():
            raise ValueError("the grades must rise, and their intercepts fall")
        return self

    @property
    def odds_ratios(self) -> pd.DataFrame:
        """By term: the odds ratio of a higher grade, with 95% limits and p."""
        return self.ratios("odds_ratio")

    def response(self, linear_predictor: Array) -> Array:
        return grade_risks(self.intercepts, linear_predictor)

    def predict(
        self, table: Table, *, grade: float | None = None, extrapolate: bool = False
    ) -> Array:
        """The probability of each grade, (patients, grades); or the risk of ``grade`` or worse."""
        chances = super().predict(table, extrapolate=extrapolate)
        return chances if grade is None else chances[:, self._place(grade) :].sum(axis=1)

    def shifted(self, table: Table, shift: Array, *, extrapolate: bool = False, **at: Any) -> Array:
        chances, grade = super().shifted(table, shift, extrapolate=extrapolate), at.get("grade")
        if grade is None:
            return chances @ self.grades
        return chances[..., self._place(grade) :].sum(axis=-1)

    def level(self, uncertainty: Uncertainty, **at: Any) -> Level:
        """For the mean grade, that of the best known step up the scale."""
        if (grade := at.get("grade")) is None:
            return min(uncertainty.levels, key=lambda level: level.variance)
        return uncertainty.levels[self._place(grade) - 1]

    def predictions(self, table: Table, **options: Any) -> dict[str, Array]:
        chances, names = self.predict(table, **options), list(map(label, self.grades))
        return {
            **{f"risk_grade_{name}": chances[:, place] for place, name in enumerate(names)},
            **{
                f"ntcp_grade_{name}_or_more": chances[:, place:].sum(axis=1)
                for place, name in enumerate(names[1:], start=1)
            },
            self.predicted_name: chances @ self.grades,
        }

    def at_grade(self, grade: float) -> LogisticModel:
        """The model of this grade or worse, which can be validated and pooled like any other."""
        intercept = Term(estimate=self.intercepts[self._place(grade) - 1])
        fields = {
            name: getattr(self, name) for name in RegressionModel.model_fields if name != "kind"
        }
        fields["terms"] = {"intercept": intercept, **self.terms}
        fields |= {"endpoint": f"{self.outcome} of {label(grade)} or more", "performance": None}
        stored = self.coding.keywords if self.coding else {}
        fields["coding"] = StoredCoding.model_validate(stored | {"event_from": grade})
        if doubt := self.uncertainty:
            levels = (self.level(doubt, grade=grade),)
            fields["uncertainty"] = doubt.model_copy(update={"levels": levels})
        return LogisticModel(**fields)

    def _place(self, grade: float) -> int:
        if grade not in self.grades[1:]:
            raise DosevoxError(
                f"The model has no risk of grade {label(grade)} or more: no patient had that "
                "grade, or all reached it.",
                fix=f"Use one of {', '.join(map(label, self.grades[1:]))}.",
            )
        return self.grades.index(grade)
