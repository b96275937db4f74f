"""The elastic net as a step, for a binary outcome or ordered grades."""

from dataclasses import dataclass, replace

import numpy as np

from dosevox.core.errors import DosevoxError
from dosevox.ntcp.pipeline import Training
from dosevox.ntcp.resampling.folds import stratified_folds
from dosevox.regression.penalty_path import GRID, LARGE_COHORT, elastic_net_path


@dataclass(frozen=True)
class ElasticNet:
    """Fit the elastic net, at its penalty of least cross-validated deviance.

    Parameters
    ----------
    alpha
        The lasso's share of the penalty.
    folds
        They are stratified by outcome, and copies of a patient share one. From 2,000 patients on
        there are at most five.
    penalties
        How many of the grid's 100 penalties are tried at most.
    stop_early
        Leave the path once the deviance has clearly turned up.
    one_se
        Take the strongest penalty within a standard error of the least deviance instead.
    refit
        Only select, with any sign, and leave the coefficients to a plain Firth regression. This is
        the oesophagitis paper's method. It undoes the shrinkage, so its risks are too extreme.
    always
        Candidates that are not penalised, and so always stay.
    """

    alpha: float = 0.5
    folds: int = 10
    penalties: int = GRID
    stop_early: bool = True
    one_se: bool = False
    refit: bool = False
    always: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (0 < self.alpha <= 1 and 1 <= self.penalties <= GRID):
            raise DosevoxError(
                f"The elastic net has alpha {self.alpha} and {self.penalties} penalties.",
                fix=f"Give an alpha above 0 and up to 1, and 1 to {GRID} penalties.",
            )

    @property
    def description(self) -> str:
        rule = "within one standard error of the least" if self.one_se else "of least"
        return (
            f"Predictors were {'selected' if self.refit else 'selected and shrunk'} by the elastic "
            f"net (α = {self.alpha:g}), at the penalty "
            f"{rule} deviance in stratified cross-validation with up to {self.folds} folds, in "
            "which the copies of a patient shared a fold."
        )

    def __call__(self, training: Training, rng: np.random.Generator) -> Training:
        training = training.complete()
        if self.refit:
            training = replace(training, as_published=True, all_rising=training.all_rising & False)
        if not training.x.size:
            return training
        folds = training.inner_folds
        if folds is None:
            large = np.unique(training.patients).size >= LARGE_COHORT
            count = min(self.folds, 5) if large else self.folds
            folds = stratified_folds(training.y, count, seed=rng, groups=training.patients)
        alike = training.distinct_rows() * (folds.max() + 1) + folds
        _, rows, copies = np.unique(alike, return_index=True, return_counts=True)
        # Grades are one row per patient and step up the scale, with an intercept for each step.
        cuts = np.unique(training.y)[:-1]
        steps, x, width = max(cuts.size, 1), training.x[rows], training.x.shape[1]
        if steps > 1:
            x = np.hstack([np.tile(x, (steps, 1)), np.eye(steps)[:, 1:].repeat(rows.size, axis=0)])
        path = elastic_net_path(
            x,
            (training.y[rows] > np.resize(cuts, (steps, 1))).ravel() * 1.0,
            np.tile(folds[rows], steps),
            copies=np.tile(copies, steps),
            rising=np.append(training.rising, np.zeros(steps - 1, bool)),
            free=np.append(training.named(self.always), np.ones(steps - 1, bool)),
            alpha=self.alpha,
            penalties=self.penalties,
            stop_early=self.stop_early,
        )
        chosen = path.within_one_se if self.one_se else path.best
        curve = {"penalties": path.penalties, "deviance": path.deviance, "se": path.deviance_se}
        slopes = path.coefficients[chosen, 1 : 1 + width]
        selected = training.keep(slopes != 0) if self.refit else training.with_slopes(slopes)
        return selected.noting(elastic_net={**curve, "chosen": chosen})
