"""The part of a lattice around a structure, and the order of an image's axes."""

import itertools

import numpy as np

from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.structures.structure import Structure


def grid_around(structure: Structure, lattice: Grid, *, margin_mm: float) -> Grid:
    """The box of the lattice's voxels that holds the structure. It may reach beyond the lattice."""
    corners = lattice.to_index(list(itertools.product(*structure.bounds_mm.T)))
    margin = margin_mm / lattice.spacing_mm
    first, last = np.floor(corners.min(axis=0) - margin), np.ceil(corners.max(axis=0) + margin)
    inner = Grid.aligned(tuple(last - first + 1), 1, first)
    return Grid(inner.shape, lattice.affine @ inner.affine)


def in_patient_order(volume: Volume) -> Volume:
    """The same voxels, with the axes running to the left, posterior and superior.

    HU are rounded after interpolation, so the order of its sums would decide the halves.
    """
    axes = np.abs(volume.grid.affine[:3, :3]).argmax(axis=1)
    if len(set(axes)) < 3:
        return volume
    array = volume.array.transpose(axes)
    grid = Grid(array.shape, volume.grid.affine[:, [*axes, 3]])
    flips = tuple(slice(None, None, -1 if step < 0 else 1) for step in np.diag(grid.affine)[:3])
    return Volume(array[flips], grid.crop(flips))
