"""A study's results in a notebook."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.io.summary import SOURCES
from dosevox.report.blocks import Chart, Panels, walk
from dosevox.report.figures import plot
from dosevox.report.page import fragment
from dosevox.report.study.document import evidence_sections, finding_blocks
from dosevox.report.study.pictures.layers import Layer, plain_layer
from dosevox.report.study.pictures.layout import SliceRows
from dosevox.report.study.pictures.slices import Scene, add_colour_bar, draw_outlines, draw_slice
from dosevox.report.study.sections.prediction import model_table
from dosevox.results.study_result import StudyResult
from dosevox.results.views import PLANES, widest_cuts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GIVEN = "the caller's map"


def result_html(result: StudyResult) -> str:
    """The finding and the table of models."""
    return fragment([*finding_blocks(result.summary), model_table(result.summary)])


def plot_result(
    result: StudyResult,
    what: str | Volume | ArrayLike,
    *,
    ax: "Axes | None",
    plane: str | None,
    at: ArrayLike | None,
    label: str | None,
    limits: tuple[float, float] | None,
) -> Any:
    """The work of `StudyResult.plot`."""
    if isinstance(what, str) and what not in result.regions and what not in result.maps:
        figure = _figure(result, what)
        if any(choice is not None for choice in (plane, at, label, limits)):
            raise DosevoxError(
                f"'{what}' is a figure of the report, which is drawn as it stands.",
                fix="Leave out plane, at, label and limits, or name a map or a region.",
            )
        return plot(figure, ax=ax)
    if isinstance(what, str):
        scene, layer, region = _named(result, what)
    else:
        scene, layer, region = _given(result, _on_the_grid(what, result))
    if label is not None:
        layer = replace(layer, title=label, unit="")
    if limits is not None:
        layer = layer.between(*limits)
    scene = scene if at is None else scene.through(_point(at, scene))
    planes = _planes(plane, scene)

    def draw(axes: list["Axes"]) -> None:
        for each, name in zip(axes, planes, strict=True):
            draw_slice(each, scene, name, layer)
            if region is not None:
                draw_outlines(each, scene, name, [region], "black", 0.9)
            each.set_title(f"{layer.title}\n" * (len(axes) == 1) + scene.plane_title(name))
        add_colour_bar(axes[-1], scene, layer)

    if len(planes) == 1:
        return plot(Chart(layer.title, "", lambda own: draw([own]), (5.5, 4.2)), ax=ax)
    layout = SliceRows(scene.aspects(), bars=1)
    panels = Panels(layer.title, "", lambda figure: draw(layout.axes(figure)), layout.size_in)
    return plot(panels, ax=ax)


def _figure(result: StudyResult, name: str) -> Chart | Panels:
    blocks = walk(evidence_sections(Scene.of(result)))
    figures = {block.name: block for block in blocks if isinstance(block, Chart | Panels)}
    if name not in figures:
        names = dict.fromkeys([*result.regions, *result.maps, *figures])
        raise DosevoxError(
            f"These results have nothing named '{name}' to plot.",
            fix=f"Give one of: {', '.join(names)}.",
        )
    return figures[name]


def _named(result: StudyResult, name: str) -> tuple[Scene, Layer, Volume | None]:
    if name not in result.regions:
        scene = Scene.of(result)
        return scene, scene.layer(name), None
    scene = Scene.of(result, name)
    behind = "source_probability" if name.startswith(SOURCES) else f"p_{name.removesuffix('_less')}"
    layer = scene.layer(behind if behind in result.maps else "mean_dose")
    return scene, layer, scene.result.regions[name]


def _given(result: StudyResult, image: Volume) -> tuple[Scene, Layer, Volume | None]:
    """A mask is cut where it is widest, and a map at its peak."""
    numbers = Volume(image.array.astype(np.float32), image.grid)
    scene = Scene.of(replace(result, maps={**result.maps, _GIVEN: numbers}))
    shown = scene.result.maps[_GIVEN]
    if image.array.dtype == bool:
        inside = shown.array > 0
        scene = replace(scene, focus=widest_cuts([inside])) if inside.any() else scene
        return scene, Layer("", "", shown.array, (0, 1), "viridis", threshold=0.5), None
    if not np.isfinite(shown.array).any():
        raise DosevoxError("This map holds no number.", fix="NaN marks what is not to be drawn.")
    return scene.through_peak(_GIVEN), plain_layer(shown.array), None


def _on_the_grid(image: Volume | ArrayLike, result: StudyResult) -> Volume:
    grid = result.maps["t"].grid
    array = np.asarray(image.array if isinstance(image, Volume) else image)
    fits = np.squeeze(array).shape == tuple(size for size in grid.shape if size > 1)
    if isinstance(image, Volume) and not np.allclose(image.grid.affine, grid.affine, atol=1e-2):
        raise DosevoxError(
            "This map does not lie on the study's grid.",
            fix='Resample it to result.maps["t"].grid first.',
        )
    if not fits or array.dtype.kind not in "biuf":
        raise DosevoxError(
            f"This map has shape {array.shape} and type {array.dtype}, and the study's grid takes "
            f"numbers of shape {grid.shape}.",
            fix="For values of a mask's voxels, fill an array of NaN: full[cohort.mask] = values.",
        )
    return Volume(array.reshape(grid.shape), grid)


def _point(at: ArrayLike, scene: Scene) -> ArrayLike:
    point, (lower, upper) = np.asarray(at), scene.grid.bounds_mm
    is_point = point.shape == (3,) and point.dtype.kind in "iuf"
    if not (is_point and ((lower <= point) & (point <= upper)).all()):
        raise DosevoxError(
            f"at is {point.tolist()!r}, which is no point of the study's grid.",
            fix=f"Give x, y and z in LPS millimetres, from {lower.round().tolist()} to "
            f"{upper.round().tolist()}.",
        )
    return point


def _planes(plane: str | None, scene: Scene) -> list[str]:
    if plane not in (None, "all", *scene.planes):
        choices = (
            "Leave it out for a wall." if scene.is_wall else f"Give {', '.join(PLANES)} or all."
        )
        raise DosevoxError(f"plane is {plane!r}.", fix=choices)
    return scene.planes if plane == "all" else [plane or "coronal"]
