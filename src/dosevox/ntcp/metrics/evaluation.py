"""How well given risks predict given outcomes."""

from dataclasses import dataclass, field
from typing import Any, TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.io.json_values import plain
from dosevox.ntcp.metrics import calibration, thresholds
from dosevox.ntcp.metrics.calibration import CalibrationLine, HosmerLemeshow, RiskGroups
from dosevox.ntcp.metrics.roc import Z95, checked_scores, delong, roc_on_grid
from dosevox.ntcp.metrics.thresholds import Classification
from dosevox.ntcp.steps import unit_ranks


class Indices(TypedDict):
    """Harrell's indices, the errors against a lowess curve, Spiegelhalter's z and Spearman's ρ."""

    nagelkerke_r2: float
    discrimination: float
    discrimination_chi2: float
    discrimination_p: float
    unreliability: float
    unreliability_chi2: float
    unreliability_p: float
    quality: float
    error_max: float
    error_90: float
    error_mean: float
    spiegelhalter_z: float
    spiegelhalter_p: float
    dxy: float
    rho: float
    rho_p: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Discrimination, calibration and classification of a set of predictions."""

    observed: Array = field(repr=False)
    predicted: Array = field(repr=False)
    auc: float
    auc_ci: tuple[float, float]
    auc_variance: float = field(repr=False)
    brier: float
    line: CalibrationLine
    groups: RiskGroups = field(repr=False)
    hosmer_lemeshow: HosmerLemeshow
    youden: Classification = field(repr=False)

    @property
    def log_odds(self) -> Array:
        return calibration.log_odds_of(self.predicted)

    @property
    def calibration_slope(self) -> float:
        return self.line.slope

    @property
    def calibration_intercept(self) -> float:
        """The intercept fitted together with the slope."""
        return self.line.intercept

    @property
    def calibration_in_the_large(self) -> float:
        """The intercept with the slope held at 1. Above 0, risks are too low."""
        return self.line.in_the_large

    @property
    def hosmer_lemeshow_p(self) -> float:
        return self.hosmer_lemeshow.p

    def classify(self, at: ArrayLike = thresholds.THRESHOLDS) -> Classification:
        """Confusion matrices, predictive values and net benefit at these thresholds."""
        return thresholds.classify(self.observed, self.predicted, at)

    def indices(self) -> Indices:
        """Further indices: those of R's ``val.prob``, and Spearman's rho with the outcome."""
        found = calibration.calibration_indices(self.observed, self.predicted)
        rho, p = spearman(self.predicted, self.observed)
        quality = found["discrimination"] - found["unreliability"]
        return cast(Indices, dict(found, quality=quality, dxy=2 * self.auc - 1, rho=rho, rho_p=p))

    def figures(self) -> dict[str, Any]:
        """The figures that describe the cohort as a whole, as JSON values."""
        line = self.line
        return plain(
            {
                "patients": self.observed.size,
                "events": int(self.observed.sum()),
                "expected_events": self.predicted.sum(),
                "auc": self.auc,
                "auc_ci": self.auc_ci,
                "auc_variance": self.auc_variance,
                "brier": self.brier,
                **_with_limits("calibration_slope", line.slope, line.slope_se),
                **_with_limits("calibration_intercept", line.intercept, line.intercept_se),
                **_with_limits("calibration_in_the_large", line.in_the_large, line.in_the_large_se),
                "hosmer_lemeshow_statistic": self.hosmer_lemeshow.statistic,
                "hosmer_lemeshow_p": self.hosmer_lemeshow.p,
            }
        )

    def summary(self) -> dict[str, Any]:
        """``figures``, with curves on fixed grids and tables of counts. No patient rows."""
        best, groups = self.youden, self.groups
        counts = {"tp": best.tp, "fp": best.fp, "tn": best.tn, "fn": best.fn}
        more = {
            "roc": roc_on_grid(self.observed, self.predicted).round(6),
            "youden": best.rates() | counts,
            "thresholds": self.classify().rates(),
            "risk_groups": {
                "patients": groups.patients,
                "events": groups.events,
                "expected": groups.expected,
            },
        }
        return self.figures() | plain(more)


def _with_limits(name: str, estimate: float, error: float) -> dict[str, Any]:
    return {name: estimate, f"{name}_ci": (estimate - Z95 * error, estimate + Z95 * error)}


def spearman(first: Array, second: Array) -> tuple[float, float]:
    """Spearman's rho, and its p from Student's distribution."""
    ranks = unit_ranks(np.column_stack([first, second]))
    rho, freedom = float(ranks[:, 0] @ ranks[:, 1]), len(first) - 2
    t = rho * np.sqrt(freedom / max(1 - rho**2, 1e-300))
    return rho, float(2 * stdtr(freedom, -abs(t)))


def evaluate(observed: ArrayLike, predicted: ArrayLike) -> Evaluation:
    """Score predicted risks against outcomes.

    The figures are apparent ones if the model was built on these patients: see ``develop_model``.

    Parameters
    ----------
    observed
        1 or yes for an event, else 0 or no.
    predicted
        Risks from 0 to 1, in the same order.

    Returns
    -------
    Evaluation
        The AUC with DeLong's limits, the Brier score, calibration and classification.

    Examples
    --------
    >>> dv.evaluate([0, 0, 1, 0, 1, 1], [0.1, 0.3, 0.4, 0.5, 0.7, 0.9]).auc_ci
    """
    events, risk = checked_scores(observed, predicted)
    if risk.min() < 0 or risk.max() > 1:
        raise DosevoxError(
            f"The predictions run from {risk.min():g} to {risk.max():g}.",
            fix="Give risks from 0 to 1, not percentages, doses or log odds.",
        )
    y, risk = events.astype(float), risk.copy()
    area, groups = delong(y, risk), calibration.risk_groups(y, risk)
    return Evaluation(
        observed=y,
        predicted=risk,
        auc=area.auc,
        auc_ci=area.interval,
        auc_variance=area.variance,
        brier=float(np.mean((risk - y) ** 2)),
        line=calibration.calibration_line(y, calibration.log_odds_of(risk)),
        groups=groups,
        hosmer_lemeshow=calibration.hosmer_lemeshow(groups),
        youden=thresholds.youden(y, risk),
    )
