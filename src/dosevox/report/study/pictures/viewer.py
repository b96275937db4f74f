"""The content of the three-plane viewer, packed small enough for one file."""

import base64
import itertools
import math
from typing import Any

import numpy as np
from isal import isal_zlib

from dosevox.core.arrays import Array
from dosevox.geometry.grid import bounding_box
from dosevox.geometry.volume import Volume
from dosevox.io.summary import SOURCES
from dosevox.report.blocks import Block, Note, Text, Widget
from dosevox.report.figures import BLUE, GREEN, ORANGE, PURPLE, YELLOW
from dosevox.report.study.pictures.layers import Layer, palette
from dosevox.report.study.pictures.slices import CT_WINDOWS_HU, OPACITY, ORGAN_COLOURS, Scene
from dosevox.report.study.sections.regions import listed_clusters
from dosevox.report.study.sections.sources import OUTLINES
from dosevox.report.study.sections.surface import sides_around
from dosevox.report.study.words import terms
from dosevox.report.study.words.source_words import short_name, sources_of
from dosevox.report.wording import millimetres, number
from dosevox.results.maps import MAPS

BUDGET_BYTES = 9_000_000
_MOST_VOXELS = 16_000_000
_CT_STEP_HU = 8
_KEYS = (
    "Click or drag to move the cross. In a plane that you have clicked, the wheel and the arrow "
    "keys page through the slices. With Shift, the arrow keys move the cross, and Home returns it."
)
_WALL_KEYS = "Click, drag or use the arrow keys to move the cross. Home returns it."
_REGION_COLOURS = (GREEN, YELLOW, PURPLE, BLUE, ORANGE, "#ffffff")


def viewer_blocks(scene: Scene) -> list[Block]:
    """The viewer, on every voxel if the page's budget allows, and else on every few."""
    result = scene.result
    if sources := sources_of(result.summary):
        scene = scene.through(sources[0]["centre_mm"])
    methods = dict.fromkeys([terms.MAIN_METHOD, *result.summary["tests"]])
    names = [f"p_{method}" for method in methods]
    names += [name for name, kind in MAPS.items() if kind.in_viewer]
    layers = {name: scene.layer(name) for name in names if name in result.maps}
    stride = math.ceil((scene.grid.crop(scene.box).size / _MOST_VOXELS) ** (1 / 3))
    while _packed_bytes(content := _content(scene, layers, stride)) > BUDGET_BYTES:
        stride += 1
    blocks: list[Block] = [
        Widget("viewer", content),
        Text(
            f"{_WALL_KEYS if scene.is_wall else _KEYS} {terms.convention(result.summary)} "
            f"{terms.positions(result.summary)} {terms.doses_are(result.summary)}"
        ),
    ]
    if stride > 1:
        blocks.append(
            Note(
                f"To keep this file small, the viewer shows one voxel in {stride} along each axis. "
                "The figures, tables and NIfTI maps use them all."
            )
        )
    return blocks


def _content(scene: Scene, layers: dict[str, Layer], stride: int) -> dict[str, Any]:
    result, summary = scene.result, scene.result.summary
    # The kept voxels include the focus.
    box = tuple(
        slice(part.start + (focus - part.start) % stride, part.stop, stride)
        for part, focus in zip(scene.box, scene.focus, strict=True)
    )
    grid = scene.grid.crop(box)
    main = summary["regions"][terms.MAIN_METHOD]
    found = main["volume_cc"] or main["less_dose_volume_cc"]
    methods = dict.fromkeys([terms.MAIN_METHOD, *summary["tests"]])
    named, sources = terms.named_structures(summary), sources_of(summary)
    first_layer = f"p_{terms.MAIN_METHOD}" if found else summary["analysis"]["effect_map"]

    def outline(title: str, mask: Volume, colour: str, shown: bool) -> dict[str, Any]:
        image = _pack(np.where(mask.array[box] > 0, np.float32(1), np.nan), 1)
        return {"title": title, "colour": colour, "shown": shown, "image": image}

    return {
        "shape": grid.shape,
        "spacing": grid.spacing_mm.tolist(),
        "origin": grid.affine[:3, 3].tolist(),
        "positions": [
            [millimetres(grid.affine[axis, 3] + index * step) for index in range(grid.shape[axis])]
            for axis, step in enumerate(grid.spacing_mm)
        ],
        "title": terms.outcome_title(summary),
        "start": scene.focus_mm.tolist(),
        "sides": terms.side_marks(summary),
        "around": sides_around(summary) if scene.is_wall else None,
        "windows": list(CT_WINDOWS_HU.items()),
        "window": scene.window,
        "opacity": OPACITY,
        "ct": _pack(np.clip(result.template["ct"].array[box], -1000, 1400), _CT_STEP_HU),
        "layer": "source_probability" if sources else first_layer,
        "layers": [
            _layer_content(name, layer, box) | {"label": layer.label(summary)}
            for name, layer in layers.items()
        ],
        "organs": [
            outline(
                terms.structure_title(name, summary), result.structures[name], colour, name in named
            )
            for name, colour in zip(scene.organs(), itertools.cycle(ORGAN_COLOURS))
        ],
        "regions": [
            outline(title, result.regions[name], colour, True)
            for name, (title, colour) in OUTLINES.items()
            if sources
        ]
        + [
            outline(f"{terms.title(method)} region", result.regions[method], colour, False)
            for method, colour in zip(methods, itertools.cycle(_REGION_COLOURS))
            if summary["regions"][method]["volume_cc"]
        ],
        "clusters": [
            {
                "group": terms.title(SOURCES),
                "title": short_name(source, summary),
                "peak": source["centre_mm"],
            }
            for source in sources
        ]
        + _clusters(scene),
    }


def _layer_content(name: str, layer: Layer, box: tuple[slice, ...]) -> dict[str, Any]:
    values = layer.values[box]
    if layer.kind == "p":
        # Rounded towards zero on steps that meet the level, so no voxel changes its side of it.
        step = layer.threshold / max(round(layer.threshold * 500), 1)
        values = np.trunc(values / step * (1 + 1e-6)) * step
    else:
        step = 10 ** math.floor(math.log10(layer.limits[1] / 150))
    return {
        "name": name,
        "title": layer.title,
        "unit": layer.unit,
        "kind": layer.kind,
        "limits": layer.limits,
        "threshold": layer.threshold,
        "ticks": layer.ticks(),
        "palette": base64.b64encode(palette(layer.colours).tobytes()).decode(),
        "image": _pack(values, step),
    }


def _pack(values: Array, step: float) -> dict[str, Any]:
    """The box of known values as 16-bit steps from zero, stored as deflated differences.

    Codes count from -32767, 0 is unknown, and all low bytes come before all high ones.
    """
    known = ~np.isnan(values)
    box = bounding_box(known) or (slice(0, 1),) * 3
    steps = np.clip(np.rint(values[box] / step), -32767, 32767)
    codes = np.where(known[box], steps + 32768, 0).astype("<u2").ravel()
    differences = np.diff(codes, prepend=np.uint16(0)).astype("<u2")
    packed = isal_zlib.compress(differences.view(np.uint8).reshape(-1, 2).T.tobytes(), 2)
    return {
        "corner": [part.start for part in box],
        "shape": steps.shape,
        "step": step,
        "bytes": base64.b64encode(packed).decode(),
    }


def _packed_bytes(content: dict[str, Any]) -> int:
    parts = [*content["layers"], *content["organs"], *content["regions"]]
    return len(content["ct"]["bytes"]) + sum(len(part["image"]["bytes"]) for part in parts)


def _clusters(scene: Scene) -> list[dict[str, Any]]:
    rows: Any = listed_clusters(scene.result).itertuples()
    return [
        {
            "group": terms.title(row.method),
            "title": f"{row.direction} dose {row.cluster}: "
            f"{terms.size(row.volume_cc, scene.result.summary)}, t = {number(row.peak_t)}",
            "peak": [float(row.x_mm), float(row.y_mm), float(row.z_mm)],
        }
        for row in rows
    ]
