"""Dose-surface maps: the dose on a hollow organ's wall, unfolded into a sheet."""

import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.dose.circumference import Rings, wall_doses
from dosevox.dose.histogram import WELL_COVERED, PartialCoverageWarning, require_dose_and_structure
from dosevox.dose.metrics import at_least
from dosevox.dose.surface_options import SurfaceOptions
from dosevox.geometry.volume import Volume
from dosevox.structures.structure import Structure
from dosevox.structures.walls.unfolding import Layout, unfold
from dosevox.structures.walls.wall import Unfolding, Wall

_LEAST_COVERED = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class SurfaceMap(Wall):
    """The dose on a wall. Metrics describe the part whose dose is known.

    Row 0 is the inferior end. Column 0 is posterior, and columns run on through the patient's left.

    Attributes
    ----------
    dose : numpy.ndarray
        (rows, columns), in Gy. NaN where it is unknown, and in rows beyond the organ's ends.
    points : numpy.ndarray
        (rows, columns, 3): each cell's middle, in LPS millimetres.
    area_cm2 : numpy.ndarray
        (rows, columns). A tube's end faces are not part of its wall.
    row_mm : numpy.ndarray
        The length of the organ that each row stands for.
    method : str
        How it was unfolded: "centreline", "axial" or "sac".
    """

    name: str
    dose: Array

    @property
    def covered_share(self) -> float:
        """The share of the wall's area whose dose is known."""
        return self._known_cm2 / float(self.area_cm2.sum())

    @property
    def mean_gy(self) -> float:
        """The mean dose, by area."""
        return float(np.nansum(self.dose * self.area_cm2)) / self._known_cm2

    def area_above_cm2(self, dose_gy: float) -> float:
        """The area that gets at least this dose."""
        return float(self.area_cm2[self._above(dose_gy)].sum())

    def area_above_percent(self, dose_gy: float) -> float:
        """The percentage of the wall's area that gets at least this dose."""
        return 100 * self.area_above_cm2(dose_gy) / self._known_cm2

    def lateral_extent_percent(self, dose_gy: float) -> float:
        """The largest percentage of any row's circumference that gets at least this dose."""
        rows = self.row_mm > 0
        ring = self.points[rows]
        widths = np.linalg.norm(np.roll(ring, 1, axis=1) - np.roll(ring, -1, axis=1), axis=2)
        shares = (widths * self._above(dose_gy)[rows]).sum(axis=1) / (widths.sum(axis=1) + 1e-12)
        return 100 * float(shares.max())

    def longitudinal_extent_mm(self, dose_gy: float) -> float:
        """The length of the organ over which some of the wall gets at least this dose."""
        return float(self.row_mm[self._above(dose_gy).any(axis=1)].sum())

    def circumferential_dose_gy(self) -> float:
        """The highest dose that encloses a whole row: a DVH's ``Dcirc``, on this map's rows."""
        return Rings.of(self.dose, self.row_mm).highest_gy()

    def circumferential_length_mm(self, dose_gy: float) -> float:
        """The length whose whole circumference gets at least this dose, like a DVH's ``L40Gy``."""
        return Rings.of(self.dose, self.row_mm).length_mm(dose_gy)

    def __repr__(self) -> str:
        rows, columns = self.dose.shape
        return (
            f"SurfaceMap({self.name!r}, {rows} x {columns}, {self.method}, "
            f"{self.area_cm2.sum():.4g} cm², mean {self.mean_gy:.4g} Gy)"
        )

    @property
    def _known_cm2(self) -> float:
        return float(self.area_cm2[~np.isnan(self.dose)].sum())

    def _above(self, dose_gy: float) -> Array:
        return self.dose >= at_least(dose_gy)


def surface_map(
    dose: Volume,
    structure: Structure,
    *,
    rows: int = SurfaceOptions.rows,
    columns: int = SurfaceOptions.columns,
    method: Unfolding | Literal["auto"] = SurfaceOptions.method,
    length_mm: float | None = None,
    anchor: Structure | None = None,
) -> SurfaceMap:
    """Unfold the outer wall of a hollow organ, and give the dose on it.

    Parameters
    ----------
    dose
        In Gy, on any grid. It is unknown where it is NaN and beyond its grid, never 0.
    structure
        The organ in one piece, filled or drawn as a ring.
    rows, columns
        The cells along the organ, and around it at equal angles.
    method
        "centreline" cuts a tube square to its centreline, and "axial" along the slices, which
        distorts where it bends. "sac" maps latitude and longitude as seen from the centre. "auto"
        takes a bladder, or any other rounded organ, as a sac, and the rest along the centreline.
    length_mm
        The rows span this length of a tube, from its inferior end or around the anchor. By
        default they span the whole tube, in equal shares.
    anchor
        A structure, such as the prostate. The level of its centre becomes the middle of the map.

    Returns
    -------
    SurfaceMap

    Examples
    --------
    >>> sheet = dv.surface_map(patient.dose, patient.structures["rectum"], rows=40, columns=36)
    >>> sheet.area_above_cm2(60), sheet.lateral_extent_percent(60)
    """
    require_dose_and_structure(dose, structure, "surface_map")
    wall = unfolded_wall(structure, SurfaceOptions(rows, columns, method, length_mm), anchor)
    sheet = dose_on_wall(dose, wall, structure.name)
    if sheet.covered_share < WELL_COVERED:
        warnings.warn(_uncovered(sheet), PartialCoverageWarning, stacklevel=2)
    return sheet


def unfolded_wall(organ: Structure, options: SurfaceOptions, anchor: Structure | None) -> Wall:
    if anchor is not None and not anchor.volume_cc:
        raise DosevoxError(f"The anchor '{anchor.name}' is empty.", fix="Choose another.")
    anchor_mm = None if anchor is None else float(anchor.centroid_mm[2])
    layout = Layout(options.rows, options.columns, options.length_mm, anchor_mm)
    return unfold(organ, layout, options.method)


def dose_on_wall(dose: Volume, wall: Wall, name: str) -> SurfaceMap:
    """The map of a wall that is already unfolded. One that the dose mostly misses is refused."""
    doses = wall_doses(dose, wall.points)
    sheet = SurfaceMap(wall.points, wall.area_cm2, wall.row_mm, wall.method, name, doses)
    if sheet.covered_share < _LEAST_COVERED:
        raise DosevoxError(
            _uncovered(sheet), fix="Calculate the dose on a grid that covers the whole organ."
        )
    return sheet


def _uncovered(sheet: SurfaceMap) -> str:
    return f"The dose does not cover {1 - sheet.covered_share:.0%} of the wall of '{sheet.name}'."
