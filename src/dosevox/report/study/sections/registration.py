"""How well the patients were brought into one anatomy."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dosevox.io.summary import RegistrationSummary, Summary
from dosevox.report.blocks import Block, Details, Link, Panels, Table, Text
from dosevox.report.figures import BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION, YELLOW
from dosevox.report.models.charts import short
from dosevox.report.study.pictures.layout import SliceRows
from dosevox.report.study.pictures.slices import Scene, draw_outlines, draw_slice
from dosevox.report.study.sections.paging import paging_blocks
from dosevox.report.study.words import terms
from dosevox.report.wording import interval, p_value, percent
from dosevox.results.study_result import StudyResult
from dosevox.results.views import PLANES, VIEWS, widest_cuts
from dosevox.structures.names import is_body

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SCORES = {
    "dice": "Dice",
    "mhd_surface_mm": "MHD, surface (mm)",
    "mhd_mm": "MHD, all voxels (mm)",
    "hd95_mm": "HD95 (mm)",
    "dose_overlap": "Dose-organ overlap",
}
_CHARTED = ("dice", "mhd_surface_mm", "dose_overlap")
_MOST_CHARTED_STRUCTURES = 10
_MOST_PATIENT_ROWS = 3000
_MOST_VECTOR_DOTS = 1000


def registration_blocks(scene: Scene, first_page: str = "") -> list[Block]:
    result = scene.result
    if not (registration := result.summary["registration"]):
        return []
    layout = SliceRows(scene.aspects(), rows=2)
    blocks: list[Block] = [
        Text(_account(registration)),
        *paging_blocks(scene),
        Panels(
            "mean_ct",
            "The mean of the patients' CTs before and after the deformable step. Edges that stay "
            "blurred mark anatomy that does not match between patients. The template's organs are "
            f"outlined in white, and any {terms.region_phrase(terms.MAIN_METHOD)} in orange.",
            partial(_draw_mean_cts, scene, layout),
            layout.size_in,
        ),
    ]
    if first_page and "registration" in result.tables:
        blocks.insert(1, Link("The study's first page has more.", first_page, "Registration"))
    if len(result.tables.get("registration_summary", ())):
        blocks += [_score_figure(result), *_score_tables(result)]
    if len(result.tables.get("worst_outlines", ())):
        blocks.append(_worst_figure(scene))
    if len(result.tables.get("registration", ())):
        blocks.append(_patient_scores(result))
    return blocks


def _account(registration: RegistrationSummary) -> str:
    patient = registration["template"]["patient"]
    folded = registration["folded_share_max"]
    return (
        f"The template is {terms.template(registration)}{f' ({patient})' if patient else ''}. "
        f"Every registration was checked: {registration['retried'] or 'none'} needed "
        f"other starts, and {registration['failed'] or 'none'} failed. "
        + (
            f"At most {percent(folded)} of a patient's voxels folded."
            if folded
            else "No voxel folded."
        )
    )


def _draw_mean_cts(scene: Scene, layout: SliceRows, figure: "Figure") -> None:
    panels = itertools.product({"ct_before": "Before", "ct": "After"}.items(), PLANES)
    result = scene.result
    guides = [name for name in scene.organs() if name in terms.named_structures(result.summary)]
    organs = [result.structures[name].array for name in guides or scene.organs()]
    # The region weighs as much as all organs together, so that no plane misses it.
    region = [result.regions[terms.MAIN_METHOD].array] * (len(organs) + 1)
    middle = replace(scene, focus=widest_cuts([*organs, *region]))
    for ax, ((ct, moment), plane) in zip(layout.axes(figure), panels, strict=True):
        draw_slice(ax, middle, plane, ct=ct)
        draw_outlines(ax, middle, plane, [result.regions[terms.MAIN_METHOD]], VERMILION, 0.9)
        ax.set_title(f"{moment}. {middle.plane_title(plane)}")


def _score_figure(result: StudyResult) -> Panels:
    table = result.tables["registration_summary"]
    order = table.sort_values(["guided", "patients"], ascending=False, kind="stable")
    structures = order.drop_duplicates("structure").head(_MOST_CHARTED_STRUCTURES)

    def draw(figure: "Figure") -> None:
        axes = figure.subplots(1, len(_CHARTED), sharey=True)
        for ax, score in zip(axes, _CHARTED, strict=True):
            _draw_score(ax, result, score, list(structures["structure"]))
        labels = [
            short(terms.structure_title(name, result.summary)) + " (guided)" * bool(guided)
            for name, guided in zip(structures["structure"], structures["guided"], strict=True)
        ]
        axes[0].set_yticks(range(len(labels)), labels)
        axes[0].set_ylim(len(labels) - 0.5, -0.5)
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)

    return Panels(
        "registration_scores",
        "Scores before and after the deformable step, with their medians and ranges. MHD: modified "
        "Hausdorff distance.",
        draw,
        (9.6, 1.0 + 0.45 * len(structures)),
        common=True,
    )


def _draw_score(ax: "Axes", result: StudyResult, score: str, structures: list[str]) -> None:
    table = result.tables["registration_summary"]
    rows = table[table["score"] == score].drop_duplicates("structure").set_index("structure")
    rows = rows.reindex(structures)
    for moment, colour, shift in [("before", GREY, -0.18), ("after", BLUE, 0.18)]:
        places = np.arange(len(structures)) + shift
        if "registration" in result.tables:
            patients = result.tables["registration"]
            registration = result.summary["registration"]
            template = registration and registration["template"]["patient"]
            used = patients["status"].isin(["analysed", "kept"]) & (
                patients["patient_id"] != template
            )
            patients = patients[used & patients["structure"].isin(structures)]
            heights = patients["structure"].map(dict(zip(structures, places, strict=True)))
            heights += np.random.default_rng(0).uniform(-0.1, 0.1, len(heights))
            values = patients[f"{score}_{moment}"]
            [dots] = ax.plot(values, heights, "o", ms=2.2, mew=0, color=colour, alpha=0.45)
            dots.set_rasterized(len(values) > _MOST_VECTOR_DOTS)
        ax.hlines(places, rows[f"{moment}_min"], rows[f"{moment}_max"], color=colour, linewidth=0.7)
        medians = rows[f"{moment}_median"]
        ax.plot(medians, places, "D", ms=5.5, color=colour, mec="w", mew=0.8, label=moment.title())
    ax.set_xlabel(_SCORES[score])
    ax.locator_params(axis="x", nbins=5)
    ax.tick_params(axis="y", length=0)


def _score_tables(result: StudyResult) -> list[Block]:
    table = result.tables["registration_summary"]
    captions = {
        False: "Structures that did not guide the deformable step, and so check it independently.",
        True: "Structures that guided the deformable step. They are no independent check of it.",
    }
    return [
        Table(
            pd.DataFrame([_score_row(row, result.summary) for row in rows.to_dict("records")]),
            f"{caption} Median and range, with Wilcoxon's signed-rank test.",
            {"Wilcoxon p": p_value},
        )
        for guided, caption in reversed(captions.items())
        if len(rows := table[table["guided"] == guided])
    ]


def _score_row(row: Mapping[Any, Any], summary: Summary) -> dict[str, Any]:
    return {
        "Structure": terms.structure_title(row["structure"], summary),
        "Score": _SCORES.get(row["score"], row["score"]),
        "Patients": row["patients"],
        **{
            moment.title(): interval(
                *(row[f"{moment}_{part}"] for part in ("median", "min", "max"))
            )
            for moment in ("before", "after")
        },
        "Wilcoxon p": row["wilcoxon_p"],
    }


def _worst_figure(scene: Scene) -> Panels:
    result = scene.result
    outlines = result.tables["worst_outlines"]
    outlines = outlines[~outlines["structure"].map(is_body)]
    palette = (ORANGE, SKY, GREEN, PURPLE, YELLOW)
    colours = dict(zip(outlines["patient_id"].unique(), palette, strict=False))
    layout = SliceRows(scene.aspects(), legend=True)

    def draw(figure: "Figure") -> None:
        from matplotlib.collections import LineCollection
        from matplotlib.lines import Line2D

        for ax, (plane, axes) in zip(layout.axes(figure), PLANES.items(), strict=True):
            rows = outlines[(outlines["plane"] == plane) & outlines["patient_id"].isin(colours)]
            points = rows[["x_mm", "y_mm", "z_mm"]].to_numpy(float)
            moved = scene.through(points[0]) if len(rows) else scene
            draw_slice(ax, moved, plane)
            ax.set_title(moved.plane_title(plane))
            groups = rows.groupby(["patient_id", "structure", "line"]).indices.items()
            # The table begins with the worst patient, who goes on top.
            lines = dict(sorted(groups, key=lambda group: -group[1][0]))
            drawn = LineCollection(
                [points[line][:, axes[:2]] for line in lines.values()],
                colors=[colours[patient] for patient, _, _ in lines],
                linewidths=0.9,
            )
            ax.add_collection(drawn, autolim=False)
        scores = result.tables["registration"]
        excluded = set(scores["patient_id"][scores["status"] == "failed"])
        figure.legend(
            [Line2D([], [], color=colour) for colour in colours.values()],
            [short(patient) + " (excluded)" * (patient in excluded) for patient in colours],
            loc="lower center",
            borderaxespad=0.2,
            ncols=len(colours),
        )

    caption = (
        "The worst-matched patients' contours after registration, and the template's in white."
    )
    return Panels("worst_registrations", caption, draw, layout.size_in, common=True)


def _patient_scores(result: StudyResult) -> Details:
    columns = {"patient_id": "Patient", "structure": "Structure", "guided": "Guided"}
    columns |= {"status": "Status", "dice_before": "Dice before"}
    columns |= {f"{score}_after": title for score, title in _SCORES.items()}
    columns["log_jacobian_sd"] = "SD of log Jacobian"
    table = result.tables["registration"].sort_values("dice_after", kind="stable")
    # In the order of the pictures, which weigh all scores; whoever has none follows by Dice.
    pictured = [patient["id"] for patient in result.private.get(VIEWS, {}).get("patients", ())]
    worst = pictured or result.tables.get("worst_outlines", {}).get("patient_id", ())
    ranks = {id: rank for rank, id in enumerate(dict.fromkeys([*worst, *table["patient_id"]]))}
    table = table.sort_values("patient_id", key=lambda ids: ids.map(ranks), kind="stable")
    caption = "The worst-matched patient comes first."
    if len(table) > _MOST_PATIENT_ROWS:
        caption += f" These are {_MOST_PATIENT_ROWS:,} rows of tables/registration.csv."
    frame = table.head(_MOST_PATIENT_ROWS).reindex(columns=list(columns)).rename(columns=columns)
    formats = {"Structure": partial(terms.structure_title, summary=result.summary)}
    return Details("Each patient's scores", [Table(frame, caption, formats)])
