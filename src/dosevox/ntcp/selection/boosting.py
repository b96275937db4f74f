"""Selection by the importance of each column in gradient-boosted trees."""

from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.jit import kernel
from dosevox.ntcp.pipeline import Training


@dataclass(frozen=True)
class BoostedTrees:
    """Keep the ``most`` columns whose splits gain most in Friedman's gradient boosting."""

    most: int = 6
    trees: int = 100
    depth: int = 3
    learning_rate: float = 0.1

    def __post_init__(self) -> None:
        if min(self.most, self.trees, self.depth) < 1 or self.depth > 12 or self.learning_rate <= 0:
            raise DosevoxError(
                f"{self} is not possible.", fix="Give positive numbers, and a depth up to 12."
            )

    @property
    def description(self) -> str:
        return (
            f"Up to {self.most} candidates were kept, by their importance in {self.trees} "
            f"gradient-boosted trees of depth {self.depth}."
        )

    def __call__(self, training: Training, rng: np.random.Generator) -> Training:
        # Of equally good splits the first wins, which must not favour the table's first columns.
        shuffled = rng.permutation(training.x.shape[1])
        importance = self.importance(training.x[:, shuffled], training.y)[np.argsort(shuffled)]
        best = np.argsort(-importance, kind="stable")[: self.most]
        return training.keep(np.sort(best[importance[best] > 0]))

    def importance(self, x: Array, y: Array) -> Array:
        """Each column's share of the gain. The loss is logistic for 0/1, and otherwise squared."""
        if np.isnan(x).any():
            raise DosevoxError("Some values are missing.", fix="Begin the steps with Impute().")
        if not np.ptp(y):
            return np.zeros(x.shape[1])
        columns = np.ascontiguousarray(x.T, dtype=float)
        order = np.argsort(columns, axis=1).astype(np.uint32)
        target, logistic = np.array(y, dtype=float), bool(np.isin(y, (0, 1)).all())
        rate = float(self.learning_rate)
        gains = _boost(columns, order, target, logistic, self.trees, self.depth, rate)
        return gains / (gains.sum() or 1)


@kernel()
def _boost(
    columns: Array, order: Array, y: Array, logistic: bool, trees: int, depth: int, rate: float
) -> Array:
    """Each node owns one stretch of every column's sorted rows, so nothing is sorted twice."""
    gains, mean = np.zeros(len(columns)), y.mean()
    score = np.full(y.size, np.log(mean / (1 - mean)) if logistic else mean)
    levels = [order] + [np.empty_like(order) for _ in range(depth - 1)]
    for _ in range(trees):
        fitted = 1 / (1 + np.exp(-score)) if logistic else score
        residual = y - fitted
        curvature = fitted * (1 - fitted) if logistic else np.ones(y.size)
        nodes = [(0, 0, y.size)]
        while nodes:
            level, start, stop = nodes.pop()
            rows = levels[level]
            column, cut, gain = _best_split(columns, rows, start, stop, residual)
            gains[column] += gain
            if gain > 0 and level + 1 < depth:
                _partition(rows, levels[level + 1], column, start, cut, stop)
                nodes.append((level + 1, start, cut))
                nodes.append((level + 1, cut, stop))
                continue
            for leaf in (rows[column, start:cut], rows[column, cut:stop]):
                score[leaf] += rate * residual[leaf].sum() / max(curvature[leaf].sum(), 1e-150)
    return gains


@kernel()
def _best_split(
    columns: Array, rows: Array, start: int, stop: int, residual: Array
) -> tuple[int, int, float]:
    """The column, the first position of the upper part, and the fall in the sum of squares."""
    size = stop - start
    centred = residual - residual[rows[0, start:stop]].mean()
    if (centred[rows[0, start:stop]] ** 2).mean() < 1e-15:
        return 0, stop, 0.0
    lower = np.arange(1.0, size)
    weight = size / (lower * (size - lower))
    best_column, best_cut, best = 0, stop, 0.0
    for column in range(len(columns)):
        ordered, total = rows[column, start:stop], 0.0
        for k in range(size - 1):
            total += centred[ordered[k]]
            gain = total * total * weight[k]
            if gain > best and columns[column, ordered[k]] < columns[column, ordered[k + 1]]:
                best_column, best_cut, best = column, start + k + 1, gain
    return best_column, best_cut, best


@kernel()
def _partition(rows: Array, into: Array, by: int, start: int, cut: int, stop: int) -> None:
    upper = np.zeros(rows.shape[1], np.uint64)
    upper[rows[by, cut:stop]] = 1
    for column in range(len(rows)):
        target, low, high = into[column], np.uint64(start), np.uint64(cut)
        for row in rows[column, start:stop]:
            side = upper[row]
            target[low + side * (high - low)] = row  # A branch here would mispredict half the time.
            high += side
            low += np.uint64(1) - side
