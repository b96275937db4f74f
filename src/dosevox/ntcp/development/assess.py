"""The validation of a way to build a model: folds, centres left out, and the bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.ntcp.development.result import Development
from dosevox.ntcp.estimation import Regression
from dosevox.ntcp.models.model import RegressionModel
from dosevox.ntcp.options import ResamplingOptions
from dosevox.ntcp.resampling.bootstrap import nested_bootstrap
from dosevox.ntcp.resampling.cross_validation import cross_validate
from dosevox.ntcp.resampling.folds import centre_folds, repeated_folds
from dosevox.ntcp.resampling.learner import Learner, Split
from dosevox.ntcp.tables.cohort_table import CohortTable

_REPEATS = 5


@dataclass(frozen=True)
class Resampling:
    """How a model is validated. ``folds`` is their number, or each row's in each repeat."""

    bootstraps: int | Sequence[Split]
    folds: int | ArrayLike
    seed: int
    n_jobs: int | None
    repeats: int | None = None

    def __post_init__(self) -> None:
        given = self.bootstraps
        count = len(given) if isinstance(given, Sequence) else given
        ResamplingOptions(bootstraps=count, repeats=self.repeats, seed=self.seed)

    def fold_labels(self, cohort: CohortTable) -> Array:
        y = cohort.y
        if cohort.outcome.traits.two_groups and min(y.sum(), (1 - y).sum()) < 2:
            raise DosevoxError(
                f"{int(y.sum())} of the {y.size} patients have the event.",
                fix="Validation needs at least two patients with it and two without.",
            )
        if isinstance(self.folds, int | np.integer):
            repeats = self.repeats or (1 if self.bootstraps else _REPEATS)
            return repeated_folds(cohort.outcome, int(self.folds), repeats, self.seed)
        if np.shape(self.folds)[-1:] != (len(cohort.ids),):
            raise DosevoxError(f"The folds must give a label for each of {len(cohort.ids)} rows.")
        return np.asarray(self.folds)[..., cohort.rows]


def assess(
    model: RegressionModel,
    linear_predictor: Array,
    cohort: CohortTable,
    learner: Learner,
    regression: Regression,
    plan: Resampling,
    *,
    centre_learner: Learner | None,
) -> Development:
    """Validate the way in which a model was built, and store the figures in it."""
    outcome, centres, seed, n_jobs = cohort.outcome, cohort.centres, plan.seed, plan.n_jobs
    labels = plan.fold_labels(cohort)
    folds = cross_validate(
        learner, regression, outcome, labels, centres=centres, seed=seed, n_jobs=n_jobs
    )
    by_centre, bootstrap, notes = None, None, []
    if centres is not None and centre_learner is not None and np.unique(centres).size > 1:
        labels = centre_folds(centres)
        try:
            by_centre = cross_validate(
                centre_learner, regression, outcome, labels, seed=seed, n_jobs=n_jobs
            )
        except DosevoxError as error:
            notes.append(f"There is no leave-one-centre-out {outcome.traits.score_title}. {error}")
    if plan.bootstraps:
        bootstrap = nested_bootstrap(
            learner, regression, outcome, plan.bootstraps, seed=seed, n_jobs=n_jobs
        )
    found = Development(model, cohort, linear_predictor, bootstrap, folds, by_centre, notes=notes)
    if np.isnan(found.auc_validated):
        raise DosevoxError(
            "No held-out fold holds two patients whose outcomes can be compared.",
            fix="Use fewer folds, stratified by the outcome.",
        )
    return replace(found, model=model.replace(performance=found.performance() | found.held_out()))
