"""The compiled solver for penalised logistic regression, which both ways of selecting share.

Features are stored one to a row, with the intercept's ones first. A fold or a resample is a set of
weights on the patients, so that no data is copied and held-out predictions come for free.
"""

import math

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import REORDER, kernel

_MAX_STEPS = 300
# A Newton step that moves no log odds further than this is sure to lower the loss.
_LONGEST_MOVE = 1.5
# A feature whose gradient was under this share of its penalty seldom enters at the next one.
_NEAR = 0.85


def feature_rows(x: Array) -> Array:
    """The solver's layout of a (patients, columns) matrix."""
    rows = np.ones((x.shape[1] + 1, len(x)))
    rows[1:] = x.T
    return rows


@kernel(fastmath=REORDER)
def dot(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel(fastmath=REORDER)
def _dots(vector: Array, x: Array, rows: Array, out: Array) -> None:
    """The vector's product with each of these rows: four at a time, which saves loads."""
    blocked = len(rows) // 4 * 4
    for b in range(0, blocked, 4):
        first, second, third, fourth = x[rows[b]], x[rows[b + 1]], x[rows[b + 2]], x[rows[b + 3]]
        one = two = three = four = 0.0
        for i in range(len(vector)):
            one += vector[i] * first[i]
            two += vector[i] * second[i]
            three += vector[i] * third[i]
            four += vector[i] * fourth[i]
        out[b], out[b + 1], out[b + 2], out[b + 3] = one, two, three, four
    for b in range(blocked, len(rows)):
        out[b] = dot(vector, x[rows[b]])


@kernel(fastmath=REORDER)
def add_multiple(target: Array, factor: float, source: Array) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@kernel(fastmath=REORDER)
def fill_residuals(y: Array, weights: Array, eta: Array, residual: Array, variance: Array) -> None:
    for i in range(len(y)):
        if weights[i] > 0:
            risk = 1 / (1 + math.exp(-eta[i]))
            residual[i] = weights[i] * (y[i] - risk)
            variance[i] = weights[i] * (risk * (1 - risk) + 1e-12)
        else:
            residual[i] = variance[i] = 0.0


@kernel(fastmath=REORDER)
def _solve_free(gram: Array, target: Array, free: Array, root: Array, out: Array) -> None:
    """Solve by Cholesky's method for the free entries. The others come out as zero."""
    size = len(free)
    for a in range(size):
        for b in range(a + 1):
            value = gram[a, b]
            for c in range(b):
                value -= root[a, c] * root[b, c]
            # The diagonal holds reciprocals, and zeros for the entries that are not free.
            if b < a:
                root[a, b] = value * root[b, b]
            else:
                root[a, a] = 1 / math.sqrt(max(value, 1e-12)) if free[a] else 0.0
        value = target[a]
        for c in range(a):
            value -= root[a, c] * out[c]
        out[a] = value * root[a, a]
    for a in range(size - 1, -1, -1):
        out[a] *= root[a, a]
        for c in range(a):
            out[c] -= root[a, c] * out[a]


@kernel(fastmath=REORDER)
def _signed_newton(gram: Array, pull: Array, signs: Array, beta: Array) -> None:
    """Lower the quadratic model while each coefficient keeps its sign, or stops at zero."""
    size = len(beta)
    free, root, step = np.ones(size, np.bool_), np.empty((size, size)), np.empty(size)
    for _ in range(size):
        _solve_free(gram, pull, free, root, step)
        share, blocked = 1.0, -1
        for a in range(size):
            if signs[a] * (beta[a] + share * step[a]) < 0 and step[a] != 0:
                share, blocked = -beta[a] / step[a], a
        add_multiple(beta, share, step)
        if blocked < 0:
            return
        beta[blocked], free[blocked] = 0.0, False
        for a in range(size):
            pull[a] *= 1 - share


@kernel(fastmath=REORDER)
def descend(
    x: Array,
    y: Array,
    weights: Array,
    lasso: Array,
    ridge: Array,
    rising: Array,
    beta: Array,
    eta: Array,
    slopes: Array,
    tolerance: float,
) -> None:
    """Minimise the weighted loss + Σ lasso·|β| + ridge·β²/2, by Newton steps on the active set.

    ``beta`` and its log odds ``eta`` are the start, and are overwritten. An infinite ``lasso``
    keeps a feature out, and one that is ``rising`` enters only with a positive sign. ``slopes``
    keeps each feature's last gradient: those far from entering are looked at only at the end.
    """
    features, patients = x.shape
    residual, variance, work = np.empty(patients), np.empty(patients), np.empty(patients)
    active, pull, signs = np.empty(features, np.int64), np.empty(features), np.empty(features)
    far = np.empty(features, np.bool_)
    for _ in range(_MAX_STEPS):
        fill_residuals(y, weights, eta, residual, variance)
        size, worst = 0, 0.0
        for j in range(features):
            far[j] = beta[j] == 0 and abs(slopes[j]) < _NEAR * lasso[j]
            if far[j] or lasso[j] == np.inf:
                continue
            slope = slopes[j] = dot(x[j], residual) - ridge[j] * beta[j]
            if beta[j] != 0 or (slope if rising[j] else abs(slope)) >= lasso[j]:
                sign = math.copysign(1.0, beta[j] if beta[j] != 0 else slope)
                active[size], pull[size] = j, slope - lasso[j] * sign
                signs[size] = sign if lasso[j] > 0 else 0.0
                worst = max(worst, abs(pull[size]))
                size += 1
        if worst < tolerance:
            rest = np.flatnonzero(far)
            _dots(residual, x, rest, pull)
            overlooked = False
            for a in range(len(rest)):
                slopes[rest[a]] = pull[a]
                overlooked |= abs(pull[a]) >= lasso[rest[a]]
            if overlooked:
                continue
            return
        gram, moved = np.empty((size, size)), np.empty(size)
        for a in range(size):
            row = x[active[a]]
            for i in range(patients):
                work[i] = variance[i] * row[i]
            _dots(work, x, active[: a + 1], gram[a])
            gram[a, a] += ridge[active[a]]
            moved[a] = beta[active[a]]
        _signed_newton(gram, pull, signs, moved)
        work[:] = 0.0
        for a in range(size):
            add_multiple(work, moved[a] - beta[active[a]], x[active[a]])
        longest = _LONGEST_MOVE
        for i in range(patients):
            if weights[i] > 0:
                longest = max(longest, abs(work[i]))
        share = _LONGEST_MOVE / longest
        add_multiple(eta, share, work)
        for a in range(size):
            beta[active[a]] = (1 - share) * beta[active[a]] + share * moved[a]
