"""The report's section on the sources: a figure of each, and their tables."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dosevox.io.summary import CREDIBLE_LEVEL, SOURCES, SOURCES_CREDIBLE, Summary
from dosevox.report.blocks import Block, Panels, Table, Text
from dosevox.report.figures import GREEN, SKY, VERMILION
from dosevox.report.study.pictures.layout import SliceRows
from dosevox.report.study.pictures.slices import Scene, add_colour_bar, draw_outlines, draw_slice
from dosevox.report.study.words import terms
from dosevox.report.study.words.source_words import candidate_title, short_name, sources_of
from dosevox.report.wording import fixed, millimetres, p_value, percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CREDIBLE_TITLE = f"{100 * CREDIBLE_LEVEL:g}% credible set"
# By region: its title, and the colour of its outline.
OUTLINES = {SOURCES: ("Sources", VERMILION), SOURCES_CREDIBLE: (CREDIBLE_TITLE, SKY)}


def source_blocks(scene: Scene) -> list[Block]:
    summary, blocks = scene.result.summary, list[Block]()
    if sources := sources_of(summary):
        blocks.append(
            Text(
                "A significance map marks all tissue whose dose moves with the cause. A source is "
                "the one place that best explains the outcome, given any others. Its region is the "
                "best estimate of its tissue, and its credible set shows where its centre may lie."
            )
        )
        blocks += [_figure(scene, index) for index in range(len(sources))]
        blocks.append(_source_table(summary))
    if "structures" in scene.result.tables:
        blocks.append(_structure_table(scene.result.tables["structures"], summary))
    return blocks


def _figure(scene: Scene, index: int) -> Panels:
    result, source = scene.result, sources_of(scene.result.summary)[index]
    scene, layout = scene.through(source["centre_mm"]), SliceRows(scene.aspects(), bars=1)

    def draw(figure: "Figure") -> None:
        layer, axes = scene.layer("source_probability"), layout.axes(figure)
        for ax, plane in zip(axes, scene.planes, strict=True):
            draw_slice(ax, scene, plane, layer)
            draw_outlines(ax, scene, plane, [result.regions[terms.MAIN_METHOD]], GREEN, 0.8)
            for name, (_, colour) in reversed(OUTLINES.items()):
                draw_outlines(ax, scene, plane, [result.regions[name]], colour, 1.1)
            ax.set_title(scene.plane_title(plane))
        add_colour_bar(axes[-1], scene, layer)

    return Panels(
        "sources" if index == 0 else f"sources_{index + 1}",
        f"Source {index + 1}: {short_name(source, result.summary)}. Colours give the probability "
        f"that a {terms.cell(result.summary)} lies in a source. The best estimate is outlined "
        f"in orange, the {CREDIBLE_TITLE} in blue, and the "
        f"{terms.region_phrase(terms.MAIN_METHOD)} in green."
        + " Organs are white."
        * bool(scene.organs()),
        draw,
        layout.size_in,
    )


def _source_table(summary: Summary) -> Table:
    rows = [
        {
            "Source": f"{index}: {short_name(source, summary)}",
            "Dose": source["direction"],
            "p": source["p"],
            f"Region ({terms.size_unit(summary)})": source["volume_cc"],
            f"Credible set ({terms.size_unit(summary)})": source["credible_cc"],
            "Centre (mm)": ", ".join(millimetres(mm) for mm in source["centre_mm"]),
        }
        for index, source in enumerate(sources_of(summary), start=1)
    ]
    caption = "Each p is corrected for the search, and given the other sources. " + terms.positions(
        summary
    )
    return Table(pd.DataFrame(rows), caption, {"p": p_value})


def _structure_table(table: pd.DataFrame, summary: Summary) -> Table:
    key, score = terms.kind(summary).score, terms.score_title(summary)
    is_own = table["same_as"].isna() | table["same_as"].eq("")
    table = table[is_own & np.isfinite(table["probability"])]
    others = int((is_minor := table["anything_remains"].isna()).sum())
    table = table[~is_minor]
    columns: dict[str, tuple[str, Any]] = {
        "structure": ("Structure", partial(candidate_title, summary=summary)),
        "probability": ("Is a source", percent),
        f"{key}_validated": (f"Validated {score}", fixed),
        "remaining_p": ("p of what remains", p_value),
        "tested_share": ("Share tested", percent),
    }
    if not sources_of(summary):
        del columns["probability"]
    return Table(
        pd.DataFrame({title: table[column] for column, (title, _) in columns.items()}),
        "Each structure as a whole, by its mean dose. A small p of what remains means that dose "
        "elsewhere, or in a part of the structure, explains more than its mean dose does."
        + f" The {others} less likely ones are in tables/structures.csv."
        * bool(others),
        dict(columns.values()),
    )
