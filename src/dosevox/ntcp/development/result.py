"""A developed model, with all that resampling found out about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.ntcp.development.summary import summarise_development
from dosevox.ntcp.metrics.evaluation import Evaluation, evaluate
from dosevox.ntcp.metrics.roc import roc_on_grid
from dosevox.ntcp.models.model import RiskModel
from dosevox.ntcp.reported import Reported
from dosevox.ntcp.resampling.bootstrap import Bootstrap, Estimate, check_resamples, nested_bootstrap
from dosevox.ntcp.resampling.cross_validation import CrossValidation, cross_validate
from dosevox.ntcp.resampling.folds import centre_folds, stratified_folds
from dosevox.ntcp.resampling.learner import Learner, Split
from dosevox.ntcp.tables.cohort_table import CohortTable

_NOT_RUN = Estimate(np.nan, np.nan, np.nan)


@dataclass(frozen=True, eq=False, repr=False)
class Development(Reported):
    """A model and its internal validation.

    Attributes
    ----------
    apparent
        The model scored on the patients who built it, which flatters it.
    bootstrap, cross_validation, leave_centre_out
        The resampling, each of which repeated every step. The first and last may be None.
    methods
        The steps, as sentences.
    selection
        What the steps noted when they ran on all patients.
    """

    model: RiskModel
    cohort: CohortTable
    apparent: Evaluation
    bootstrap: Bootstrap | None
    cross_validation: CrossValidation
    leave_centre_out: CrossValidation | None
    methods: Sequence[str] = ()
    selection: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def corrected(self, measure: str) -> Estimate:
        """Less its optimism: "auc", "brier", "calibration_slope" or "calibration_intercept"."""
        if self.bootstrap is None:
            return _NOT_RUN
        return self.bootstrap.corrected(measure, getattr(self.apparent, measure))

    def out_of_bag(self, measure: str) -> Estimate:
        """On the patients whom each resample left out: "auc" or "brier"."""
        return _NOT_RUN if self.bootstrap is None else self.bootstrap.left_out(measure)

    @property
    def auc_apparent(self) -> float:
        return self.apparent.auc

    @property
    def auc_corrected(self) -> float:
        """Harrell's optimism-corrected AUC. After a selection it stays above 0.5 on noise."""
        return self.corrected("auc").value

    @property
    def auc_out_of_bag(self) -> float:
        return self.out_of_bag("auc").value

    @property
    def auc_cross_validated(self) -> float:
        return self.cross_validation.auc

    @property
    def auc_validated(self) -> float:
        """The AUC to lead with: out of bag or, without resamples, cross-validated."""
        return self.auc_cross_validated if np.isnan(self.auc_out_of_bag) else self.auc_out_of_bag

    @property
    def auc_within_centre(self) -> float | None:
        return self.cross_validation.auc_within_centre

    @property
    def auc_leave_centre_out(self) -> float | None:
        """The mean over the centres that hold both outcomes."""
        left_out = self.leave_centre_out
        return None if left_out is None or np.isnan(left_out.auc) else left_out.auc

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
        owners, names = self.cohort.owners, [p.name for p in self.cohort.predictors]
        counts = np.zeros(len(names))
        for columns in models:
            counts[owners[columns]] += 1
        return pd.Series(counts / len(models), names, name="selection_frequency")

    def performance(self) -> dict[str, float | None]:
        """The headline figures. Those that were not computed are left out."""
        names = ["validated", "apparent", "corrected", "out_of_bag", "cross_validated"]
        names += ["within_centre", "leave_centre_out"]
        figures = {f"auc_{name}": getattr(self, f"auc_{name}") for name in names}
        return {name: auc for name, auc in figures.items() if auc is not None and not np.isnan(auc)}

    def summary(self, *, describe_cohort: bool = True) -> dict[str, Any]:
        """All that the report shows, as JSON values and without patient rows."""
        return summarise_development(self, describe_cohort=describe_cohort)

    def __repr__(self) -> str:
        names = ", ".join(predictor.name for predictor in self.model.predictors) or "no predictor"
        return (
            f"<Development of {names}: validated AUC {self.auc_validated:.3f}, "
            f"apparent {self.auc_apparent:.3f}>"
        )


@dataclass(frozen=True)
class Resampling:
    """How a model is validated. ``folds`` is their number, or a label per row of the table."""

    bootstraps: int | Sequence[Split]
    folds: int | ArrayLike
    seed: int
    n_jobs: int | None

    def __post_init__(self) -> None:
        given = self.bootstraps
        check_resamples(len(given) if isinstance(given, Sequence) else given)
        if not isinstance(self.seed, int | np.integer) or self.seed < 0:
            raise DosevoxError(f"The seed is {self.seed!r}.", fix="Give a whole number, 0 or more.")

    def fold_labels(self, cohort: CohortTable) -> Array:
        if min(cohort.y.sum(), (1 - cohort.y).sum()) < 2:
            raise DosevoxError(
                f"{int(cohort.y.sum())} of the {cohort.y.size} patients have the event.",
                fix="Validation needs at least two patients with it and two without.",
            )
        if isinstance(self.folds, int | np.integer):
            return stratified_folds(cohort.y, int(self.folds), seed=self.seed)
        if np.shape(self.folds) != (cohort.listed,):
            raise DosevoxError(f"The folds must give a label for each of the {cohort.listed} rows.")
        return np.asarray(self.folds)[cohort.rows]


def assess(
    model: RiskModel,
    log_odds: Array,
    cohort: CohortTable,
    learner: Learner,
    plan: Resampling,
    *,
    centre_learner: Learner | None,
) -> Development:
    """Validate the way in which a model was built, and store the figures in it."""
    y, centres, seed, n_jobs = cohort.y, cohort.centres, plan.seed, plan.n_jobs
    labels = plan.fold_labels(cohort)
    folds = cross_validate(learner, y, labels, centres=centres, seed=seed, n_jobs=n_jobs)
    by_centre, bootstrap, notes = None, None, []
    if centres is not None and centre_learner is not None and np.unique(centres).size > 1:
        labels = centre_folds(centres)
        try:
            by_centre = cross_validate(centre_learner, y, labels, seed=seed, n_jobs=n_jobs)
        except DosevoxError as error:
            notes.append(f"There is no leave-one-centre-out AUC. {error}")
    if plan.bootstraps:
        bootstrap = nested_bootstrap(learner, y, plan.bootstraps, seed=seed, n_jobs=n_jobs)
    found = Development(model, cohort, evaluate(y, expit(log_odds)), bootstrap, folds, by_centre)
    if np.isnan(found.auc_validated):
        raise DosevoxError(
            "No held-out fold holds patients with and without the event.",
            fix="Use fewer folds, stratified by the outcome.",
        )
    return replace(found, notes=notes, model=model.replace(performance=found.performance()))
