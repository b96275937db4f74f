"""Where the patient's midline runs, and on which side of it a structure lies."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dosevox.geometry.volume import Volume
from dosevox.structures.names import find_twin, is_organ, side_of
from dosevox.structures.structure import Structure

_TISSUE_HU = -300
_LEVELS_MM = 15.0


class Offset(NamedTuple):
    """Of a structure from the midline: its centre's, and the share of it on the other side."""

    leftwards_mm: float
    share_across: float


def midline_mm(ct: Volume | None, structures: Mapping[str, Structure], z_mm: float) -> float | None:
    """The x of the body's middle at this height or, without a CT there, that of paired organs."""
    if ct is not None:
        bounds = ct.grid.bounds_mm
        bounds[:, 2] = z_mm - _LEVELS_MM, z_mm + _LEVELS_MM
        if (box := ct.grid.box_around(bounds)) and (middle := _body_middle(ct, box)) is not None:
            return middle
    organs = list(filter(is_organ, structures))
    pairs = [(name, find_twin(name, organs)) for name in organs if side_of(name) == "left"]
    middles = [
        (structures[left].centroid_mm[0] + structures[right].centroid_mm[0]) / 2
        for left, right in pairs
        if right and structures[left].volume_cc and structures[right].volume_cc
    ]
    return float(np.median(middles)) if middles else None


def _body_middle(ct: Volume, box: tuple[slice, ...]) -> float | None:
    """Halfway between the flanks of the largest piece, which leaves out arms and couch."""
    from scipy import ndimage

    labels, count = ndimage.label(ct.array[box] > _TISSUE_HU)
    if not count:
        return None
    body, grid = labels == np.bincount(labels.ravel())[1:].argmax() + 1, ct.grid.crop(box)
    across = int(np.abs(grid.affine[0, :3] / grid.spacing_mm).argmax())
    lines = np.moveaxis(body, across, -1)
    first, last = lines.argmax(axis=-1), lines.shape[-1] - 1 - lines[..., ::-1].argmax(axis=-1)
    crossing = lines.any(axis=-1)
    middles = np.insert(np.argwhere(crossing) * 1.0, across, (first + last)[crossing] / 2, axis=1)
    return float(np.median(grid.to_world(middles)[:, 0]))


def offset_from(midline: float, structure: Structure) -> Offset:
    blocks = structure.blocks(1.0)
    row = blocks.frame[0]
    centres = (blocks.lower + blocks.upper) / 2 @ row[:3] + row[3] - midline
    widths = (blocks.upper - blocks.lower) @ np.abs(row[:3])
    left = np.average(np.clip(0.5 + centres / (widths + 1e-9), 0, 1), weights=blocks.volumes_cc)
    return Offset(float(blocks.centroid_mm[0] - midline), float(min(left, 1 - left)))
