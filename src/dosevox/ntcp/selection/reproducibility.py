"""Keep the features that a second set of contours reproduces."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key, to_numbers
from dosevox.io.tables.files import find_column, guess_id_column, match_ids, patient_ids
from dosevox.ntcp.pipeline import Training

_FEWEST_PAIRS = 5


def intraclass_correlation(first: Array, second: Array) -> Array:
    """Each column's ICC(2,1): two-way random effects, absolute agreement, single measure.

    Patients who lack either value don't count. With fewer than five left, the ICC is NaN.
    """
    paired = ~np.isnan(first - second)
    n = paired.sum(axis=0)

    def moments(values: Array) -> tuple[Array, Array]:
        mean = np.where(paired, values, 0).sum(axis=0) / n
        return mean, np.where(paired, (values - mean) ** 2, 0).sum(axis=0) / (n - 1)

    with np.errstate(divide="ignore", invalid="ignore"):
        bias, error = moments(first - second)
        between, raters = moments(first + second)[1], n * bias**2
        icc = (between - error) / (between + error + 2 * (raters - error) / n)
    return np.where(n >= _FEWEST_PAIRS, icc, np.nan)


@dataclass(frozen=True, eq=False)
class Reproducible:
    """Drop features whose ICC between two sets of contours is under the limit, or unknown.

    ``first`` and ``second`` have a row for each row of the cohort's table, and a column for each
    of ``names``. Other candidates, such as clinical ones, stay.
    """

    names: tuple[str, ...]
    first: Array
    second: Array
    limit: float = 0.75

    @classmethod
    def between(
        cls,
        table: pd.DataFrame,
        second: pd.DataFrame,
        *,
        id_column: str | None = None,
        limit: float = 0.75,
    ) -> "Reproducible":
        """Pair the cohort's table, by id, with the features of some or all second contours."""
        if (id_column := id_column or guess_id_column(table)) is None:
            raise DosevoxError("The tables have no id to be joined by.", fix="Name the id column.")
        ids, others = (patient_ids(t, find_column(t, id_column)) for t in (table, second))
        matched, place = match_ids(ids, others), {other: row for row, other in enumerate(others)}
        rows = np.array([place[matched[i]] if i in matched else -1 for i in ids])
        twins = {column_key(name): name for name in second.select_dtypes("number")}
        twins.pop(column_key(id_column), None)
        names = tuple(name for name in table.select_dtypes("number") if column_key(name) in twins)
        if (rows >= 0).sum() < _FEWEST_PAIRS or not names:
            raise DosevoxError(
                f"The second contours' table shares {(rows >= 0).sum()} patients and {len(names)} "
                "numeric columns with the cohort's.",
                fix=f"Give the same features for {_FEWEST_PAIRS} or more of the same ids.",
            )
        ours = np.column_stack([to_numbers(table[name], name=name) for name in names])
        theirs = second[[twins[column_key(name)] for name in names]].to_numpy(float)
        return cls(names, ours, np.where(rows[:, None] >= 0, theirs[rows], np.nan), limit)

    @property
    def description(self) -> str:
        return (
            f"Of the {len(self.names):,} columns known for two sets of contours, those with an ICC "
            f"under {self.limit:g} were dropped."
        )

    def __call__(self, training: Training, rng: np.random.Generator) -> Training:
        self._check_rows(training)
        rows = np.unique(training.patients)
        first, second = self.first[rows], self.second[rows]
        if (pairs := (~np.isnan(first - second)).sum(axis=0).max()) < _FEWEST_PAIRS:
            raise DosevoxError(
                f"Only {pairs} training patients have second contours.",
                fix="Give second contours for more patients: about 30 is usual.",
            )
        passed = intraclass_correlation(first, second) >= self.limit
        dropped = {name for name, good in zip(self.names, passed, strict=True) if not good}
        kept = training.keep(np.array([name not in dropped for name in training.names]))
        return kept.noting(not_reproducible=len(training.names) - len(kept.names))

    def _check_rows(self, training: Training) -> None:
        """With rows of another table, each patient would be paired with a stranger."""
        place = {name: column for column, name in enumerate(self.names)}
        shared = [(k, place[name]) for k, name in enumerate(training.names) if name in place]
        theirs, ours = np.array(shared, dtype=int).reshape(-1, 2).T
        if training.patients.max() >= len(self.first) or not np.array_equal(
            training.x[:, theirs], self.first[np.ix_(training.patients, ours)], equal_nan=True
        ):
            raise DosevoxError(
                "The ICC filter was made for another table, or is not the first step.",
                fix="Give radiomics_steps the very table that the model is developed on.",
            )
