"""The cohort's usual pattern of dose, in aggregates, against which a new plan is held."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from dosevox.core.arrays import Array
from dosevox.study.doses.matrix import DoseMatrix

# So few patients show no usual pattern, and their aggregates would tell too much about each.
FEWEST_PATIENTS = 15
_SAMPLED, _KNOWN_IN, _MOST_PARTS, _PATIENTS_PER_PART = 4096, 0.9, 16, 5
_PERCENTILES = (25, 50, 75, 90, 98)
_RIDGE = 0.02  # Of each measure's variance.
_LEAST_SD_GY = 0.2
_LIMIT_SDS = 2.5  # Of the log distances of the cohort's own patients, each from all the others.
_MOST_HELD_OUT = 200


@dataclass(frozen=True, eq=False)
class DosePattern:
    """A plan's measures are the mean doses of equal parts of the region, and points of its DVH.

    Attributes
    ----------
    voxels, parts, usual_gy
        A sample of the region: each voxel's number in the grid, its part and its mean dose.
    mean, covariance
        Of the cohort's measures.
    limit
        The Mahalanobis distance that about one in a hundred of the cohort's kind would pass.
    """

    voxels: Array
    parts: Array
    usual_gy: Array
    mean: Array
    covariance: Array
    limit: Array

    @classmethod
    def of(cls, matrix: DoseMatrix) -> "DosePattern | None":
        if len(matrix.ids) < FEWEST_PATIENTS:
            return None
        numbers = np.flatnonzero(matrix.mask)
        count = min(_SAMPLED, len(numbers))
        columns = np.sort(np.random.default_rng(0).choice(len(numbers), count, replace=False))
        rows = np.asarray(matrix.open())
        totals, covering = np.zeros(count), np.zeros(count)
        for row in rows:  # One at a time: the samples of a large cohort would fill the memory.
            doses = row.take(columns)
            totals += np.nan_to_num(doses)
            covering += ~np.isnan(doses)
        known = covering / len(rows) >= _KNOWN_IN
        if known.sum() < _MOST_PARTS:
            return None
        columns = columns[known]
        voxels = numbers[columns]
        points = matrix.grid.to_world(np.transpose(np.unravel_index(voxels, matrix.grid.shape)))
        parts = _split(points, min(len(rows) // _PATIENTS_PER_PART, _MOST_PARTS))
        usual = (totals[known] / covering[known]).round(1).astype(np.float32)
        measures = np.array([_measures(row[columns].astype(float), parts, usual) for row in rows])
        logs = np.log(
            [
                max(_distance(own, *_moments(np.delete(measures, row, axis=0))), 0.1)
                for row, own in enumerate(measures[:_MOST_HELD_OUT])
            ]
        )
        limit = np.exp(logs.mean() + _LIMIT_SDS * logs.std(ddof=1))
        return cls(voxels.astype(np.uint32), parts, usual, *_moments(measures), np.array(limit))

    def strangeness(self, dose: Array) -> float:
        """For a dose in the study's anatomy. Above 1, it is unlike the cohort's."""
        measures = _measures(dose.ravel()[self.voxels], self.parts, self.usual_gy)
        return _distance(measures, self.mean, self.covariance) / float(self.limit)

    def to_arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "DosePattern":
        return cls(**arrays)


def _split(points: Array, count: int) -> Array:
    """Each point's number among ``count`` equal parts, made by cuts across the longest side."""
    parts = np.zeros(len(points), np.uint8)
    if count > 1:
        order, first = np.argsort(points[:, points.std(axis=0).argmax()], kind="stable"), count // 2
        low, high = np.split(order, [len(order) * first // count])
        parts[low] = _split(points[low], first)
        parts[high] = first + _split(points[high], count - first)
    return parts


def _measures(doses: Array, parts: Array, usual_gy: Array) -> Array:
    """Unknown dose is taken to be usual, so that it is no reason for a flag."""
    filled = np.where(np.isnan(doses), usual_gy, doses)
    means = np.bincount(parts, filled) / np.bincount(parts)
    return np.append(means, np.percentile(filled, _PERCENTILES))


def _moments(measures: Array) -> tuple[Array, Array]:
    covariance = np.cov(measures, rowvar=False)
    ridge = np.diag(_RIDGE * covariance.diagonal() + _LEAST_SD_GY**2)
    return measures.mean(axis=0), covariance + ridge


def _distance(measures: Array, mean: Array, covariance: Array) -> float:
    return float(np.sqrt((measures - mean) @ np.linalg.solve(covariance, measures - mean)))
