"""Charts of performance. Each takes the JSON values of a summary, for one or several models."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.ntcp.metrics.roc import ROC_GRID, Z95
from dosevox.report.blocks import Chart
from dosevox.report.figures import BLUE, COLOURS, GREY, INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST_LABEL = 36


def numbers(values: Any) -> Array:
    """JSON numbers as an array, with NaN for null."""
    return np.array(values, dtype=float)


def short(label: str) -> str:
    """A label that leaves room for the axes."""
    return label if len(label) <= _LONGEST_LABEL else f"{label[:16]}…{label[-19:]}"


def list_size(rows: int) -> tuple[float, float]:
    return 4.6, max(1.0 + 0.24 * rows, 2.2)


def square_axes(ax: "Axes", x: str, y: str, top: float = 1.0) -> None:
    ax.plot([0, top], [0, top], color=GREY, linewidth=0.8, linestyle=":")
    ax.set(xlabel=x, ylabel=y, xlim=(-0.01 * top, 1.01 * top), ylim=(-0.01 * top, 1.01 * top))


def roc_chart(
    curves: Mapping[str, Sequence[float]], *, name: str = "roc", caption: str = ""
) -> Chart:
    """By label, the sensitivities at ``ROC_GRID``."""

    def draw(ax: "Axes") -> None:
        square_axes(ax, "1 − specificity", "Sensitivity")
        for label, curve in curves.items():
            ax.plot(np.append(0, ROC_GRID), np.append(0, numbers(curve)), label=label)
        ax.legend(loc="lower right")

    return Chart(name, caption or "ROC curves.", draw)


def calibration_chart(
    groups: Mapping[str, Mapping[str, Sequence[float]]],
    *,
    name: str = "calibration",
    caption: str = "",
    limits: bool = True,
) -> Chart:
    """By label, the ``patients``, ``events`` and ``expected`` events of groups of rising risk."""

    def draw(ax: "Axes") -> None:
        top = 0.1
        for place, (label, group) in enumerate(groups.items()):
            size, events, expected = (
                numbers(group[key]) for key in ("patients", "events", "expected")
            )
            colour, risk, share = COLOURS[place % len(COLOURS)], expected / size, events / size
            ax.plot(risk, share, "o-", color=colour, markersize=4, linewidth=1, label=label)
            top = max(top, risk.max(), share.max())
            if limits and place == 0:
                middle = (events + Z95**2 / 2) / (size + Z95**2)
                half = Z95 * np.sqrt(events * (1 - share) + Z95**2 / 4) / (size + Z95**2)
                ax.vlines(
                    risk, middle - half, middle + half, color=colour, linewidth=0.8, alpha=0.5
                )
                top = max(top, (middle + half).max())
        square_axes(ax, "Predicted risk", "Observed share of events", min(1.05 * top, 1))
        ax.legend(loc="best")

    bars = " Bars are Wilson's 95% limits." * limits
    return Chart(name, (caption or "Calibration in groups of rising risk.") + bars, draw)


def decision_chart(
    thresholds: Mapping[str, Mapping[str, Any]], *, name: str = "decision_curve", caption: str = ""
) -> Chart:
    """By label, the ``threshold``, ``net_benefit`` and ``net_benefit_treat_all``."""

    def draw(ax: "Axes") -> None:
        for label, rates in thresholds.items():
            ax.plot(rates["threshold"], numbers(rates["net_benefit"]), label=label)
        decision_references(ax, next(iter(thresholds.values())))

    return Chart(name, caption or "Net benefit of acting on patients above each risk.", draw)


def decision_references(ax: "Axes", rates: Mapping[str, Any]) -> None:
    everyone = numbers(rates["net_benefit_treat_all"])
    top = max(everyone[0], 0) + 0.03
    ax.plot(rates["threshold"], everyone, color=GREY, linewidth=1, label="Treat all")
    ax.axhline(0, color=INK, linewidth=0.8, label="Treat none")
    ax.set(xlabel="Threshold risk", ylabel="Net benefit", xlim=(0, 0.8), ylim=(-0.3 * top, top))
    ax.legend(loc="upper right")


def threshold_chart(rates: Mapping[str, Any], *, name: str = "thresholds", caption: str) -> Chart:
    def draw(ax: "Axes") -> None:
        labels = {
            "sensitivity": "Sensitivity",
            "specificity": "Specificity",
            "ppv": "PPV",
            "npv": "NPV",
        }
        for key, label in labels.items():
            style = "--" if key.endswith("pv") else "-"
            ax.plot(rates["threshold"], numbers(rates[key]), style, label=label)
        ax.set(xlabel="Threshold risk", ylabel="Share", xlim=(0, 0.8), ylim=(0, 1.02))
        ax.legend(
            loc="lower left", bbox_to_anchor=(0, 1), ncols=4, columnspacing=1, borderaxespad=0
        )

    return Chart(name, caption, draw)


def forest_chart(
    rows: Mapping[str, Sequence[float | None]],
    *,
    label: str,
    name: str = "forest",
    caption: str = "",
    reference: float = 1.0,
    log: bool = True,
) -> Chart:
    """By label, an estimate with its lower and upper limit."""

    def draw(ax: "Axes") -> None:
        from matplotlib.ticker import MaxNLocator, NullLocator

        places, (estimate, lower, upper) = np.arange(len(rows)), numbers(list(rows.values())).T
        ax.axvline(reference, color=GREY, linewidth=0.8, linestyle=":")
        ax.hlines(places, lower, upper, color=BLUE)
        ax.plot(estimate, places, "o", color=BLUE, markersize=5)
        ax.set_yticks(places, [short(row) for row in rows])
        ax.set(xlabel=label, xscale="log" if log else "linear", ylim=(len(rows) - 0.5, -0.5))
        left, right = ax.get_xlim()
        if log and right < 6 * left:  # Ticks at 1, 2 and 5 could leave the axis with one label.
            ax.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
            ax.xaxis.set_major_formatter("{x:g}")
            ax.xaxis.set_minor_locator(NullLocator())

    return Chart(name, caption or f"{label}, with 95% limits.", draw, list_size(len(rows)))
