"""The fixed side of a registration: the template's CT at each level of resolution."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.core.errors import DosevoxError
from dosevox.geometry.distance import distance_map
from dosevox.geometry.grid import Grid, bounding_box
from dosevox.geometry.volume import Volume
from dosevox.registration.kernels.demons import double
from dosevox.registration.kernels.pyramid import block_grid
from dosevox.registration.options import COARSEST_MM, RegistrationOptions
from dosevox.registration.prepare.anatomy import Anatomy, enclosing
from dosevox.registration.prepare.contrast import local_contrast
from dosevox.registration.prepare.scans import TISSUE_HU, body_mask

# A small field is matched far better with its surroundings in view. So the margin in which the
# CTs are compared grows beyond the field's, until the whole has about this radius.
_CONTEXT_RADIUS_MM = 190.0
_CONTEXT_MM = (30.0, 100.0)
_AIR_AROUND_BODY_MM = 12.0
_TEXTURE_MM = 4.0
_SLAB_BLOCKS = 8
_MOST_VOXELS = 150_000_000


@dataclass(frozen=True, eq=False)
class Level:
    """The template's local contrast on one grid, with NaN wherever it is not compared."""

    grid: Grid
    contrast: Array

    @cached
    def slabs(self) -> list[Array]:
        return known_slabs(self.contrast)


def contrast_levels(anatomy: Anatomy, options: RegistrationOptions) -> tuple[Level, ...]:
    """The levels, from fine to coarse."""
    patient = anatomy.patient
    assert patient.ct is not None
    count = max(math.floor(math.log2(COARSEST_MM / options.spacing_mm)), 0) + 1
    margins = _margins_mm(anatomy, options)
    step = 2 ** (count - 1)
    boxes = np.array([widened(anatomy.organs[name].bounds_mm, mm) for name, mm in margins.items()])
    bounds = widened(enclosing(boxes), step * options.spacing_mm)
    whole = lattice(bounds, patient.ct.grid, options.spacing_mm, 2 * step)
    depth = _depth_mm(anatomy, block_grid(whole, step), margins)
    if (found := bounding_box(depth > 0)) is None:
        raise DosevoxError(
            "The CT shows no body around the registration structures.",
            patient=patient.id,
            fix="Export the structures together with the CT that they were drawn on.",
        )
    box = tuple(
        slice(max(part.start - 1, 0) // 2 * 2, min((part.stop + 2) // 2 * 2, size))
        for part, size in zip(found, depth.shape, strict=True)
    )
    grid = whole.crop(tuple(slice(part.start * step, part.stop * step) for part in box))
    if grid.size > _MOST_VOXELS:
        raise DosevoxError(
            f"At {options.spacing_mm:g} mm the registration would need {grid.size:,} voxels, and "
            f"the limit is {_MOST_VOXELS:,}.",
            patient=patient.id,
            fix="Choose a larger spacing_mm, or fewer structures.",
        )
    depths = np.ascontiguousarray(depth[box][None])
    levels = []
    for level in reversed(range(count)):
        own = block_grid(grid, 2**level)
        image = local_contrast(anatomy.ct_on(own))
        np.copyto(image, np.float32(np.nan), where=depths[0] <= 0)
        levels.append(Level(own, blank_faces(image)))
        depths = double(depths) if level else depths
    return tuple(reversed(levels))


def texture_level(anatomy: Anatomy, levels: tuple[Level, ...]) -> Level:
    """The contrast within tissue alone: outline and lungs would agree even in a bad match."""
    judged = next((x for x in levels if x.grid.spacing_mm[0] >= _TEXTURE_MM), levels[-1])
    hu = anatomy.ct_on(judged.grid)
    texture = local_contrast(hu, with_air=False)
    texture[np.isnan(judged.contrast) | (hu < TISSUE_HU)] = np.nan
    return Level(judged.grid, texture)


def widened(bounds_mm: Array, margin_mm: float) -> Array:
    return bounds_mm + np.array([[-margin_mm], [margin_mm]])


def lattice(bounds_mm: Array, ct: Grid, spacing_mm: float, multiple: int = 1) -> Grid:
    """An aligned grid over a box. If the CT has this spacing, their voxels coincide."""
    anchor = ct.bounds_mm[0] + np.abs(ct.affine[:3, :3]).sum(axis=1) / 2
    lower, upper = (bounds_mm - anchor) / spacing_mm
    first, last = np.floor(lower + 0.501), np.ceil(upper - 0.501)
    shape = np.ceil(np.maximum(last - first + 1, 2) / multiple).astype(int) * multiple
    return Grid.aligned(tuple(shape), spacing_mm, anchor + first * spacing_mm)


def blank_faces(image: Array) -> Array:
    """Set an image's outermost voxels to NaN, since they have no central differences."""
    image[[0, -1]] = image[:, [0, -1]] = image[:, :, [0, -1]] = np.nan
    return image


def known_slabs(image: Array) -> list[Array]:
    """Boxes of 2x2x2 blocks that hold an image's known voxels, and an unknown one on each side.

    A body fills about a third of its box, so this spares much of the work.
    """
    slabs, count = [], len(image) // 2
    parts = max(round(count / _SLAB_BLOCKS), 1)
    for first, last in itertools.pairwise(count * np.arange(parts + 1) // parts):
        known = np.isfinite(np.fmax.reduce(image[2 * first : 2 * last]))
        if box := bounding_box(known):
            lower, upper = zip(*(((s.start - 1) // 2, s.stop // 2 + 1) for s in box), strict=True)
            slabs.append(np.array([[first, *lower], [last, *upper]], np.int64))
    return slabs


def _margins_mm(anatomy: Anatomy, options: RegistrationOptions) -> dict[str, float]:
    """How far around each organ the CTs are compared. A long cord takes no view from the others."""

    def margin(part: Anatomy) -> float:
        radius = float(np.linalg.norm(np.ptp(part.bounds_mm, axis=0))) / 2
        return max(float(np.clip(_CONTEXT_RADIUS_MM - radius, *_CONTEXT_MM)), options.margin_mm)

    tubes = list(filter(options.has_open_ends, anatomy.organs))
    return {n: margin(anatomy if n in tubes else anatomy.without(tubes)) for n in anatomy.organs}


def _depth_mm(anatomy: Anatomy, grid: Grid, margins_mm: dict[str, float]) -> Array:
    """How far each voxel lies inside the part that is compared: near the organs and the body."""
    hu, spacing = anatomy.ct_on(grid), grid.spacing_mm
    organs = {margin: np.zeros(grid.shape, bool) for margin in margins_mm.values()}
    for name, organ in anatomy.organs.items():
        shares = organ.on(grid)
        organs[margins_mm[name]] |= shares > 0.3 * np.fmax.reduce(shares, axis=None)
    body = body_mask(Volume(hu, grid)) | (np.any(list(organs.values()), axis=0) & ~np.isnan(hu))
    depth = np.minimum(
        np.max([margin - distance_map(mask, spacing) for margin, mask in organs.items()], axis=0),
        np.float32(_AIR_AROUND_BODY_MM + spacing[0]) - distance_map(body, spacing),
    )
    return np.maximum(depth, np.float32(-max(organs)))
