"""Where the tested voxels lie in a padded box, and which of them are neighbours."""

import itertools
from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.inference.kernels.basins import WORD
from dosevox.inference.neighbourhood import Neighbourhood
from dosevox.inference.space import Space

# Further blobs, which are the smallest, are treated as one.
_MOST_BLOBS = 8
_LONG_RUN = 4096
_BLOCK = 8  # Blobs are found among blocks of this many voxels of a line.


@dataclass(frozen=True, eq=False)
class Blob:
    """A part of the box that no cluster leaves, such as one lung."""

    words: Array
    runs: Array  # Per run of voxels: its start in a map, its start in the box, and its length.
    voxels: int


@dataclass(frozen=True, eq=False)
class Lattice:
    size: int
    places: Array  # Per voxel: its position in the box.
    whole: Blob
    blobs: tuple[Blob, ...]
    steps: Array
    joints: tuple[Array, Array]  # As `Neighbourhood.joints`, but with positions in the box.
    sizes: Array | None  # Per position in the box.

    @cached
    def span(self) -> Array:
        """Long runs over all slots, with or without a voxel."""
        starts = np.arange(0, slots := self.whole.runs[-1, 0] + self.whole.runs[-1, 2], _LONG_RUN)
        return np.column_stack([starts, starts, np.diff(starts, append=slots)])

    @cached
    def largest_size(self) -> float:
        return 1.0 if self.sizes is None else float(self.sizes.max())


def build_lattice(space: Space, slots: Array, neighbourhood: Neighbourhood) -> Lattice:
    """Lay out the voxels, whose values stand at ``slots`` in each map."""
    nx, ny, nz = space.box.shape
    # One voxel of padding serves both ends of a line, and one line both sides of a plane.
    line = (nz // _BLOCK + 1) * _BLOCK
    border = 2 + 2 * WORD // ((ny + 1) * line)  # Planes enough for all that a word's voxels touch.
    padded = np.zeros((nx + 2 * border + 2, ny + 1, line), bool)
    padded[border + 1 : -border - 1, :-1, :nz] = space.box
    places = np.flatnonzero(padded)
    first = np.append(0, np.flatnonzero((np.diff(places) != 1) | (np.diff(slots) != 1)) + 1)
    runs = np.column_stack([slots[first], places[first], np.diff(first, append=len(places))])

    cells, ends = neighbourhood.joints(space.mask)
    whole = _blob(runs)
    blobs = (whole,) if len(cells) else _blobs(padded, whole, neighbourhood)
    sizes = None
    if (own := neighbourhood.sizes_in(space.mask)) is not None:
        sizes = np.zeros(padded.size)
        sizes[places] = own
    steps = _steps(np.array(padded.strides), neighbourhood.structure())
    return Lattice(padded.size, places, whole, blobs, steps, (places[cells], ends), sizes)


def _blob(runs: Array) -> Blob:
    first, stop = runs[:, 1] // WORD, (runs[:, 1] + runs[:, 2] - 1) // WORD + 1
    open_runs = np.cumsum(np.bincount(first, minlength=stop[-1] + 1) - np.bincount(stop))
    return Blob(np.flatnonzero(open_runs).astype(np.uint32), runs, int(runs[:, 2].sum()))


def _blobs(padded: Array, whole: Blob, neighbourhood: Neighbourhood) -> tuple[Blob, ...]:
    from scipy.ndimage import label

    around = Neighbourhood(6 if neighbourhood.connectivity == 6 else 26).structure()
    labels, count = label(padded.view(np.uint64), around)
    if count == 1:
        return (whole,)
    of_run = labels.ravel()[whole.runs[:, 1] // _BLOCK] - 1
    by_size = np.argsort(-np.bincount(of_run, whole.runs[:, 2]), kind="stable")
    of_run = np.minimum(np.argsort(by_size), _MOST_BLOBS - 1)[of_run]
    return tuple(_blob(whole.runs[of_run == blob]) for blob in range(min(count, _MOST_BLOBS)))


def _steps(strides: Array, structure: Array) -> Array:
    """The offsets that `basins.trace` takes: per direction, its own and six of its detours."""
    diagonals = [
        step
        for step in itertools.product((-1, 0, 1), repeat=3)
        if step > (0, 0, 0) and np.count_nonzero(step) > 1 and structure[tuple(np.add(step, 1))]
    ]
    rows = [[stride] * 7 for stride in strides[1::-1]]
    for step in diagonals:
        corners = sorted(set(itertools.product(*((0, part) for part in step))) - {(0, 0, 0), step})
        rows.append([strides @ step, *np.resize(np.array(corners) @ strides, 6)])
    return np.array(rows, np.int64)
