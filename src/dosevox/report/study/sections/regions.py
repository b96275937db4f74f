"""The regions: their size and place, and the doses that they received."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dosevox.io.summary import WHOLE_REGION, Summary
from dosevox.report.blocks import Block, Chart, Details, Note, Table
from dosevox.report.figures import BLUE, INK, VERMILION
from dosevox.report.study.pictures.slices import Scene
from dosevox.report.study.words import terms
from dosevox.report.study.words.source_words import sources_of
from dosevox.report.study.words.terms import MAIN_METHOD
from dosevox.report.wording import count, fixed, interval, millimetres, p_value, percent
from dosevox.results.study_result import StudyResult
from dosevox.structures.names import is_body

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GROUP_COLOURS = {"event": VERMILION, "no_event": BLUE, "all": BLUE}
_SKIN_HU = -300
_MOST_CLUSTERS = 500
_CLUSTER_COLUMNS = {
    "method": "Test",
    "direction": "Dose",
    "cluster": "Cluster",
    "volume_cc": "Size",
    "peak_t": "Peak t",
    "peak_p": "Peak p",
    "x_mm": "x (mm)",
    "y_mm": "y (mm)",
    "z_mm": "z (mm)",
    "structures": "Structures",
}
_ALL = {"all": "All patients"}  # Where a shareable copy withholds the groups.


def region_blocks(result: StudyResult) -> list[Block]:
    summary = result.summary
    found = [name for name, region in summary["regions"].items() if region["volume_cc"]]
    shown = MAIN_METHOD if MAIN_METHOD in found else WHOLE_REGION
    blocks: list[Block] = [] if found == [WHOLE_REGION] else [Note(terms.SELECTION_BIAS)]
    blocks.append(_dose_table(summary))
    if "group_dvhs" in result.tables:
        blocks.append(_dvh_chart(result, shown))
    if "region_doses" in result.tables:
        blocks.append(_dose_chart(result, shown))
    return blocks + _overlap_blocks(summary) + _cluster_blocks(result)


def skin_remarks(scene: Scene) -> list[str]:
    """A remark if the strongest voxel of the main region, or a source's centre, is outside."""
    clusters = scene.result.tables["clusters"]
    main = clusters[clusters["method"] == MAIN_METHOD]
    peaks = main.iloc[np.argsort(-abs(main["peak_t"].to_numpy(float)))[:1]]
    points = {"The peak": peaks[["x_mm", "y_mm", "z_mm"]].to_numpy(float)[0]} if len(peaks) else {}
    for index, source in enumerate(sources_of(scene.result.summary), start=1):
        points[f"The centre of source {index}"] = np.array(source["centre_mm"])
    return [
        f"{subject} lies in the air at the skin. Dose is least certain there, and follows the "
        "patients' size and build, so it may be an artefact."
        for subject, point in points.items()
        if _is_outside(scene.through(point))
    ]


def _is_outside(scene: Scene) -> bool:
    """In no organ, and with nothing but air between it and some side of its slice."""
    result, (x, y, z) = scene.result, scene.focus
    air = result.template["ct"].array[:, :, z] < _SKIN_HU
    in_organ = any(result.structures[name].array[x, y, z] for name in scene.organs())
    ways = (air[: x + 1, y], air[x:, y], air[x, : y + 1], air[x, y:])
    return not in_organ and any(way.all() for way in ways)


def listed_clusters(result: StudyResult) -> pd.DataFrame:
    """The clusters, main test first. Of each test's, only as many as a reader can use."""
    clusters = result.tables["clusters"].groupby(["method", "direction"]).head(_MOST_CLUSTERS)
    return clusters.sort_values("method", key=lambda method: method != MAIN_METHOD, kind="stable")


def _dose_table(summary: Summary) -> Table:
    rows = []
    for name, region in summary["regions"].items():
        row: dict[str, Any] = {
            "Region": terms.title(name),
            f"Size ({terms.size_unit(summary)})": region["volume_cc"],
        }
        row["Clusters"] = None if name == WHOLE_REGION else region["clusters"]
        for group, heading in terms.groups(summary).items():
            doses = region["mean_dose_gy"].get(group)
            row[f"{heading} (Gy)"] = doses and interval(doses["median"], doses["min"], doses["max"])
        if terms.kind(summary).two_groups:
            row["Mann-Whitney p"] = region["mann_whitney_p"]
        rows.append(row)
    return Table(
        pd.DataFrame(rows),
        "Each region's size, and the median and range of patients' mean doses in it. "
        + terms.doses_are(summary),
        {"Mann-Whitney p": p_value, "Clusters": partial(fixed, decimals=0)},
    )


def _dvh_chart(result: StudyResult, region: str) -> Chart:
    extent = "Area" if terms.surface(result.summary) else "Volume"

    def draw(ax: "Axes") -> None:
        curves = result.tables["group_dvhs"]
        groups = terms.groups(result.summary)
        for group, label in (groups if set(groups) <= set(curves["group"]) else _ALL).items():
            curve = curves[(curves["region"] == region) & (curves["group"] == group)]
            colour = _GROUP_COLOURS[group]
            ax.fill_between(
                curve["dose_gy"], curve["lower"], curve["upper"], color=colour, alpha=0.18, lw=0
            )
            ax.plot(curve["dose_gy"], curve["mean"], color=colour, label=label)
        ax.set(xlabel=terms.dose_axis(result.summary), ylabel=f"{extent} (%)", ylim=(0, 101))
        ax.set_xlim(left=0)
        ax.legend(loc="upper right")

    return Chart(
        "dvh",
        f"Dose-{extent.lower()} histograms of the {terms.region_phrase(region)}: "
        "mean and quartiles.",
        draw,
        (4.6, 3.2),
    )


def _dose_chart(result: StudyResult, region: str) -> Chart:
    summary = result.summary
    axis = terms.dose_axis(summary)

    def draw(ax: "Axes") -> None:
        table = result.tables["region_doses"]
        dots: dict[str, Any] = {"linestyle": "", "marker": "o", "ms": 4, "mew": 0, "alpha": 0.6}
        if not terms.kind(summary).has_events:
            ax.plot(table[region], table["outcome"], **dots)
            ax.set(xlabel=axis, ylabel=terms.outcome_title(summary))
            return
        for place, group in enumerate(terms.groups(summary)):
            doses = table[region][table["outcome"] == (group == "event")]
            jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(doses))
            ax.plot(place + jitter, doses, color=_GROUP_COLOURS[group], **dots)
            ax.plot([place - 0.3, place + 0.3], [doses.median()] * 2, color=INK)
        ax.set_xticks([0, 1], list(terms.groups(summary).values()))
        ax.set(ylabel=axis, xlim=(-0.6, 1.6))

    medians = ", with the groups' medians" * terms.kind(summary).has_events
    caption = f"Each patient's mean dose in the {terms.region_phrase(region)}{medians}."
    return Chart("region_doses", caption, draw, (4.6, 3.2))


def _overlap_blocks(summary: Summary) -> list[Block]:
    rows = [
        {
            "Region": terms.title(method),
            "Structure": terms.structure_title(name, summary),
            "Share of the region": overlap["share_of_region"],
            "Share of the structure": overlap["share_of_structure"],
        }
        for method in dict.fromkeys([MAIN_METHOD, *summary["tests"]])
        for name, overlap in summary["regions"][method]["structures"].items()
        if not is_body(name)
    ]
    if not rows:
        return []
    formats = dict.fromkeys(["Share of the region", "Share of the structure"], percent)
    return [
        Table(pd.DataFrame(rows), "Where the regions lie, by the template's structures.", formats)
    ]


def _cluster_blocks(result: StudyResult) -> list[Block]:
    clusters, total = listed_clusters(result), len(result.tables["clusters"])
    if not total:
        return []
    caption = f"Connected parts of each region, with their peaks. {terms.positions(result.summary)}"
    if len(clusters) < total:
        caption += " tables/clusters.csv also has the smallest."
    formats: dict[str, Any] = {"Test": terms.title, "Peak p": p_value}
    formats |= dict.fromkeys(["x (mm)", "y (mm)", "z (mm)"], millimetres)
    columns = _CLUSTER_COLUMNS | {"volume_cc": f"Size ({terms.size_unit(result.summary)})"}
    frame = clusters.reindex(columns=list(columns)).rename(columns=columns)
    return [Details(count(total, "cluster"), [Table(frame, caption, formats)])]
