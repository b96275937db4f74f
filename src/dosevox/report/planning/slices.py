"""Three planes through one patient's own CT, in radiological convention."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import ndimage

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.report.study.pictures.slices import CT_WINDOWS_HU, PLANES
from dosevox.structures.structure import Structure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PIXELS = 280
_AROUND_MM, _LEAST_SIDE_MM = 30.0, 200.0
_AIR_HU, _LUNG_HU = -1000, -500


class Outline(NamedTuple):
    label: str
    shapes: Sequence[Volume | Structure]  # A volume holds the share of each voxel that is inside.
    colour: str
    width: float = 1.3
    style: str = "solid"


@dataclass(frozen=True, eq=False)
class PatientScene:
    """A cube of the patient, in LPS millimetres, and the point that its planes pass through."""

    ct: Volume | None
    focus_mm: Array
    corner_mm: Array
    side_mm: float
    window_hu: tuple[int, int]

    @classmethod
    def around(
        cls, ct: Volume | None, region: Volume, others: Sequence[Structure]
    ) -> "PatientScene":
        """Cut through the region's largest part, and show the other structures too."""
        parts, _ = ndimage.label(region.array >= region.array.max() / 2)
        largest = np.bincount(parts[parts > 0]).argmax()
        points = region.grid.to_world(np.argwhere(parts == largest))
        focus = points[np.square(points - points.mean(axis=0)).sum(axis=1).argmin()]
        corners = np.vstack([region.grid.bounds_mm, *(other.bounds_mm for other in others)])
        lower, upper = corners.min(axis=0), corners.max(axis=0)
        side = max(float((upper - lower).max()) + 2 * _AROUND_MM, _LEAST_SIDE_MM)
        in_lung = ct is not None and np.mean(_sample(ct, points, 0) < _LUNG_HU) > 0.25
        window = CT_WINDOWS_HU["Wide" if in_lung else "Soft tissue"]
        return cls(ct, focus, (lower + upper - side) / 2, side, window)

    def cut(self, shape: Volume | Structure, plane: str, outside: float = 0) -> Array:
        """Rows run along the plane, and columns across it."""
        through, step = PLANES[plane][2], self.side_mm / _PIXELS
        size, affine = [_PIXELS] * 3, np.diag([step, step, step, 1])
        affine[:3, 3] = self.corner_mm + step / 2
        size[through], affine[through, 3] = 1, self.focus_mm[through]
        grid = Grid((size[0], size[1], size[2]), affine)
        if isinstance(shape, Structure):
            return ndimage.uniform_filter(shape.coverage(grid).squeeze(through).T, 3)
        points = grid.to_world(np.indices(size).reshape(3, -1).T)
        return _sample(shape, points, outside).reshape(_PIXELS, _PIXELS).T

    def title(self, plane: str) -> str:
        through = PLANES[plane][2]
        return f"{plane.title()}, {'xyz'[through]} = {self.focus_mm[through]:z.0f} mm"

    def draw(
        self,
        ax: "Axes",
        plane: str,
        outlines: Sequence[Outline],
        wash: Array | None = None,
    ) -> None:
        """``wash`` holds a colour and an opacity for each pixel of the cut."""
        from contourpy import contour_generator
        from matplotlib.collections import LineCollection

        hounsfield = self.cut(self.ct, plane, _AIR_HU) if self.ct else np.zeros((_PIXELS,) * 2)
        grey = np.interp(np.nan_to_num(hounsfield, nan=_AIR_HU), self.window_hu, (0, 1))
        pixels = np.repeat(grey[..., None], 3, axis=-1)
        if wash is not None:
            pixels += wash[..., 3:] * (wash[..., :3] - pixels)
        origin: Any = "upper" if plane == "axial" else "lower"
        ax.imshow((255 * pixels).astype(np.uint8), origin=origin, interpolation="none")
        for outline in outlines:
            cuts = (self.cut(shape, plane) for shape in outline.shapes)
            lines: Any = [line for cut in cuts for line in contour_generator(z=cut).lines(0.5)]
            ax.add_collection(LineCollection(lines, **_look(outline)), autolim=False)
        ax.set_axis_off()
        backing = {"facecolor": "black", "alpha": 0.6, "linewidth": 0, "pad": 1.5}
        marks = "AP" if plane == "sagittal" else "RL"
        for mark, x, side in zip(marks, (0.02, 0.98), ("left", "right"), strict=True):
            ax.text(x, 0.03, mark, transform=ax.transAxes, ha=side, color="w", bbox=backing)


def add_legend(figure: "Figure", outlines: Sequence[Outline]) -> None:
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], label=one.label, **_look(one)) for one in outlines if one.shapes]
    dark: Mapping[str, Any] = {"frameon": True, "facecolor": "0.2", "labelcolor": "white"}
    figure.legend(handles=handles, loc="lower center", ncols=4, framealpha=1, **dark)


def _look(outline: Outline) -> dict[str, Any]:
    return {"color": outline.colour, "linewidth": outline.width, "linestyle": outline.style}


def _sample(volume: Volume, points_mm: Array, outside: float) -> Array:
    indices = volume.grid.to_index(points_mm).T
    return ndimage.map_coordinates(
        volume.array, indices, np.float32, order=1, mode="grid-constant", cval=outside
    )
