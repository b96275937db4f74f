"""Tell by geometry whether a structure follows the skin, and so shows a face or a figure."""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.structures.structure import Structure

_TISSUE_HU = -400.0
_RAYS, _STEP_MM, _LEVEL_MM, _REACH_MM = 36, 2.0, 10.0, 320.0
_ANGLES = np.arange(_RAYS) * 2 * np.pi / _RAYS
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES), np.zeros(_RAYS)])
# Around the skin. Outlines are shrunk by up to 5 mm, and a brain lies 10 mm deep or more.
_BAND_MM = np.arange(-6.0, 16.0, _STEP_MM)
# A face spans a third of the way around, and a breast a fifth.
_LEAST_ARC = 0.3
# Of the body between its ends. A brain fills up to 60%.
_LEAST_FILL = 0.75
# Less is enough if it holds bone as the body does, which no large organ does.
_LEAST_BONY_FILL, _BONE_HU, _LEAST_BONE = 0.45, 250.0, 0.06
_LEAST_WIDTH_MM, _MOST_LEVELS = 60.0, 6


class Skin:
    """Where rays from the middle of each axial level last leave tissue."""

    def __init__(self, ct: Volume) -> None:
        self._ct = ct
        lower, upper = ct.grid.bounds_mm
        count = max(int((upper[2] - lower[2]) / _LEVEL_MM), 1)
        self._heights = lower[2] + (np.arange(count) + 0.5) * (upper[2] - lower[2]) / count
        self._centres = _centres(ct, self._heights)
        radii = np.arange(0, _REACH_MM, _STEP_MM, dtype=np.float32)
        values, within = _along_rays(ct, self._centres, radii)
        tissue = values > _TISSUE_HU
        solid = tissue[..., 1:] & tissue[..., :-1]  # Masks and blankets are thinner.
        last = len(radii) - 1 - solid[..., ::-1].argmax(axis=-1)
        self._radii = np.where(solid.any(axis=-1), radii[last], 0)
        # Where the image ends in tissue, it shows no skin.
        self._is_seen = solid.any(axis=-1) & (within.sum(axis=-1) > last + 1)
        # Some CTs are blanked, apart from the structures in them.
        self._is_seen &= np.median(self._radii, axis=1, keepdims=True) >= _LEAST_WIDTH_MM / 2

    def is_followed_by(self, structure: Structure, *, is_cropped: bool = False) -> bool:
        """Whether it is the body's outline, a part of it, or a shell or ring along it.

        Of a cropped image, the little skin that it shows is enough.
        """
        lower, upper = structure.bounds_mm
        levels = np.flatnonzero((self._heights >= lower[2]) & (self._heights <= upper[2]))
        if not levels.size or (upper - lower)[:2].max() < _LEAST_WIDTH_MM:
            return False
        # The median ignores the rays that end in the couch.
        section_mm2 = np.pi * np.mean(np.median(self._radii[levels], axis=1) ** 2)
        fill = 1000 * structure.volume_cc / max(section_mm2 * (upper - lower)[2], 1)
        could_be_body = fill >= _LEAST_BONY_FILL and self._is_seen[levels].mean() > 0.5
        if could_be_body and (fill >= _LEAST_FILL or self._bone_in(structure) >= _LEAST_BONE):
            return True
        reach = self._radii[levels, :, None, None] + _BAND_MM[:, None]
        points = self._centres[levels, None, None] + reach * _DIRECTIONS[:, None]
        # Its box rules out most structures, without rasterising them.
        in_box = ((points >= lower) & (points <= upper)).all(axis=-1).any(axis=-1)
        possible = np.flatnonzero(self._goes_around(in_box, levels, is_cropped))
        tried = possible[:: len(possible) // _MOST_LEVELS + 1]
        if not tried.size:
            return False
        met = np.array([_meets(structure, points[level]) for level in tried])
        share = self._goes_around(met, levels[tried], is_cropped).mean()
        return bool(share * len(possible) >= min(3, len(levels)))

    def _bone_in(self, structure: Structure) -> float:
        box = tuple(slice(None, None, max(int(4 / step), 1)) for step in self._ct.grid.spacing_mm)
        values = self._ct.array[box][structure.mask(self._ct.grid.crop(box))]
        return float(np.mean(values > _BONE_HU)) if values.size else 0.0

    def _goes_around(self, met: Array, levels: Array, is_cropped: bool) -> Array:
        seen = self._is_seen[levels]
        met = met & seen
        arcs = np.all([np.roll(met, turn, 1) for turn in range(round(_LEAST_ARC * _RAYS))], axis=0)
        all_in_view = met.sum(axis=1) >= np.maximum(0.8 * seen.sum(axis=1), _RAYS / 9)
        return arcs.any(axis=1) | (all_in_view & is_cropped)


def _centres(ct: Volume, heights: Array) -> Array:
    """The centre of the tissue at each height."""
    box = tuple(slice(None, None, max(int(_LEVEL_MM / step), 1)) for step in ct.grid.spacing_mm)
    points = ct.grid.crop(box).to_world(np.argwhere(ct.array[box] > _TISSUE_HU))
    if not len(points):
        return np.column_stack([np.zeros((len(heights), 2)), heights])
    level = np.searchsorted((heights[1:] + heights[:-1]) / 2, points[:, 2])
    counts = np.bincount(level, minlength=len(heights))
    filled = np.flatnonzero(counts)
    means = (np.bincount(level, axis)[filled] / counts[filled] for axis in points.T[:2])
    return np.column_stack([*(np.interp(heights, heights[filled], m) for m in means), heights])


def _along_rays(ct: Volume, centres: Array, radii: Array) -> tuple[Array, Array]:
    """By level, ray and radius: the CT's value, and whether that point lies in the image."""
    starts = ct.grid.to_index(centres).astype(np.float32)
    steps = (_DIRECTIONS @ np.linalg.inv(ct.grid.affine[:3, :3]).T).astype(np.float32)
    indices, within = [], np.ones((len(centres), _RAYS, len(radii)), bool)
    for start, step, size in zip(starts.T, steps.T, ct.grid.shape, strict=True):
        index = np.rint(start[:, None, None] + step[:, None] * radii).astype(np.intp)
        indices.append(index.clip(0, size - 1))
        within &= indices[-1] == index
    return np.where(within, ct.array[tuple(indices)], np.nan), within


def _meets(structure: Structure, points: Array) -> Array:
    """For each ray of one level, whether any of its points lies in the structure."""
    first, last = points.min(axis=(0, 1)), points.max(axis=(0, 1))
    shape = np.rint((last - first) / _STEP_MM).astype(int) + 1
    shares = structure.coverage(Grid.aligned(tuple(shape), _STEP_MM, first))
    i, j, k = np.moveaxis(np.rint((points - first) / _STEP_MM).astype(int), -1, 0)
    return (shares[i, j, k] > 0.25).any(axis=-1)
