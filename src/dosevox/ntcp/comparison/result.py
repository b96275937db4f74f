"""What a comparison of models found."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.ntcp.comparison.shap import Shap
from dosevox.ntcp.development.result import Development
from dosevox.ntcp.metrics.evaluation import Evaluation, evaluate
from dosevox.ntcp.metrics.roc import checked_scores, compare_aucs
from dosevox.ntcp.models.model import RegressionModel
from dosevox.ntcp.reported import Saved
from dosevox.ntcp.survival.groups import curve_of, curves_by_group
from dosevox.ntcp.survival.summary import RISK_GROUP_LABELS

_DELONG_COLUMNS = ["cohort", "first", "second", "difference", "lower", "upper", "p"]


def expected_calibration_error(
    observed: ArrayLike, predicted: ArrayLike, *, bins: int = 10
) -> float:
    """The mean gap between predicted and observed risk, over equally wide bins of risk."""
    events, risk = checked_scores(observed, predicted)
    place = np.clip(risk * bins, 0, bins - 1).astype(int)
    return float(np.abs(np.bincount(place, events - risk)).sum() / risk.size)


@dataclass(frozen=True, eq=False)
class ComparedCohort:
    """One cohort: its outcomes, NaN where unknown, and each model's risk by patient."""

    follow_up: Outcome
    y: Array
    risks: pd.DataFrame

    @property
    def predicted(self) -> Array:
        return self.risks.notna().all(axis=1).to_numpy()

    @property
    def scored(self) -> Array:
        """The patients on whom all models are scored."""
        return self.predicted & ~np.isnan(self.y)

    @property
    def reasons(self) -> Array:
        """Why each patient is not scored; empty for those who are."""
        causes = [~self.follow_up.known, np.isnan(self.y), ~self.predicted]
        words = ["no outcome", "censored before the horizon", "lacks a predictor of a model"]
        return np.select(causes, words, "")

    def risk_by(self, horizon: float) -> float:
        """The cohort's risk of the event by then, from its curve, in which all patients count."""
        curve = curve_of(self.follow_up.take(self.follow_up.known))
        return abs(curve.start - float(curve.at(horizon)))

    @cached_property
    def evaluations(self) -> dict[str, Evaluation]:
        rows = self.scored
        return {str(m): evaluate(self.y[rows], self.risks[m].to_numpy()[rows]) for m in self.risks}


@dataclass(frozen=True, eq=False)
class Comparison(Saved):
    """The result of ``compare_models``. The first of ``cohorts`` is the training cohort.

    Attributes
    ----------
    developments
        For each model that was developed here, its selection and internal validation.
    shap
        Each model's SHAP values on the training cohort.
    """

    endpoint: str
    time: str | None
    horizon: float | None
    cohorts: Mapping[str, ComparedCohort]
    models: Mapping[str, RegressionModel]
    developments: Mapping[str, Development]
    shap: Mapping[str, Shap]
    notes: Sequence[str]

    def __repr__(self) -> str:
        return f"Comparison(models={list(self.models)}, cohorts={list(self.cohorts)})"

    @property
    def training(self) -> str:
        return next(iter(self.cohorts))

    @cached_property
    def thresholds(self) -> dict[str, float]:
        """Each model's Youden threshold in the training cohort, which serves all cohorts."""
        found = self.cohorts[self.training].evaluations
        return {name: float(one.youden.threshold) for name, one in found.items()}

    def is_apparent(self, cohort: str, model: str) -> bool:
        return cohort == self.training and model in self.developments

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per cohort and model. An ``apparent`` AUC has its ``auc_validated`` beside it."""
        return pd.DataFrame([self._row(c, m) for c in self.cohorts for m in self.models])

    def _row(self, cohort: str, model: str) -> dict[str, Any]:
        found, apparent = self.cohorts[cohort].evaluations[model], self.is_apparent(cohort, model)
        calls = found.classify(self.thresholds[model])
        validated = (self.models[model].performance or {}).get("auc_validated")
        if apparent:
            validated = self.developments[model].auc_validated
        groups = self.risk_groups(cohort, model)
        return {
            "cohort": cohort,
            "model": model,
            "patients": found.observed.size,
            "events": int(found.observed.sum()),
            "apparent": apparent,
            "auc": found.auc,
            "auc_lower": found.auc_ci[0],
            "auc_upper": found.auc_ci[1],
            # A given model may have been built on any of these cohorts, so its own figure stays.
            "auc_validated": np.nan
            if validated is None or (model in self.developments and not apparent)
            else validated,
            "brier": found.brier,
            "calibration_error": expected_calibration_error(found.observed, found.predicted),
            "calibration_slope": found.calibration_slope,
            "threshold": calls.threshold,
            "precision": calls.ppv,
            "recall": calls.sensitivity,
            "specificity": calls.specificity,
            "f1": 2 * calls.tp / (2 * calls.tp + calls.fp + calls.fn),
            "low_risk_patients": calls.tn + calls.fn,
            "low_risk_events": calls.fn,
            "high_risk_patients": calls.tp + calls.fp,
            "high_risk_events": calls.tp,
            "log_rank_p": groups["log_rank"]["p"]
            if groups and groups["log_rank"] and not apparent
            else np.nan,
        }

    @cached_property
    def delong(self) -> pd.DataFrame:
        """DeLong's test of each pair of models, wherever neither was built on the cohort."""
        rows = []
        for name, cohort in self.cohorts.items():
            fair = {m: e for m, e in cohort.evaluations.items() if not self.is_apparent(name, m)}
            for (first, a), (second, b) in itertools.combinations(fair.items(), 2):
                test = compare_aucs(a.observed, a.predicted, b.predicted)
                rows.append((name, first, second, test.difference, *test.interval, test.p))
        return pd.DataFrame(rows, columns=_DELONG_COLUMNS)

    @property
    def predictions(self) -> pd.DataFrame:
        """A row per patient, with each model's risk, and the reason if they were not scored."""
        parts = [
            pd.DataFrame(
                {"patient_id": c.risks.index, "cohort": name, "outcome": c.y, "excluded": c.reasons}
                | {f"risk_{model}": c.risks[model].to_numpy() for model in self.models}
            )
            for name, c in self.cohorts.items()
        ]
        return pd.concat(parts, ignore_index=True)

    def risk_groups(self, cohort: str, model: str) -> dict[str, Any] | None:
        """The survival curves below and above the threshold, censored patients included."""
        if self.time is None:
            return None
        one = self.cohorts[cohort]
        high = one.risks[model].to_numpy() >= self.thresholds[model]
        codes, known = np.where(one.predicted, high, -1), one.follow_up.known
        return curves_by_group(
            one.follow_up.take(known), codes[known], RISK_GROUP_LABELS[2], exact=True
        )
