"""The patients' doses as one matrix on disk, a row per patient."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dosevox.core.arrays import Array, unpack_mask
from dosevox.geometry.grid import Grid
from dosevox.inference.neighbourhood import Neighbourhood
from dosevox.io.files import atomic_path
from dosevox.structures.walls.wall import Wall
from dosevox.study.execution.cache import Cache, digest, file_digest

MATRICES = "matrices"


@dataclass(frozen=True)
class DoseMatrix:
    """Columns are the voxels of ``mask`` in C order. NaN is unknown dose.

    It holds no large array, so tasks carry it cheaply and each worker maps the same file. Both
    files are named by the digest of their content.
    """

    dose_file: Path
    mask_file: Path
    grid: Grid
    ids: tuple[str, ...]
    wall: Wall | None = None  # The mean organ, if the voxels are the cells of its wall.

    @property
    def key(self) -> str:
        parts = [self.dose_file.name, self.mask_file.name, self.grid.shape, self.ids]
        return digest([*parts, self.wall.method, self.wall.area_cm2] if self.wall else parts)

    @property
    def sizes(self) -> Array | None:
        """How much each voxel counts, unless all count alike."""
        return self.wall.sizes if self.wall else None

    def voxels_in(self, region: Array) -> float:
        sizes = self.sizes
        return int(np.count_nonzero(region)) if sizes is None else float(sizes[region].sum())

    def size_cc(self, region: Array) -> float:
        """A region's volume. On a wall, that is its area in cm²."""
        return self.voxels_in(region) * self.grid.voxel_cc

    def neighbourhood(self, connectivity: int) -> Neighbourhood:
        if self.wall is None:
            return Neighbourhood(connectivity)
        closed = self.wall.method == "sac"
        return Neighbourhood(connectivity, (False, True, False), (closed, closed), self.sizes)

    @property
    def files(self) -> tuple[Path, Path]:
        return self.dose_file, self.mask_file

    @property
    def intact(self) -> bool:
        return all(file.is_file() and file_digest(file) == file.name for file in self.files)

    @property
    def mask(self) -> Array:
        return unpack_mask(np.fromfile(self.mask_file, np.uint8), self.grid.shape)

    def open(self) -> Array:
        return np.memmap(self.dose_file, np.float32, mode="r").reshape(len(self.ids), -1)

    def rows_of(self, ids: Sequence[str]) -> Array:
        row = {id: number for number, id in enumerate(self.ids)}
        return np.array([row[id] for id in ids], np.intp)

    def inside(self, region: Array, ids: Sequence[str]) -> Iterator[Array]:
        """Each patient's doses in a region, one patient at a time."""
        doses, columns = np.asarray(self.open()), np.flatnonzero(region[self.mask])
        whole = len(columns) == doses.shape[1]
        return (doses[row] if whole else doses[row].take(columns) for row in self.rows_of(ids))

    def mean_doses(self, weights: Array, ids: Sequence[str]) -> Array:
        """Each patient's mean dose in a region, which is a mask or a map of weights."""
        region = weights != 0
        used = weights_in(weights, region & self.mask, self.sizes)
        return np.array([known_mean(doses, used) for doses in self.inside(region, ids)])

    def drop_others(self) -> None:
        """Delete the cache's other matrices. One that a program still maps may have to stay."""
        for file in set(self.dose_file.parent.iterdir()) - set(self.files):
            with suppress(OSError):
                file.unlink()


def weights_in(weighting: Array, where: Array, sizes: Array | None) -> Array | None:
    """The weights of a mean over some voxels: a map's own, or for a mask the voxels' sizes."""
    weights = sizes if weighting.dtype == bool else weighting
    return None if weights is None else weights[where]


def known_mean(doses: Array, weights: Array | None = None) -> float:
    """The mean of the doses that are known; NaN if none is. Weights may have either sign."""
    if weights is not None:
        return known_mean(doses * weights) / known_mean(doses * 0 + abs(weights))
    total = doses.sum(dtype=np.float64)
    if np.isnan(total):
        doses = doses[~np.isnan(doses)]
        total = doses.sum(dtype=np.float64)
    return float(total / len(doses)) if len(doses) else np.nan


def write_matrix(
    cache: Cache, ids: Sequence[str], rows: Iterable[Array], mask: Array, grid: Grid
) -> DoseMatrix:
    """Store each patient's float32 doses inside the mask, holding one row at a time."""
    folder = cache.folder / MATRICES
    return DoseMatrix(_write(folder, rows), _write(folder, [np.packbits(mask)]), grid, tuple(ids))


def _write(folder: Path, arrays: Iterable[Array]) -> Path:
    new = folder / "new"
    # Written in order and not through a mapping, where a full disk would kill the process.
    with atomic_path(new) as path, path.open("wb") as stream:
        stream.writelines(array.data for array in arrays)
    file = folder / file_digest(new)
    if file.is_file() and file_digest(file) == file.name:  # Windows can't replace a mapped file.
        new.unlink()
        return file
    return new.replace(file)
