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
from dosevox.ntcp.models.uncertainty import Level, Uncertainty
from dosevox.ntcp.pipeline import Training
from dosevox.ntcp.tables.cohort_table import CohortTable
from dosevox.regression.cox import CoxFit, cox_regression
from dosevox.regression.cox_likelihood import baseline_hazard, risk_sets
from dosevox.regression.survival_curves import kaplan_meier

# The baseline's error is kept for runs of events, since a single step would describe its patient.
_EVENTS_PER_LEVEL, _MOST_LEVELS = 10, 10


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

    def uncertainty(self, x: Array, outcome: Outcome, slopes: Array) -> Uncertainty | None:
        """The baseline's part is Tsiatis's."""
        fit, time, event = self._regress(x, outcome), outcome.follow_up, outcome.values == 1
        if fit.unbounded.any():
            return None
        order = np.argsort(-time, kind="stable")
        weighted = np.exp(fit.linear_predictor)[:, None] * np.column_stack([np.ones(len(x)), x])
        times = np.sort(time[event])
        sums = weighted[order].cumsum(axis=0)[np.searchsorted(-time[order], -times, "right") - 1]
        steps = 1 / sums[:, 0]
        baseline, levels = self._baseline((x - x.mean(axis=0)) @ slopes, time, event), []
        count = int(np.clip(times.size // _EVENTS_PER_LEVEL, 1, _MOST_LEVELS))
        for end in np.unique([run[-1] for run in np.array_split(times, count)]):
            own = steps * (times <= end) / steps[times <= end].sum()
            centre = (own * steps) @ sums[:, 1:]
            hazard = float(baseline.at(end))
            levels.append(Level(at=hazard, centre=centre.tolist(), variance=own @ own))
        shrunk_by = (fit.coefficients - slopes).round(12).tolist()
        return Uncertainty(
            covariance=fit.covariance.tolist(), shrunk_by=shrunk_by, levels=tuple(levels)
        )

    def log_likelihood(self, x: Array, outcome: Outcome) -> float:
        return self._regress(x, outcome).log_likelihood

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
