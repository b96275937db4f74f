"""Three slices of each registered patient, small enough to keep for thousands.

They show single patients, so results hold them under ``private``, which is never shared.
"""

import base64
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid

VIEWS = "registrations"
# The LPS axes that run across, along and through each plane.
PLANES = {"axial": (0, 1, 2), "coronal": (0, 2, 1), "sagittal": (1, 2, 0)}
UNKNOWN_DOSE = 255
OUTLINE_STEP_MM = 0.1
_DOSE_LEVELS = 100
# One scale of greys for lung, soft tissue and bone.
_HU, _GREYS = (-1000, -200, 250, 1200), (0, 60, 200, 255)


class Outline(TypedDict):
    structure: str
    plane: str
    points: str  # Pairs of 16-bit steps across and along the plane, from the slices' crossing.


class View(TypedDict):
    """Images are data URLs, in the order of ``PLANES``. Their rows follow the grid's axis."""

    ct: list[str]
    dose: list[str]
    dose_step_gy: float
    outlines: list[Outline]


def widest_cuts(masks: Sequence[Array]) -> tuple[int, ...]:
    """The voxel whose three planes cut most widely through all these masks."""
    index = []
    for axis in range(3):
        areas = [np.count_nonzero(mask, axis=tuple({0, 1, 2} - {axis})) for mask in masks]
        index.append(int(np.argmax(sum(np.sqrt(area / max(area.max(), 1)) for area in areas))))
    return tuple(index)


def cuts(array: Array, voxel: Sequence[int]) -> list[Array]:
    return [array.take(voxel[through], through) for *_, through in PLANES.values()]


def ct_images(planes: Iterable[Array]) -> list[str]:
    return [_url(np.interp(np.nan_to_num(hu, nan=_HU[0]), _HU, _GREYS), "jpeg") for hu in planes]


def make_view(ct: Iterable[Array], dose: Sequence[Array], outlines: Iterable[Outline]) -> View:
    step = max(float(np.fmax.reduce(gy, axis=None, initial=1.0)) for gy in dose) / _DOSE_LEVELS
    levels = (np.nan_to_num(np.maximum(gy / step, 0), nan=UNKNOWN_DOSE) for gy in dose)
    return View(
        ct=ct_images(ct),
        dose=[_url(each, "png") for each in levels],
        dose_step_gy=step,
        outlines=list(outlines),
    )


def contour_lines(inside: Array) -> list[Array]:
    """Around a flat mask, as (column, row) in voxels, with the voxels' corners rounded off."""
    from contourpy import contour_generator

    if not inside.any():
        return []
    mask = np.pad(inside.astype(np.float32), 1)
    # Each voxel's centre stays on its side of one half.
    neighbours = sum(np.roll(mask, step, axis) for step in (-1, 1) for axis in (0, 1))
    lines = contour_generator(z=0.6 * mask + 0.1 * neighbours).lines(0.5)
    return [np.asarray(line) - 1 for line in lines]


def outlines_of(name: str, mask: Array, grid: Grid, centre_mm: Array) -> Iterator[Outline]:
    """A structure's outlines in the three planes through a point."""
    voxel, corner_mm = np.rint(grid.to_index(centre_mm)).astype(int), grid.affine[:3, 3] - centre_mm
    for plane, (*axes, through) in PLANES.items():
        if 0 <= voxel[through] < grid.shape[through]:
            for line in contour_lines(mask.take(voxel[through], through).T):
                steps = np.rint((line * grid.spacing_mm[axes] + corner_mm[axes]) / OUTLINE_STEP_MM)
                points = base64.b64encode(steps.astype("<i2").tobytes()).decode()
                yield Outline(structure=name, plane=plane, points=points)


def outline_rows(view: Mapping[str, Any], centre_mm: Array) -> Iterator[dict[str, Any]]:
    """A view's outlines as points in LPS millimetres."""
    for line, outline in enumerate(view["outlines"]):
        steps = np.frombuffer(base64.b64decode(outline["points"]), "<i2").reshape(-1, 2)
        through = PLANES[outline["plane"]][2]
        points = np.insert(steps * OUTLINE_STEP_MM, through, 0, axis=1) + centre_mm
        own = {"structure": outline["structure"], "plane": outline["plane"], "line": line}
        yield from (own | {"x_mm": x, "y_mm": y, "z_mm": z} for x, y, z in points.round(2).tolist())


def _url(levels: Array, kind: str) -> str:
    from PIL import Image

    image = Image.fromarray(np.rint(levels.T).astype(np.uint8))
    image.save(file := io.BytesIO(), kind, **({"quality": 85} if kind == "jpeg" else {}))
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
