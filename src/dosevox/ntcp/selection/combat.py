"""ComBat (Johnson, Li and Rabinovic): remove each centre's shift and scale from the features."""

from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.ntcp.pipeline import Training

_FEWEST_PATIENTS = 3
_FEWEST_FOR_PRIOR = 3
_MOST_ROUNDS = 200


@dataclass(frozen=True)
class ComBat:
    """Harmonise numeric columns between centres, with parametric empirical Bayes.

    Columns named in ``spare``, centres with fewer than three training patients, and centres that
    training never saw stay as they are. The outcome is not used.
    """

    spare: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        return (
            "Features were harmonised between centres by ComBat, fitted on the training patients."
        )

    def __call__(self, training: Training, rng: np.random.Generator) -> Training:
        if training.centres is None:
            raise DosevoxError("ComBat needs the centres.", fix="Name the centre's column.")
        if np.isnan(training.x).any():
            raise DosevoxError("Some values are missing.", fix="Put Impute() before ComBat().")
        distinct = np.unique(training.patients, return_index=True)[1]
        x, centres = training.x[distinct], training.centres[distinct]
        labels, sizes = np.unique(centres, return_counts=True)
        groups = {c: x[centres == c] for c in labels[sizes >= _FEWEST_PATIENTS].tolist()}
        if len(groups) < 2:
            return training
        mean = np.vstack(list(groups.values())).mean(axis=0)
        spread = np.vstack([rows - rows.mean(axis=0) for rows in groups.values()]).std(axis=0)
        varies = spread > 1e-9 * np.abs(x).max(axis=0)
        spared = training.named(self.spare)
        used = varies & ~training.indicators & ~spared
        by_centre = {}
        for label, rows in groups.items():
            offset, factor = _centre_effects((rows[:, used] - mean[used]) / spread[used])
            shift, scale = np.zeros(used.size), np.ones(used.size)
            shift[used], scale[used] = mean[used] * (1 - factor) + spread[used] * offset, factor
            by_centre[label] = shift, scale
        return training.harmonised(by_centre)


def _centre_effects(z: Array) -> tuple[Array, Array]:
    """One centre's mean and SD of each standardised column, shrunk towards those of all columns."""
    patients, own_mean, own_variance = len(z), z.mean(axis=0), z.var(axis=0, ddof=1)
    mean, variance = own_mean, own_variance
    if own_mean.size >= _FEWEST_FOR_PRIOR and own_variance.var() > 1e-18:
        prior_mean, prior_variance = own_mean.mean(), own_mean.var(ddof=1)
        shape = 2 + own_variance.mean() ** 2 / own_variance.var(ddof=1)  # Of an inverse gamma.
        scale = own_variance.mean() * (shape - 1)
        for _ in range(_MOST_ROUNDS):
            trust = patients * prior_variance / (patients * prior_variance + variance)
            mean, previous = prior_mean + trust * (own_mean - prior_mean), variance
            squares = (patients - 1) * own_variance + patients * (own_mean - mean) ** 2
            variance = (scale + squares / 2) / (shape + patients / 2 - 1)
            if np.abs(variance / np.maximum(previous, 1e-300) - 1).max() < 1e-8:
                break
    return mean, np.sqrt(np.where(variance > 1e-18, variance, 1.0))
