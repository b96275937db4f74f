"""The look of figures, and their way onto an axis or into files."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from dosevox.core.errors import DosevoxError
from dosevox.report.blocks import Chart, Panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, ORANGE = "#0072b2", "#d55e00", "#009e73", "#e69f00"
PURPLE, SKY, YELLOW = "#cc79a7", "#56b4e9", "#f0e442"
INK, GREY = "#1c2530", "#7b8590"
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK)

_PNG_DPI = 200
_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,  # A fixed place spares each draw a search for free room.
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "grid.color": "#e3e7eb",
    "image.composite_image": False,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "svg.fonttype": "none",  # Labels stay editable text.
    "svg.hashsalt": "dosevox",  # The same figure gives the same bytes.
    "text.color": INK,
    "text.hinting": "no_hinting",  # Text takes the same room at any resolution.
    "text.parse_math": False,  # Names from users' files may hold dollar signs.
    "xtick.color": GREY,
    "xtick.labelcolor": INK,
    "xtick.labelsize": 8,
    "ytick.color": GREY,
    "ytick.labelcolor": INK,
    "ytick.labelsize": 8,
}
_STYLE_IN_USE = threading.RLock()


@contextmanager
def _styled() -> Iterator[None]:
    """Apply our style, whatever the caller's is, and put theirs back afterwards."""
    import matplotlib.style

    with _STYLE_IN_USE, matplotlib.style.context(["default", _STYLE]):
        yield


@contextmanager
def _uncollected() -> Iterator[None]:
    """A figure's thousands of objects would set off the garbage collector, with nothing to free."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def plot(picture: Chart | Panels, *, ax: "Axes | None" = None) -> Any:
    """Draw a figure of a report.

    Parameters
    ----------
    picture
        What to draw.
    ax
        Where to draw a chart. Without it, a new figure is made, of which pyplot knows nothing.

    Returns
    -------
    The axis of a chart, or the figure of several panels.
    """
    with _styled():
        if ax is None:
            figure = _new_figure(picture)
            return figure.axes[0] if isinstance(picture, Chart) else figure
        if isinstance(picture, Panels):
            raise DosevoxError(
                f"The figure '{picture.name}' has several panels, and does not fit on one axis.",
                fix="Leave out ax to get a whole figure.",
            )
        _draw_onto(ax, picture)
        return ax


def _draw_onto(ax: "Axes", chart: Chart) -> None:
    from matplotlib.text import Text

    before = {text: text.get_text() for text in ax.findobj(Text)}
    chart.draw(ax)
    _label_logarithms_plainly(ax)
    # The axis's titles and labels were made under the caller's style.
    for text, words in before.items():
        if text.get_text() != words:
            text.set_parse_math(False)


def render(picture: Chart | Panels) -> dict[str, bytes]:
    """The figure's files, by suffix. They hold no date."""
    from dosevox.report.rendering import POINTS_PER_INCH, figure_files

    with _styled(), _uncollected():
        return figure_files(_new_figure(picture, POINTS_PER_INCH), _PNG_DPI)


def _new_figure(picture: Chart | Panels, dpi: int = _PNG_DPI) -> "Figure":
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=picture.size_in, dpi=dpi, layout="constrained")
    FigureCanvasAgg(figure)
    if isinstance(picture, Chart):
        picture.draw(figure.add_subplot())
    else:
        picture.draw(figure)
    for ax in figure.axes:
        _label_logarithms_plainly(ax)
    return figure


def _label_logarithms_plainly(ax: "Axes") -> None:
    """Matplotlib's own labels on a log axis are mathtext, which our style shows verbatim."""
    from matplotlib import ticker

    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(axis.get_major_formatter(), ticker.LogFormatter):
            low, high = sorted(axis.get_view_interval())
            if axis.get_scale() == "log" and high < 300 * low:
                axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        if isinstance(axis.get_minor_formatter(), ticker.LogFormatter):
            axis.set_minor_formatter(ticker.NullFormatter())
