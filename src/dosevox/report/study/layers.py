"""A study's maps with their units and colour scales, alike in figures and in the viewer."""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dosevox.core.arrays import Array
from dosevox.io.summary import Summary
from dosevox.report.study import terms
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
_DOSE_TITLES = {
    "mean_dose": "Mean dose",
    "mean_dose_event": "Mean dose with the event",
    "mean_dose_no_event": "Mean dose without the event",
}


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
        return _significance(result, name.removeprefix("p_"))
    if name in _DOSE_TITLES:
        # One scale for all groups, so that their maps can be compared.
        top = max(
            _reach(result.maps[dose].array, 100) for dose in _DOSE_TITLES if dose in result.maps
        )
        return Layer(_DOSE_TITLES[name], "Gy", values, (0, top), "viridis")
    if name in ("odds_ratio", "hazard_ratio"):
        with np.errstate(divide="ignore"):
            logarithms = np.clip(np.log(values), -20, 20)
        reach = _reach(logarithms, 95)
        title = terms.effect_title(result.summary)
        return Layer(title, "", logarithms, (-reach, reach), "RdBu_r", "ratio")
    if name in ("selection_frequency", "coverage"):
        title = "Selected in resamples" if name == "selection_frequency" else "Patients covered"
        return Layer(title, "%", 100 * values, (0, 100), "viridis", threshold=1)
    if name == "peak_correlation":
        return Layer("Correlation with peak", "", values, (-1, 1), "RdBu_r")
    title, unit = {
        "dose_difference": ("Dose difference", "Gy"),
        "slope": ("Slope of the outcome", "per Gy"),
        "t": ("Test statistic t", ""),
        "tfce": ("TFCE score", ""),
    }.get(name, (name, ""))
    reach = _reach(values, 95 if name == "slope" else 100)
    return Layer(title, unit, values, (-reach, reach), "RdBu_r")


def _significance(result: StudyResult, method: str) -> Layer:
    p, t = result.maps[f"p_{method}"].array, result.maps["t"].array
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
    return float(sizes.max() if percentile == 100 else np.percentile(sizes, percentile)) or 1.0
