"""Each of the template's organs beside the patient's warped one."""

from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid, bounding_box
from dosevox.registration.deformation import Deformation
from dosevox.registration.kernels import mapping
from dosevox.registration.prepare.anatomy import (
    Organ,
    carried,
    enclosing,
    mapped_bounds,
)
from dosevox.registration.prepare.coarsening import reduced
from dosevox.registration.prepare.template import Template

STEPS = ("before", "after")


@dataclass(frozen=True, eq=False)
class OrganPair:
    """Both masks on a box that just holds them, within the ``known`` part that both contour."""

    name: str
    step: str
    grid: Grid
    fixed: Array
    moving: Array
    known: Array


def organ_pairs(
    template: Template, name: str, moving: Organ, deformation: Deformation
) -> list[OrganPair]:
    """An organ beside the template's, before and after the deformable step, if it is in view."""
    whole, fixed = template.levels[0].grid, template.scored[name]
    before = mapped_bounds(moving.bounds_mm, np.linalg.inv(deformation.matrix))
    after = deformation.source_bounds(moving.bounds_mm)
    bounds = enclosing(np.array([fixed.bounds_mm, before, after]))
    if not (box := whole.box_around(bounds, border_mm=template.options.spacing_mm)):
        return []
    grid = whole.crop(box)
    own = fixed.on(grid)
    warped = moving.on(carried(grid, deformation.matrix)), _warped(moving, deformation, grid)
    return [_pair(name, step, grid, own, other) for step, other in zip(STEPS, warped, strict=True)]


def _warped(organ: Organ, deformation: Deformation, grid: Grid) -> Array:
    shares = reduced(organ.shares, float(grid.spacing_mm[0]))
    points, out = deformation.map_grid(grid).reshape(-1, 3), np.empty(grid.size, np.float32)
    unknown = organ.is_unknown(points[:, 2], grid) if organ.open_ends.any() else False
    mapping.transform(np.linalg.inv(shares.grid.affine), points)
    mapping.sample(shares.array, points, 0.0, out)
    np.copyto(out, np.float32(np.nan), where=unknown)
    return out.reshape(grid.shape)


def _pair(name: str, step: str, grid: Grid, fixed: Array, moving: Array) -> OrganPair:
    known = ~np.isnan(fixed + moving)
    first, second = (fixed >= 0.5) & known, (moving >= 0.5) & known
    found = bounding_box(first | second) or (slice(0, 1),) * 3
    box = tuple(slice(max(part.start - 1, 0), part.stop + 1) for part in found)
    masks = (np.ascontiguousarray(mask[box]) for mask in (first, second, known))
    return OrganPair(name, step, grid.crop(box), *masks)
