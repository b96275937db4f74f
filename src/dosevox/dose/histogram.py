"""Dose-volume histograms and their metrics."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.core.errors import DosevoxError
from dosevox.dose.circumference import Rings, axial_rings
from dosevox.dose.fractionation import PHYSICAL, DoseQuantity, checked_fractions
from dosevox.dose.metrics import Metric, at_least, parse_metric
from dosevox.dose.sampling import Samples, check_finite, sample_dose
from dosevox.geometry.volume import Volume
from dosevox.structures.structure import Structure

WELL_COVERED = 0.99
_MOST_BINS = 10_000_000


class PartialCoverageWarning(UserWarning):
    """A metric describes only the part of a structure whose dose is known."""


class Curve(NamedTuple):
    """A histogram as columns, ready for ``pandas.DataFrame(curve._asdict())``."""

    dose_gy: Array
    volume_cc: Array
    volume_percent: Array


@dataclass(frozen=True, eq=False, repr=False)
class DVH:
    """The doses in a structure, rising, with the volume that gets each.

    Attributes
    ----------
    volume_cc
        The whole structure's volume, whether or not its dose is known.
    doses_gy, volumes_cc
        The distribution over the part whose dose is known. Metrics and curves describe this part.
    quantity
        What the doses are: physical dose, EQD2 or BED.
    """

    name: str
    volume_cc: float
    doses_gy: Array
    volumes_cc: Array
    extremes_gy: tuple[float, float]
    quantity: DoseQuantity = PHYSICAL
    fractions: float | None = None
    source: tuple[Volume, Structure] | None = None

    @classmethod
    def from_samples(
        cls,
        doses_gy: ArrayLike,
        weights_cc: ArrayLike,
        *,
        name: str = "",
        quantity: DoseQuantity = PHYSICAL,
    ) -> "DVH":
        """Make a histogram of doses, with one volume for all or one each. NaN is unknown."""
        doses, weights = np.asarray(doses_gy), np.asarray(weights_cc, np.float64)
        if weights.ndim and weights.shape != doses.shape:
            raise DosevoxError(f"There are {doses.shape} doses, but {weights.shape} volumes.")
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise DosevoxError("A volume is negative or not a number.", fix="Give 0 or more cc.")
        weights = np.broadcast_to(weights, doses.shape).ravel()
        return _histogram(Samples(doses.ravel(), weights), float(weights.sum()), name, quantity)

    @property
    def covered_share(self) -> float:
        """The share of the volume whose dose is known; 0 for an empty structure."""
        return min(round(self._hotter[0] / self.volume_cc, 6), 1.0) if self.volume_cc else 0.0

    @property
    def uncovered_share(self) -> float:
        return 1 - self.covered_share

    def metric(self, name: str, *, min_covered: float | None = None) -> float:
        """The value of a metric such as "Dmean", "D95%", "D2cc", "V20Gy" or "V30Gy_cc".

        Parameters
        ----------
        name
            Any name that `parse_metric` reads.
        min_covered
            Give NaN if the dose is known in less than this share of the volume. By default the
            known part is described, with a `PartialCoverageWarning` if it is under 99%.

        Returns
        -------
        float
            NaN if the structure is empty, has no known dose, or is smaller than the x of Dxcc.
        """
        metric = parse_metric(name)
        if metric.kind == "volume":
            return self.volume_cc
        if self.covered_share < (min_covered or 0):
            return math.nan
        if min_covered is None and self.volume_cc and self.covered_share < WELL_COVERED:
            warnings.warn(
                f"The dose is unknown in {self.uncovered_share:.0%} of '{self.name}', and "
                f"{metric.name} describes only the rest.",
                PartialCoverageWarning,
                stacklevel=2,
            )
        return float(self._value(metric)) if len(self.doses_gy) else math.nan

    def geud(self, a: float) -> float:
        """The generalised equivalent uniform dose: the power mean with exponent ``a``."""
        if not len(self.doses_gy):
            return math.nan
        doses = np.maximum(self.doses_gy, 0)
        scale = doses[-1] if a > 0 else doses[0]  # Keeps every power at or under 1.
        if scale == 0:
            return 0.0
        if a == 0:
            return float(np.exp(np.average(np.log(doses), weights=self.volumes_cc)))
        return float(scale * np.average((doses / scale) ** a, weights=self.volumes_cc) ** (1 / a))

    def volume_percent(self, doses_gy: ArrayLike) -> Array:
        """The percentage of the volume that gets at least each of these doses."""
        return self._percent(self._cc_above(doses_gy))

    def cumulative(self, bin_gy: float = 0.1) -> Curve:
        """The volume that gets at least each dose, from 0 until it is none."""
        highest = max(self.doses_gy[-1], 0) if len(self.doses_gy) else 0.0
        if not highest / _MOST_BINS < bin_gy < math.inf:
            raise DosevoxError(f"The bins are {bin_gy} Gy wide.", fix="Give a width such as 0.1.")
        edges = np.arange(int(highest / at_least(1) / bin_gy) + 2) * bin_gy
        volumes = self._cc_above(edges)
        return Curve(edges, volumes, self._percent(volumes))

    def differential(self, bin_gy: float = 0.1) -> Curve:
        """The volume in each bin, at the bins' centres."""
        edges, volumes, _ = self.cumulative(bin_gy)
        in_bins = volumes[:-1] - volumes[1:]
        return Curve(edges[:-1] + bin_gy / 2, in_bins, self._percent(in_bins))

    def __repr__(self) -> str:
        mean = self.metric("Dmean", min_covered=0)
        return (
            f"DVH({self.name!r}, {self.volume_cc:.4g} cc, {self.covered_share:.0%} covered, "
            f"{self.quantity.label}, mean {mean:.4g} Gy)"
        )

    @cached
    def _hotter(self) -> Array:
        """The volume from each sample upwards, and then 0."""
        return np.append(self.volumes_cc[::-1].cumsum()[::-1], 0.0)

    @cached
    def _rings(self) -> Rings:
        if self.source is None:
            raise DosevoxError(
                "A circumference metric needs the structure's shape.",
                fix="Make the histogram with dvh(dose, structure).",
            )
        return axial_rings(*self.source)

    def _percent(self, volumes_cc: Array) -> Array:
        return volumes_cc / (self._hotter[0] or math.nan) * 100

    def _cc_above(self, doses_gy: ArrayLike) -> Array:
        doses = np.asarray(doses_gy, np.float64)
        return self._hotter[
            np.searchsorted(self.doses_gy, np.where(doses > 0, at_least(doses), -np.inf))
        ]

    def _dose_at(self, volume_cc: float) -> float:
        """The highest dose that at least this volume gets."""
        total = self._hotter[0]
        if volume_cc > total * (1 + 1e-6):
            return math.nan
        if volume_cc <= 0 or volume_cc >= total:
            return self.extremes_gy[1 if volume_cc <= 0 else 0]
        return self.doses_gy[np.count_nonzero(self._hotter >= volume_cc * (1 - 1e-9)) - 1]

    def _value(self, metric: Metric) -> float:
        total, level = self._hotter[0], metric.level
        match metric.kind:
            case "mean":
                return self.doses_gy @ self.volumes_cc / total
            case "min" | "max":
                return self.extremes_gy[metric.kind == "max"]
            case "median":
                return self._dose_at(total / 2)
            case "dose_at_percent":
                return self._dose_at(total * (level / 100))
            case "dose_at_cc":
                return self._dose_at(level)
            case "percent_above" | "cc_above" | "percent_below" | "cc_below":
                above = float(self._cc_above(level))
                volume = above if metric.kind.endswith("above") else total - above
                return volume if metric.unit == "cc" else volume / total * 100
            case "geud":
                return self.geud(level)
        return self._ring_value(metric)

    def _ring_value(self, metric: Metric) -> float:
        fractions = 1.0
        if metric.per_fraction:
            if self.quantity.kind != "physical":
                raise DosevoxError(
                    f"{metric.name} is a physical dose per fraction, not {self.quantity.label}.",
                    fix="Take it from the histogram of the physical dose.",
                )
            fractions = checked_fractions(self.fractions, metric.name)
        if metric.unit == "Gy":
            return self._rings.highest_gy() / fractions
        return self._rings.length_mm(metric.level * fractions)


def dvh(
    dose: Volume,
    structure: Structure,
    *,
    fractions: float | None = None,
    quantity: DoseQuantity = PHYSICAL,
) -> DVH:
    """The dose-volume histogram of a structure.

    Parameters
    ----------
    dose
        In Gy, on any grid. It is unknown where it is NaN and beyond its grid, never 0.
    structure
        From contours, from a mask on any grid, or derived from others.
    fractions
        The number of fractions, which only the per-fraction metrics need.
    quantity
        What ``dose`` already is. It labels the result and converts nothing.

    Returns
    -------
    DVH
        Its ``metric`` gives Dmean, D2cc, V20Gy and their like.

    Examples
    --------
    >>> dv.dvh(patient.dose, patient.structures["heart"]).metric("V20Gy")
    """
    require_dose_and_structure(dose, structure, "dvh")
    if len({dose.frame_uid, structure.frame_uid} - {""}) > 1:
        raise DosevoxError(
            f"The frame of reference differs between the dose and '{structure.name}', so their "
            "coordinates may not agree.",
            fix="Use the files that belong together. If an anonymiser only changed the UIDs, read "
            "the dose with ignore_frame_of_reference=True.",
        )
    histogram = _histogram(
        sample_dose(dose, structure), structure.volume_cc, structure.name, quantity
    )
    # Only the dose around the structure is kept, so a cohort's histograms fit in memory.
    border_mm = dose.grid.spacing_mm.max()
    if box := dose.grid.box_around(structure.bounds_mm, border_mm):
        nearby = Volume(dose.array[box].copy(), dose.grid.crop(box))
        histogram = replace(histogram, source=(nearby, structure))
    return replace(histogram, fractions=fractions)


def require_dose_and_structure(dose: object, structure: object, caller: str) -> None:
    if not isinstance(dose, Volume) or not isinstance(structure, Structure):
        raise DosevoxError(
            f"{caller} needs a Volume and a Structure, not {type(dose).__name__} and "
            f"{type(structure).__name__}.",
            fix="Check that there is a dose. Structure.from_mask makes a structure of a mask.",
        )


def _histogram(samples: Samples, volume_cc: float, name: str, quantity: DoseQuantity) -> DVH:
    check_finite(samples.doses_gy)
    known = ~np.isnan(samples.doses_gy) & (samples.volumes_cc > 0)
    doses, volumes = samples.doses_gy[known], samples.volumes_cc[known]
    if not len(doses):
        return DVH(name, volume_cc, np.empty(0), np.empty(0), (math.nan, math.nan), quantity)
    if volumes.min() == volumes.max():  # Whole voxels, which need no slower argsort.
        doses = np.sort(doses)
    else:
        order = np.argsort(doses)
        doses, volumes = doses[order], volumes[order]
    extremes = samples.extremes_gy or (float(doses[0]), float(doses[-1]))
    return DVH(name, volume_cc, doses.astype(np.float64), volumes, extremes, quantity)
