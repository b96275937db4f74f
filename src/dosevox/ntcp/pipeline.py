"""The contract between the steps that build a model and the resampling that repeats them.

A step sees training rows only. It changes them through the methods of ``Training``, which keep a
recipe of what was done, so that held-out rows and the model file get the same treatment.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key


@dataclass(frozen=True, eq=False)
class Recipe:
    """What the steps did to the columns that they kept: (value or fill - shift) / scale.

    ``fill``, ``shift`` and ``scale`` are in the columns' own units. Their first row is for patients
    of any other centre, and the further rows for ``centres``.
    """

    columns: Array
    fill: Array
    shift: Array
    scale: Array
    centres: tuple[Any, ...] = ()

    def apply(self, x: Array, centres: Array | None = None) -> Array:
        """Treat rows that hold all the original columns as the training rows were."""
        row = self.rows_of(centres)
        kept = x[:, self.columns]
        return (np.where(np.isnan(kept), self.fill[row], kept) - self.shift[row]) / self.scale[row]

    def rows_of(self, centres: Array | None) -> Array | int:
        if centres is None or not self.centres:
            return 0
        return np.select(
            [centres == label for label in self.centres], 1 + np.arange(len(self.centres))
        )


@dataclass(frozen=True, eq=False)
class Training:
    """The rows that a step learns from.

    Attributes
    ----------
    x, y
        The features, NaN where missing, and the outcome. For a time to event, ``y`` is each
        patient's excess of events, and ``outcome`` has the times.
    patients
        Each row's place in the whole table. Copies in a resample repeat it.
    centres
        Each row's centre, if known.
    inner_folds
        Folds that a step's own cross-validation must use, if the caller fixed them.
    synthetic
        How many of the last rows a step made up.
    all_rising, all_searched
        For each original column: whether its coefficient may not be negative, and whether a search
        on these patients made it, as it makes a region's dose.
    as_published
        A step asks for a plain refit, whose intercept is not corrected.
    """

    x: Array
    y: Array
    outcome: Outcome
    patients: Array
    centres: Array | None
    recipe: Recipe
    all_names: Array
    all_factors: Array
    all_rising: Array
    all_searched: Array
    inner_folds: Array | None = None
    synthetic: int = 0
    as_published: bool = False
    penalised: tuple[Recipe, Array] | None = None
    notes: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        x: ArrayLike,
        y: ArrayLike,
        names: Sequence[str] | None = None,
        centres: ArrayLike | None = None,
        factors: ArrayLike | None = None,
    ) -> "Training":
        """All rows of a table. ``factors`` numbers each column's categorical predictor, or -1."""
        outcome = np.asarray(y, dtype=float)
        values = np.asarray(x, dtype=float)
        values = values[:, None] if values.ndim == 1 else values
        if values.ndim != 2 or len(values) != len(outcome) or np.isinf(values).any():
            raise DosevoxError(
                f"The features have shape {values.shape}, or hold an infinite value.",
                fix=f"Give a row for each of the {len(outcome)} patients, NaN where unknown.",
            )
        width = values.shape[1]
        row = np.ones((1, width))
        return cls(
            values,
            outcome,
            Outcome("y", "binary", outcome),
            np.arange(len(outcome)),
            None if centres is None else np.asarray(centres),
            Recipe(np.arange(width), row * np.nan, row * 0, row),
            np.array([f"x{i}" for i in range(width)] if names is None else names, dtype=object),
            np.full(width, -1) if factors is None else np.asarray(factors),
            np.zeros(width, bool),
            np.zeros(width, bool),
        )

    @classmethod
    def of_outcome(cls, x: ArrayLike, outcome: Outcome) -> "Training":
        """All rows, with an outcome of any kind."""
        return replace(cls.of(x, outcome.values), outcome=outcome)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.all_names[self.recipe.columns])

    @property
    def factors(self) -> Array:
        """For each column, the number of the categorical predictor that it codes, or -1."""
        return self.all_factors[self.recipe.columns]

    @property
    def indicators(self) -> Array:
        return self.factors >= 0

    @property
    def rising(self) -> Array:
        return self.all_rising[self.recipe.columns]

    @property
    def slopes(self) -> Array | None:
        """The coefficients that the last step gave, if no later one has changed the columns."""
        recipe, slopes = self.penalised or (None, None)
        return slopes if recipe is self.recipe and not self.synthetic else None

    def with_slopes(self, slopes: Array) -> "Training":
        """With the columns whose coefficient is not 0. The model takes these, without a refit."""
        kept = self.keep(slopes != 0)
        return replace(kept, penalised=(kept.recipe, slopes[slopes != 0]))

    def named(self, names: Sequence[str]) -> Array:
        """Which columns are these candidates, or their categories, log or spline."""
        found = np.zeros(self.all_names.size, bool)
        terms = [column_key(term) for term in self.all_names] if names else []
        for name in names:
            key = re.escape(column_key(name))
            forms = re.compile(rf"{key}(\[.*\]|'*)|log\({key}\)")
            if not any(own := [forms.fullmatch(term) is not None for term in terms]):
                raise DosevoxError(
                    f"'{name}' is always to be kept, but is no candidate.",
                    fix="Add it to the candidates.",
                )
            found |= own
        return found[self.recipe.columns]

    def take(self, rows: Array, inner_folds: Array | None = None) -> "Training":
        """The rows of one resample or fold."""
        centres = None if self.centres is None else self.centres[rows]
        x, y, patients = self.x[rows], self.y[rows], self.patients[rows]
        taken = replace(self, x=x, y=y, outcome=self.outcome.take(rows), patients=patients)
        return replace(taken, centres=centres, inner_folds=inner_folds)

    def keep(self, columns: ArrayLike) -> "Training":
        """Only these columns, given as indices or as a mask."""
        chosen, old = np.asarray(columns), self.recipe
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(int)
        if np.array_equal(chosen, np.arange(self.x.shape[1])):
            return self
        fill, shift, scale = (part[:, chosen] for part in (old.fill, old.shift, old.scale))
        recipe = Recipe(old.columns[chosen], fill, shift, scale, old.centres)
        return replace(self, x=self.x.take(chosen, axis=1), recipe=recipe)

    def complete(self) -> "Training":
        """Only the columns that vary, for a step that cannot work with missing values."""
        if np.isnan(self.x).any():
            raise DosevoxError("Some values are missing.", fix="Begin the steps with Impute().")
        return self.keep(np.ptp(self.x, axis=0) > 0)

    def filled(self, values: Array) -> "Training":
        """With each column's missing entries set to its value."""
        old = self.recipe
        fill = np.where(np.isnan(old.fill), values * old.scale + old.shift, old.fill)
        gaps = np.isnan(self.x)
        x = np.where(gaps, values, self.x) if gaps.any() else self.x
        return replace(self, x=x, recipe=replace(old, fill=fill))

    def rescaled(self, shift: Array, scale: Array) -> "Training":
        """With each column as (x - shift) / scale."""
        old = self.recipe
        recipe = replace(old, shift=old.shift + shift * old.scale, scale=old.scale * scale)
        x = self.x - shift
        return replace(self, x=np.divide(x, scale, out=x), recipe=recipe)

    def harmonised(self, by_centre: Mapping[Any, tuple[Array, Array]]) -> "Training":
        """As ``rescaled``, with a (shift, scale) per centre. Other centres stay as they are."""
        if self.centres is None:
            raise DosevoxError("Harmonising needs the centres.", fix="Name the centre's column.")
        old, x = self.recipe, self.x.copy()
        labels = tuple(dict.fromkeys([*old.centres, *by_centre]))
        rows = [*range(len(old.centres) + 1), *[0] * (len(labels) - len(old.centres))]
        recipe = Recipe(old.columns, old.fill[rows], old.shift[rows], old.scale[rows], labels)
        for label, (shift, scale) in by_centre.items():
            row, here = 1 + labels.index(label), self.centres == label
            recipe.shift[row] += shift * recipe.scale[row]
            recipe.scale[row] *= scale
            x[here] = (x[here] - shift) / scale
        return replace(self, x=x, recipe=recipe)

    def augmented(self, x: Array, y: Array, parents: Array) -> "Training":
        """With synthetic rows added. Each counts as the patient of the row that it came from."""
        grown = self.take(np.append(np.arange(len(self.y)), parents).astype(int))
        stacked, outcome = np.vstack([self.x, x]), np.append(self.y, y)
        return replace(grown, x=stacked, y=outcome, synthetic=self.synthetic + len(x))

    def noting(self, **notes: Any) -> "Training":
        """With JSON values for the summary of the development."""
        return replace(self, notes={**self.notes, **notes})

    def distinct_rows(self) -> Array:
        """A number per row, which only copies of one row share."""
        place = np.arange(len(self.y))
        made_up = place >= place.size - self.synthetic
        return np.where(made_up, self.patients.max() + 1 + place, self.patients)


class Step(Protocol):
    """One step of building a model."""

    @property
    def description(self) -> str:
        """Its sentence in a methods text."""

    def __call__(self, training: Training, rng: np.random.Generator) -> Training: ...


def prepare(steps: Sequence[Step], training: Training, rng: np.random.Generator) -> Training:
    """Run the steps, on the columns that hold any value."""
    training = training.keep(~np.isnan(training.x).all(axis=0))
    for step in steps:
        if training.x.shape[1]:
            training = step(training, rng)
    return training
