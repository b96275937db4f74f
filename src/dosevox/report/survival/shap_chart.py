"""The SHAP summary plot."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.report.blocks import Chart
from dosevox.report.figures import BLUE, GREY, VERMILION

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from dosevox.ntcp.comparison.shap import Shap

_MOST_PREDICTORS = 20
_MOST_DOTS = 500
_SWARM_BINS = 60


def shap_chart(shap: "Shap", *, name: str = "") -> Chart:
    """One dot per patient and predictor, coloured by the predictor's own value."""
    importance = shap.importance["mean_absolute"].head(_MOST_PREDICTORS)
    shown = slice(None, None, 1 + len(shap.values) // _MOST_DOTS)

    def draw(ax: "Axes") -> None:
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import LinearSegmentedColormap

        colours = LinearSegmentedColormap.from_list("level", [BLUE, "#c9ced4", VERMILION])
        span = shap.values.max(axis=None) - shap.values.min(axis=None)
        for place, predictor in enumerate(importance.index):
            known = shap.values[predictor].notna()
            values = shap.values[predictor][known].to_numpy()[shown]
            level = shap.levels[predictor][known].rank(method="dense").to_numpy()[shown]
            shade = (level - 1) / max(level.max() - 1, 1)
            ax.scatter(values, place + _swarm(values, span or 1), 9, colours(shade), linewidths=0)
        ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
        ax.set_yticks(range(importance.size), [f"{p}  ({v:.2f})" for p, v in importance.items()])
        ax.set(xlabel="SHAP value", ylim=(max(importance.size, 1) - 0.4, -0.6))
        bar = ax.figure.colorbar(ScalarMappable(cmap=colours), ax=ax, aspect=12, fraction=0.03)
        bar.set_ticks([0, 1], labels=["low", "high"])

    caption = (
        f"{name}: " * bool(name) + "what each predictor adds to each patient's log odds or log "
        "hazard, coloured by its value. In brackets: the mean absolute SHAP value."
    )
    return Chart(f"shap {name}", caption, draw, (9.6, 1.1 + 0.36 * max(importance.size, 1)))


def _swarm(values: Array, span: float) -> Array:
    """Stack the dots of like values alternately above and below their line."""
    bins = pd.Series(np.round(values / span * _SWARM_BINS))
    turn = bins.groupby(bins).cumcount().to_numpy()
    offsets = (turn + 1) // 2 * (-1.0) ** turn
    return offsets * min(0.07, 0.38 / max(offsets.max(), 1))
