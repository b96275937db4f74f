"""The maps of dose and significance, and the permutation tests behind them."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dosevox.io.summary import Summary
from dosevox.report.blocks import Block, Chart, Details, Panels, Table, Text
from dosevox.report.figures import GREY, INK, VERMILION
from dosevox.report.study.pictures.layout import SliceRows
from dosevox.report.study.pictures.slices import Scene, add_colour_bar, draw_slice, planes_figure
from dosevox.report.study.words import terms
from dosevox.report.wording import count, join_words, number, p_equals, p_value, percent
from dosevox.results.study_result import StudyResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STATISTICS = {"max_t": "t", "tfce": "TFCE score"}
_HOT_SHARE = 0.25
_SIGNS = {"two-sided": "absolute ", "greater": "", "less": "negated "}


def map_blocks(scene: Scene) -> list[Block]:
    summary = scene.result.summary
    level = f"p ≤ {terms.alpha(summary):g}"
    layout = SliceRows(scene.aspects(["coronal"] * 3), rows=2, bars=3)
    kind = terms.kind(summary)
    above = (
        "mean dose of the patients with and without the event, and their difference"
        if kind.has_events
        else "mean dose, the difference between patients above and below the median outcome, and "
        + kind.effect_title.lower()
    )
    if "dose_difference" not in scene.result.maps:
        above = f"mean dose, the test statistic, and {kind.effect_title.lower()}"
    blocks: list[Block] = [
        Panels(
            "dose_and_significance",
            f"{scene.plane_title('coronal')}. Above: {above}. Means and differences are not "
            f"adjusted for covariates. Below: {terms.cell(summary)}s with {level} by each test. "
            f"The uncorrected test also marks some by chance. {terms.doses_are(summary)} "
            f"{terms.convention(summary)}",
            partial(_draw_overview, scene, layout),
            layout.size_in,
        )
    ]
    if summary["regions"][terms.MAIN_METHOD]["volume_cc"]:
        blocks.append(
            planes_figure(
                scene,
                f"p_{terms.MAIN_METHOD}",
                f"The {terms.title(terms.MAIN_METHOD)} region (corrected {level}), "
                + (
                    "on the unfolded wall."
                    if scene.is_wall
                    else "in three planes through its core."
                )
                + " Organs are outlined in white." * bool(scene.organs()),
                name="region",
            )
        )
    return blocks


def permutation_blocks(result: StudyResult) -> list[Block]:
    summary = result.summary
    analysis = summary["analysis"]
    shuffles = count(analysis["permutations"], "permutation")
    doses = analysis.get("structure_doses_gy", {})
    shares = pd.DataFrame(
        [
            {"Structure": terms.structure_title(name, summary), "Share tested": share}
            | ({"Usual mean dose (physical Gy)": doses.get(name)} if doses else {})
            for name, share in analysis["tested_share"].items()
        ]
    )
    blocks: list[Block] = [
        Text(
            f"{count(analysis['tested_voxels'], terms.cell(summary))} ("
            f"{terms.size(analysis['tested_volume_cc'], summary)}) of "
            f"{terms.analysis_region(summary)} were tested with "
            f"{'all ' * analysis['enumerated']}{shuffles}, which cannot give a p below "
            f"{number(1 / (analysis['permutations'] + (not analysis['enumerated'])), 2)}. "
            f"{_untested(summary)} {_hot_ends(result)}"
        ),
        _test_table(summary),
        *(_null_chart(result, method) for method in _STATISTICS),
    ]
    if len(shares):
        table = Table(shares, formats={"Share tested": percent})
        blocks.append(Details("How much of each structure was tested", [table]))
    return blocks


def _untested(summary: Summary) -> str:
    analysis = summary["analysis"]
    named = analysis["region"] or terms.named_structures(summary)
    partly = [
        f"{percent(share)} of {terms.structure_title(name, summary)}"
        for name, share in analysis["tested_share"].items()
        if name in named and share < 0.99
    ]
    text = f"That includes only {join_words(partly)}. " if partly else ""
    if constant := analysis["constant_voxels"]:
        text += f"In {count(constant, terms.cell(summary))}, dose was the same for all patients. "
    return text + f"Nothing is known of {terms.cell(summary)}s that were not tested."


def _hot_ends(result: StudyResult) -> str:
    """Where the tested field ends while the cohort's dose is still high."""
    dose = np.where(np.isnan(result.maps["t"].array), np.nan, result.maps["mean_dose"].array)
    by_slice = np.fmax.reduce(dose, axis=(0, 1))
    if terms.surface(result.summary) or not (by_slice := by_slice[~np.isnan(by_slice)]).size:
        return ""
    ends = {"lower": by_slice[0], "upper": by_slice[-1]}
    hot = join_words(
        f"{number(float(gy), 2)} Gy at its {end} end"
        for end, gy in ends.items()
        if gy > _HOT_SHARE * by_slice.max()
    )
    return hot and f"Treated tissue goes on beyond the tested field: mean dose still reaches {hot}."


def _test_table(summary: Summary) -> Table:
    rows = [
        {
            "Test": terms.title(method),
            "Global p": test["global_p"],
            "Monte Carlo 95% interval": " to ".join(map(p_value, test["global_p_interval"] or []))
            or None,
            **(
                {"Across outcomes": test["p_across_outcomes"]}
                if "p_across_outcomes" in test
                else {}
            ),
            "Observed maximum": test["observed_max"],
            "Threshold": test["threshold"],
            f"More dose ({terms.size_unit(summary)})": summary["regions"][method]["volume_cc"],
            f"Less dose ({terms.size_unit(summary)})": summary["regions"][method][
                "less_dose_volume_cc"
            ],
        }
        for method, test in summary["tests"].items()
    ]
    return Table(
        pd.DataFrame(rows),
        "The global p asks whether dose anywhere is tied to the outcome. Sizes are those in "
        f"which more or less dose goes significantly with {terms.harm(summary)}.",
        {"Global p": p_value, "Across outcomes": p_value},
    )


def _draw_overview(scene: Scene, layout: SliceRows, figure: "Figure") -> None:
    summary = scene.result.summary
    doses = ["mean_dose_event", "mean_dose_no_event", "dose_difference"]
    if not terms.kind(summary).has_events:
        doses = ["mean_dose", "dose_difference", summary["analysis"]["effect_map"]]
    elif "dose_difference" not in scene.result.maps:  # Withheld, for a small group.
        doses = ["mean_dose", "t", summary["analysis"]["effect_map"]]
    names = [*doses, "p_max_t", "p_tfce", "p_uncorrected"]
    for letter, name, ax in zip("abcdef", names, layout.axes(figure), strict=True):
        layer = scene.layer(name)
        draw_slice(ax, scene, "coronal", layer)
        add_colour_bar(ax, scene, layer)
        ax.set_title(f"({letter}) {layer.title}")


def _null_chart(result: StudyResult, method: str) -> Chart:
    test = result.summary["tests"][method]
    level = 1 - terms.alpha(result.summary)
    sign = _SIGNS[result.summary["settings"]["analysis"]["alternative"]]

    def draw(ax: "Axes") -> None:
        maxima = result.tables["null_maxima"][method]
        ax.hist(maxima, bins=50, histtype="stepfilled", color=GREY, alpha=0.5)
        if (threshold := test["threshold"]) is not None:
            name = "T*" if method == "max_t" else "Threshold"
            ax.axvline(threshold, color=INK, linestyle="--", label=f"{name}: {number(threshold)}")
        if (observed := test["observed_max"]) is not None:
            label = f"Observed: {number(observed)}, {p_equals(test['global_p'])}"
            ax.axvline(observed, color=VERMILION, label=label)
        ax.set(xlabel=f"Largest {sign}{_STATISTICS[method]} of the map", ylabel="Permutations")
        ax.locator_params(nbins=5)
        ax.legend(
            loc="lower left", bbox_to_anchor=(0, 1), ncols=2, handlelength=1.2, borderaxespad=0
        )

    return Chart(
        f"null_{method}",
        f"{terms.title(method)}: the map's maximum when outcomes are shuffled, the threshold that "
        f"{100 * level:g}% of shuffles stay below, and the observed maximum.",
        draw,
        (4.6, 3.0),
    )
