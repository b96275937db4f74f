"""Whether this cohort bears out an earlier study, and both studies' maps side by side."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dosevox.io.summary import SOURCES, ReplicationSummary, Summary
from dosevox.report.blocks import Block, Panels, Table, Text
from dosevox.report.figures import GREEN
from dosevox.report.study.pictures.layout import SliceRows
from dosevox.report.study.pictures.slices import Scene, add_colour_bar, draw_outlines, draw_slice
from dosevox.report.study.words import terms
from dosevox.report.wording import fixed, interval, p_equals, p_value
from dosevox.results.maps import of_first

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_UNCHECKED = (
    "The first study's results do not tell who its patients were, so make sure that none of them "
    "is in this cohort."
)
_ALIKE = (
    "Doses rise and fall together in like ways in both cohorts, so their maps can agree wherever "
    "the cause lies. These figures describe the maps, and test nothing."
)


def replication_sentences(summary: Summary) -> Iterator[str]:
    if not (found := summary.get("replication")):
        return
    if found["hypothesis"] is None:
        yield from ("There is nothing to test.", "It found neither a source nor a region.")
    elif found["p"] is None:
        yield from (f"Its {_subject(found)} could not be tested here.", found["untestable"])
    else:
        yield "Yes." if found["replicated"] else "Not shown."
        yield from _evidence(found, summary)
        yield "" if found["overlap_checked"] else _UNCHECKED


def _evidence(found: ReplicationSummary, summary: Summary) -> Iterator[str]:
    test, alpha = f"one-sided {p_equals(found['p'])}", terms.alpha(summary)
    yield (
        f"{found['direction'].capitalize()} dose to its {_subject(found)}, fixed in advance, "
        f"{'goes' if found['replicated'] else 'is not shown to go'} with {terms.harm(summary)} "
        f"here too ({test})."
    )
    if effect := _effect(found["per_gy"]):
        yield f"The {terms.kind(summary).effect_title.lower()} per Gy there is {effect}."
    if not found["replicated"]:
        yield "That may also be for want of patients."
        return
    if each := found["sources"]:
        held = sum(source["p"] <= alpha for source in each)
        yield f"Given the others, the tie is shown for {held} of its {len(each)} sources."
    p = found["p_given_whole_region"]
    holds = "also holds" if p <= alpha else "is not shown to hold"
    yield f"The tie {holds} given the whole analysis region's mean dose ({p_equals(p)})."


def replication_methods(summary: Summary) -> Iterator[str]:
    if not (found := summary.get("replication")):
        return
    yield (
        "As a replication, the patients were analysed in an earlier study's anatomy, on its grid, "
        "with its mirroring and smoothing."
    )
    if found["p"] is not None:
        yield (
            f"Each patient's mean dose in that study's {_subject(found)} was put to one one-sided "
            "permutation test, with this study's covariates and strata. Nothing was searched for, "
            "so that p needs no correction."
        )


def replication_blocks(scene: Scene) -> list[Block]:
    summary = scene.result.summary
    if not (found := summary.get("replication")):
        return []
    blocks: list[Block] = [
        Text(" ".join(replication_methods(summary))),
        _cohort_table(found, summary),
    ]
    if found.get("sources"):
        blocks.append(_source_table(found))
    return [*blocks, _figure(scene, found), _agreement_table(found["agreement"])]


def _subject(found: ReplicationSummary) -> str:
    if found["hypothesis"] == SOURCES:
        return "sources" if found.get("sources") else "source"
    return terms.region_phrase(terms.MAIN_METHOD)


def _effect(per_gy: Any) -> str:
    return interval(per_gy["estimate"], per_gy["lower"], per_gy["upper"], 3) if per_gy else ""


def _cohort_table(found: ReplicationSummary, summary: Summary) -> Table:
    first, outcome = found["first"], summary["outcome"]
    table = {
        "Cohort": ["First", "This one"],
        "Outcome": [first["outcome"], outcome["name"]],
        "Patients": [first["patients"], summary["patients"]["analysed"]],
        "Events": [first["events"], outcome["events"]],
        "Covariates": [", ".join(each["covariates"]) or "none" for each in (first, outcome)],
        f"{terms.kind(summary).effect_title} per Gy": [
            _effect(each.get("per_gy")) or None for each in (first, found)
        ],
    }
    caption = (
        "The first study's effect is its model's: crude, and in a place that its own patients "
        "chose. This cohort's is adjusted, and free of that choice. It is left out if dose "
        "separates the outcomes completely."
    )
    return Table(pd.DataFrame(table).dropna(axis=1, how="all"), caption)


def _source_table(found: ReplicationSummary) -> Table:
    rows = [
        {
            "Source": number,
            "Dose": source["direction"],
            "Centre (mm)": ", ".join(fixed(mm, 0) for mm in source["centre_mm"]),
            "One-sided p": source["p"],
        }
        for number, source in enumerate(found["sources"], start=1)
    ]
    caption = "Each of the first study's sources in this cohort, given the others."
    return Table(pd.DataFrame(rows), caption, {"One-sided p": p_value})


def _agreement_table(agreement: dict[str, Any]) -> Table:
    rows = {"Correlation of the t maps": fixed(agreement["t_correlation"])}
    for name, dice in agreement["dice"].items():
        regions = "sources" if name == SOURCES else f"{terms.title(name)} regions"
        rows[f"Dice of the {regions}"] = fixed(dice)
    if (meet := agreement["credible_sets_meet"]) is not None:
        rows["The credible sets meet"] = "yes" if meet else "no"
    return Table(pd.DataFrame(rows.items(), columns=["Agreement", "Value"]), _ALIKE)


def _figure(scene: Scene, found: ReplicationSummary) -> Panels:
    scene = scene.through_peak(of_first("t"))
    if name := found["hypothesis"]:
        voxels = np.argwhere(scene.result.regions[of_first(name)].array)
        middle = voxels[np.square(voxels - np.median(voxels, axis=0)).sum(axis=1).argmin()]
        scene = scene.through(found["first"]["centre_mm"] or scene.grid.to_world(middle))
    layout = SliceRows(scene.aspects(), rows=2, bars=1)
    caption = (
        "The t maps of the first study (above) and of this cohort (below), on one scale. Each "
        f"study's {terms.region_phrase(terms.MAIN_METHOD)} is outlined in green, and its sources "
        "in black."
    )
    return Panels("replication", caption, partial(_draw, scene, layout), layout.size_in)


def _draw(scene: Scene, layout: SliceRows, figure: "Figure") -> None:
    result, axes = scene.result, iter(layout.axes(figure))
    reach = max(scene.layer(name).limits[1] for name in ("t", of_first("t")))
    namings: dict[str, Callable[[str], str]] = {"First study": of_first, "This cohort": str}
    for cohort, named in namings.items():
        layer = replace(scene.layer(named("t")), limits=(-reach, reach), title="t")
        for plane, ax in zip(scene.planes, axes, strict=False):
            draw_slice(ax, scene, plane, layer, outlines=False)
            for name, colour in {terms.MAIN_METHOD: GREEN, SOURCES: "black"}.items():
                if named(name) in result.regions:
                    draw_outlines(ax, scene, plane, [result.regions[named(name)]], colour, 1.0)
            ax.set_title(cohort if scene.is_wall else f"{cohort}, {plane}")
        add_colour_bar(ax, scene, layer)
