"""A wall as a sheet of cells: rings along a tube, or latitude and longitude on a sac."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.structures.names import is_open_ended
from dosevox.structures.structure import Structure
from dosevox.structures.walls.centreline import centreline
from dosevox.structures.walls.course import tube_course
from dosevox.structures.walls.rays import SUPERIOR, Cuts, axial_cuts, reach_mm
from dosevox.structures.walls.solid import Solid, redraw
from dosevox.structures.walls.wall import Unfolding, Wall

# Areas come from at least this many rings and spokes, however few cells are asked for.
_FINE = 45
_SAC = re.compile(r"bladder|blase|blaas|vessie|vesica|vescica|vejiga|bexiga", re.IGNORECASE)
# Volume over that of the ellipsoid with the same moments: 1 for an ellipsoid, 0.93 for a cylinder.
_ROUND = 0.965
_SQUAT = 1.25
_HIDDEN_SHARE = 0.15


@dataclass(frozen=True)
class Layout:
    """Which rings and spokes to measure. ``anchor_mm`` is a height in the patient."""

    rows: int
    columns: int
    length_mm: float | None = None
    anchor_mm: float | None = None

    def places(self, total_mm: float, anchor_place_mm: float | None) -> tuple[Array, Array]:
        """Each ring's distance from the inferior end, and the length that it stands for."""
        edges = np.linspace(0, 1, self.rows + 1)
        if self.length_mm is not None:
            start = 0 if anchor_place_mm is None else anchor_place_mm - self.length_mm / 2
            edges = start + edges * self.length_mm
        else:
            middle = total_mm / 2 if anchor_place_mm is None else anchor_place_mm
            edges = np.interp(edges, [0, 0.5, 1], [0, middle, total_mm])
        return (edges[1:] + edges[:-1]) / 2, np.diff(edges)


def unfold(structure: Structure, layout: Layout, method: Unfolding | Literal["auto"]) -> Wall:
    """Measure the wall on a finer sheet, and gather that into the cells that were asked for."""
    solid = Solid.of(structure).in_one_piece()
    method = suited_method(solid) if method == "auto" else method
    # Odd factors, so that the middle of each cell is measured.
    down, across = (-(-_FINE // count) | 1 for count in (layout.rows, layout.columns))
    fine = Layout(layout.rows * down, layout.columns * across, layout.length_mm, layout.anchor_mm)
    points, lengths = UNFOLDINGS[method](solid, fine)
    present = ~np.isnan(points[:, 0, 0])
    areas: Array = np.zeros(points.shape[:2])
    areas[present] = np.linalg.norm(_cell_normals(points[present]), axis=2) / 100
    areas = np.roll(areas, across // 2, axis=1).reshape(layout.rows, down, layout.columns, across)
    kept = present[down // 2 :: down]
    return Wall(
        points[down // 2 :: down, ::across],
        areas.sum(axis=(1, 3)) * kept[:, None],
        (lengths * present).reshape(-1, down).sum(axis=1) * kept,
        method,
    )


def suited_method(solid: Solid) -> Unfolding:
    """By the organ's name where that tells, or else by whether it is rounded or squat."""
    if _SAC.search(solid.name):
        return "sac"
    if is_open_ended(solid.name):
        return "centreline"
    cells = solid.cells
    spread = np.cov(cells.points.T, aweights=cells.volumes_mm3, bias=True)
    semi_axes = np.sqrt(5 * np.linalg.eigvalsh(spread + np.diag(cells.size_mm**2 / 12)))
    roundness = solid.volume_mm3 / (4 / 3 * np.pi * semi_axes.prod())
    return "sac" if roundness > _ROUND or semi_axes[2] < _SQUAT * semi_axes[1] else "centreline"


def _along_centreline(solid: Solid, layout: Layout) -> tuple[Array, Array]:
    line = centreline(solid, tube_course(solid))
    anchor = _anchor_place(solid, layout, np.maximum.accumulate(line.points[:, 2]), line.places_mm)
    places, lengths = layout.places(line.length_mm, anchor)
    within = _within(solid, places, line.length_mm)
    places = places[within]
    # A slanted end is jagged in voxels, so the rings next to it copy one a little farther in.
    margin = min(solid.voxel_mm + line.radius_mm / 6, line.length_mm / 4)
    lowest, highest = margin * ~line.level_ends
    measured = np.clip(places, lowest, line.length_mm - highest)
    shifts = (line.points_at(places) - line.points_at(measured))[:, None]
    for steadied in (0, 1, 2, 4, 8):
        cuts = line.cuts(measured, steadied_mm=steadied * line.radius_mm).inside(solid)
        points = _rings(solid, cuts, layout.columns, lengths[within].mean()) + shifts
        if (np.einsum("rcx,rx->rc", np.diff(points, axis=0), cuts.normals[1:]) > 0).all():
            break
    return _placed(points, within), lengths


def _by_axial_cuts(solid: Solid, layout: Layout) -> tuple[Array, Array]:
    tube_course(solid)  # Refuses branches and folds.
    bottom, top = solid.heights_mm
    anchor = _anchor_place(solid, layout, np.array([bottom, top]), np.array([0, top - bottom]))
    places, lengths = layout.places(top - bottom, anchor)
    within = _within(solid, places, top - bottom)
    cuts = axial_cuts(solid, bottom + places[within])
    return _placed(_rings(solid, cuts, layout.columns, lengths[within].mean()), within), lengths


def _as_sac(solid: Solid, layout: Layout) -> tuple[Array, Array]:
    if layout.length_mm is not None or layout.anchor_mm is not None:
        raise DosevoxError(
            f"'{solid.name}' is unfolded as a sac, which has no length and no anchor.",
            fix='Leave both out, or choose the method "centreline" or "axial".',
        )
    equator = Cuts(solid.centroid_mm[None], SUPERIOR[None]).inside(solid)
    step = np.pi / layout.rows
    from_pole = ((np.arange(layout.rows) + 0.5) * step)[:, None, None]
    spokes = np.sin(from_pole) * equator.spokes(layout.columns) - np.cos(from_pole) * SUPERIOR
    radii = reach_mm(solid, equator.centres, spokes.reshape(1, -1, 3)).reshape(spokes.shape[:2])
    seen_mm3 = (radii**3 / 3 * np.sin(from_pole[..., 0])).sum() * step * 2 * np.pi / layout.columns
    if seen_mm3 < (1 - _HIDDEN_SHARE) * solid.volume_mm3:
        raise redraw(solid.name, "branches, or folds onto itself too far for a sac")
    points = equator.centres + spokes * _evened(solid, radii, radii.mean() * step)[..., None]
    return points, np.linalg.norm(np.gradient(points, axis=0), axis=2).mean(axis=1)


UNFOLDINGS: dict[Unfolding, Callable[[Solid, Layout], tuple[Array, Array]]] = {
    "centreline": _along_centreline,
    "axial": _by_axial_cuts,
    "sac": _as_sac,
}


def _anchor_place(solid: Solid, layout: Layout, heights: Array, places: Array) -> float | None:
    if layout.anchor_mm is None:
        return None
    if not heights[0] < layout.anchor_mm < heights[-1]:
        raise DosevoxError(
            f"The anchor's centre, at z = {layout.anchor_mm:.0f} mm, is not level with "
            f"'{solid.name}', which runs from {heights[0]:.0f} to {heights[-1]:.0f} mm.",
            fix="Check both contours, or choose another anchor.",
        )
    return float(np.interp(layout.anchor_mm, heights, places))


def _within(solid: Solid, places: Array, total_mm: float) -> Array:
    within = (places > 0) & (places < total_mm)
    if within.sum() < 3:
        raise DosevoxError(
            f"'{solid.name}' is {total_mm:.0f} mm long, and fills almost none of the map.",
            fix="Give a smaller length_mm.",
        )
    return within


def _placed(points: Array, within: Array) -> Array:
    sheet = np.full((len(within), *points.shape[1:]), np.nan)
    sheet[within] = points
    return sheet


def _rings(solid: Solid, cuts: Cuts, columns: int, row_mm: float) -> Array:
    spokes = cuts.spokes(columns)
    radii = _evened(solid, reach_mm(solid, cuts.centres, spokes), row_mm)
    return cuts.centres[:, None] + spokes * radii[..., None]


def _evened(solid: Solid, radii: Array, row_mm: float) -> Array:
    """Smooth away the voxels' steps, which add area. Blurring the image would shrink the organ."""
    column_mm = 2 * np.pi * radii.mean() / radii.shape[1]
    widths = 0.6 * np.array([solid.voxel_mm / row_mm, solid.grid.spacing_mm.min() / column_mm])
    return ndimage.gaussian_filter(radii, np.minimum(widths, 3), mode=("nearest", "wrap"))


def _cell_normals(points: Array) -> Array:
    """Each cell's normal, whose length is its area."""
    around = (np.roll(points, -1, axis=1) - np.roll(points, 1, axis=1)) / 2
    return np.cross(np.gradient(points, axis=0), around)
