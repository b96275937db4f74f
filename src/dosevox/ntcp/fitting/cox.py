"""Cox regression, for a time to event."""

from contextlib import suppress
from typing import Any

import numpy as np

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import quoted
from dosevox.ntcp.estimation import Estimates
from dosevox.ntcp.fitting.fitter import EVENTS_PER_TERM, Fitter, wald_columns
from dosevox.ntcp.models.cox import Baseline, CompetingHazard, CoxModel
from dosevox.ntcp.models.model import Term
from dosevox.ntcp.pipeline import Training
from dosevox.ntcp.tables.cohort_table import CohortTable
from dosevox.regression.cox import CoxFit, cox_regression
from dosevox.regression.cox_likelihood import baseline_hazard, risk_sets
from dosevox.regression.survival_curves import kaplan_meier


class Cox(Fitter):
    """Its limits and p are Wald's."""

    model_type, family = CoxModel, "Cox"

    @property
    def method(self) -> str:
        return f"Cox regression, with {self.ties.capitalize()}'s method for ties"

    def target(self, outcome: Outcome) -> Array:
        return self._regress(None, outcome).martingale_residuals

    def fit(self, training: Training) -> Estimates:
        return Estimates(0.0, self._regress(training.x, training.outcome).coefficients)

    def squared_errors(self, outcome: Outcome, linear_predictor: Array, trained: Array) -> Array:
        """Graf's, for the event by the median time of the events, weighted against censoring."""
        time, event = outcome.follow_up, outcome.values == 1
        horizon, hazard = np.median(time[event]), np.zeros(time.size)
        if event[trained].any():
            centred = np.clip(linear_predictor - linear_predictor[trained].mean(), -50, 50)
            baseline = self._baseline(centred[trained], time[trained], event[trained])
            hazard = np.minimum(baseline.at(horizon), 1e200) * np.exp(centred)
        had, followed = event & (time <= horizon), kaplan_meier(time, ~event)
        chance = followed.at(np.where(had, np.nextafter(time, -np.inf), horizon))
        return (had + np.expm1(-hazard)) ** 2 * (had | (time > horizon)) / np.maximum(chance, 0.01)

    def inference(self, x: Array, training: Training) -> dict[str, Array]:
        return cox_columns(self._regress(x, training.outcome))

    def own_fields(self, x: Array, terms: dict[str, Term], cohort: CohortTable) -> dict[str, Any]:
        slopes, rivals = np.array([t.estimate for t in terms.values()]), cohort.outcome.competing
        competes = rivals is not None and rivals.any()
        return {
            "time": cohort.time_column,
            "longest_time": cohort.time.max(),
            "reference": x.mean(axis=0) @ slopes,
            "baseline": self._baseline((x - x.mean(axis=0)) @ slopes, cohort.time, cohort.event),
            "competing": self._competing(x, list(terms), cohort.time, rivals) if competes else None,
        }

    def notes(self, terms: dict[str, Term], cohort: CohortTable) -> list[str]:
        unbounded = [name for name, term in terms.items() if term.se is None]
        notes = {
            f"{quoted(unbounded)} has no finite hazard ratio, as when a category has no events. "
            "Merge that category with another.": unbounded,
            f"With under {EVENTS_PER_TERM} events per term, the estimates are uncertain.": (
                cohort.event.sum() < EVENTS_PER_TERM * len(terms)
            ),
        }
        return [note for note, applies in notes.items() if applies]

    def _regress(self, x: Array | None, outcome: Outcome) -> CoxFit:
        return cox_regression(x, outcome.follow_up, outcome.values, ties=self.ties)

    def _baseline(self, linear_predictor: Array, time: Array, event: Array) -> Baseline:
        (sets,) = risk_sets(time, event, None, self.ties)
        with np.errstate(all="ignore"):  # An unbounded coefficient sends late hazards to infinity.
            times, hazard = baseline_hazard(sets, time, linear_predictor)
        return Baseline(time=times.tolist(), cumulative_hazard=np.nan_to_num(hazard).tolist())

    def _competing(self, x: Array, names: list[str], time: Array, rival: Any) -> CompetingHazard:
        """With too few competing events to estimate the terms, all patients share one hazard."""
        estimates = np.zeros(len(names))
        with suppress(DosevoxError):
            if not (fit := cox_regression(x, time, rival, ties=self.ties)).unbounded.any():
                estimates = fit.coefficients
        return CompetingHazard(
            estimates=dict(zip(names, estimates.tolist(), strict=True)),
            reference=x.mean(axis=0) @ estimates,
            baseline=self._baseline((x - x.mean(axis=0)) @ estimates, time, rival),
        )


def cox_columns(fit: CoxFit) -> dict[str, Array]:
    """Estimates with their limits, p and standard errors, which an unbounded one lacks."""
    return wald_columns(fit.coefficients, np.where(fit.unbounded, np.nan, fit.standard_errors))
