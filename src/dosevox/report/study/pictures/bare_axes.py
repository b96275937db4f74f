"""An axis for pictures, without the ticks that take most of the time to make one."""

from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis


class _BareX(XAxis):
    majorTicks = minorTicks = []  # noqa: RUF012


class _BareY(YAxis):
    majorTicks = minorTicks = []  # noqa: RUF012


class BareAxes(Axes):
    """It maps millimetres to the page, and can show no scale."""

    def _init_axis(self) -> None:  # The hook that matplotlib's guide gives to projections.
        self.xaxis, self.yaxis = _BareX(self, clear=False), _BareY(self, clear=False)
