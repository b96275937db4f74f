"""The logistic elastic net, with glmnet's penalty, scaling and cross-validation."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.jit import REORDER, kernel
from dosevox.regression.penalised import add_multiple, descend, feature_rows

GRID = 100
_FOLD_TOLERANCE, _TOLERANCE = 1e-7, 1e-11
_LEAST_RISK = 1e-5
# The share of the penalty that keeps a free column's coefficient finite under separation.
_FREE = 1e-3
# The error has clearly turned up once it is a standard error above its least a few steps on, or is
# above it at all many steps on.
_FEW_STEPS, _MANY_STEPS = 8, 25
# From this many rows on the error's curve has no false dips, and a few steps up show its least.
LARGE_COHORT, _SMOOTH_STEPS = 2000, 5


@dataclass(frozen=True, eq=False)
class PenaltyPath:
    """The cross-validated deviance along the penalties, and the fits on all rows.

    ``coefficients`` has a row per penalty, intercept first, in the columns' own units.
    """

    penalties: Array
    deviance: Array
    deviance_se: Array
    coefficients: Array

    @property
    def best(self) -> int:
        return int(self.deviance.argmin())

    @property
    def within_one_se(self) -> int:
        """The strongest penalty whose deviance is within a standard error of the least."""
        return int(np.argmax(self.deviance <= (self.deviance + self.deviance_se)[self.best]))


def elastic_net_path(
    x: Array,
    y: Array,
    folds: ArrayLike,
    *,
    copies: Array | None = None,
    rising: Array | None = None,
    free: Array | None = None,
    alpha: float = 0.5,
    penalties: int = GRID,
    stop_early: bool = True,
) -> PenaltyPath:
    """Fit and cross-validate along the first ``penalties`` of glmnet's grid.

    ``copies`` says how many times each row counts. Columns must be complete and vary. Those that
    are ``rising`` get no negative coefficient, and ``free`` ones next to no penalty.
    """
    counts = np.ones(len(y)) if copies is None else copies.astype(float)
    labels = np.unique(np.asarray(folds), return_inverse=True)[1]
    # One row of weights per fold, and a last one for the fit on all rows.
    weights = counts * (labels != np.arange(labels.max() + 2)[:, None])
    weights /= weights.sum(axis=1, keepdims=True)
    if (weights @ y).min() == 0 or (weights @ (1 - y)).min() == 0:
        raise DosevoxError(
            "The elastic net's cross-validation needs two patients with the event and two without."
        )
    mean = weights[-1] @ x
    scale = np.sqrt(weights[-1] @ (x - mean) ** 2)
    z = (x - mean) / scale
    spreads = np.sqrt(np.maximum(weights @ z**2 - (weights @ z) ** 2, 0))
    rising, free = (np.zeros(x.shape[1], bool) if a is None else a for a in (rising, free))
    root = np.sqrt(weights[-1])
    basis = np.linalg.qr(np.column_stack([root, root[:, None] * z[:, free]]))[0]
    pulls = (root * (root * y - basis @ (basis.T @ (root * y)))) @ z
    strongest = np.abs(pulls).max() / alpha
    ratio = 1e-4 if counts.sum() >= x.shape[1] else 1e-2
    grid = max(strongest, 1e-9) * ratio ** (np.arange(penalties) / (GRID - 1))
    deviance, error, beta = _follow_path(
        feature_rows(z),
        np.array(y, float),
        counts,
        weights,
        spreads * np.where(free, _FREE, 1),
        np.append(False, rising),
        grid,
        float(alpha),
        stop_early,
    )
    beta[np.abs(beta) < 1e-9] = 0
    slopes = beta[:, 1:] / scale
    coefficients = np.column_stack([beta[:, 0] - slopes @ mean, slopes])
    return PenaltyPath(grid[: deviance.size], deviance, error, coefficients)


@kernel(fastmath=REORDER)
def _extrapolate(x: Array, beta: Array, before: Array, eta: Array) -> None:
    """Start from where the last two solutions point, which saves a Newton step."""
    eta[:] = 0.0
    for j in range(len(beta)):
        guess = 2 * beta[j] - before[j]
        before[j] = beta[j]
        beta[j] = guess if j == 0 or guess * beta[j] > 0 else 0.0
        if beta[j] != 0:
            add_multiple(eta, beta[j], x[j])


@kernel(fastmath=REORDER)
def _follow_path(
    x: Array,
    y: Array,
    counts: Array,
    weights: Array,
    spreads: Array,
    rising: Array,
    grid: Array,
    alpha: float,
    stop_early: bool,
) -> tuple[Array, Array, Array]:
    features, patients = x.shape
    folds = len(weights) - 1
    beta, before = np.zeros((folds + 1, features)), np.zeros((folds + 1, features))
    lasso, ridge, eta = np.zeros(features), np.zeros(features), np.empty(patients)
    deviance, error = np.empty(len(grid)), np.empty(len(grid))
    path, slopes = np.empty((len(grid), features)), np.zeros((folds + 1, features))
    large = patients >= LARGE_COHORT
    best = step = 0
    for step in range(len(grid)):
        total = first = second = 0.0
        for fold in range(folds + 1):
            # Scaling a penalty by the fold's SD is the same as standardising within the fold.
            for j in range(1, features):
                spread = spreads[fold, j - 1]
                lasso[j] = grid[step] * alpha * spread if spread > 1e-6 else np.inf
                ridge[j] = grid[step] * (1 - alpha) * spread**2
            _extrapolate(x, beta[fold], before[fold], eta)
            tolerance = (_FOLD_TOLERANCE if fold < folds else _TOLERANCE) * (100 if large else 1)
            descend(
                x, y, weights[fold], lasso, ridge, rising, beta[fold], eta, slopes[fold], tolerance
            )
            if step == 0:
                for j in range(features):
                    before[fold, j] = beta[fold, j]
            size = loss = 0.0
            for i in range(patients):
                if weights[fold, i] == 0:
                    right = 1 / (1 + math.exp(-eta[i] if y[i] else eta[i]))
                    loss -= 2 * counts[i] * math.log(min(max(right, _LEAST_RISK), 1 - _LEAST_RISK))
                    size += counts[i]
            if size:
                total, first, second = total + size, first + loss, second + loss**2 / size
        deviance[step] = first / total
        error[step] = math.sqrt(max(second / total - deviance[step] ** 2, 0.0) / (folds - 1))
        for j in range(features):
            path[step, j] = beta[folds, j]
        if deviance[step] < deviance[best]:
            best = step
        risen = deviance[step] > deviance[best] + error[best]
        patience = _FEW_STEPS if risen else _MANY_STEPS
        if stop_early and step - best >= (
            _SMOOTH_STEPS if large and deviance[step] > deviance[best] + 1e-6 else patience
        ):
            break
    return deviance[: step + 1], error[: step + 1], path[: step + 1]
