"""The report's parts for a study of an organ's wall: its axes, its mean organ and its methods."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.io.summary import SOURCES, SOURCES_CREDIBLE, Summary
from dosevox.report.blocks import Block, Panels
from dosevox.report.figures import SKY, VERMILION, YELLOW
from dosevox.report.study.words import terms
from dosevox.report.wording import number
from dosevox.results.study_result import StudyResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_UNFOLDED = {
    "centreline": "by cuts across its smoothed centreline, each unrolled from its posterior point",
    "axial": "by axial cuts, each unrolled from its posterior point",
    "sac": "by latitude and longitude, as seen from its centre",
}
_SIDE_WORDS = {"P": "behind", "L": "the left", "A": "the front", "R": "the right"}
# Later ones are painted over earlier ones.
_PAINTS = {terms.MAIN_METHOD: YELLOW, SOURCES_CREDIBLE: SKY, SOURCES: VERMILION}


def sides_around(summary: Summary) -> list[str]:
    """The marks at each quarter of the way around the wall, from the first column on."""
    right, left = terms.side_marks(summary)
    return ["P", left, "A", right]


def surface_methods(summary: Summary) -> Iterator[str]:
    surface = terms.surface(summary)
    assert surface
    yield (
        f"The outer wall of each patient's {surface['organ']} was unfolded "
        f"{_UNFOLDED[surface['method']]}, into {surface['rows']} by {surface['columns']} cells. "
        "No CT was registered."
    )
    anchor, length = surface["anchor"], surface["length_mm"]
    if length:
        place = f"around the level of the centre of {anchor}" if anchor else "from the inferior end"
        yield f"The rows spanned {number(length)} mm {place}."
    elif surface["method"] != "sac":
        halves = f" below and above the centre of {anchor}" if anchor else ""
        yield f"The rows were equal shares of the contoured length{halves}."
    quantity = summary["analysis"]["dose_quantity"]
    smoothing = f", and smoothed by {number(fwhm, 2)} mm" if (fwhm := surface["fwhm_mm"]) else ""
    yield f"{quantity} was interpolated at each cell's middle{smoothing}."
    poles = " and over the poles" if surface["method"] == "sac" else ""
    yield f"Clusters joined across the seam{poles}, and extents counted the cohort's mean area."


def organ_blocks(result: StudyResult) -> list[Block]:
    """``result`` is as `for_display` gives it."""
    if not (surface := terms.surface(result.summary)):
        return []
    caption = (
        f"The cohort's mean {surface['organ']} from four sides. The "
        f"{terms.region_phrase(terms.MAIN_METHOD)} is yellow, the sources' credible set blue, and "
        "their best estimate red."
    )
    return [Panels("mean_organ", caption, partial(_draw_organ, result), (9.6, 3.6))]


def _draw_organ(result: StudyResult, figure: "Figure") -> None:
    from matplotlib.colors import to_rgba

    cells = result.tables["surface"]
    shape = (int(cells["row"].max()) + 1, int(cells["column"].max()) + 1)
    points = cells[["x_mm", "y_mm", "z_mm"]].to_numpy(float).reshape(*shape, 3)
    present = ~np.isnan(points[:, 0, 0])
    colours = np.full((*shape, 4), to_rgba("#c9ced4"))
    for name, colour in _PAINTS.items():
        if name in result.regions:
            colours[result.regions[name].array[:, 0].T > 0] = to_rgba(colour)
    corners = _corners(points[present])
    for quarter, side in enumerate(sides_around(result.summary)):
        ax: Any = figure.add_subplot(1, 4, quarter + 1, projection="3d")
        azimuth = 90 - 90 * quarter
        ax.plot_surface(
            *corners.transpose(2, 0, 1),
            facecolors=_lit(colours[present], corners, azimuth),
            shade=False,
            rstride=1,
            cstride=1,
            linewidth=0,
            antialiased=False,
            rasterized=True,
        )
        ax.view_init(10, azimuth)
        ax.set_box_aspect(np.ptp(corners, axis=(0, 1)), zoom=1.0)
        ax.set_axis_off()
        ax.set_title(f"Seen from {_SIDE_WORDS.get(side, side.lower() + 'lateral')}")


def _lit(colours: Array, corners: Array, azimuth: float) -> Array:
    """Cells darken as they turn away from the viewer, but keep their hue."""
    normals = np.cross(corners[1:, 1:] - corners[:-1, :-1], corners[1:, :-1] - corners[:-1, 1:])
    towards = [np.cos(np.radians(azimuth)), np.sin(np.radians(azimuth)), 0]
    facing = np.abs(normals @ towards) / (np.linalg.norm(normals, axis=-1) + 1e-12)
    return colours[..., :3] * (0.6 + 0.4 * facing[..., None])


def _corners(middles: Array) -> Array:
    """The corners between the cells' middles, with the seam closed."""
    around = np.pad(middles, ((0, 0), (1, 1), (0, 0)), "wrap")
    ends = np.pad(around, ((1, 1), (0, 0), (0, 0)), "reflect", reflect_type="odd")
    return (ends[1:, 1:] + ends[:-1, 1:] + ends[1:, :-1] + ends[:-1, :-1]) / 4
