"""Chawla's synthetic minority over-sampling, as a step on the training rows."""

from dataclasses import dataclass

import numpy as np

from dosevox.ntcp.pipeline import Training


@dataclass(frozen=True)
class Smote:
    """Balance the classes with rows drawn between patients of the rarer one and their neighbours.

    A patient's copies in a resample are not its neighbours, and categories are the patient's own.
    The regression that follows gets back the intercept of the real share of events.
    """

    neighbours: int = 5

    @property
    def description(self) -> str:
        return (
            f"The rarer class was over-sampled by SMOTE with {self.neighbours} neighbours, and the "
            "intercept was then restored to the real share of events."
        )

    def __call__(self, training: Training, rng: np.random.Generator) -> Training:
        rarer = float(training.y.mean() < 0.5)
        rows = np.flatnonzero(training.y == rarer)
        _, first, patient = np.unique(
            training.patients[rows], return_index=True, return_inverse=True
        )
        wanted, count = training.y.size - 2 * rows.size, min(self.neighbours, first.size - 1)
        if not wanted or count < 1:
            return training
        points = training.x[rows[first]]
        distances = (points**2).sum(axis=1) - 2 * points @ points.T  # Less a constant per row.
        np.fill_diagonal(distances, np.inf)
        nearest = np.argsort(distances, axis=1, kind="stable")[:, :count]
        drawn = rng.integers(rows.size, size=wanted)
        own = patient[drawn]
        other = nearest[own, rng.integers(count, size=wanted)]
        way = rng.random((wanted, 1)) * ~training.indicators
        made = points[own] + way * (points[other] - points[own])
        return training.augmented(made, np.full(wanted, rarer), rows[drawn])
