"""A developed model, with all that resampling found out about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from dosevox.core.arrays import Array
from dosevox.io.json_values import plain
from dosevox.ntcp.development.summary import study_scores, summarise_development
from dosevox.ntcp.fitting.kinds import FITTERS
from dosevox.ntcp.metrics.evaluation import Evaluation, evaluate
from dosevox.ntcp.metrics.ranking import (
    chance_variance,
    held_out_interval,
    rank_score,
    rank_score_within,
)
from dosevox.ntcp.metrics.roc import roc_on_grid
from dosevox.ntcp.models.model import RegressionModel
from dosevox.ntcp.reported import Saved
from dosevox.ntcp.resampling.bootstrap import MEASURES, Bootstrap, Estimate
from dosevox.ntcp.resampling.cross_validation import CrossValidation
from dosevox.ntcp.response.describe import cohort_response, dose_predictors
from dosevox.ntcp.response.result import DoseResponse
from dosevox.ntcp.tables.cohort_table import CohortTable

_NOT_RUN = Estimate(np.nan, np.nan, np.nan)


@dataclass(frozen=True, eq=False, repr=False)
class Development(Saved):
    """A model and its internal validation. Unless the outcome is binary, an AUC is Harrell's C.

    Attributes
    ----------
    linear_predictor
        Of the patients who built the model.
    bootstrap, cross_validation, leave_centre_out
        The resampling, each of which repeated every step. The first and last may be None.
    methods
        The steps, as sentences.
    selection
        What the steps noted when they ran on all patients.
    rising
        The doses to organs whose coefficients could not be negative.
    searched
        The predictors that a search made, whose coefficients are shrunk.
    """

    model: RegressionModel
    cohort: CohortTable
    linear_predictor: Array
    bootstrap: Bootstrap | None
    cross_validation: CrossValidation
    leave_centre_out: CrossValidation | None
    methods: Sequence[str] = ()
    selection: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    rising: Sequence[str] = ()
    searched: Sequence[str] = ()

    @cached_property
    def apparent(self) -> Evaluation:
        """A binary model scored on the patients who built it, which flatters it."""
        return evaluate(self.cohort.y, expit(self.linear_predictor))

    def corrected(self, measure: str) -> Estimate:
        """Less its optimism: "auc", "brier", "calibration_slope" or "calibration_intercept"."""
        if self.bootstrap is None:
            return _NOT_RUN
        outcome, regression = self.cohort.outcome, self.cross_validation.regression
        errors = regression.squared_errors(
            outcome, self.linear_predictor, np.arange(self.cohort.y.size)
        )
        figures = (
            self.auc_apparent,
            errors.mean(),
            *regression.calibration(outcome, self.linear_predictor),
        )
        return self.bootstrap.corrected(measure, figures[MEASURES.index(measure)])

    def out_of_bag(self, measure: str) -> Estimate:
        """On the patients whom each resample left out: "auc", "brier" or "calibration_slope"."""
        return _NOT_RUN if self.bootstrap is None else self.bootstrap.left_out(measure)

    @property
    def auc_apparent(self) -> float:
        return rank_score(self.cohort.outcome, self.linear_predictor)

    @property
    def auc_corrected(self) -> float:
        """Harrell's optimism-corrected AUC. After a selection it stays above 0.5 on noise."""
        return self.corrected("auc").value

    @property
    def auc_out_of_bag(self) -> float:
        return self.out_of_bag("auc").value

    @property
    def auc_cross_validated(self) -> float:
        return self.cross_validation.score

    @property
    def auc_validated(self) -> float:
        """The AUC to lead with: out of bag or, without resamples, cross-validated."""
        return self.auc_cross_validated if np.isnan(self.auc_out_of_bag) else self.auc_out_of_bag

    @property
    def auc_validated_ci(self) -> tuple[float, float]:
        """95% limits for this model's AUC in new patients."""
        return self._limits(
            self.auc_validated, chance_variance(self.cohort.outcome), self.auc_apparent
        )

    @property
    def auc_within_centre_ci(self) -> tuple[float, float] | None:
        outcome, centres, score = self.cohort.outcome, self.cohort.centres, self.auc_within_centre
        if centres is None or score is None:
            return None
        variances = [
            chance_variance(outcome, fold, centres) for fold in self.cross_validation.folds
        ]
        apparent = rank_score_within(outcome, self.linear_predictor, centres)
        return self._limits(score, float(np.nanmean(variances)), apparent or score)

    def _limits(self, score: float, variance: float, apparent: float) -> tuple[float, float]:
        lower, upper = held_out_interval(score, variance, apparent)
        # Whatever the folds found, a model without predictors scores a half.
        return (lower, upper) if self.model.predictors else (min(lower, 0.5), max(upper, 0.5))

    @property
    def calibration_slope_validated(self) -> float:
        """On held-out patients. Below 1, predictions are too extreme."""
        slope = self.out_of_bag("calibration_slope").value
        return self.cross_validation.calibration_slope if np.isnan(slope) else slope

    @property
    def brier_validated(self) -> float:
        """On held-out patients. For a continuous outcome it is 1 − R²."""
        brier = self.out_of_bag("brier").value
        return self.cross_validation.brier if np.isnan(brier) else brier

    @property
    def auc_within_centre(self) -> float | None:
        return self.cross_validation.within_centre

    @property
    def auc_leave_centre_out(self) -> float | None:
        """The mean over the centres that hold both outcomes."""
        left_out = self.leave_centre_out
        return None if left_out is None or np.isnan(left_out.score) else left_out.score

    @property
    def roc_apparent(self) -> Array:
        return roc_on_grid(self.apparent.observed, self.apparent.predicted)

    @property
    def failed_resamples(self) -> int:
        return 0 if self.bootstrap is None else self.bootstrap.failed

    @property
    def excluded(self) -> dict[str, str]:
        return self.cohort.excluded

    @property
    def selection_frequency(self) -> pd.Series:
        """By candidate, the share of resamples (without any, of folds) whose model holds it."""
        models = (self.bootstrap and self.bootstrap.selected) or self.cross_validation.fold_columns
        owners, names = self.cohort.owners, self.cohort.candidates
        counts = np.zeros(len(names))
        for columns in models:
            counts[owners[columns]] += 1
        return pd.Series(counts / len(models), names, name="selection_frequency")

    @cached_property
    def dose_responses(self) -> list[DoseResponse]:
        """That of each of the model's first few doses."""
        fitter = FITTERS[self.cohort.outcome.kind]()
        return [
            cohort_response(
                self.model, p.name, self.cohort, fitter, searched=p.name in self.searched
            )
            for p in dose_predictors(self.model)
        ]

    def performance(self) -> dict[str, float | None]:
        """The headline figures. Those that were not computed are left out."""
        names = ["validated", "apparent", "corrected", "out_of_bag", "cross_validated"]
        names += ["within_centre", "leave_centre_out"]
        score = self.cohort.outcome.traits.score
        figures = {f"{score}_{name}": getattr(self, f"auc_{name}") for name in names}
        return {name: auc for name, auc in figures.items() if auc is not None and not np.isnan(auc)}

    def held_out(self) -> dict[str, Any]:
        """The limits and the calibration that stand beside ``performance`` in a model file."""
        traits, brier = self.cohort.outcome.traits, self.brier_validated
        figures = {
            f"{traits.score}_validated_ci": self.auc_validated_ci,
            f"{traits.score}_within_centre_ci": self.auc_within_centre_ci,
            "calibration_slope_validated": self.calibration_slope_validated,
        }
        # An effect that is no ratio is one on a scale, which has no risks.
        figures |= (
            {"brier_validated": brier} if traits.effect_is_ratio else {"r2_validated": 1 - brier}
        )
        return {name: value for name, value in plain(figures).items() if value is not None}

    def scores(self) -> dict[str, Any]:
        """The model's entry in a study's summary."""
        return study_scores(self)

    def summary(self, *, describe_cohort: bool = True) -> dict[str, Any]:
        """All that the report shows, as JSON values and without patient rows."""
        return summarise_development(self, describe_cohort=describe_cohort)

    def __repr__(self) -> str:
        names = ", ".join(predictor.name for predictor in self.model.predictors) or "no predictor"
        title, (lower, upper) = self.cohort.outcome.traits.score_title, self.auc_validated_ci
        return (
            f"<Development of {names}: validated {title} {self.auc_validated:.3f} "
            f"({lower:.3f} to {upper:.3f}), "
            f"apparent {self.auc_apparent:.3f}>"
        )
