"""A slice's colour bar. It is drawn on the slice's own axis, since another takes long to make."""

from typing import TYPE_CHECKING

import numpy as np

from dosevox.report.study.pictures.layers import Layer, palette

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Inches from the slice's right edge.
_BAR_IN, _TICKS_IN, _LABEL_IN = (0.06, 0.16), 0.19, 0.6
_HEIGHTS = (0.04, 0.96)


def draw_scale(ax: "Axes", layer: Layer, label: str) -> None:
    """That of p-values leaves out the side that is not in use."""
    from matplotlib.image import BboxImage
    from matplotlib.transforms import (
        Bbox,
        ScaledTranslation,
        TransformedBbox,
        blended_transform_factory,
    )

    low, high = layer.limits
    if layer.kind == "p":
        both = bool((layer.values <= -layer.threshold).any())
        low, label = (low, "p (blue: less dose)") if both else (layer.threshold, "p")
    values = np.linspace(low, high, 256)
    colours = palette(layer.colours)[np.interp(values, layer.limits, (0, 255)).round().astype(int)]
    if layer.kind == "p":
        colours[abs(values) < layer.threshold] = 217
    inches = ax.figure.dpi_scale_trans + ScaledTranslation(1, 0, ax.transAxes)  # type: ignore[arg-type]
    beside = blended_transform_factory(inches, ax.transAxes)
    box = TransformedBbox(Bbox(np.transpose([_BAR_IN, _HEIGHTS])), beside)
    ax.add_artist(
        BboxImage(box, data=colours[:, None], origin="lower", interpolation="nearest")
    ).set_clip_on(False)
    for value, text in layer.ticks():
        if value >= low:
            height = float(np.interp(value, (low, high), _HEIGHTS))
            ax.text(_TICKS_IN, height, text, transform=beside, va="center", size=7.5)
    middle = {"ha": "center", "va": "center", "rotation": 90, "rotation_mode": "anchor"}
    ax.text(_LABEL_IN, 0.5, label, middle, transform=beside, size=8)
