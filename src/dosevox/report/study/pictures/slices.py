"""Slices through the mean CT in radiological convention, with maps and outlines on top."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid, bounding_box
from dosevox.geometry.volume import Volume
from dosevox.report.blocks import Panels
from dosevox.report.study.pictures.display import for_display
from dosevox.report.study.pictures.layers import Layer, map_layer, palette
from dosevox.report.study.pictures.layout import SliceRows
from dosevox.report.study.pictures.scales import draw_scale
from dosevox.report.study.sections.surface import sides_around
from dosevox.report.study.words import terms
from dosevox.report.wording import millimetres
from dosevox.results.study_result import StudyResult
from dosevox.results.views import PLANES, contour_lines
from dosevox.structures.names import is_body, is_organ

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CT_WINDOWS_HU = {"Wide": (-1000, 600), "Soft tissue": (-300, 600), "Bone": (-400, 1400)}
OPACITY = 0.85
# Paler than the colours of regions.
ORGAN_COLOURS = (
    "#9ff0d0",
    "#ffb3d9",
    "#fff3a8",
    "#b8c4ff",
    "#ffc999",
    "#a8eeff",
    "#d6f59f",
    "#e3b8ff",
)

_DPI, _MOST_PIXELS = 300, 1000
_CORE_REACH_MM = 40
_MOST_OUTLINES = 12


@dataclass(frozen=True, eq=False)
class Scene:
    """What all slices of a study share: the point they pass through, the box and the window."""

    result: StudyResult
    grid: Grid
    box: tuple[slice, ...]
    focus: tuple[int, ...]
    window: str
    _layers: dict[str, Layer] = field(default_factory=dict)

    @classmethod
    def of(cls, result: StudyResult, region: str = terms.MAIN_METHOD) -> "Scene":
        """The scene through the core of a region or, without one, the strongest voxel."""
        result = for_display(result)
        ct, t = result.template["ct"], result.maps["t"].array
        tested = np.isfinite(t)
        if (inside := tested & (result.regions[region].array > 0)).any():
            # The very peak often lies at a region's edge, where planes would miss most of it.
            voxels, strength = np.argwhere(inside), abs(t[inside])
            offsets_mm = (voxels - voxels[np.argmax(strength)]) * ct.grid.spacing_mm
            near = np.linalg.norm(offsets_mm, axis=1) <= _CORE_REACH_MM
            core = voxels[near & (strength >= np.quantile(strength, 0.75))]
            voxel = core[np.argmin(np.square(core - core.mean(axis=0)).sum(axis=1))]
        else:
            voxel = np.unravel_index(np.argmax(np.where(tested, abs(t), -1)), t.shape)
        focus = tuple(map(int, voxel))
        box = bounding_box((ct.array > -900) | tested) or tuple(slice(0, n) for n in t.shape)
        in_lung = np.count_nonzero(ct.array[tested] < -500) > 0.25 * np.count_nonzero(tested)
        return cls(result, ct.grid, box, focus, "Wide" if in_lung else "Soft tissue")

    def layer(self, name: str) -> Layer:
        """How to show the map of this name, worked out once for all figures."""
        if name not in self._layers:
            self._layers[name] = map_layer(self.result, name)
        return self._layers[name]

    def through(self, point_mm: ArrayLike) -> "Scene":
        """The same scene, cut elsewhere."""
        index = np.clip(np.rint(self.grid.to_index(point_mm)), 0, np.subtract(self.grid.shape, 1))
        return replace(self, focus=tuple(map(int, index)))

    def through_peak(self, map_name: str) -> "Scene":
        sizes = abs(self.result.maps[map_name].array)
        return self.through(self.grid.to_world(np.unravel_index(np.nanargmax(sizes), sizes.shape)))

    @property
    def is_wall(self) -> bool:
        return bool(terms.surface(self.result.summary))

    @property
    def planes(self) -> list[str]:
        """An unfolded wall lies in one plane."""
        return ["coronal"] if self.is_wall else list(PLANES)

    @property
    def size_mm(self) -> Array:
        return np.diff(self.grid.crop(self.box).bounds_mm, axis=0)[0]

    @property
    def focus_mm(self) -> Array:
        return self.grid.to_world(self.focus)

    def organs(self) -> list[str]:
        """The structures to outline. Never the body, whose outline is one patient's face."""
        if self.is_wall:  # Its quarters are marked along the axis.
            return []
        summary = self.result.summary
        named = terms.named_structures(summary)
        names = dict.fromkeys([*named, *filter(is_organ, self.result.structures)])
        return [name for name in names if name in self.result.structures and not is_body(name)]

    def cut(self, array: Array, plane: str) -> Array:
        """The slice through the focus. Rows run along the plane, and columns across it."""
        through = PLANES[plane][2]
        index: list[Any] = list(self.box)
        index[through] = self.focus[through]
        return np.ascontiguousarray(array[tuple(index)].T, np.float32)

    def aspects(self, planes: Iterable[str] = ()) -> list[float]:
        """Each plane's width over its height."""
        return [
            float(np.divide(*self.size_mm[list(PLANES[plane][:2])]))
            for plane in planes or self.planes
        ]

    def plane_title(self, plane: str) -> str:
        if self.is_wall:
            return "The unfolded wall"
        through = PLANES[plane][2]
        return f"{plane.title()}, {'xyz'[through]} = {millimetres(self.focus_mm[through])} mm"


def draw_slice(
    ax: "Axes",
    scene: Scene,
    plane: str,
    layer: Layer | None = None,
    *,
    ct: str = "ct",
    outlines: bool = True,
) -> None:
    """Draw a slice on axes that count LPS millimetres."""
    across, along, _ = PLANES[plane]
    lower, upper = scene.grid.crop(scene.box).bounds_mm
    extent = (lower[across], upper[across], lower[along], upper[along])
    pixels = _composite(scene, plane, layer, ct, np.array(ax.bbox.size) * _DPI / ax.figure.dpi)
    ax.imshow(pixels, extent=extent, origin="lower", interpolation="none")
    if outlines:
        organs = [scene.result.structures[name] for name in scene.organs()[:_MOST_OUTLINES]]
        draw_outlines(ax, scene, plane, organs, "white", 0.7)
    ax.set_xlim(extent[:2])
    ax.set_ylim(extent[:1:-1] if plane == "axial" else extent[2:])
    ax.set_axis_off()
    summary = scene.result.summary
    sides = ("A", "P") if plane == "sagittal" else terms.side_marks(summary)
    marks = list(zip(sides, (0.02, 0.98), ("left", "right"), strict=True))
    if scene.is_wall:
        around = sides_around(summary)
        marks = [
            (mark, max(n / 4, 0.02), "center" if n else "left") for n, mark in enumerate(around)
        ]
        marks.append((around[0], 0.98, "right"))
    backing = {"facecolor": "black", "alpha": 0.6, "linewidth": 0, "pad": 1.5}
    for mark, x, side in marks:
        ax.text(
            x, 0.03, mark, transform=ax.transAxes, ha=side, va="bottom", color="w", bbox=backing
        )


def draw_outlines(
    ax: "Axes", scene: Scene, plane: str, masks: Iterable[Volume], colour: str, width: float
) -> None:
    """Lines with a dark edge, which show on bone, air and any map alike."""
    from matplotlib.collections import LineCollection

    axes, grid = list(PLANES[plane][:2]), scene.grid.crop(scene.box)
    lines = [line for mask in masks for line in contour_lines(scene.cut(mask.array, plane))]
    if not lines:
        return
    # One path with gaps is drawn far sooner than many.
    joined = np.concatenate([part for line in lines for part in (line, [[np.nan, np.nan]])])
    placed = joined * grid.spacing_mm[axes] + grid.affine[axes, 3]
    drawn = LineCollection(
        [placed, placed], colors=["#00000080", colour], linewidths=[width + 0.6, width]
    )
    ax.add_collection(drawn, autolim=False)


def planes_figure(
    scene: Scene, map_name: str, caption: str, *, name: str = "", region: str = ""
) -> Panels:
    """A map in three planes through the focus, perhaps with a region's outline."""

    layout = SliceRows(scene.aspects(), bars=1)

    def draw(figure: "Figure") -> None:
        layer, axes = scene.layer(map_name), layout.axes(figure)
        for ax, plane in zip(axes, scene.planes, strict=True):
            draw_slice(ax, scene, plane, layer)
            if region:
                draw_outlines(ax, scene, plane, [scene.result.regions[region]], "black", 0.9)
            ax.set_title(scene.plane_title(plane))
        add_colour_bar(axes[-1], scene, layer)

    return Panels(name or map_name, caption, draw, layout.size_in)


def add_colour_bar(ax: "Axes", scene: Scene, layer: Layer) -> None:
    draw_scale(ax, layer, layer.label(scene.result.summary))


def _composite(scene: Scene, plane: str, layer: Layer | None, ct: str, room: Array) -> Array:
    """The slice's pixels, to fill ``room``. Blending bytes here is far quicker than matplotlib."""
    from PIL import Image

    size_mm = scene.size_mm[list(PLANES[plane][:2])]
    per_mm = min((room / size_mm).min(), _MOST_PIXELS / size_mm.max())
    width, height = np.maximum(size_mm * per_mm, 1).astype(int)

    def enlarge(levels: Array) -> Image.Image:
        image = Image.fromarray(np.rint(levels).astype(np.uint8))
        return image.resize((width, height), Image.Resampling.BILINEAR)

    hounsfield = np.nan_to_num(scene.cut(scene.result.template[ct].array, plane), nan=-1000)
    picture = enlarge(np.interp(hounsfield, CT_WINDOWS_HU[scene.window], (0, 255))).convert("RGBA")
    if layer is not None:
        values = scene.cut(layer.values, plane)
        shown = abs(values) >= layer.threshold - 1e-6
        coloured = enlarge(_spread(np.interp(values, layer.limits, (0, 255)), shown))
        coloured.putpalette(palette(layer.colours).tobytes())
        opacity = enlarge(255 * shown).point([0] * 128 + [round(255 * OPACITY)] * 128)
        picture.paste(coloured.convert("RGBA"), mask=opacity)
    return np.asarray(picture)


def _spread(values: Array, known: Array) -> Array:
    """With the known values carried one voxel further, so that enlarging keeps their edge true."""
    parts = np.pad([np.where(known, values, 0), known], ((0, 0), (1, 1), (1, 1)))
    rows = parts[:, :-2] + parts[:, 1:-1] + parts[:, 2:]
    sums, counts = rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
    return np.where(known, values, sums / np.maximum(counts, 1))
