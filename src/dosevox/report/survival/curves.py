"""Kaplan-Meier and cumulative incidence figures, with the numbers at risk."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dosevox.report.blocks import Chart, Table
from dosevox.report.figures import COLOURS
from dosevox.report.wording import MISSING, count, number, p_equals

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINE_PT = 11
_FIRST_LINE_PT = 38


def curves_chart(groups: Mapping[str, Any], *, name: str, caption: str, time_label: str) -> Chart:
    """Draw what ``curves_by_group`` gives."""
    survival, curves = groups["kind"] == "survival", groups["curves"]

    def draw(ax: "Axes") -> None:
        _below(ax, "At risk", x=None, line=0, weight="bold")
        for line, curve in enumerate(curves, start=1):
            colour = COLOURS[(line - 1) % len(COLOURS)]
            time, estimate, lower, upper = (
                np.array(curve[part], float) for part in ("time", "estimate", "lower", "upper")
            )
            ax.step(time, estimate, where="post", color=colour, label=curve["label"])
            ax.fill_between(time, lower, upper, step="post", color=colour, alpha=0.13, linewidth=0)
            ax.plot(time[curve["censored"]], estimate[curve["censored"]], "|", color=colour, ms=5)
            _below(ax, curve["label"][:18], x=None, line=line, color=colour)
            for tick, patients in zip(groups["ticks"], curve["at_risk"], strict=True):
                _below(ax, str(patients), x=tick, line=line, color=colour)
        ax.set(xticks=groups["ticks"], xlabel=time_label, ylim=(0, 1.02))
        ax.set_xlim(left=0)
        ax.set_ylabel("Free of the event" if survival else "Cumulative incidence")
        if len(curves) > 1:
            ax.legend(loc="upper right" if survival else "upper left")

    method = "Kaplan-Meier" if survival else "Aalen-Johansen"
    text = f"{caption} {method} estimates with 95% limits."
    text += (
        " Ticks mark censored patients."
        if groups.get("exact")
        else " The curves are coarsened to even times, so that they show no patient's own."
    )
    if test := groups["log_rank"]:
        hazards = "" if survival else " of the cause-specific hazards"
        text += f" Log-rank test{hazards}: {p_equals(test['p'])}."
    if groups["ungrouped"]:
        text += f" Not in any group: {count(groups['ungrouped'], 'patient')}."
    return Chart(name, text, draw, size_in=(4.6, 3.6 + 0.16 * len(curves)))


def _below(ax: "Axes", text: str, *, x: float | None, line: int, **style: Any) -> None:
    """Write under the time axis: at a time, or to the left of the axis."""
    ax.annotate(
        text,
        (x or 0, 0),
        (-16 if x is None else 0, -_FIRST_LINE_PT - _LINE_PT * line),
        xycoords=("data", "axes fraction"),
        textcoords="offset points",
        ha="right" if x is None else "center",
        fontsize=8,
        annotation_clip=False,
        **style,
    )


def medians_table(groups: Mapping[str, Any], *, caption: str, time_label: str) -> Table:
    """Each group's size, events and median time."""

    def worded(median: float | None, lower: float | None, upper: float | None) -> str:
        limits = ["not reached" if limit is None else number(limit) for limit in (lower, upper)]
        middle = number(median).replace(MISSING, "not reached")
        return middle if lower is None else f"{middle} ({' to '.join(limits)})"

    rows = [
        (c["label"], c["patients"], c["events"], worded(*c["median"])) for c in groups["curves"]
    ]
    columns = ["Group", "Patients", "Events", f"Median of {time_label} (95% CI)"]
    return Table(pd.DataFrame(rows, columns=columns), caption)
