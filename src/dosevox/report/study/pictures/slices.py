"""Slices through the mean CT in radiological convention, with maps and outlines on top."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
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
from dosevox.report.study.sections.surface import sides_around
from dosevox.report.study.words import terms
from dosevox.report.wording import number
from dosevox.results.study_result import StudyResult
from dosevox.structures.names import is_body, is_organ

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The LPS axes that run across, along and through each plane.
PLANES = {"axial": (0, 1, 2), "coronal": (0, 2, 1), "sagittal": (1, 2, 0)}
CT_WINDOWS_HU = {"Wide": (-1000, 600), "Soft tissue": (-300, 600), "Bone": (-400, 1400)}
OPACITY = 0.85

_PIXELS = 320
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
        return f"{plane.title()}, {'xyz'[through]} = {self.focus_mm[through]:z.0f} mm"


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
    pixels = _composite(scene, plane, layer, ct)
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
    from contourpy import contour_generator
    from matplotlib.collections import LineCollection
    from matplotlib.patheffects import withStroke

    axes, grid = list(PLANES[plane][:2]), scene.grid.crop(scene.box)
    lines: list[Any] = []
    for mask in masks:
        if (inside := np.pad(scene.cut(mask.array, plane), 1)).any():
            lines += contour_generator(z=_soften(inside)).lines(0.5)
    placed = [(line - 1) * grid.spacing_mm[axes] + grid.affine[axes, 3] for line in lines]
    edge = withStroke(linewidth=width + 0.6, foreground="#00000080")
    drawn = LineCollection(placed, colors=colour, linewidths=width, path_effects=[edge])
    ax.add_collection(drawn, autolim=False)


def planes_figure(
    scene: Scene, map_name: str, caption: str, *, name: str = "", region: str = ""
) -> Panels:
    """A map in three planes through the focus, perhaps with a region's outline."""

    layout = SliceRows(scene.aspects(), bars=1)

    def draw(figure: "Figure") -> None:
        layer, axes = map_layer(scene.result, map_name), layout.axes(figure)
        for ax, plane in zip(axes, scene.planes, strict=True):
            draw_slice(ax, scene, plane, layer)
            if region:
                draw_outlines(ax, scene, plane, [scene.result.regions[region]], "black", 0.9)
            ax.set_title(scene.plane_title(plane))
        add_colour_bar(axes[-1], scene, layer)

    return Panels(name or map_name, caption, draw, layout.size_in)


def add_colour_bar(ax: "Axes", scene: Scene, layer: Layer) -> None:
    """A scale beside a slice. That of p-values leaves out the sides that are not in use."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap, Normalize

    colours = palette(layer.colours) / 255
    if layer.kind == "p":
        colours[abs(np.linspace(*layer.limits, len(colours))) < layer.threshold] = 0.85
    scale = ScalarMappable(Normalize(*layer.limits), ListedColormap(colours))
    inch = ax.figure.dpi / ax.bbox.width
    place = ax.inset_axes((1 + 0.07 * inch, 0.02, 0.1 * inch, 0.96))
    bar = ax.figure.colorbar(scale, cax=place)
    bar.outline.set_visible(False)
    bar.set_label(layer.label(scene.result.summary))
    if layer.kind == "ratio":
        ticks = np.linspace(*layer.limits, 5)
        bar.set_ticks(list(ticks), labels=[number(ratio) for ratio in np.exp(ticks)])
    elif layer.kind == "p":
        both = bool((layer.values <= -layer.threshold).any())
        bar.ax.set_ylim(layer.limits[0] if both else layer.threshold, layer.limits[1])
        bar.set_label("−log₁₀ p (blue: less dose)" if both else "−log₁₀ p")
        bar.ax.yaxis.set_major_formatter(lambda value, _: f"{abs(value):g}")


def _soften(mask: Array) -> Array:
    """Round off the voxels' corners, while each voxel's centre stays on its side of one half."""
    neighbours = sum(np.roll(mask, step, axis) for step in (-1, 1) for axis in (0, 1))
    return 0.6 * mask + 0.1 * neighbours


def _composite(scene: Scene, plane: str, layer: Layer | None, ct: str) -> Array:
    """Blend here rather than in matplotlib, which would resample each layer for each format."""
    from PIL import Image

    size_mm = scene.size_mm[list(PLANES[plane][:2])]
    width, height = np.maximum(size_mm * _PIXELS / size_mm.max(), 1).astype(int)

    def enlarge(values: Array) -> Array:
        image = Image.fromarray(values.astype(np.float32))
        return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))

    low, high = CT_WINDOWS_HU[scene.window]
    hounsfield = np.nan_to_num(scene.cut(scene.result.template[ct].array, plane), nan=-1000)
    grey = np.clip((enlarge(hounsfield) - low) * (255 / (high - low)), 0, 255)
    pixels = np.repeat(grey[..., None], 3, axis=-1)
    if layer is not None:
        values = scene.cut(layer.values, plane)
        shown = abs(values) >= layer.threshold - 1e-6
        weight = enlarge(shown)
        inside = weight >= 0.5
        smooth = enlarge(np.where(shown, values, 0))[inside] / weight[inside]
        steps = np.interp(smooth, layer.limits, (0, 255)).round().astype(int)
        pixels[inside] += OPACITY * (palette(layer.colours)[steps] - pixels[inside])
    return pixels.astype(np.uint8)
