"""Where the tested voxels lie in a padded box, and which of them are neighbours."""

import itertools
from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.inference.kernels.basins import CHUNK

# Further blobs, which are the smallest, are treated as one.
_MOST_BLOBS = 8


@dataclass(frozen=True, eq=False)
class Blob:
    """A part of the box that no cluster leaves, such as one lung."""

    chunks: Array
    runs: Array  # Per run of voxels: its start in a map, its start in the box, and its length.


@dataclass(frozen=True, eq=False)
class Lattice:
    size: int
    places: Array  # Per voxel: its position in the box.
    chunks: Array
    blobs: tuple[Blob, ...]
    steps: Array


def neighbourhood(connectivity: int) -> Array:
    """Which of the 3 x 3 x 3 voxels around one touch it."""
    return np.abs(np.indices((3, 3, 3)) - 1).sum(axis=0) <= {6: 1, 18: 2, 26: 3}[connectivity]


def build_lattice(tested: Array, slots: Array, connectivity: int) -> Lattice:
    """Lay out a 3-D mask's voxels, whose values stand at ``slots`` in each map."""
    from scipy.ndimage import label

    nx, ny, nz = tested.shape
    # One voxel of padding serves both ends of a line, and one line both sides of a plane.
    padded = np.zeros((nx + 3, ny + 1, nz // CHUNK + 1, CHUNK), bool)
    padded.reshape(nx + 3, ny + 1, -1)[2:-1, :-1, :nz] = tested
    places, filled = np.flatnonzero(padded), padded.view(np.uint64).any(axis=-1)
    labels, count = label(filled, neighbourhood(6 if connectivity == 6 else 26))
    by_size = np.argsort(-np.bincount(labels[filled] - 1), kind="stable")
    blob_of = np.append(-1, np.minimum(np.argsort(by_size), _MOST_BLOBS - 1))[labels.ravel()]

    first = np.append(0, np.flatnonzero((np.diff(places) != 1) | (np.diff(slots) != 1)) + 1)
    lengths = np.diff(first, append=len(places))
    runs = np.column_stack([slots[first], places[first], lengths]).astype(np.uint32)
    blobs = tuple(
        Blob(np.flatnonzero(blob_of == blob), runs[blob_of[runs[:, 1] // CHUNK] == blob])
        for blob in range(min(count, _MOST_BLOBS))
    )
    steps = _steps(np.array([padded[0].size, padded[0, 0].size, 1]), connectivity)
    return Lattice(padded.size, places.astype(np.uint32), np.flatnonzero(filled), blobs, steps)


def _steps(strides: Array, connectivity: int) -> Array:
    """The offsets that `graph.trace` takes: per direction, its own and six of its detours."""
    diagonals = [
        step
        for step in itertools.product((-1, 0, 1), repeat=3)
        if step > (0, 0, 0)
        and np.count_nonzero(step) > 1
        and neighbourhood(connectivity)[tuple(np.add(step, 1))]
    ]
    rows = [[strides[1]] * 7, [strides[0]] * 7]
    for step in diagonals:
        corners = sorted(set(itertools.product(*((0, part) for part in step))) - {(0, 0, 0), step})
        rows.append([strides @ step, *np.resize(np.array(corners) @ strides, 6)])
    return np.array(rows, np.int64)
