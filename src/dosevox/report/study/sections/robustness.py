"""Is the region real? One part for each check that the study ran."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from dosevox.report.blocks import Block, Details, Heading, Table, Text
from dosevox.report.study.pictures.slices import Scene, planes_figure
from dosevox.report.study.sections.power import power_blocks
from dosevox.report.study.words import terms
from dosevox.report.study.words.verdicts import gain_verdict
from dosevox.report.wording import count, fixed, join_words, number, p_value, percent

_MOST_INFLUENTIAL = 20


def robustness_blocks(scene: Scene) -> list[Block]:
    robustness: Any = scene.result.summary["robustness"]
    blocks: list[Block] = []
    skipped = []
    for key, (heading, settings, part) in _CHECKS.items():
        if robustness.get(key):
            blocks += [Heading(heading), *part(scene, robustness[key])]
        else:
            skipped.append(f"{heading.lower()} ({settings})")
    if blocks:
        subject = terms.region_phrase(robustness["method"]) + " of less dose" * _of_less(scene)
        if not scene.result.regions[_region(scene)].array.any():
            subject += (
                f", which is empty here, and the strongest {terms.cell(scene.result.summary)}"
            )
        blocks.insert(0, Text(f"These checks examine the {subject}."))
    if skipped:
        blocks.append(Text(f"Not run: {'; '.join(skipped)}. See [robustness] in the study file."))
    return blocks


def _of_less(scene: Scene) -> bool:
    return scene.result.summary["settings"]["analysis"]["alternative"] == "less"


def _region(scene: Scene) -> str:
    return scene.result.summary["robustness"]["method"] + "_less" * _of_less(scene)


def _added_value(scene: Scene, check: dict[str, Any]) -> list[Block]:
    summary = scene.result.summary
    score, gains = terms.score_title(summary), check["fold_gains"]
    base = join_words(["the whole analysis region's mean dose", *summary["outcome"]["covariates"]])
    rows = [
        {
            "Model": title,
            f"Validated {score}": check[f"{key}_validated"],
            f"Apparent {score}": check[f"{key}_apparent"],
        }
        for key, title in {"base": "Without the region", "with_region": "With the region"}.items()
    ]
    gain = gain_verdict(check["gain_validated"], check.get("gain_validated_ci"))
    better = sum(each is not None and each > 0 for each in gains)
    return [
        Text(
            f"Adding the region's mean dose to a model of {base} changes the validated {score} by "
            f"{gain}. It improves {better} of {len(gains)} folds."
        ),
        Table(pd.DataFrame(rows), formats=dict.fromkeys(list(rows[0])[1:], fixed)),
    ]


def _peak_correlation(scene: Scene, check: dict[str, Any]) -> list[Block]:
    return [
        Text(
            "Across patients, dose rises and falls together over wide areas, and significance maps "
            "spread with it. This map shows that pattern. It does not say where dose acts."
        ),
        planes_figure(
            scene.through(check["peak_mm"]),
            "peak_correlation",
            "Correlation of dose with dose at the peak. The region is outlined in black.",
            region=_region(scene),
        ),
    ]


def _influence(scene: Scene, check: dict[str, Any]) -> list[Block]:
    text = (
        f"Leaving out one patient at a time moves the peak's t of {number(check['peak_t'])} to "
        f"between {number(check['peak_t_min'])} and {number(check['peak_t_max'])}."
    )
    if check.get("least_share_kept") is not None:
        kept = percent(check["least_share_kept"])
        text += f" Each time, at least {kept} of the region keeps a t as strong as its weakest."
    if "influence" not in scene.result.tables:
        return [Text(text)]
    columns = {"patient_id": "Patient left out", "peak_t": "Peak t", "share_kept": "Region kept"}
    table = scene.result.tables["influence"].sort_values(["share_kept", "peak_t"], key=abs)
    frame = table.head(_MOST_INFLUENTIAL)[list(columns)].rename(columns=columns)
    folded = [Table(frame, "tables/influence.csv has all patients.", {"Region kept": percent})]
    return [Text(text), Details("The patients on whom the region depends most", folded)]


def _stability(scene: Scene, check: dict[str, Any]) -> list[Block]:
    cell = terms.cell(scene.result.summary)
    text = (
        f"A region was found in {percent(check['share_found'])} of "
        f"{count(check['resamples'], 'random subset')}, each with "
        f"{percent(check['share_of_patients'])} of the patients."
    )
    if (median := check["median_frequency_in_region"]) is not None:
        text += (
            f" A typical {cell} of this study's region was selected in {percent(median)} of them."
        )
    caption = f"How often each {cell} was selected. This study's region is outlined in black."
    return [Text(text), planes_figure(scene, "selection_frequency", caption, region=_region(scene))]


def _variants(scene: Scene, variants: list[dict[str, Any]]) -> list[Block]:
    changes = {
        "fwhm": "Smoothing of {} mm",
        "template": "Other template {}",
        "engine": "Engine: {}",
    }
    rows = [
        {
            "Change": changes[variant["change"]].format(variant["value"]),
            "Volume (cc)": variant["volume_cc"],
            "Global p": variant["global_p"],
            "Dice with this study's region": variant["dice"],
            **({"Remark": variant["failure"]} if "failure" in variant else {}),
        }
        for variant in variants
    ]
    formats: dict[str, Any] = {"Global p": p_value, "Dice with this study's region": fixed}
    return [Table(pd.DataFrame(rows), "The study repeated with one choice changed.", formats)]


# By key in the summary: the heading, the settings that ask for the check, and its blocks.
_CHECKS: dict[str, tuple[str, str, Callable[[Scene, Any], list[Block]]]] = {
    "added_value": ("Added value", "added_value", _added_value),
    "peak_correlation": (
        "How doses move together",
        "peak_correlation",
        _peak_correlation,
    ),
    "influence": ("Influence of single patients", "influence", _influence),
    "stability": ("Selection in resampled cohorts", "resamples", _stability),
    "variants": (
        "Other templates, smoothing and engine",
        "other_templates, other_fwhm_mm, other_engine",
        _variants,
    ),
    "power": ("Power", "power_structure", power_blocks),
}
