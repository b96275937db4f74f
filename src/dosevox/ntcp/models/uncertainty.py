"""How sure a model's linear predictor is, from figures of the whole cohort."""

from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, model_validator

from dosevox.core.arrays import Array
from dosevox.io.records import Record

DRAWS = 400
# The covariance grows with the square of the terms, and so many leave no useful limits.
MOST_TERMS = 60


class Level(Record):
    """The terms' values at which the linear predictor is best known, and its variance there.

    ``at`` is the grade or, in a Cox model, the baseline's cumulative hazard.
    """

    at: float = 0.0
    centre: tuple[float, ...]
    variance: NonNegativeFloat

    @classmethod
    def of(cls, covariance: Array, intercept: int, first_slope: int, at: float = 0.0) -> "Level":
        """From the joint covariance of intercepts and slopes."""
        shared = covariance[intercept, first_slope:]
        slopes = covariance[first_slope:, first_slope:]
        scale = np.sqrt(slopes.diagonal())
        centre = -np.linalg.lstsq(slopes / np.outer(scale, scale), shared / scale)[0] / scale
        variance = max(covariance[intercept, intercept] + centre @ shared, 0)
        return cls(at=at, centre=centre.tolist(), variance=variance)


class Uncertainty(Record):
    """The sampling error of the plain fit of a model's terms.

    Attributes
    ----------
    covariance
        Of the slopes, in the terms' order.
    shrunk_by
        The plain slopes less the model's own. Limits span those of both, since a penalty biases
        the one and a search the other.
    critical
        The standard errors to a 95% limit.
    """

    covariance: tuple[tuple[float, ...], ...]
    shrunk_by: tuple[float, ...]
    levels: tuple[Level, ...]
    critical: float = 1.959964

    @model_validator(mode="after")
    def _square(self) -> Self:
        rows = [self.covariance, *self.covariance, *(level.centre for level in self.levels)]
        if not self.levels or {len(row) for row in rows} != {len(self.shrunk_by)}:
            raise ValueError("the uncertainty's parts differ in size")
        return self

    def level(self, at: float) -> Level:
        """Between two levels, the precision and the centre run straight."""
        if len(self.levels) == 1 and self.levels[0].at in (0, at):
            return self.levels[0]
        places = [level.at for level in self.levels]
        precision = np.interp(at, places, [1 / max(v.variance, 1e-12) for v in self.levels])
        precision *= min(at / places[0], 1) if places[0] > 0 else 1
        centres = np.array([level.centre for level in self.levels]).T
        centre = [float(np.interp(at, places, term)) for term in centres]
        return Level(at=at, centre=tuple(centre), variance=1 / max(precision, 0.01))

    def margins(self, values: Array, level: Level) -> Array:
        """(2, rows): how far the lower and the upper limit lie from the linear predictor."""
        apart = values - level.centre
        variance = level.variance + ((apart @ self._matrix) * apart).sum(axis=1)
        half, shrunk = self.critical * np.sqrt(np.maximum(variance, 0)), apart @ self.shrunk_by
        return np.array([np.minimum(shrunk, 0) - half, np.maximum(shrunk, 0) + half])

    def deviations(self, values: Array, level: Level) -> Array:
        """(draws, rows) of the linear predictor's error. A draw is the same in every call."""
        normal = np.random.default_rng(0).normal(size=(DRAWS // 2, len(self.shrunk_by) + 1))
        normal = np.vstack([normal, -normal]) / normal.std(axis=0)
        scale = np.sqrt(np.maximum(self._matrix.diagonal(), 1e-300))
        spread, axes = np.linalg.eigh(self._matrix / np.outer(scale, scale))
        slopes = normal[:, 1:] * np.sqrt(np.maximum(spread, 0)) @ axes.T * scale
        slopes += np.outer(np.arange(DRAWS) % 2, self.shrunk_by)
        return normal[:, :1] * np.sqrt(level.variance) + slopes @ (values - level.centre).T

    @property
    def _matrix(self) -> Array:
        return np.reshape(self.covariance, (len(self.shrunk_by),) * 2)


def uncertainty_of(
    covariance: Array, shrunk_by: Array, levels: tuple[float, ...] = (0.0,), **more: float
) -> Uncertainty | None:
    """From the covariance of an intercept for each level, and then the slopes."""
    first = len(levels)
    if not np.isfinite(covariance).all() or (covariance.diagonal() <= 0).any():
        return None
    return Uncertainty(
        covariance=covariance[first:, first:].tolist(),
        shrunk_by=shrunk_by.round(12).tolist(),
        levels=tuple(Level.of(covariance, place, first, at) for place, at in enumerate(levels)),
        **more,
    )
