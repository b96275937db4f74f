"""What synthetic anatomies are drawn with: points, ellipsoids and layers of tissue."""

from collections.abc import Sequence

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid

# Coordinates along the patient's left, posterior and superior, which broadcast together.
Points = tuple[Array, Array, Array]


def split(points_mm: Array) -> Points:
    return points_mm[..., 0], points_mm[..., 1], points_mm[..., 2]


def grid_points(grid: Grid) -> Points:
    """The voxel centres of an aligned grid."""
    x, y, z = np.ix_(
        *(
            (origin + step * np.arange(size)).astype(np.float32)
            for origin, step, size in zip(
                grid.affine[:3, 3], grid.spacing_mm, grid.shape, strict=True
            )
        )
    )
    return x, y, z


def depth_in_ellipsoid(
    points: Points, centre: tuple[float, ...], radii: tuple[float, ...]
) -> Array:
    """Roughly the millimetres below the surface; negative outside. Two radii give a tube."""
    squares = sum(
        np.square((along - middle) / radius)
        for along, middle, radius in zip(points, centre, radii, strict=False)
    )
    return (1 - np.sqrt(squares)) * min(radii)


def paint(layers: Sequence[tuple[Array, Array | int]], spacing_mm: float) -> Array:
    """A CT of tissues that cover each other, given by depth and HU, with partial volumes."""
    ct = np.full(np.broadcast_shapes(*(depth.shape for depth, _ in layers)), -1000, np.float32)
    for depth, hounsfield in layers:
        ct += np.clip(0.5 + depth / spacing_mm, 0, 1) * (hounsfield - ct)
    return ct
