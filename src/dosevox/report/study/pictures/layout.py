"""Rows of slices, placed by arithmetic: a layout engine is slower, and clips their colour bars."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WIDTH_IN, _TALLEST_IN = 9.6, 3.2
_GAP_IN, _TITLE_IN, _BAR_IN, _LEGEND_IN = 0.08, 0.3, 0.88, 0.3


@dataclass(frozen=True)
class SliceRows:
    """Slices of one height and these widths over heights. The last ``bars`` have a colour bar."""

    aspects: Sequence[float]
    rows: int = 1
    bars: int = 0
    legend: bool = False

    @property
    def size_in(self) -> tuple[float, float]:
        rows = self.rows * (self._height_in + _TITLE_IN)
        return _WIDTH_IN, rows + _GAP_IN + self.legend * _LEGEND_IN

    def axes(self, figure: "Figure") -> list["Axes"]:
        """One axis per slice, row by row."""
        from dosevox.report.study.pictures.bare_axes import BareAxes

        figure.set_layout_engine("none")
        (width, height), side = self.size_in, self._height_in
        axes = []
        for row in range(1, self.rows + 1):
            left = _GAP_IN + (width - self._margins_in - side * sum(self.aspects)) / 2
            bottom = 1 - row * (side + _TITLE_IN) / height
            for place, aspect in enumerate(self.aspects):
                box = (left / width, bottom, side * aspect / width, side / height)
                axes.append(figure.add_axes(box, axes_class=BareAxes))
                left += side * aspect + _GAP_IN + _BAR_IN * (place >= len(self.aspects) - self.bars)
        return axes

    @property
    def _margins_in(self) -> float:
        return (len(self.aspects) + 1) * _GAP_IN + self.bars * _BAR_IN

    @property
    def _height_in(self) -> float:
        return min((_WIDTH_IN - self._margins_in) / sum(self.aspects), _TALLEST_IN)
