"""An outcome, with the strata and covariates that its regressions adjust for."""

from dataclasses import dataclass

import numpy as np

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array

_NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class Adjustment:
    """Every array has a row per patient.

    Attributes
    ----------
    outcome : Outcome
    covariates : numpy.ndarray
        The coded covariates, centred and scaled.
    strata : numpy.ndarray
        The number of each patient's stratum.
    basis : numpy.ndarray
        Orthonormal columns that span the strata and the covariates.
    """

    outcome: Outcome
    covariates: Array
    strata: Array
    basis: Array

    @property
    def predictors(self) -> Array:
        """A 0/1 column for each stratum but the first, and the covariates."""
        others = self.strata[:, None] == np.arange(1, self.strata.max() + 1)
        return np.column_stack([others, self.covariates])

    def rest(self, values: Array) -> Array:
        """What the strata and the covariates leave unexplained of one value per patient."""
        return unexplained(values, self.basis)

    def plus(self, columns: Array) -> "Adjustment":
        """The adjustment for further covariates, without any that follow from the others."""
        covariates, basis = self.covariates, self.basis
        for column in columns.T:
            if (direction := new_direction(column, basis)) is not None:
                covariates = np.column_stack([covariates, (column - column.mean()) / column.std()])
                basis = np.column_stack([basis, direction])
        return Adjustment(self.outcome, covariates, self.strata, basis)


def strata_basis(strata: Array) -> Array:
    return (strata[:, None] == np.arange(strata.max() + 1)) / np.sqrt(np.bincount(strata))


def new_direction(column: Array, basis: Array) -> Array | None:
    """The unit vector that a column adds to a basis, or None if it lies in it."""
    centred = column - column.mean()
    rest = unexplained(unexplained(centred, basis), basis)
    length = np.linalg.norm(rest)
    return rest / length if length > _NEGLIGIBLE * np.linalg.norm(centred) else None


def unexplained(values: Array, basis: Array) -> Array:
    return values - basis @ (values @ basis)


def stratum_means(values: Array, strata: Array) -> Array:
    return (np.bincount(strata, values) / np.bincount(strata))[strata]
