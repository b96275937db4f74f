"""A study's results in a notebook."""

from functools import partial
from typing import TYPE_CHECKING, Any

from dosevox.core.errors import DosevoxError
from dosevox.io.summary import SOURCES
from dosevox.report.blocks import Chart, Panels, Text, walk
from dosevox.report.figures import plot
from dosevox.report.page import fragment
from dosevox.report.study.document import evidence_sections
from dosevox.report.study.pictures.layers import map_layer
from dosevox.report.study.pictures.slices import Scene, add_colour_bar, draw_outlines, draw_slice
from dosevox.report.study.sections.prediction import model_table
from dosevox.report.study.words.finding import caveat, finding_paragraphs, gate_notice
from dosevox.results.study_result import StudyResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def result_html(result: StudyResult) -> str:
    """The finding and the table of models."""
    summary = result.summary
    paragraphs = [*finding_paragraphs(summary), gate_notice(summary), caveat(summary)]
    return fragment([*map(Text, filter(None, paragraphs)), model_table(summary)])


def plot_result(result: StudyResult, name: str, *, ax: "Axes | None" = None) -> Any:
    """Draw a region or a map in a coronal plane, or a figure of the report.

    Returns the axis or, for a figure of several panels, the figure.
    """
    scene = Scene.of(result)
    if name in result.regions or name in result.maps:
        return plot(Chart(name, "", partial(_draw_map, scene, name), (5.5, 4.2)), ax=ax)
    blocks = walk(evidence_sections(scene))
    figures = {block.name: block for block in blocks if isinstance(block, Chart | Panels)}
    if name not in figures:
        names = dict.fromkeys([*result.regions, *result.maps, *figures])
        raise DosevoxError(
            f"These results have nothing named '{name}' to plot.",
            fix=f"Give one of: {', '.join(names)}.",
        )
    return plot(figures[name], ax=ax)


def _draw_map(scene: Scene, name: str, ax: "Axes") -> None:
    result = scene.result
    if name in result.regions:
        scene = Scene.of(result, name)
        p_map = f"p_{name.removesuffix('_less')}"
        if name.startswith(SOURCES):
            p_map = "source_probability"
        layer = map_layer(result, p_map if p_map in result.maps else "mean_dose")
        draw_outlines(ax, scene, "coronal", [result.regions[name]], "black", 0.9)
    else:
        layer = map_layer(result, name)
    draw_slice(ax, scene, "coronal", layer)
    add_colour_bar(ax, scene, layer)
    ax.set_title(f"{layer.title}\n{scene.plane_title('coronal')}")
