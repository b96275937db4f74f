"""A study's maps with their units and colour scales, alike in figures and in the viewer."""

import functools
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.io.summary import Summary
from dosevox.report.study.words import terms
from dosevox.report.wording import number
from dosevox.results.maps import MAPS, plain_name
from dosevox.results.study_result import StudyResult

# Blue for less dose and orange to yellow for more; both stand out on a grey CT.
_COLD_TO_HOT = [
    "#d8f3ff",
    "#56b4e9",
    "#0b5cad",
    "#2a2a35",
    "#c23b00",
    "#f59a00",
    "#fff35c",
]


@dataclass(frozen=True, eq=False)
class Layer:
    """A map as it is coloured.

    ``values`` are logarithms for a ratio, and for a p-value -log10 p with the sign of t. Values
    nearer to zero than ``threshold`` are not shown.
    """

    title: str
    unit: str
    values: Array
    limits: tuple[float, float]
    colours: str
    kind: Literal["plain", "ratio", "p"] = "plain"
    threshold: float = 0.0

    def label(self, summary: Summary) -> str:
        """Of the colour bar. A figure that leaves the report still names its dose quantity."""
        if self.unit == "Gy":
            return terms.dose_axis(summary)
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def ticks(self) -> list[tuple[float, str]]:
        """Places on the scale with their labels. An end that values pass says so."""
        low, high = self.limits
        inner = [-self.threshold, self.threshold] if self.kind == "p" else [(low + high) / 2]
        slack = 1e-3 * (high - low)
        below, above = (self.values < low - slack).any(), (self.values > high + slack).any()
        return [
            (low, "≤ " * bool(below) + self._worded(low)),
            *((value, self._worded(value)) for value in inner),
            (high, ("≤ " if self.kind == "p" else "≥ ") * bool(above) + self._worded(high)),
        ]

    def _worded(self, value: float) -> str:
        if self.kind == "p":
            return f"{10 ** -abs(value):.2g}"
        if self.kind == "ratio":
            return number(float(np.exp(value)), 3 if self.limits[1] > 0.03 else 4)
        return f"{value:.3g}" if abs(value) < 1000 else number(value)

    def between(self, low: float, high: float) -> "Layer":
        """With other ends of the scale, given in the map's own unit."""
        if self.kind == "p" or not (0 if self.kind == "ratio" else -np.inf) < low < high < np.inf:
            raise DosevoxError(
                f"The limits {low} and {high} do not fit this map.",
                fix="Give a lower and a higher number, above 0 for a ratio. Scales of p are fixed.",
            )
        ends = np.log([low, high]).tolist() if self.kind == "ratio" else (low, high)
        return replace(self, limits=(ends[0], ends[1]))


@functools.cache
def palette(colours: str) -> Array:
    """256 colours, as rows of red, green and blue bytes."""
    import matplotlib
    from matplotlib.colors import LinearSegmentedColormap

    scale = (
        LinearSegmentedColormap.from_list(colours, _COLD_TO_HOT)
        if colours == "significance"
        else matplotlib.colormaps[colours]
    )
    return scale(np.linspace(0, 1, 256), bytes=True)[:, :3]


def map_layer(result: StudyResult, name: str) -> Layer:
    """How to show the map of this name."""
    values = result.maps[name].array
    if name.startswith("p_"):
        return _significance(result, name)
    kind = MAPS[plain_name(name)]
    layer = functools.partial(Layer, kind.title, kind.unit)
    match kind.scale:
        case "dose":  # One scale for all groups, so that their maps can be compared.
            doses = [n for n, other in MAPS.items() if other.scale == "dose" and n in result.maps]
            return layer(
                values, (0, max(_reach(result.maps[n].array, 100) for n in doses)), "viridis"
            )
        case "ratio":
            with np.errstate(divide="ignore"):
                logarithms = np.clip(np.log(values), -20, 20)
            reach = _reach(logarithms, 95)
            return layer(logarithms, (-reach, reach), "RdBu_r", "ratio")
        case "share":
            # A source's faint chances would paint whole innocent organs.
            least = 5 if name == "source_probability" else 1
            return layer(100 * values, (0, 100), "viridis", threshold=least)
        case "correlation":
            return layer(values, (-1, 1), "RdBu_r")
        case "signed" | "effect":
            reach = _reach(values, 95 if kind.scale == "effect" else 100)
            return layer(values, (-reach, reach), "RdBu_r")


def plain_layer(values: Array) -> Layer:
    """For a map of which nothing is known: centred on zero if it has both signs."""
    reach, below, above = _reach(values, 100), (values < 0).any(), (values > 0).any()
    limits = (-reach * below, reach * (above or not below))
    return Layer("", "", values, limits, "RdBu_r" if below and above else "viridis")


def _significance(result: StudyResult, name: str) -> Layer:
    method = plain_name(name).removeprefix("p_")
    p, t = result.maps[name].array, result.maps[name.replace(plain_name(name), "t", 1)].array
    values = -np.log10(np.maximum(p, 1e-30))
    np.negative(values, out=values, where=t < 0)
    threshold = -float(np.log10(terms.alpha(result.summary)))
    permutations = result.summary["analysis"]["permutations"]
    top = max(float(np.log10(permutations + 1)), threshold + 1)
    title = f"{terms.title(method)} p"
    return Layer(title, "", values, (-top, top), "significance", "p", threshold)


def _reach(values: Array, percentile: float) -> float:
    """The end of a colour scale. Effects per Gy soar where dose hardly varies; those saturate."""
    sizes = np.abs(values[np.isfinite(values)])
    if not sizes.size:
        return 1.0
    reach = float(sizes.max() if percentile == 100 else np.percentile(sizes, percentile)) or 1.0
    step = 10 ** (np.floor(np.log10(reach)) - 1)
    return float(np.ceil(reach / step - 1e-6) * step)
