"""A dose-response curve with its constraints, and what the patients say beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.io.json_values import plain
from dosevox.ntcp.metrics.observed import usual_horizon
from dosevox.ntcp.models.cox import CoxModel
from dosevox.ntcp.models.files import model_from_content
from dosevox.ntcp.models.linear import LinearModel
from dosevox.ntcp.models.model import RegressionModel
from dosevox.ntcp.models.ordinal import OrdinalModel
from dosevox.ntcp.reported import Saved
from dosevox.ntcp.resampling.bootstrap import Estimate
from dosevox.ntcp.response.curve import Constraint, DoseCurve
from dosevox.ntcp.response.evidence import level_key

RISKS = (0.05, 0.1, 0.2, 0.3, 0.5)
_USUAL_GRADE = 2


def level_of(
    model: RegressionModel, grade: float | None = None, horizon: float | None = None
) -> dict[str, Any]:
    """Which risk of the model is meant: by default grade 2 or worse, or by a round time."""
    if isinstance(model, LinearModel):
        raise DosevoxError(
            "A continuous outcome has no risk, and so no constraint.",
            fix="Set event_from to the lowest value that is an event.",
        )
    for name, value, kind in (("grade", grade, OrdinalModel), ("horizon", horizon, CoxModel)):
        if value is not None and not isinstance(model, kind):
            about = "ordered grades" if name == "grade" else "a time to event"
            raise DosevoxError(f"{name} is for a model of {about}.", fix="Leave it out.")
    if isinstance(model, OrdinalModel):
        steps = model.grades[1:]
        usual = _USUAL_GRADE if _USUAL_GRADE in steps else steps[(len(steps) - 1) // 2]
        return {"grade": usual if grade is None else grade}
    if isinstance(model, CoxModel):
        return {"horizon": usual_horizon(model.baseline.time) if horizon is None else horizon}
    return {}


@dataclass(frozen=True, eq=False, repr=False)
class DoseResponse(Saved):
    """The result of ``dose_response``. From a model alone, it has no observed rates or checks.

    Attributes
    ----------
    evidence
        As JSON values: ``observed`` by grade or horizon, ``shape``, ``ratios`` and ``searched``.
    """

    fitted: DoseCurve
    evidence: Mapping[str, Any] = field(default_factory=dict)
    risks: Sequence[float] = RISKS
    excluded: Mapping[str, str] = field(default_factory=dict)

    default_figure = "dose_response"

    @property
    def model(self) -> RegressionModel:
        return self.fitted.model

    @property
    def at(self) -> dict[str, Any]:
        """The covariates' values, for which the curve holds."""
        return self.fitted.at

    @property
    def curve(self) -> pd.DataFrame:
        """Over the observed doses: ``dose``, ``risk`` and its 95% band, ``lower`` to ``upper``."""
        return self.fitted.table

    @property
    def observed(self) -> pd.DataFrame:
        """In groups of rising dose, the unadjusted risk that was seen, with 95% limits."""
        rows = self.evidence.get("observed", {}).get(level_key(self.fitted.level), [])
        return pd.DataFrame(
            rows, columns=["dose", "patients", "risk", "lower", "upper"], dtype=float
        )

    def constraint(self, risk: float) -> Constraint:
        """The dose at which the risk, such as 0.2, is reached, with its 95% limits."""
        return self.fitted.constraint(risk)

    @property
    def constraints(self) -> pd.DataFrame:
        return pd.DataFrame(map(self.constraint, self.risks), columns=list(Constraint._fields))

    @property
    def d50(self) -> Constraint:
        return self.constraint(0.5)

    @property
    def gamma50(self) -> Estimate:
        """The rise in percentage points of risk for 1% more dose, at D50."""
        return Estimate(*self.fitted.gamma50)

    @property
    def shape_p(self) -> float | None:
        """A small p means that a spline in dose fits better than the curve."""
        return (self.evidence.get("shape") or {}).get("p")

    @property
    def ratios(self) -> pd.DataFrame:
        """The odds or hazard ratio per unit of dose: "crude" and, with covariates, "adjusted"."""
        rows = {name: row for name, row in self.evidence.get("ratios", {}).items() if row}
        columns = ["estimate", "lower", "upper", "p"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns, dtype=float)

    def summary(self) -> dict[str, Any]:
        """All that it is made of, and its figures, as JSON values without patient rows."""
        curve = self.fitted
        return plain(
            {
                "format_version": 1,
                "dose": curve.dose,
                "observed_doses": curve.span,
                "at": curve.at,
                "level": curve.level,
                "d50": self.d50._asdict(),
                "gamma50": self.gamma50._asdict(),
                "constraints": [self.constraint(risk)._asdict() for risk in self.risks],
                "evidence": self.evidence,
                "model": curve.model.replace(voxel=None).content(),
            }
        )

    @classmethod
    def from_summary(cls, summary: Mapping[str, Any]) -> Self:
        model, (low, high) = model_from_content(summary["model"]), summary["observed_doses"]
        curve = DoseCurve(model, summary["dose"], (low, high), {}, summary["level"])
        return cls(curve, summary["evidence"])

    def __repr__(self) -> str:
        d50 = self.d50
        found = d50.remark or f"{d50.dose:.3g} ({d50.lower:.3g} to {d50.upper:.3g})"
        return f"<DoseResponse of {self.fitted.dose}. D50: {found}>"
