"""Power, and the size of the credible set, against the number of patients."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from dosevox.io.summary import Summary
from dosevox.report.blocks import Block, Panels, Table, Text
from dosevox.report.figures import COLOURS
from dosevox.report.study.pictures.slices import Scene
from dosevox.report.study.words import terms
from dosevox.report.wording import count, fixed, percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BEYOND = (
    "A smaller cohort is a random part of this one. A larger one holds copies of its patients, "
    "each with an outcome of its own, so it has no pattern of dose that this cohort lacks."
)
_ON_A_SCALE = (
    "The outcome shifts by 0.55 of its residual SD times the ratio's logarithm, which gives about "
    "that odds ratio at any cut of its scale."
)


def power_methods(summary: Summary) -> Iterator[str]:
    if not (check := summary["robustness"].get("power")):
        return
    is_less = summary["settings"]["analysis"]["alternative"] == "less"
    in_design = "by_patients" in check  # Results of the first format have only binary outcomes.
    yield (
        f"For power, {'' if in_design else 'binary '}outcomes were simulated from this cohort's "
        f"own mean doses to {terms.structure_title(check['structure'], summary)}"
        f"{', with harm that rises as dose falls' * is_less}, "
        f"{count(check['simulations'], 'time')} for each size of effect."
    )
    if in_design:
        yield "They kept the study's kind of outcome and its frequency, covariates and strata."
        if not terms.kind(summary).effect_is_ratio:
            yield _ON_A_SCALE
        if len(check["by_patients"]) > len(check["effects"]):
            yield _BEYOND


def power_blocks(scene: Scene, check: dict[str, Any]) -> list[Block]:
    summary = scene.result.summary
    ratio = _effect_title(summary) if "by_patients" in check else "Odds ratio per SD"
    effects = check.get("by_patients", check["effects"])
    rows = [
        {
            "Patients": effect.get("patients"),
            ratio: effect["odds_ratio_per_sd"],
            "Power": effect["power"],
            "95% interval": " to ".join(map(percent, effect["power_interval"])),
            f"Credible set ({terms.size_unit(summary)})": effect.get("median_credible_cc"),
            "Dice with the structure": effect["median_dice"],
            "Structure covered": effect["median_share_of_structure"],
            "Peak's distance (mm)": effect["median_peak_distance_mm"],
        }
        for effect in effects
    ]
    text = (
        f"{' '.join(power_methods(summary))} Power is how often a region was found that touches "
        "the structure. The other columns are medians over those finds, and show how precise they "
        "are."
    )
    formats: dict[str, Any] = {"Power": percent, "Structure covered": percent}
    formats["Dice with the structure"] = fixed
    table = Table(pd.DataFrame(rows).dropna(axis=1, how="all"), formats=formats)
    if len(effects) == len(check["effects"]):
        return [Text(text), table]
    return [Text(text), table, power_figure(scene.result.tables["power"], summary)]


def power_figure(table: pd.DataFrame, summary: Summary) -> Panels:
    caption = "Power with its 95% interval, and the median size of the credible set."
    return Panels("power", caption, partial(_draw, table, summary), (9.6, 3.6))


def _effect_title(summary: Summary) -> str:
    return f"{'Hazard' if terms.kind(summary).timed else 'Odds'} ratio per SD"


def _draw(table: pd.DataFrame, summary: Summary, figure: "Figure") -> None:
    has_sets = table["median_credible_cc"].notna().any()
    power, *sets = axes = figure.subplots(1, 1 + has_sets, squeeze=False)[0]
    for number, (ratio, rows) in enumerate(table.groupby("odds_ratio_per_sd")):
        colour, sizes = COLOURS[number % len(COLOURS)], rows["patients"]
        power.plot(sizes, 100 * rows["power"], "o-", color=colour, label=f"{ratio:g}")
        limits = 100 * rows["power_lower"], 100 * rows["power_upper"]
        power.fill_between(sizes, *limits, color=colour, alpha=0.15, linewidth=0)
        for ax in sets:
            ax.plot(sizes, rows["median_credible_cc"], "o-", color=colour)
    for ax in axes:
        ax.axvline(summary["patients"]["analysed"], color="grey", linestyle=":")
        ax.set_xlabel("Patients (dotted: this study)")
    for ax in sets:
        ax.set(ylabel=f"Credible set ({terms.size_unit(summary)})", ylim=(0, None))
    power.set(ylabel="Power (%)", ylim=(0, 102))
    power.legend(title=_effect_title(summary))
