"""The way from a result to its report, figures and files, which are imported when asked for."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Reported:
    """A result that has a report."""

    default_figure: ClassVar[str] = "calibration"

    def write_report(self, path: str | PathLike[str]) -> Path:
        """Write one offline HTML file, with each figure as PNG and SVG in a folder beside it."""
        from dosevox.report.models.pages import write_report

        return write_report(self, path)

    def plot(self, figure: str = "", *, ax: "Axes | None" = None) -> "Axes":
        """Draw one figure of the report, such as "roc" or "nomogram", on a matplotlib axis."""
        from dosevox.report.models.pages import plot_figure

        return plot_figure(self, figure or self.default_figure, ax=ax)


class Saved(Reported):
    """A result that fills a folder."""

    def save(self, folder: str | PathLike[str], **options: Any) -> Path:
        """Write what the result's command writes, and return the report's path.

        A survival analysis takes ``horizon``, and an external validation ``site`` and ``min_cell``.
        """
        from dosevox.report.models.folders import save_result

        return save_result(self, Path(folder), **options)
