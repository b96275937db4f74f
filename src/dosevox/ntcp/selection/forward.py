"""Forward selection on resamples: the model's order by bootstrap, then the most frequent model."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.jit import REORDER, kernel
from dosevox.ntcp.pipeline import Training
from dosevox.regression.penalised import add_multiple, descend, dot, feature_rows, fill_residuals

# A normal prior with an SD of 5 on each standardised slope keeps separated resamples finite.
_RIDGE = 1 / 25
_MODELS_SHOWN = 5


@dataclass(frozen=True)
class ForwardSelection:
    """Keep the set of predictors that forward selection finds most often over resamples.

    The order, which is the size of that set, is the smallest whose mean out-of-bag AUC is within a
    Monte Carlo standard error of the best.

    Parameters
    ----------
    resamples
        How many bootstrap resamples of the training patients.
    max_order
        The most predictors.
    order
        Fixes the number of predictors.
    """

    resamples: int = 200
    max_order: int = 5
    order: int | None = None

    def __post_init__(self) -> None:
        if min(self.resamples, self.max_order, 1 if self.order is None else self.order) < 1:
            raise DosevoxError(f"{self} holds a number below 1.", fix="Give 1 or more.")

    @property
    def description(self) -> str:
        size = (
            f"The model order, up to {self.max_order}, was chosen by the mean out-of-bag AUC"
            if self.order is None
            else f"The model order was {self.order}"
        )
        return (
            f"Forward selection by the score test ran on {self.resamples} bootstrap resamples. "
            f"{size}, and the most frequent model of that order was kept."
        )

    def __call__(self, training: Training, rng: np.random.Generator) -> Training:
        training = training.complete()
        if not training.x.size:
            return training
        entered, aucs = self._search(training, rng)
        if not len(aucs):
            raise DosevoxError("No resample of forward selection holds both outcomes in and out.")
        means, errors = aucs.mean(axis=0), aucs.std(axis=0) / np.sqrt(len(aucs))
        near_best = means >= (means - errors)[means.argmax()]
        order = means.size if self.order else int(near_best.argmax()) + 1
        counts = Counter(map(tuple, np.sort(entered[:, :order]).tolist()))
        common = [
            ([c for c in model if c >= 0], n) for model, n in counts.most_common(_MODELS_SHOWN)
        ]
        names = training.names
        models = [{"predictors": [names[c] for c in m], "share": n / len(aucs)} for m, n in common]
        found = {"order": order, "auc_by_order": means, "auc_se": errors, "models": models}
        return training.keep(common[0][0]).noting(forward=found)

    def _search(self, training: Training, rng: np.random.Generator) -> tuple[Array, Array]:
        """For each usable resample, the columns as they entered, and the AUC after each."""
        _, rows, copies = np.unique(training.distinct_rows(), return_index=True, return_counts=True)
        patient = np.unique(training.patients[rows], return_inverse=True)[1]
        size, x, y = patient.max() + 1, training.x[rows], _events(training)[rows]
        draws = rng.integers(size, size=(self.resamples, size))
        draws += size * np.arange(self.resamples)[:, None]
        weights = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)[:, patient]
        left_out = weights == 0
        usable = np.min([side @ kind for side in (weights, left_out) for kind in (y, 1 - y)], 0) > 0
        return _forward(
            feature_rows((x - x.mean(axis=0)) / x.std(axis=0)),
            y,
            np.ascontiguousarray(weights[usable] * copies, float),
            min(self.order or self.max_order, x.shape[1]),
            np.append(False, training.rising),
        )


def _events(training: Training) -> Array:
    """Grades are split where the two groups are most even."""
    values = training.y
    cuts = np.unique(values)[:-1, None]
    above = values > cuts
    return above[np.abs(above.mean(axis=1) - 0.5).argmin()] * 1.0 if cuts.size else values


@kernel(fastmath=REORDER)
def _best_addition(x: Array, model: Array, residual: Array, variance: Array, rising: Array) -> int:
    """The feature with the highest score statistic, given those in the model; 0 if none adds."""
    patients = x.shape[1]
    basis, weighted = np.zeros((len(model), patients)), np.empty((len(model), patients))
    work = np.empty(patients)
    for a in range(len(model)):
        add_multiple(basis[a], 1.0, model[a])
        for b in range(a):
            add_multiple(basis[a], -dot(basis[a], weighted[b]), basis[b])
        for i in range(patients):
            work[i] = variance[i] * basis[a, i]
        unit = dot(work, basis[a]) ** -0.5
        for i in range(patients):
            basis[a, i], weighted[a, i] = basis[a, i] * unit, work[i] * unit
        # The prior leaves a little score along the model's own features.
        add_multiple(residual, -dot(residual, basis[a]), weighted[a])
    best, highest = 0, 0.0
    for j in range(1, len(x)):
        for i in range(patients):
            work[i] = variance[i] * x[j, i]
        whole = information = dot(work, x[j])
        for a in range(len(model)):
            information -= dot(x[j], weighted[a]) ** 2
        score = dot(x[j], residual)
        if information > 1e-9 * whole and (score > 0 or not rising[j]):
            statistic = score**2 / information
            if statistic > highest * (1 + 1e-9):
                best, highest = j, statistic
    return best


@kernel()
def _left_out_auc(y: Array, weights: Array, eta: Array, controls: Array) -> float:
    count = 0
    for i in range(len(y)):
        if weights[i] == 0 and y[i] == 0:
            controls[count] = eta[i]
            count += 1
    wins = pairs = 0
    for i in range(len(y)):
        if weights[i] == 0 and y[i] == 1:
            pairs += count
            for k in range(count):
                wins += int(eta[i] > controls[k]) + int(eta[i] >= controls[k])
    return wins / pairs / 2


@kernel()
def _forward(x: Array, y: Array, weights: Array, orders: int, rising: Array) -> tuple[Array, Array]:
    resamples, patients = weights.shape
    entered, aucs = np.empty((resamples, orders), np.int64), np.empty((resamples, orders))
    residual, variance, scratch = np.empty(patients), np.empty(patients), np.empty(patients)
    lasso, ridge = np.zeros(orders + 1), np.zeros(orders + 1)
    slopes = np.zeros(orders + 1)
    ridge[1:], signed = _RIDGE, np.zeros(orders + 1, np.bool_)
    for resample in range(resamples):
        weight, model = weights[resample], np.zeros((orders + 1, patients))
        beta, eta = np.zeros(orders + 1), np.zeros(patients)
        model[0], size = 1.0, 1
        for order in range(-1, orders):
            if order >= 0:
                fill_residuals(y, weight, eta, residual, variance)
                feature = _best_addition(x, model[:size], residual, variance, rising)
                entered[resample, order] = feature - 1
                if feature:
                    add_multiple(model[size], 1.0, x[feature])
                    size += 1
            descend(model[:size], y, weight, lasso, ridge, signed, beta, eta, slopes, 1e-5)
            if order >= 0:
                aucs[resample, order] = _left_out_auc(y, weight, eta, scratch)
    return entered, aucs
